//! The `surge` rule: keep every Ready pod until its replacement is Ready, where that is proven to finish.

use super::{
    choice::{Case, Choice, Restraint},
    context::Context,
    restraint, volume,
};
use crate::{
    api::Kind,
    capacity::{
        blocker::Blocker,
        estimate::{Estimate, Progress},
    },
    finding::{Code, Finding, counted},
    history::Reason,
    known::{Missing, how_to_look_up},
    workload::strategy::{IntOrPercent, Strategy},
};

pub(super) fn choose(case: &Case) -> Choice {
    if let Some(choice) = volume::choose(case) {
        return choice;
    }
    let estimate = case.estimate();
    let already_surges = case.author.unavailable(case.replicas) == 0;
    let written = &case.context.facts.written;
    let is_exclusive = case.context.accelerator.is_some()
        || estimate.missing.is_exclusive()
        || written.new.exclusive(&written.old).is_some();
    if !estimate.may_fit() {
        // No strategy finishes. Where no pod runs at all, there is nothing to go by but the pod itself.
        let is_plain = estimate.fit.at_most.fit == 0 && !is_exclusive;
        let choice = if is_plain && already_surges { surge_first(case) } else { case.leave() };
        return choice.noting(do_not_fit(estimate).filter(|_| case.context.facts.workload.replicas > 0));
    }
    if estimate.has_room_to_surge() {
        return surge_first(case);
    }
    match case.progress(case.author) {
        _ if case.is_stuck(case.author) && estimate.has_no_room_to_surge() => stop_first(case),
        _ if case.is_stuck(case.author) => {
            within_quota(case, case.author, estimate.fit.at_most.surge_limit).unwrap_or_else(|| case.leave())
        }
        Progress::Unknown(luck @ Missing::OrderOfRemoval(_)) => {
            case.leave().noting(blocked(estimate)).noting(Some(unknown(case, &luck)))
        }
        _ if estimate.has_no_room_to_surge() => Choice::authors(case.author).noting(blocked(estimate)),
        _ => case.leave().noting((is_exclusive || !already_surges).then(|| unknown(case, &estimate.missing))),
    }
}

/// `maxUnavailable: 0`, with no more surge than the quotas allow.
fn surge_first(case: &Case) -> Choice {
    let (written, estimate) = (&case.context.facts.written, case.estimate());
    within_quota(case, case.author.surge_first(), estimate.fit.at_least.surge_limit).unwrap_or_else(|| Choice {
        from_cluster: written.new.exclusive(&written.old).is_some(),
        details: unchecked(case.context, &estimate.unchecked),
        ..tighten(case)
    })
}

/// `maxUnavailable: 0`, with no look at the cluster.
pub(super) fn tighten(&Case { author, replicas, context, .. }: &Case) -> Choice {
    let problem = match author.unavailable(replicas) {
        // Operators fight changes, and this one would make no difference.
        0 if context.facts.workload.is_owned() => return Choice::authors(author),
        0 => "rollouts would lose Ready pods if it were scaled up".into(),
        pods => format!("{pods} of {replicas} Ready pods would stop early"),
    };
    Choice::new(author.surge_first(), Reason::Surge, Code::SurgeFirst, problem)
}

/// For a tightening that took these kinds to hold nothing in the way.
pub(super) fn unchecked(context: &Context, kinds: &[Kind]) -> Vec<String> {
    match kinds {
        [] => Vec::new(),
        _ => vec!["it did not check for room".into(), how_to_look_up(kinds, &context.facts.settings.cluster.lookups)],
    }
}

/// `strategy` with its surge lowered to `limit`, if it is over that.
pub(super) fn within_quota(case: &Case, strategy: Strategy, limit: i64) -> Option<Choice> {
    let limit =
        i32::try_from(limit).ok().filter(|limit| *limit > 0 && strategy.surge(case.replicas) > (*limit).into())?;
    let strategy = Strategy::Rolling { surge: IntOrPercent::Pods(limit), unavailable: strategy.rolling_update()?.1 };
    let problem = format!("a quota allows only {}", counted(limit, "extra pod"));
    Some(Choice::new(strategy, Reason::Surge, Code::SurgeFirst, problem).resting_on_cluster())
}

/// Stops as few pods at a time as will finish, or says why the rollout is left to wait.
///
/// One is nearly always enough. More are stopped where pods that are down already use it up, or where one might finish
/// only by luck. Where not even that could work, the policy does not decide on a larger outage.
pub(super) fn stop_first(case: &Case) -> Choice {
    let (replicas, estimate) = (case.replicas, case.estimate());
    let most = &estimate.fit.at_most;
    if most.fit_today < estimate.replicas.into() {
        let problem = format!(
            "only {} of {} fit until a node is back, so no pod is stopped",
            most.fit_today,
            counted(estimate.replicas, "pod")
        );
        let details = most.blocker.as_ref().map(|blocker| blocker.words().clauses()).unwrap_or_default();
        let note = Finding::note(Code::PodsDoNotFit, problem, "bring the node back, and deploy again");
        return case.leave().noting(Some(note.with_details(details)));
    }
    let needed = i32::try_from(most.needed).unwrap_or(replicas).max(1);
    let usual = Strategy::DEFAULT.unavailable(replicas).max(case.author.unavailable(replicas)).max(1);
    let words = most.blocker.as_ref().map(Blocker::words);
    let down_already = (i64::from(estimate.replicas) - most.old).max(0);
    if needed > 1 && (most.opening - down_already > usual || most.opening >= replicas.into()) {
        let problem = format!(
            "no new pod fits until {} have stopped, so the rollout will stall",
            counted(most.opening, "old pod")
        );
        let fix = match needed < replicas {
            true => format!("set maxUnavailable: {needed} or strategy Recreate, if you accept that outage"),
            false => "set strategy Recreate, if you accept that outage".into(),
        };
        let note = Finding::note(Code::NeedsRecreate, problem, fix)
            .with_details(words.map(|it| it.clauses()).unwrap_or_default());
        return case.leave().noting(Some(note));
    }
    let strategy = Strategy::stop_first(needed.min(replicas - 1).max(1));
    if estimate.may_lose_room() {
        let goes_further = strategy.unavailable(replicas) > case.author.unavailable(replicas);
        let choice = case.leave().noting(blocked(estimate)).noting(Some(unknown(case, &estimate.missing)));
        return Choice { restraint: goes_further.then_some(Restraint::RoomMayBeTaken), ..choice };
    }
    let problem = most.blocker.as_ref().map_or("an extra pod may have no room".into(), Blocker::brief);
    match restraint::against(case, strategy) {
        Some(restraint) => restraint::wait(case, restraint),
        None => Choice::new(strategy, Reason::NoRoom, Code::StopFirst, problem)
            .resting_on_cluster()
            .noting(blocked(estimate)),
    }
}

pub(super) fn blocked(estimate: &Estimate) -> Option<Finding> {
    let words = estimate.fit.at_most.blocker.as_ref()?.words();
    Some(Finding::tip(Code::SurgeBlocked, words.problem, words.remedy).with_details(words.details))
}

pub(super) fn unknown(case: &Case, missing: &Missing) -> Finding {
    let fix = missing.fix(&case.context.facts.settings.cluster.lookups);
    Finding::tip(Code::SurgeUnknown, "cannot tell whether there is room to surge", fix)
        .with_details(vec![missing.reason()])
}

pub fn do_not_fit(estimate: &Estimate) -> Option<Finding> {
    let most = &estimate.fit.at_most;
    let words = most.blocker.as_ref().filter(|_| !estimate.may_fit())?.words();
    let problem = format!("only {} of {} fit", most.fit, counted(estimate.replicas, "pod"));
    Some(Finding::note(Code::PodsDoNotFit, problem, &words.remedy).with_details(words.clauses()))
}
