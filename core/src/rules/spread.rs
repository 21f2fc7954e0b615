//! The `spread` rule: a per-revision topology spread, hard only where it strands nothing.

use serde_json::{Value, json};

use super::{context::Context, surge};
use crate::{
    api::{HOSTNAME_LABEL, Kind, NODE, POD, REVISION_LABEL, SpreadConstraint, ZONE_LABEL},
    capacity::{
        blocker::Blocker,
        estimate::{
            free::FreeCapacity,
            state::{Assume, ClusterState},
        },
        limits::volumes::Sharing,
        nodes::node_info::{Access, NodeInfo, Origin},
    },
    facts::Depth,
    finding::{Code, Finding, Rule, shown},
    history::SpreadKey,
    json::value_at,
    known::{Answer, Missing, Side},
    predicates::{labels, pod_affinity},
    settings::Settings,
    workload::{MOST_SPREADS, Workload, strategy::Strategy},
};

/// The constraint that the policy would add on its own topology key.
enum SpreadPlan {
    /// With a finding, if the author should know why.
    None(Option<Finding>),
    /// With the reason, unless the settings ask for it.
    Soft(Option<Finding>),
    /// With the kinds that were not checked.
    Hard(Vec<Kind>),
}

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

/// The constraints that the policy would add beside the author's.
pub(super) fn wanted(
    context: &Context,
    authors: &[Value],
    replicas: i32,
    strategy: Strategy,
) -> (Vec<SpreadKey>, Vec<Finding>) {
    let facts = context.facts;
    let settings = &facts.settings.spread;
    let (hard, details, reason) = match plan(context, authors, replicas, strategy) {
        SpreadPlan::None(why) => return (Vec::new(), why.into_iter().collect()),
        SpreadPlan::Soft(why) => (false, Vec::new(), why),
        SpreadPlan::Hard(unchecked) => (true, surge::unchecked(context, &unchecked), None),
    };
    let mut placed = vec![SpreadKey { key: settings.topology_key.clone(), hard }];
    // A node that lacks one soft constraint's key is left out of all soft scoring.
    let wants_zone = settings.zones && authors.is_empty() && settings.topology_key != ZONE_LABEL;
    let all_have_zones = || {
        let were_both_soft =
            || context.history.is_some_and(|it| matches!(&it.record.spread[..], [first, _] if !first.hard));
        facts.scan(true).yes().map_or_else(were_both_soft, |scan| scan.all_zoned)
    };
    if wants_zone && (hard || all_have_zones()) {
        placed.push(SpreadKey { key: ZONE_LABEL.into(), hard: false });
    }
    let edit = format!("set a {} spread on {}", if hard { "hard" } else { "soft" }, shown(&settings.topology_key));
    let added = Finding::change(Code::SpreadAdded, "replicas could pile up", edit).with_details(details);
    (placed, std::iter::once(added.resting_on_cluster(facts.lookups.is_enabled(NODE))).chain(reason).collect())
}

fn plan(context: &Context, authors: &[Value], replicas: i32, strategy: Strategy) -> SpreadPlan {
    let facts = context.facts;
    let (settings, new) = (&facts.settings.spread, &facts.written.new);
    let is_replaced = authors.iter().any(|it| it.get("topologyKey").is_some_and(|key| *key == *settings.topology_key));
    if !context.scope.has(Rule::Spread) || is_replaced || authors.len() >= MOST_SPREADS {
        return SpreadPlan::None(None);
    }
    if labels::is_empty(&facts.workload.selector) {
        let problem = "spec.selector is empty, so a spread would count every pod";
        return SpreadPlan::None(Some(Finding::tip(Code::EmptySelector, problem, "give the Deployment a selector")));
    }
    let shares_a_device = new.spec.resource_claims.iter().any(|claim| claim.shared_claim.is_some());
    let held_together = shares_a_device || !new.affinity().is_empty() || !new.is_scheduled();
    if context.accelerator.is_some() || held_together || new.is_one_per_node() || *facts.sharing() != Sharing::Free {
        return SpreadPlan::None(None);
    }
    if !settings.hard {
        return SpreadPlan::Soft(None);
    }
    // Argo Rollouts and Flagger run copies of such a template, and an autoscaler may wake it to any count.
    if facts.workload.replicas == 0 {
        return SpreadPlan::Soft(Some(soft("nothing shows how many pods will run", Vec::new(), "")));
    }
    let needs_pods = !facts.settings.cluster.elastic || new.names_its_nodes();
    let state = facts.state(if needs_pods { Depth::Pods } else { Depth::Nodes });
    if buys_nodes(context, &state, replicas.into()) {
        let why = soft("an autoscaler would add a node for each replica under DoNotSchedule", Vec::new(), "");
        return SpreadPlan::Soft(Some(why));
    }
    let unchecked = [(NODE, state.nodes.is_disabled()), (POD, state.pods.is_disabled())];
    match harm(&state, replicas, strategy) {
        Some(why) => SpreadPlan::Soft(Some(why)),
        None => SpreadPlan::Hard(unchecked.into_iter().filter(|(_, is)| *is).map(|(kind, _)| kind).collect()),
    }
}

fn soft(because: &str, details: Vec<String>, fix: &str) -> Finding {
    Finding::tip(Code::SpreadSoft, format!("the spread is ScheduleAnyway, as {because}"), fix).with_details(details)
}

/// Karpenter honours a hard spread over nodes by buying them, where replicas would otherwise share.
fn buys_nodes(context: &Context, state: &ClusterState, replicas: i64) -> bool {
    let settings = context.facts.settings;
    let must_share = state.nodes.clone().yes().filter(|scan| !scan.plentiful).is_some_and(|scan| {
        let is_today =
            |it: &&NodeInfo| it.origin == Origin::Existing && it.for_new.access(Side::AtMost) == Access::Open;
        let today = scan.nodes.iter().filter(is_today).count() as i64;
        let is_past_bound =
            context.scope.has(Rule::Replicas) && replicas > today * i64::from(settings.replicas.max_per_node);
        // An ordinary rollout does not ask for an autoscaler that no node hints at.
        let can_grow = || {
            state.scale_up.is_possible()
                || scan.nodes.iter().any(|it| it.origin == Origin::Declared)
                || (is_past_bound && context.facts.all_scale_up(state).is_possible())
        };
        replicas > today * i64::from(settings.spread.max_skew) && can_grow()
    });
    settings.spread.topology_key == HOSTNAME_LABEL && (state.is_elastic() != Answer::No || must_share)
}

/// What `DoNotSchedule` would do, unless it is proven to strand no pod and to let the rollout finish.
fn harm(state: &ClusterState, replicas: i32, strategy: Strategy) -> Option<Finding> {
    let count = i64::from(replicas);
    let harms = |room: &FreeCapacity| room.fit < count || room.needed > strategy.unavailable(replicas);
    // The constraint stays when the nodes that are out come back, so it must be safe both then and now.
    let has_absent = state.nodes.clone().yes().is_some_and(|it| it.nodes.iter().any(|it| it.for_new.is_unavailable));
    let with = |side| {
        let now = Assume { with_spread: true, ..Assume::default() };
        let back = has_absent.then(|| state.on_nodes(count, side, Assume { with_all_back: true, ..now }));
        back.filter(harms).unwrap_or_else(|| state.on_nodes(count, side, now))
    };
    let new = &state.rollout.new;
    let doubt = (state.rollout.missing.clone().or(state.rollout.unmade_volume.clone().map(Missing::UnmadeVolume)))
        .or(new.spec.has_custom_scheduler().then_some(Missing::CustomScheduler));
    if doubt.is_none() && !harms(&with(Side::AtLeast)) {
        return None;
    }
    let most = with(Side::AtMost);
    let harm = match count - most.fit {
        _ if !harms(&most) => {
            let missing = doubt.unwrap_or_else(|| state.gap());
            return Some(soft("DoNotSchedule is not proven to have room", vec![missing.reason()], ""));
        }
        pods @ 1.. => format!("DoNotSchedule would strand {pods} of {count} pods"),
        _ => "DoNotSchedule would block the rollout".into(),
    };
    let details = most
        .blocker
        .as_ref()
        .map(Blocker::words)
        .map(|it| if it.details.is_empty() { it.clauses() } else { it.details });
    Some(soft(&harm, details.unwrap_or_default(), "keep the pod to nodes that all have room for it"))
}

/// Whether `DoNotSchedule` is proven to keep out pods that would otherwise fit.
pub(super) fn strands(context: &Context, replicas: i32) -> bool {
    let (state, count) = (context.facts.state(Depth::Pods), i64::from(replicas));
    let fits =
        |with_spread| state.on_nodes(count, Side::AtMost, Assume { with_spread, ..Assume::default() }).fit >= count;
    !fits(true) && fits(false)
}

/// A constraint that counts none of its own pods spreads nothing.
pub(super) fn misses(context: &Context) -> Option<Finding> {
    let (workload, pod) = (context.facts.workload, context.facts.written.new.identity());
    let is_judged = context.scope.has(Rule::Spread) || context.scope.has(context.strategy_rule());
    let rule = workload.pod.spreads.iter().find(|rule| is_judged && !pod_affinity::counts(rule, pod, pod))?;
    let problem = format!("the spread on {} does not select the Deployment's own pods", shown(&rule.topology_key));
    Some(Finding::tip(Code::SpreadMisses, problem, "give it the labelSelector of spec.selector"))
}

pub(super) fn constraint(context: &Context, placed: &SpreadKey) -> Value {
    let (workload, settings) = (context.facts.workload, context.facts.settings);
    // Never the template's labels, which change from one revision to the next.
    let selector = value_at(workload.json, &["spec", "selector"]).and_then(|it| serde_json::from_str::<Value>(it).ok());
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
