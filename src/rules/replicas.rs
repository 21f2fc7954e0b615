//! The `replicas` rule: no more replicas than the eligible nodes allow, and `auto`.

use super::{Context, Decision};
use crate::{
    finding::{Code, Demand, Finding, counted},
    history::{Derived, History},
    planner::{facts::Suppose, scope::REPLICAS},
    scheduling::{blocker::Obstacle, bound::Bound, room::PLENTY},
    settings::Rule,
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
    // 1 is what the API server fills in, so with the annotation it means unset.
    if context.scope.auto_replicas && asked == 1 {
        return auto(context);
    }
    if before >= Some(asked) || context.facts.settings.cluster.elastic {
        return unchanged(asked, None);
    }
    let Some(bound) = context.facts.bound() else {
        return unchanged(asked, None);
    };
    let mut count = match context.accelerator {
        Some(_) => unchanged(asked, shortage(context, asked, &bound)),
        None => enforce(context, asked, before.unwrap_or(0), &bound),
    };
    if count.findings.iter().all(|finding| finding.demand != Demand::Refusal) {
        count.findings.extend(stranded(context, count.value));
    }
    count
}

fn enforce(context: &Context, asked: i32, before: i32, bound: &Bound) -> Count {
    let settings = &context.facts.settings.replicas;
    let per_node = i64::from(settings.max_per_node);
    let allowed = bound.eligible.saturating_mul(per_node).min(bound.holds);
    if i64::from(asked) <= allowed {
        return unchanged(asked, None);
    }
    let problem = format!("{} exceed the bound of {allowed}", counted(asked.into(), "replica"));
    let clamped = i32::try_from(allowed).unwrap_or(asked).max(before);
    let unreadable = context.facts.survey().map_or(0, |survey| survey.tally.unreadable);
    let may_be_within = i64::from(asked) <= allowed + unreadable * per_node;
    // Refusing an autoscaler 10 when 5 would fit leaves the service at 3 under load. Clamping to none hides a fault.
    if (context.from_autoscaler || (settings.clamp && clamped > 0)) && !may_be_within {
        let finding = Finding::change(Code::ReplicasClamped, problem, format!("set replicas: {clamped}"));
        let findings = vec![finding.with_details(census(context, bound)).resting_on_cluster(true)];
        return Decision { value: clamped, memory: Some(Derived { author: asked, set: clamped }), findings };
    }
    let mut details = census(context, bound);
    let mut ways_out = vec![format!("ask for at most {allowed}"), "add nodes".into()];
    if i64::from(asked) > bound.holds {
        details.push(format!(
            "those can hold {}, so {} would stay Pending",
            counted(bound.holds, "pod"),
            i64::from(asked) - bound.holds
        ));
        ways_out.push("set cluster.autoscaledPools".into());
    } else {
        details.push(format!("replicas.maxPerNode is {per_node}"));
        ways_out.push("raise replicas.maxPerNode".into());
    }
    if allowed == 0 {
        ways_out.splice(..1, ["correct the pod's selectors, tolerations or requests".into()]);
    }
    if context.facts.settings.allow_overrides {
        ways_out.push("annotate rollout-guard/skip: replicas".into());
    }
    let last = ways_out.pop().unwrap_or_default();
    let finding = Finding::note(Code::ReplicasExceeded, problem, format!("{}, or {last}", ways_out.join(", ")));
    let demand = if may_be_within { Demand::Note } else { Demand::Refusal };
    unchanged(asked, Some(finding.with_details(details).demanding(demand).resting_on_cluster(true)))
}

/// How many nodes are eligible, and why the others are not.
fn census(context: &Context, bound: &Bound) -> Vec<String> {
    let tally = context.facts.survey().map(|survey| &survey.tally);
    let all = tally.map_or(0, |tally| tally.nodes + tally.unreadable);
    let reasons = tally.map(|tally| tally.reasons()).unwrap_or_default();
    std::iter::once(format!("{}/{all} nodes are eligible", bound.eligible)).chain(reasons).collect()
}

/// Too few devices only warns: pools scale from zero, and some device plugins advertise nothing.
fn shortage(context: &Context, asked: i32, bound: &Bound) -> Option<Finding> {
    (i64::from(asked) > bound.holds).then(|| {
        let problem = format!("today's nodes can hold {} of {}", bound.holds, counted(asked.into(), "accelerator pod"));
        let fix = "add devices, or list the pool in cluster.autoscaledPools";
        Finding::note(Code::GpuShortage, problem, fix).with_details(census(context, bound))
    })
}

/// A scale-up cannot change the template, so a hard spread that was safe at fewer replicas stays.
fn stranded(context: &Context, replicas: i32) -> Option<Finding> {
    let history = context.history.filter(|history| !history.template.starts_rollout())?;
    let with_candidate = history.record.spread.iter().any(|placed| placed.hard);
    if !with_candidate && context.facts.subject.new.spreads.is_empty() {
        return None;
    }
    let room =
        context.facts.headroom(replicas.into(), Suppose { with_candidate, nodes_only: true, with_all_back: true })?;
    let blocker =
        room.blocker.filter(|blocker| blocker.kind == Obstacle::Spread && room.exact && room.fit < replicas.into())?;
    let fix = if with_candidate { "run kubectl rollout restart, which plans the spread anew" } else { &blocker.remedy };
    let problem = format!("{} lets only {} of {replicas} pods start", blocker.name, room.fit);
    Some(Finding::note(Code::SpreadStrands, problem, fix).with_details(blocker.details.clone()))
}

fn auto(context: &Context) -> Count {
    let settings = &context.facts.settings.replicas;
    let before = context.history.map(|history| history.old.replicas);
    let from_nodes = |eligible: i64| {
        let count = i32::try_from(eligible).unwrap_or(i32::MAX).min(settings.auto_max);
        if settings.prefer_odd && count % 2 == 0 { count - 1 } else { count }.max(1)
    };
    let settled =
        context.history.is_some_and(|history| is_settled(history) || history.old.replicas >= from_nodes(PLENTY));
    let bound = match settled {
        true => None,
        false if context.facts.settings.cluster.elastic => Some(Bound { eligible: PLENTY, holds: PLENTY }),
        false => context.facts.bound(),
    };
    if let Some(bound) = bound.as_ref().filter(|bound| bound.eligible == 0) {
        let fix = "correct the pod's selectors, tolerations or requests, or add a node";
        let finding = Finding::note(Code::NoEligibleNode, format!("{REPLICAS} is auto, but no node is eligible"), fix);
        let demand = if before.is_none() && context.accelerator.is_none() { Demand::Refusal } else { Demand::Note };
        let mut count = derived(before.unwrap_or(1).max(1), before, false);
        count.findings.push(finding.with_details(census(context, bound)).demanding(demand).resting_on_cluster(true));
        return count;
    }
    let count = bound.as_ref().map_or(1, |bound| from_nodes(bound.eligible.min(bound.holds)));
    derived(count.max(before.unwrap_or(1)), before, before < Some(count))
}

/// Whether this write gives `auto` no cause to look at the nodes again.
fn is_settled(history: &History) -> bool {
    let stored = history.old.replicas;
    let last = history.record.replicas.map_or(1, |derived| derived.set);
    let was_auto = history.old.annotation(REPLICAS).map(str::trim_ascii) == Some("auto");
    // A 1 that the policy did not derive came through `deployments/scale`, and is explicit.
    was_auto && if stored == last { !history.template.starts_rollout() } else { stored == 1 }
}

fn derived(count: i32, before: Option<i32>, from_nodes: bool) -> Count {
    if count == 1 {
        return unchanged(1, None);
    }
    let problem = if from_nodes { "the eligible nodes allow that" } else { "it never scales down" };
    let finding = Finding::change(
        Code::ReplicasAuto,
        format!("{REPLICAS} is auto and {problem}"),
        format!("set replicas: {count}"),
    );
    let demand = if before.is_some() { Demand::GentleChange } else { Demand::Change };
    let findings = vec![finding.demanding(demand).resting_on_cluster(true)];
    Decision { value: count, memory: Some(Derived { author: 1, set: count }), findings }
}
