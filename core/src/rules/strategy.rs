//! The strategy: what comes before and after the `gpu` and `surge` rules, for both alike.

use super::{
    choice::{Case, Choice},
    context::{Context, Decision},
    gpu, surge,
};
use crate::{
    capacity::{
        blocker::Blocker,
        estimate::{Estimate, Progress},
        limits::volumes::Sharing,
        rollout::Rollout,
    },
    finding::{Code, Demand, Finding, Rule, counted},
    history::{Change, History, Reason, Standing, StrategyNote},
    known::Missing,
    settings::{ExplicitStrategy, GpuStrategy},
    workload::strategy::{IntOrPercent, Strategy},
};

type Decided = Decision<Strategy, Option<StrategyNote>>;

pub fn decide(context: &Context, replicas: i32) -> Decided {
    let written = context.facts.workload.strategy;
    let is_valid = written.resolved().is_valid() && !written.has_leftover();
    let as_written = || Decision { value: written.resolved(), memory: None, findings: Vec::new() };
    let active = context.scope.has(context.strategy_rule());
    let Some(history) = context.history else {
        return if active { planned(&Case::new(context, written.resolved(), replicas)) } else { as_written() };
    };
    let case = Case::new(context, history.author, replicas);
    match history.change {
        // The record keeps the author's earlier value, as this may be only the policy's own output again.
        Change::Adopted(note) => Decision { value: note.set, memory: Some(note), findings: Vec::new() },
        Change::Reapply
            if is_valid && !written.is(history.old.strategy.resolved()) && (!active || is_idle_fight(&case)) =>
        {
            as_written()
        }
        Change::Reapply => stored(context, history, "this write starts no rollout"),
        Change::UndoneRescue if active => stored(context, history, "it rescued this rollout"),
        Change::Rescue if active => rescue(&case, history, is_valid),
        _ if active => planned(&case),
        _ if history.record.strategy.is_none() => as_written(),
        _ => conclude(&case, keep_recreate(&case).unwrap_or(Choice::authors(history.author))),
    }
}

/// An operator writes back a `maxUnavailable` that comes to the same 0 as the policy's.
fn is_idle_fight(case: &Case) -> bool {
    let note = case.context.history.and_then(|history| history.record.strategy);
    case.context.facts.workload.is_owned()
        && case.author.unavailable(case.replicas) == 0
        && note.is_some_and(|note| note.reason == Reason::Surge && note.set == case.author.surge_first())
}

fn stored(context: &Context, history: &History, why: &str) -> Decided {
    let (written, stored) = (context.facts.workload.strategy, history.old.strategy.resolved());
    let finding = Finding::change(Code::StrategyKept, why, stored.describe_edit(written.resolved()) + " again");
    let findings = (!written.is(stored)).then_some(finding).into_iter().collect();
    Decision { value: stored, memory: history.record.strategy, findings }
}

/// The record keeps what the author had, so that its return can be told from a second rescue.
fn rescue(case: &Case, history: &History, is_valid: bool) -> Decided {
    let strategy = if is_valid { case.context.facts.workload.strategy.resolved() } else { history.author };
    let note = Finding::note(Code::StrategyRescue, "a rollout is under way, so this strategy is left as it is", "");
    let choice = Choice::new(strategy, Reason::Rescue, Code::StrategyRescue, "that is what the author's edit means");
    let earlier = history.record.strategy.filter(|note| note.reason == Reason::Rescue).and_then(|note| note.before);
    let before = earlier.or(Some(Standing { strategy: history.previous_author(), reason: None }));
    let memory = StrategyNote { author: history.author, set: strategy, reason: Reason::Rescue, before };
    let decided = conclude(case, choice.noting(is_valid.then_some(note)));
    Decision { memory: history.vouched.or(Some(memory)), ..decided }
}

fn planned(case: &Case) -> Decided {
    conclude(case, spare_explicit_values(case, keep_manifest_valid(case, choose(case))))
}

/// A manifest may name only `maxUnavailable: 0`. While the policy is down, the API server would refuse that beside a
/// stored `maxSurge: 0`. So stop-first then allows one Pending pod, unless a quota refuses it or it could get a volume.
fn keep_manifest_valid(case: &Case, choice: Choice) -> Choice {
    let author = case.context.history.and_then(|it| it.vouched).map_or(case.author, |note| note.author);
    match (author.rolling_update(), choice.strategy.rolling_update()) {
        (Some((IntOrPercent::DEFAULT, named)), Some((IntOrPercent::ZERO, unavailable)))
            if named.is_zero() && choice.reason != Reason::Volume && case.estimate().fit.at_least.surge_limit > 0 =>
        {
            Choice { strategy: Strategy::Rolling { surge: IntOrPercent::Pods(1), unavailable }, ..choice }
        }
        _ => choice,
    }
}

/// The table of strategies. The first row that matches wins.
fn choose(case: &Case) -> Choice {
    // Locks and licences do not show in a spec.
    if case.author.never_surges() || case.author.chose_to_stop(case.replicas.into(), case.replicas) {
        let is_at_risk = case.author == Strategy::Recreate && case.context.accelerator.is_some();
        let lingering = is_at_risk.then(|| case.context.facts.lingering()).flatten();
        let note = lingering.map(|it| Finding::note(Code::RecreateWaits, it.problem(), it.remedy()));
        return Choice::authors(case.author).noting(note);
    }
    if can_be_undone(case) {
        return surge::tighten(case);
    }
    if let Some(choice) = keep_serving(case) {
        return choice;
    }
    let shortfall = || replacement(case).and_then(|_| surge::do_not_fit(case.estimate()));
    let choice = keep_recreate(case).map(|kept| kept.noting(shortfall())).unwrap_or_else(|| {
        let choice = case.context.accelerator.map_or_else(|| surge::choose(case), |device| gpu::choose(case, device));
        match case.context.history {
            Some(history) => respect_the_past(case, history, choice),
            None => choice,
        }
    });
    if choice.strategy == Strategy::Recreate { wait_for_no_pod(case, choice) } else { choice }
}

/// Whether `maxUnavailable: 0` needs no proof, as the controller will take it back if it sticks. A pod that holds
/// something exclusive or waits in a known queue is likely to stick, and a hard spread needs the proof anyway.
fn can_be_undone(case: &Case) -> bool {
    let Context { facts, scope, accelerator, .. } = case.context;
    let Rollout { new, old, missing, .. } = &facts.written;
    let may_replace = facts.settings.explicit_strategy == ExplicitStrategy::Replace;
    (may_replace || !case.author.has_choice_lost_in(case.author.surge_first()))
        && facts.lookups.has_controller(facts.settings)
        && (accelerator.is_none() && missing.is_none() && new.spec.resource_claims.is_empty() && new.is_scheduled())
        && new.exclusive(old).or_else(|| new.may_be_exclusive()).is_none()
        && *facts.sharing() == Sharing::Free
        && keep_recreate(case).is_none()
        && !(scope.has(Rule::Spread) && case.estimate().has_no_room_to_surge())
}

/// What the `surge` rule makes of `estimate`, which is of the rest of a rollout that is under way.
pub fn midway(context: &Context, author: Strategy, estimate: Estimate) -> Strategy {
    let case = &Case::given(context, author, estimate);
    match author.never_surges() {
        true => author,
        false => spare_explicit_values(case, keep_manifest_valid(case, surge::choose(case))).strategy,
    }
}

/// The history, if this write replaces pods that run.
fn replacement<'c>(case: &Case<'c, '_>) -> Option<&'c History<'c>> {
    case.context.history.filter(|it| it.template.starts_rollout() && it.old.replicas > 0)
}

/// Where the new pods cannot run, the old ones must not be stopped for them.
fn keep_serving(case: &Case) -> Option<Choice> {
    let history = replacement(case)?;
    let (estimate, old) = (case.estimate(), history.old);
    let most = &estimate.fit.at_most;
    // The status knows how many pods run, also where the stored template is itself a bad update.
    let is_held = history.record.strategy.is_some_and(|note| note.reason == Reason::KeepServing);
    let running = if old.has_status() { old.status.available } else { old.replicas * i32::from(is_held) };
    let serving = most.old.max(running.into()).min(old.replicas.min(case.replicas).into());
    let (strategy, outcome) = match estimate.loses_pods(serving) {
        true => (case.author.surge_first(), "so the old ones keep serving"),
        // Stopping more pods gains nothing now, and stopping fewer could block the rollout once the node is back.
        false if estimate.waits_for_a_node(serving) => (case.author, "so the rollout waits for a node"),
        false => return None,
    };
    let problem = format!("only {} of {} would fit", most.fit_today, counted(case.replicas, "new pod"));
    let note = most.blocker.as_ref().map(Blocker::words).map(|words| {
        Finding::note(Code::PodsDoNotFit, format!("{problem}, {outcome}"), &words.remedy).with_details(words.clauses())
    });
    Some(Choice::new(strategy, Reason::KeepServing, Code::KeepServing, problem).resting_on_cluster().noting(note))
}

/// Data written under the policy's Recreate may not survive two writers. `Adaptive` never promised one writer.
fn keep_recreate(case: &Case) -> Option<Choice> {
    let standing = case.context.history?.standing();
    let is_adaptive =
        |reason| reason == Reason::Accelerator && case.context.scope.gpu_strategy == GpuStrategy::Adaptive;
    let ours = standing.strategy == Strategy::Recreate && standing.reason.is_some_and(|reason| !is_adaptive(reason));
    (ours && case.context.facts.written.new.has_writable_claim())
        .then(|| Choice::keeping(standing, "a writable claim is still mounted"))
}

/// Stop-first frees a device or a volume just as `Recreate` does, and waits for no pod to go away.
fn wait_for_no_pod(case: &Case, recreate: Choice) -> Choice {
    let Some(lingering) = case.context.facts.lingering() else { return recreate };
    let pods = i32::try_from(case.estimate().fit.at_most.needed).unwrap_or(1).min(case.replicas - 1).max(1);
    Choice::new(Strategy::stop_first(pods), recreate.reason, Code::StopFirst, lingering.problem()).resting_on_cluster()
}

/// Lets fewer pods go than before only once the reason for letting them go is known to be gone.
fn respect_the_past(case: &Case, history: &History, choice: Choice) -> Choice {
    let standing = history.standing();
    let lets_go = |strategy: Strategy| strategy.unavailable(case.replicas);
    let is_as_safe = lets_go(choice.strategy) == lets_go(standing.strategy) && !standing.strategy.never_surges();
    if lets_go(choice.strategy) > lets_go(standing.strategy) || is_as_safe || choice.strategy == Strategy::Recreate {
        return choice;
    }
    let estimate = case.estimate();
    let earlier = "pods of an earlier template may still block";
    match standing.reason {
        // The author's strategy may have been left alone for a blocker that is no longer in any template.
        None if history.old.may_run_earlier_pods() && !estimate.saw_pods && choice.reason == Reason::Surge => {
            let note = Finding::tip(Code::StrategyKept, format!("the strategy is left as it is, as {earlier}"), "");
            Choice::authors(case.author).noting((choice.strategy != case.author).then_some(note))
        }
        None | Some(Reason::Surge | Reason::Rescue | Reason::Corrected | Reason::KeepServing) => choice,
        Some(_) if (history.old.paused || history.old.is_rolling_out()) && !estimate.saw_pods => {
            Choice::keeping(standing, earlier)
        }
        Some(Reason::NoRoom | Reason::Volume)
            if !choice.strategy.never_surges() && is_in_doubt(case, choice.strategy) =>
        {
            Choice { notes: choice.notes, ..Choice::keeping(standing, "no room to surge is known") }
        }
        Some(_) => choice,
    }
}

/// Unknown never means that a reason is gone. But it is where the scheduler will evict for a surge, and where stopping
/// a pod may free nothing for the next.
fn is_in_doubt(case: &Case, strategy: Strategy) -> bool {
    !case.estimate().may_lose_room()
        && !matches!(case.progress(strategy), Progress::Finishes | Progress::Unknown(Missing::LowerPriority))
}

/// `explicitStrategy`.
fn spare_explicit_values(case: &Case, choice: Choice) -> Choice {
    let would_stick = || {
        matches!(choice.code, Code::KeepServing | Code::VolumeRecreate | Code::StrategyKept)
            || choice.reason == Reason::Volume
            || case.is_stuck(case.author)
    };
    let setting = match case.context.facts.settings.explicit_strategy {
        _ if !case.author.has_choice_lost_in(choice.strategy) => return choice,
        ExplicitStrategy::Keep => "explicitStrategy is keep",
        ExplicitStrategy::Unblock if !would_stick() => "explicitStrategy is unblock",
        ExplicitStrategy::Unblock | ExplicitStrategy::Replace => return choice,
    };
    let demand = if would_stick() { Demand::Note } else { Demand::Advice };
    let Choice { strategy, code, problem, from_cluster, mut notes, .. } = choice;
    let advice = Finding::note(code, problem, strategy.describe_edit(case.author)).resting_on_cluster(from_cluster);
    notes.retain(|note| note.code != Code::GpuDowntime);
    notes.insert(0, advice.with_details(vec![setting.into()]).demanding(demand));
    Choice { problem: setting.into(), notes, ..Choice::authors(case.author) }
}

/// Says so if the rollout takes longer than with the author's strategy.
fn price(case: &Case, strategy: Strategy, reason: Reason) -> Option<String> {
    let mut pace = strategy.pace(case.replicas);
    if matches!(reason, Reason::NoRoom | Reason::Accelerator) {
        // An extra pod only waits.
        pace.surge = 0;
    }
    let (waves, usual) = (pace.waves(case.replicas), case.author.pace(case.replicas).waves(case.replicas));
    (waves > usual && reason != Reason::KeepServing).then(|| format!("{waves} waves, not {usual}"))
}

/// Turns a choice into the strategy to write, the note to keep and the findings.
fn conclude(case: &Case, choice: Choice) -> Decided {
    let (Case { context, author, .. }, written) = (case, case.context.facts.workload.strategy);
    let Choice { strategy, reason, mut code, mut problem, details, from_cluster, notes: mut findings } = choice;
    let stored = context
        .history
        .and_then(|history| history.record.strategy)
        .filter(|note| note.set != note.author && note.reason != Reason::Corrected);
    let withdrawn = stored.is_some_and(|note| note.set != strategy && (note.set.never_surges() || strategy == *author));
    let first = if written.has_leftover() && strategy == Strategy::Recreate {
        Some(Finding::change(
            Code::StrategyLeftover,
            "the API server refuses it beside Recreate",
            "removed rollingUpdate",
        ))
    } else if !written.is(strategy) {
        if withdrawn && code == Code::SurgeFirst {
            (code, problem) = (Code::StrategyRestored, Choice::authors(*author).problem);
        }
        let edit = strategy.describe_edit(written.resolved());
        let finding = Finding { price: price(case, strategy, reason), details, ..Finding::change(code, problem, edit) };
        Some(finding.resting_on_cluster(from_cluster))
    } else {
        let is_restored =
            withdrawn && reason != Reason::Rescue && context.history.is_some_and(|it| !it.author_changed());
        is_restored.then(|| Finding::note(Code::StrategyRestored, "the strategy is the author's again", ""))
    };
    findings.splice(..0, first);
    let before = context.history.filter(|_| reason == Reason::KeepServing).map(History::standing);
    let note = (strategy != *author || before.is_some()).then_some(StrategyNote {
        author: *author,
        set: strategy,
        reason,
        before,
    });
    // The same holds for a rollout that comes in with the policy's value in a field that the author applies.
    let adopted = stored.filter(|it| it.reason == Reason::Surge && it.set == strategy && it.author != *author);
    let vouched = context.history.and_then(|history| history.vouched.or(adopted)).filter(|_| written.is(strategy));
    Decision { value: strategy, memory: vouched.or(note), findings }
}
