//! The `spread` rule: a per-revision topology spread, hard only where it strands nothing.

use serde_json::{Value, json};

use super::{Context, Decision};
use crate::{
    api::{REVISION_LABEL, SpreadConstraint, ZONE_LABEL},
    cluster::Kind,
    finding::{Code, Finding, shown},
    history::{Placed, TemplateChange, constraints_of},
    json::value_at,
    planner::facts::Suppose,
    scheduling::{headroom::Headroom, labels, volumes::Sharing},
    settings::{Rule, Settings},
    workload::{Workload, strategy::Strategy},
};

/// The new list of constraints if it changes; the policy's among them, and the template before the first of those.
type Spreading = Decision<Option<Vec<Value>>, (Vec<Placed>, Option<String>)>;

/// The hard constraint that the settings ask for, as the scheduler will read it.
pub fn candidate<'a>(workload: &Workload<'a>, settings: &'a Settings) -> SpreadConstraint<'a> {
    SpreadConstraint {
        topology_key: settings.spread.topology_key.as_str().into(),
        max_skew: settings.spread.max_skew,
        selector: Some(workload.selector.clone()),
        match_keys: is_per_revision(workload, settings).then(|| REVISION_LABEL.into()).into_iter().collect(),
        taints_policy: settings.spread.taints_policy.into(),
        ..SpreadConstraint::default()
    }
}

/// `matchLabelKeys` may not repeat a key of the selector.
fn is_per_revision(workload: &Workload, settings: &Settings) -> bool {
    let selector = &workload.selector;
    let repeats =
        selector.labels.get(REVISION_LABEL).is_some() || selector.expressions.iter().any(|it| it.key == REVISION_LABEL);
    settings.spread.per_revision && !repeats
}

pub fn decide(context: &Context, replicas: i32, strategy: Strategy) -> Spreading {
    let record = context.history.map(|history| &history.record);
    let remembered = || record.map(|record| (record.spread.clone(), record.before_spread.clone())).unwrap_or_default();
    let (ours, from_earlier, before) = match context.history.map(|history| &history.template) {
        None => (&[][..], false, None),
        Some(TemplateChange::None) => return Decision { value: None, memory: remembered(), findings: Vec::new() },
        Some(TemplateChange::OnlyOurs { stored }) => {
            let finding =
                Finding::change(Code::SpreadKept, "its loss would restart the pods", "set the stored topology spread");
            return Decision { value: Some(stored.clone()), memory: remembered(), findings: vec![finding] };
        }
        Some(TemplateChange::Rollout { ours, from_earlier, stored, incoming }) => {
            let (placed, before) = remembered();
            if ours.is_empty() && before.as_ref() == Some(incoming) && context.facts.settings.allow_overrides {
                // A rollback, which must find its old ReplicaSet.
                return Decision { value: None, memory: (Vec::new(), before), findings: Vec::new() };
            }
            (&ours[..], *from_earlier, before.or(placed.is_empty().then(|| stored.clone())))
        }
    };

    let incoming = constraints_of(context.facts.workload);
    let mut list: Vec<Value> =
        incoming.iter().filter(|it| Placed::of(it).is_none_or(|it| !ours.contains(&it))).cloned().collect();
    let (mut wanted, mut findings) = wanted(context, &list, replicas, strategy);
    let is_hard = |placed: &[Placed]| placed.iter().any(|it| it.hard);
    let has_key = |placed: &[Placed]| placed.iter().any(|it| it.key == context.facts.settings.spread.topology_key);
    if from_earlier && has_key(&wanted) && has_key(ours) && (is_hard(&wanted) || !is_hard(ours)) {
        // An earlier revision's constraints lead back to its ReplicaSet.
        (wanted, list, findings) = (ours.to_vec(), incoming.clone(), Vec::new());
    } else {
        // Never the template's labels, which change from one revision to the next.
        let selector =
            (!wanted.is_empty()).then(|| value_at(context.facts.workload.json, &["spec", "selector"])).flatten();
        let selector: Value = selector.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
        list.extend(wanted.iter().map(|placed| constraint(context, placed, &selector)));
    }
    let same = list.len() == incoming.len() && list.iter().all(|it| incoming.contains(it));
    if same {
        findings.retain(|finding| finding.code == Code::EmptySelector);
    } else if wanted.is_empty() {
        findings.push(Finding::change(
            Code::SpreadRemoved,
            "it no longer applies",
            "removed the policy's topology spread",
        ));
    }
    let before = before.filter(|before| !wanted.is_empty() || remembered().1.as_ref() == Some(before));
    Decision { value: (!same).then_some(list), memory: (wanted, before), findings }
}

/// The constraints that the policy would add beside the author's.
fn wanted(context: &Context, authors: &[Value], replicas: i32, strategy: Strategy) -> (Vec<Placed>, Vec<Finding>) {
    let facts = context.facts;
    let settings = &facts.settings.spread;
    let new = &facts.subject.new;
    let replaced = authors.iter().any(|it| it.get("topologyKey").is_some_and(|key| *key == *settings.topology_key));
    if !context.scope.has(Rule::Spread) || replaced {
        return Default::default();
    }
    if labels::is_empty(&facts.workload.selector) {
        let problem = "spec.selector is empty, so a spread would count every pod";
        return (Vec::new(), vec![Finding::note(Code::EmptySelector, problem, "give the Deployment a selector")]);
    }
    let shares_a_device = new.pod.resource_claims.iter().any(|claim| claim.shared_claim.is_some());
    let held_together = shares_a_device || !new.affinity().is_empty() || !new.is_scheduled();
    if context.accelerator.is_some() || held_together || new.is_one_per_node() || *facts.sharing() != Sharing::Free {
        return Default::default();
    }

    let key = shown(&settings.topology_key);
    let fallback = if settings.hard { reason_to_soften(context, replicas, strategy) } else { None };
    let hard = settings.hard && fallback.is_none();
    let mut placed = vec![Placed { key: settings.topology_key.clone(), hard }];
    // A node that lacks one soft constraint's key is left out of all soft scoring.
    let wants_zone = settings.zones && authors.is_empty() && settings.topology_key != ZONE_LABEL;
    let were_both_soft =
        || context.history.is_some_and(|it| matches!(&it.record.spread[..], [first, _] if !first.hard));
    if wants_zone && (hard || facts.survey().map_or_else(were_both_soft, |survey| survey.all_zoned)) {
        placed.push(Placed { key: ZONE_LABEL.into(), hard: false });
    }
    let edit = format!("set a {} spread on {key}", if hard { "hard" } else { "soft" });
    let added = Finding::change(Code::SpreadAdded, "replicas could pile up", edit)
        .resting_on_cluster(facts.lookups.is_enabled(Kind::Node));
    (placed, std::iter::once(added).chain(fallback).collect())
}

/// Why `DoNotSchedule` would do harm here.
fn reason_to_soften(context: &Context, replicas: i32, strategy: Strategy) -> Option<Finding> {
    let facts = context.facts;
    let count = i64::from(replicas);
    let key = &facts.settings.spread.topology_key;
    let was_soft =
        context.history.is_some_and(|history| history.record.spread.iter().any(|it| it.key == *key && !it.hard));
    let with = facts.headroom(count, Suppose { with_candidate: true, ..Suppose::default() });
    if was_soft && facts.lookups.any_failed() {
        return Some(Finding::note(Code::SpreadSoft, "ScheduleAnyway stays while a lookup is unavailable", ""));
    }
    let judge = |with: Headroom, with_all_back| {
        let without = facts.headroom(count, Suppose { with_all_back, ..Suppose::default() })?;
        if with.fit < without.fit.min(count) {
            Some((format!("strand {} of {count} pods", without.fit.min(count) - with.fit), with))
        } else {
            let blocks = with.needed > without.needed.max(strategy.unavailable(replicas));
            blocks.then(|| ("block the rollout".into(), with))
        }
    };
    let with = with.filter(|with| with.needed > 0)?;
    // Pods that wait for a node to come back meet the spread then, and the strategy was chosen for that moment.
    let waits = with.fit < count;
    let back = || facts.headroom(count, Suppose { with_candidate: true, with_all_back: true, ..Suppose::default() });
    let (harm, with) = judge(with, false).or_else(|| judge(waits.then(back)??, true))?;
    let problem = format!("the spread is ScheduleAnyway, as DoNotSchedule would {harm}");
    let details =
        with.blocker.map(|blocker| if blocker.details.is_empty() { blocker.clauses() } else { blocker.details });
    Some(
        Finding::note(Code::SpreadSoft, problem, "keep the pod to nodes that all have room for it")
            .with_details(details.unwrap_or_default()),
    )
}

fn constraint(context: &Context, placed: &Placed, selector: &Value) -> Value {
    let (workload, settings) = (context.facts.workload, context.facts.settings);
    let mut constraint = json!({
        "labelSelector": selector,
        "maxSkew": if placed.key == settings.spread.topology_key { settings.spread.max_skew } else { 1 },
        "nodeTaintsPolicy": settings.spread.taints_policy,
        "topologyKey": placed.key,
        "whenUnsatisfiable": placed.when_unsatisfiable(),
    });
    if let Some(fields) = constraint.as_object_mut().filter(|_| is_per_revision(workload, settings)) {
        fields.insert("matchLabelKeys".into(), json!([REVISION_LABEL]));
    }
    constraint
}
