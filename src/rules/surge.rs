//! The `surge` rule: keep every Ready pod until its replacement is Ready, where that can finish.

use super::strategy::{Case, Choice};
use crate::{
    finding::{Code, Finding, counted, shown},
    history::Reason,
    planner::outlook::{Doubt, Outlook, exclusive},
    scheduling::volumes::Sharing,
    workload::{
        Shape,
        strategy::{Fencepost, Strategy},
    },
};

pub fn choose(case: &Case) -> Choice {
    let facts = case.context.facts;
    if let (1, Sharing::OneNode { volume, .. } | Sharing::OnePod { volume }) = (case.replicas, facts.sharing()) {
        let problem = format!("a second pod could not mount volume {}", shown(volume));
        return Choice {
            from_cluster: true,
            ..Choice::new(Strategy::Recreate, Reason::Volume, Code::VolumeRecreate, problem)
        };
    }
    let outlook = (case.outlook)();
    if !outlook.fits() {
        // No strategy finishes. Where no pod runs at all, there is nothing to go by but the pod itself.
        let plain = outlook.room.fit == 0
            && outlook.doubt.is_none()
            && exclusive(&facts.subject.new, &facts.subject.old).is_none();
        let choice = if plain { surge_first(case, outlook) } else { case.as_it_came() };
        return choice.noting(do_not_fit(case, outlook));
    }
    match &outlook.doubt {
        _ if outlook.room.needed > 0 && outlook.finishes(case.author) => {
            Choice::authors(case.author).noting(blocked(outlook))
        }
        _ if outlook.room.needed > 0 => {
            stop_first(case, outlook).unwrap_or_else(|note| case.as_it_came().noting(Some(note)))
        }
        Some(doubt) => leave(case).noting(Some(unknown(doubt))),
        None => surge_first(case, outlook),
    }
}

/// `maxUnavailable: 0`, with no more surge than the quotas allow.
pub fn surge_first(case: &Case, outlook: &Outlook) -> Choice {
    let (author, replicas) = (case.author, case.replicas);
    let limit =
        i32::try_from(outlook.surge_limit).ok().filter(|limit| *limit > 0 && author.surge(replicas) > (*limit).into());
    if let Some(limit) = limit {
        let strategy = Strategy::Rolling { surge: Fencepost::Pods(limit), unavailable: Fencepost::ZERO };
        let problem = format!("a quota allows only {}", counted(limit.into(), "extra pod"));
        return Choice { from_cluster: true, ..Choice::new(strategy, Reason::Surge, Code::SurgeFirst, problem) };
    }
    let problem = match author.unavailable(replicas) {
        0 => "at more replicas a rollout would stop Ready pods early".into(),
        pods => format!("a rollout would stop {pods} of {replicas} Ready pods early"),
    };
    let from_cluster = exclusive(&case.context.facts.subject.new, &case.context.facts.subject.old).is_some();
    Choice { from_cluster, ..Choice::new(author.surge_first(), Reason::Surge, Code::SurgeFirst, problem) }
}

/// Stops as few pods at a time as will finish, or says why that would be the author's call.
///
/// One is nearly always enough. More are stopped only where one might finish by luck, depending on which pod the
/// controller picks. Where not even that could work, the policy does not decide on a larger outage.
pub fn stop_first(case: &Case, outlook: &Outlook) -> Result<Choice, Finding> {
    let replicas = case.replicas;
    let needed = i32::try_from(outlook.room.needed).unwrap_or(replicas).max(1);
    let usual = Strategy::DEFAULT.unavailable(replicas).max(case.author.unavailable(replicas)).max(1);
    let blocker = outlook.room.blocker.as_ref();
    if needed > 1 && outlook.room.opening > usual {
        let problem = format!(
            "no new pod fits until {} have stopped, so the rollout will stall",
            counted(outlook.room.opening, "old pod")
        );
        let fix = match needed < replicas {
            true => format!("set maxUnavailable: {needed} or strategy Recreate, if you accept that outage"),
            false => "set strategy Recreate, if you accept that outage".into(),
        };
        return Err(Finding::note(Code::NeedsRecreate, problem, fix)
            .with_details(blocker.map(|it| it.clauses()).unwrap_or_default()));
    }
    let problem = blocker.map_or("an extra pod may have no room".into(), |it| format!("{} blocks a surge", it.name));
    let strategy = Strategy::stop_first(needed.min(replicas - 1).max(1));
    Ok(Choice { from_cluster: true, ..Choice::new(strategy, Reason::NoRoom, Code::StopFirst, problem) }
        .noting(blocked(outlook)))
}

/// As it came in, unless that is the policy's own surge from a time when the pod held nothing exclusive.
fn leave(case: &Case) -> Choice {
    let held_before = case.context.history.is_some_and(|history| {
        let [next, running] = ["next", "running"].map(|revision| Shape::of(history.old, revision));
        exclusive(&next, &running).is_some() || next.pod.volumes.iter().any(|volume| volume.claim.is_some())
    });
    let choice = case.as_it_came();
    if choice.reason == Reason::NoRoom || (choice.reason == Reason::Surge && held_before) {
        choice
    } else {
        Choice::authors(case.author)
    }
}

pub fn blocked(outlook: &Outlook) -> Option<Finding> {
    let blocker = outlook.room.blocker.as_ref()?;
    Some(Finding::note(Code::SurgeBlocked, &blocker.problem, &blocker.remedy).with_details(blocker.details.clone()))
}

pub fn unknown(doubt: &Doubt) -> Finding {
    Finding::note(Code::SurgeUnknown, format!("cannot tell whether {} leaves room to surge", doubt.holds), &doubt.fix)
}

pub fn do_not_fit(case: &Case, outlook: &Outlook) -> Option<Finding> {
    let blocker = outlook.room.blocker.as_ref().filter(|_| case.context.facts.workload.replicas > 0)?;
    let verb = if outlook.room.exact { "fit" } else { "are sure to fit" };
    let problem = format!("only {} of {} {verb}", outlook.room.fit, counted(case.replicas.into(), "pod"));
    Some(Finding::note(Code::PodsDoNotFit, problem, &blocker.remedy).with_details(blocker.clauses()))
}
