//! When the `spread` rule may touch the template: only where the pods are sure to be replaced anyway.

use serde_json::Value;

use super::{
    context::{Context, Decision},
    spread,
};
use crate::{
    capacity::rollout::Rollout,
    finding::{Code, Finding, Rule},
    history::{
        History, Record, Serving, SpreadKey, Template, TemplateChange, constraints_of, fingerprint, is_among,
        may_restore,
    },
    workload::strategy::Strategy,
};

/// The new list of constraints if it changes, and a record of which only the parts on the spread count.
type Spreading = Decision<Option<Vec<Value>>, Record>;

pub fn decide(context: &Context, replicas: i32, strategy: Strategy) -> Spreading {
    let Some(history) = context.history else { return planned(context, &[], replicas, strategy) };
    let (record, old) = (&history.record, history.old);
    let (ours, stored, incoming) = match &history.template {
        TemplateChange::None => return Decision { value: None, memory: record.clone(), findings: Vec::new() },
        TemplateChange::OnlyOurs => return keep(context, constraints_of(old), record.clone()),
        TemplateChange::Rollout { ours, stored, incoming } => (ours, stored, incoming),
    };
    let is_concerned = context.scope.has(Rule::Spread) || !record.spread.is_empty();
    let mut decision = match roll_back(context, history, ours, incoming, replicas) {
        Some(kept) => kept,
        None if is_concerned && let Some(list) = repeat(context, history, ours, stored, incoming) => {
            return keep(context, list, record.clone());
        }
        None => planned(context, ours, replicas, strategy),
    };
    let has_spread = !(record.spread.is_empty() && decision.memory.spread.is_empty());
    let is_first = has_spread && record.spread.is_empty();
    decision.memory.before_spread = record.before_spread.clone().or_else(|| is_first.then(|| stored.fingerprint()));
    let serves_now =
        || Serving { fingerprint: fingerprint(stored.with(&constraints_of(old))), spread: record.spread.clone() };
    decision.memory.serving =
        record.serving.clone().filter(|_| old.is_replacing_pods()).or_else(|| has_spread.then(serves_now));
    decision
}

/// A return to the template that still serves, or to the one from before the first spread, must find its ReplicaSet.
fn roll_back(
    context: &Context,
    history: &History,
    ours: &[SpreadKey],
    incoming: &Template,
    replicas: i32,
) -> Option<Spreading> {
    let (record, old, written) = (&history.record, history.old, constraints_of(context.facts.workload));
    // A record that was forged at the create must not switch the rule off.
    let may_go_without = context.facts.settings.allow_overrides;
    let serving = record.serving.as_ref().filter(|it| may_go_without || !it.spread.is_empty());
    let found = serving.filter(|_| old.is_replacing_pods() || !old.has_status()).and_then(|it| {
        let mut lists = [written.clone(), with_ours(context, ours, &it.spread)].into_iter();
        Some((lists.find(|list| fingerprint(incoming.with(list)) == it.fingerprint)?, it.spread.clone()))
    });
    // Pods that have gone meanwhile must be able to start again.
    let is_whole = old.status.replicas.is_none_or(|all| all - old.status.updated >= replicas);
    let found =
        found.filter(|(_, ours)| is_whole || !(ours.iter().any(|it| it.hard) && spread::strands(context, replicas)));
    let is_first = || may_go_without && record.before_spread.as_ref().is_some_and(|it| *it == incoming.fingerprint());
    // Nothing is noted of a Deployment that has had no spread, so any template may be the one that serves.
    let may_serve = old.is_replacing_pods() && record.serving.is_none() && record.spread.is_empty();
    let (list, spread) =
        found.or_else(|| (ours.is_empty() && (may_serve || is_first())).then(|| (written, Vec::new())))?;
    Some(keep(context, list, Record { spread, ..Record::default() }))
}

/// The constraints under which this write may leave the template as it is stored, once later webhooks have run.
fn repeat(
    context: &Context,
    history: &History,
    ours: &[SpreadKey],
    stored: &Template,
    incoming: &Template,
) -> Option<Vec<Value>> {
    let (authors, all) = (with_ours(context, ours, &[]), constraints_of(history.old));
    let list: Vec<Value> =
        all.iter().filter(|it| is_among(it, &history.record.spread) || authors.contains(it)).cloned().collect();
    // Where the fields' owners have been erased, dropping something exclusive is taken to be the author's doing.
    let Rollout { new, old, .. } = &context.facts.written;
    let may_be_filled_in = history.old.metadata.managed_fields.is_some() || new.exclusive(new) == old.exclusive(old);
    let is_alike = may_be_filled_in && authors.iter().all(|it| all.contains(it));
    (is_alike && may_restore(&incoming.with(&list), &stored.with(&all), history.old)).then_some(list)
}

fn keep(context: &Context, list: Vec<Value>, memory: Record) -> Spreading {
    let value = Some(list).filter(|list| *list != constraints_of(context.facts.workload));
    let finding =
        Finding::change(Code::SpreadKept, "any other would restart the pods", "set the pods' topology spread");
    Decision { findings: value.iter().map(|_| finding.clone()).collect(), value, memory }
}

/// The incoming constraints, with `wanted` in place of the policy's own.
fn with_ours(context: &Context, ours: &[SpreadKey], wanted: &[SpreadKey]) -> Vec<Value> {
    let mut list = constraints_of(context.facts.workload);
    list.retain(|it| !is_among(it, ours));
    list.extend(wanted.iter().map(|placed| spread::constraint(context, placed)));
    list
}

fn planned(context: &Context, ours: &[SpreadKey], replicas: i32, strategy: Strategy) -> Spreading {
    let (incoming, key) = (constraints_of(context.facts.workload), &context.facts.settings.spread.topology_key);
    let (mut wanted, mut findings) = spread::wanted(context, &with_ours(context, ours, &[]), replicas, strategy);
    let mut list = with_ours(context, ours, &wanted);
    // An earlier revision's constraints lead back to its ReplicaSet, and stay unless they are now too hard.
    let is_earlier = |history: &History| {
        let stored = constraints_of(history.old);
        incoming.iter().any(|it| is_among(it, ours) && !(is_among(it, &history.record.spread) && stored.contains(it)))
    };
    let hardness = |placed: &[SpreadKey]| placed.iter().find(|it| it.key == *key).map(|it| it.hard);
    if hardness(ours).is_some() && hardness(ours) <= hardness(&wanted) && context.history.is_some_and(is_earlier) {
        (wanted, list) = (ours.to_vec(), incoming.clone());
    }
    let same = list.len() == incoming.len() && list.iter().all(|it| incoming.contains(it));
    if same {
        findings.retain(|finding| finding.code == Code::EmptySelector);
    } else if wanted.is_empty() {
        let edit = "removed the policy's topology spread";
        findings.push(Finding::change(Code::SpreadRemoved, "it no longer applies", edit));
    }
    findings.extend(spread::misses(context));
    Decision { value: (!same).then_some(list), memory: Record { spread: wanted, ..Record::default() }, findings }
}
