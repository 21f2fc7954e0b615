//! The `shutdown` rule: a pod that serves goes on serving until no proxy sends it new connections.

use super::context::Context;
use crate::{
    api::{ADMISSION_POLICY, Container, DEFAULT_GRACE},
    cluster::Unavailable,
    finding::{Code, Demand, Finding, Price, Rule},
    history::{Delay, names_grace},
    workload::{Workload, strategy::Strategy},
};

/// The record names each container, and must stay short.
const MOST_CONTAINERS: usize = 16;
const PROBLEM: &str = "stopping pods still get requests";

/// The delay that the template should have in place of `ours`, and what to say if that is a change or is held back.
pub(super) fn wanted(context: &Context, ours: &Delay, replicas: i32, strategy: Strategy) -> (Delay, Option<Finding>) {
    let (workload, settings) = (context.facts.workload, &context.facts.settings.shutdown);
    let pod = &workload.pod;
    // Where all pods stop before any starts, a delay would only make the outage longer.
    let stops_all_first = strategy.never_surges() && strategy.unavailable(replicas) >= replicas.into();
    if !context.scope.has(Rule::Shutdown) || !pod.serves() || stops_all_first {
        return (Delay::default(), None);
    }
    let has_own_hook = |container: &&Container| {
        container.pre_stop().is_some_and(|hook| hook.has_other_handler() || !ours.covers(container))
    };
    let (hooked, bare): (Vec<_>, Vec<_>) = pod.containers.iter().partition(has_own_hook);
    let authors_grace = pod.grace.filter(|_| ours.grace.is_none()).unwrap_or(DEFAULT_GRACE);
    // With no grace period, the author wants the pod killed at once.
    if bare.is_empty() || bare.len() > MOST_CONTAINERS || authors_grace <= 0 {
        return (Delay::default(), None);
    }
    // A sidecar must not stop while the application still sleeps.
    let own_sleeps =
        hooked.iter().filter(|container| !ours.covers(container)).filter_map(|container| container.sleep());
    let seconds = own_sleeps.fold(settings.delay_seconds.into(), i64::max);
    let grace = authors_grace.saturating_add(seconds);
    let edit = format!("set a {seconds} s preStop sleep and a {grace} s grace period");
    match accepts_sleep(context) {
        Ok(true) => {}
        Ok(false) => return (Delay::default(), None),
        Err(why) => return (Delay::default(), Some(unproven(&why))),
    }
    // A GitOps tool would show another value as drift, and an apply that the policy misses would restart the pods.
    if !settings.raises_named_grace && (authors_grace != DEFAULT_GRACE || names_grace(workload)) {
        let reason = "the policy adds no delay, as the manifest names terminationGracePeriodSeconds";
        let advice = Finding::tip(Code::NoPreStopDelay, PROBLEM, edit).with_details(vec![reason.into()]);
        return (Delay::default(), Some(advice));
    }
    let name = |container: &&Container| container.name.to_string();
    let containers = bare.iter().map(name).collect();
    let with_lifecycle = bare.iter().filter(|container| ours.leaves_lifecycle(container)).map(name).collect();
    let lacks_a_hook = |old: &Workload| old.pod.containers.iter().all(|container| container.pre_stop().is_none());
    let is_first = context.history.is_some_and(|history| history.old.replicas > 0 && lacks_a_hook(history.old));
    let change = Finding::change(Code::NoPreStopDelay, PROBLEM, edit).demanding(Demand::GentleChange);
    let price = is_first.then(|| Price {
        brief: "the old pods have none".into(),
        sentence: "this rollout can still fail requests, as the old pods have no sleep".into(),
    });
    (Delay { containers, with_lifecycle, seconds, grace: Some(grace) }, Some(Finding { price, ..change }))
}

/// A sleep that the API server has stored is proof, and spares the lookup.
fn accepts_sleep(context: &Context) -> Result<bool, Unavailable> {
    let has_sleep = |old: &Workload| old.pod.all_containers().any(|container| container.sleep().is_some());
    if context.history.is_some_and(|history| has_sleep(history.old)) {
        return Ok(true);
    }
    context.facts.lookups.accepts_sleep()
}

fn unproven(why: &Unavailable) -> Finding {
    let kind = format!("{}/{}", ADMISSION_POLICY.api_version, ADMISSION_POLICY.name);
    let fix = format!("an administrator can {}", why.fix.replace(Unavailable::KINDS, &kind));
    let reason = "nothing proves that the API server accepts a preStop sleep";
    Finding::tip(Code::NoPreStopDelay, PROBLEM, fix).with_details(vec![reason.into(), why.cause.clone()])
}

/// No edit can mend a missing readiness probe, so its author is told on a create, and when it is removed.
pub(super) fn missing_probe(context: &Context) -> Option<Finding> {
    let pod = &context.facts.workload.pod;
    let is_news = context.history.is_none_or(|history| history.old.pod.has_readiness_check());
    let problem = "with no readinessProbe, a new pod gets requests before it serves";
    (context.scope.has(Rule::Shutdown) && is_news && pod.declares_a_port() && !pod.has_readiness_check())
        .then(|| Finding::note(Code::NoReadinessProbe, problem, "add one"))
}
