//! The `replicas` rule: no more replicas than the eligible nodes allow, and `auto`.

use super::{
    context::{Context, Decision},
    scope::{REPLICAS, is_auto},
};
use crate::{
    capacity::{
        arithmetic::room::PLENTY, blocker::Blocker, estimate::state::Assume, nodes::replica_limit::ReplicaLimit,
    },
    facts::{Depth, Facts},
    finding::{Code, Demand, Finding, Rule, counted},
    history::{Derived, History, is_output_over},
    known::Side,
};

type Count = Decision<i32, Option<Derived>>;

fn unchanged(asked: i32, finding: Option<Finding>) -> Count {
    Decision { value: asked, memory: None, findings: finding.into_iter().collect() }
}

/// `before` is the stored count, if this is an update.
pub fn decide(context: &Context, asked: i32, before: Option<i32>) -> Count {
    if !context.scope.has(Rule::Replicas) || asked == 0 {
        return unchanged(asked, None);
    }
    // 1 is what the API server fills in, so with the annotation it means unset, unless the controller derived it.
    let is_derived = |it: &History| is_output_over(context.facts.workload, it.old);
    if context.scope.auto_replicas && asked == 1 && !context.history.is_some_and(is_derived) {
        return auto(context);
    }
    let per_node =
        if context.accelerator.is_some() { PLENTY } else { context.facts.settings.replicas.max_per_node.into() };
    let is_enough = |bound: &ReplicaLimit| i64::from(asked) <= bound.allows(per_node);
    // Only a Pending pod wakes an empty pool.
    let is_checked = before < Some(asked) && (before, asked) != (Some(0), 1) && !context.facts.settings.cluster.elastic;
    let Some(bound) = is_checked.then(|| context.facts.bound(&is_enough)).flatten() else {
        return unchanged(asked, None);
    };
    let mut count = match context.accelerator {
        Some(_) => unchanged(asked, shortage(asked, &bound)),
        None => enforce(context, asked, before, &bound),
    };
    if count.findings.iter().all(|finding| finding.demand != Demand::Refusal) {
        count.findings.extend(stranded(context, count.value));
    }
    count
}

fn enforce(context: &Context, asked: i32, before: Option<i32>, bound: &ReplicaLimit) -> Count {
    let settings = &context.facts.settings.replicas;
    let per_node = i64::from(settings.max_per_node);
    let allowed = bound.allows(per_node);
    if i64::from(asked) <= allowed {
        return unchanged(asked, None);
    }
    let problem = format!("{} exceed the bound of {allowed}", counted(asked, "replica"));
    let clamped = i32::try_from(allowed).unwrap_or(asked).max(before.map_or(0, |before| before.max(1)));
    let may_be_within = bound.doubt.is_some() || i64::from(asked) <= allowed + bound.exclusions.unreadable * per_node;
    let wakes = before == Some(0);
    // An autoscaler drops warnings, so nobody would hear that it is held at peak load. Clamping to none hides a fault.
    if ((wakes && !context.from_autoscaler) || (settings.clamp && clamped > 0)) && !may_be_within {
        let finding = Finding::change(Code::ReplicasClamped, problem, format!("set replicas: {clamped}"));
        let finding = finding.demanding(if wakes { Demand::GentleChange } else { Demand::Change });
        let findings = vec![finding.with_details(eligibility(bound)).resting_on_cluster(true)];
        return Decision { value: clamped, memory: Some(Derived { author: asked, set: clamped }), findings };
    }
    let mut details = eligibility(bound);
    let mut ways_out = vec![format!("ask for at most {allowed}"), "add nodes".into()];
    if i64::from(asked) > bound.holds {
        details.push(format!(
            "those can hold {}, so {} would stay Pending",
            counted(bound.holds, "pod"),
            i64::from(asked) - bound.holds
        ));
        ways_out.push("have an administrator set cluster.autoscaledPools".into());
    } else {
        details.push(format!("replicas.maxPerNode is {per_node}"));
        ways_out.push("have an administrator raise replicas.maxPerNode".into());
    }
    if allowed == 0 {
        ways_out.splice(..1, ["correct the pod's selectors, tolerations or requests".into()]);
    }
    if context.facts.settings.allow_overrides {
        ways_out.push("annotate rollout-guard/skip: replicas".into());
    }
    let last = ways_out.pop().unwrap_or_default();
    let finding = Finding::note(Code::ReplicasExceeded, problem, format!("{}, or {last}", ways_out.join(", ")));
    let demand = if may_be_within || context.from_autoscaler { Demand::Note } else { Demand::Refusal };
    unchanged(asked, Some(finding.with_details(details).demanding(demand).resting_on_cluster(true)))
}

/// How many nodes are eligible, and why the others are not.
fn eligibility(bound: &ReplicaLimit) -> Vec<String> {
    let eligible =
        format!("{}/{} nodes are eligible", bound.eligible, bound.exclusions.nodes + bound.exclusions.unreadable);
    let doubt = bound.doubt.as_ref().map(|doubt| format!("but {}", doubt.reason()));
    std::iter::once(eligible).chain(bound.exclusions.reasons()).chain(doubt).collect()
}

/// Too few devices only warns: pools scale from zero, and some device plugins advertise nothing.
fn shortage(asked: i32, bound: &ReplicaLimit) -> Option<Finding> {
    (i64::from(asked) > bound.holds).then(|| {
        let problem = format!("today's nodes can hold {} of {}", bound.holds, counted(asked, "accelerator pod"));
        let fix = "add devices, or have an administrator list the pool in cluster.autoscaledPools";
        Finding::note(Code::GpuShortage, problem, fix).with_details(eligibility(bound))
    })
}

/// A scale-up cannot change the template, so a hard spread that was safe at fewer replicas stays.
fn stranded(context: &Context, replicas: i32) -> Option<Finding> {
    let history = context.history.filter(|history| !history.template.starts_rollout())?;
    let with_spread = history.record.spread.iter().any(|placed| placed.hard);
    if !with_spread && context.facts.written.new.spec.spreads.is_empty() {
        return None;
    }
    let assume = Assume { with_spread, with_all_back: true, ..Assume::default() };
    let room = context.facts.state(Depth::Nodes).on_nodes(replicas.into(), Side::AtMost, assume);
    let words = room.blocker.as_ref().filter(|it| it.is_spread() && room.fit < replicas.into()).map(Blocker::words)?;
    let fix = if with_spread { "run kubectl rollout restart, which plans the spread anew" } else { &words.remedy };
    let problem = format!("{} lets only {} of {replicas} pods start", words.name, room.fit);
    Some(Finding::note(Code::SpreadStrands, problem, fix).with_details(words.details))
}

fn for_nodes(facts: &Facts, eligible: i64) -> i32 {
    let settings = &facts.settings.replicas;
    let count = i32::try_from(eligible).unwrap_or(i32::MAX).min(settings.auto_max);
    if settings.prefer_odd && count % 2 == 0 { count - 1 } else { count }.max(1)
}

/// The count that `auto` gives on today's nodes, and the bound that it comes from.
pub fn auto_count(facts: &Facts) -> Option<(i32, ReplicaLimit)> {
    let count = |bound: &ReplicaLimit| for_nodes(facts, bound.allows(1));
    let bound = facts.bound(&|bound| count(bound) == for_nodes(facts, PLENTY) && bound.eligible > 0)?;
    Some((count(&bound), bound))
}

fn auto(context: &Context) -> Count {
    let before = context.history.map(|history| history.old.replicas);
    let is_final = |it: &History| is_settled(it) || it.old.replicas >= for_nodes(context.facts, PLENTY);
    let (count, bound) = (!context.history.is_some_and(is_final)).then(|| auto_count(context.facts)).flatten().unzip();
    if let Some(bound) = bound.as_ref().filter(|bound| bound.eligible == 0) {
        let fix = "correct the pod's selectors, tolerations or requests, or add a node";
        let finding = Finding::note(Code::NoEligibleNode, format!("{REPLICAS} is auto, but no node is eligible"), fix);
        let is_proven = before.is_none() && context.accelerator.is_none() && bound.doubt.is_none();
        let demand = if is_proven { Demand::Refusal } else { Demand::Note };
        let mut count = derived(before.unwrap_or(1).max(1), before, false);
        count.findings.push(finding.with_details(eligibility(bound)).demanding(demand).resting_on_cluster(true));
        return count;
    }
    let count = count.unwrap_or(1);
    derived(count.max(before.unwrap_or(1)), before, before < Some(count))
}

/// Whether this write gives `auto` no cause to look at the nodes again.
fn is_settled(history: &History) -> bool {
    let stored = history.old.replicas;
    let last = history.record.replicas.map_or(1, |derived| derived.set);
    // A 1 that the policy did not derive came through `deployments/scale`, and is explicit.
    is_auto(history.old) && if stored == last { !history.template.starts_rollout() } else { stored == 1 }
}

fn derived(count: i32, before: Option<i32>, from_nodes: bool) -> Count {
    if count == 1 {
        return unchanged(1, None);
    }
    let problem = if from_nodes { "the eligible nodes allow that" } else { "a write never lowers it" };
    let finding = Finding::change(
        Code::ReplicasAuto,
        format!("{REPLICAS} is auto and {problem}"),
        format!("set replicas: {count}"),
    );
    let demand = if before.is_some() { Demand::GentleChange } else { Demand::Change };
    let findings = vec![finding.demanding(demand).resting_on_cluster(true)];
    Decision { value: count, memory: Some(Derived { author: 1, set: count }), findings }
}
