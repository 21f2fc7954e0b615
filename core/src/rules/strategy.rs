//! The strategy: what comes before and after the `gpu` and `surge` rules, for both alike.

use super::{
    choice::{Case, Choice, Observation, Restraint},
    context::{Context, Decision},
    gpu,
    scope::Scope,
    surge,
};
use crate::{
    capacity::{blocker::Blocker, estimate::Estimate},
    finding::{Code, Demand, Finding, Price, Rule, counted},
    history::{Change, History, Reason, Standing, StrategyNote},
    settings::{ExplicitStrategy, GpuStrategy, Mode},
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
        Change::Reapply if active && frees_a_waiting_rollout(context, history) => planned(&case),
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
        _ => conclude(&case, Choice::authors(history.author)),
    }
}

/// Whether this write allows downtime for a rollout that is under way. In `validate` it must still pass.
fn frees_a_waiting_rollout(context: &Context, history: &History) -> bool {
    let settings = context.facts.settings;
    // No stop frees new pods that cannot run, and a person or the controller may have taken the rollout over.
    let is_settled =
        |note: StrategyNote| matches!(note.reason, Reason::KeepServing | Reason::Rescue | Reason::Controller(_));
    (context.scope.allows_downtime
        && history.old.is_replacing_pods()
        && !history.record.strategy.is_some_and(is_settled))
        && settings.reach(context.strategy_rule()).mode == Mode::Mutate
        && !Scope::of(history.old, settings).allows_downtime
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
    let Context { facts, scope, accelerator, history, .. } = *case.context;
    // Locks and licences do not show in a spec.
    if case.author.never_surges() || case.author.chose_to_stop(case.replicas.into(), case.replicas) {
        let is_at_risk = case.author == Strategy::Recreate && accelerator.is_some();
        let lingering =
            (is_at_risk && !facts.lookups.has_controller(facts.settings)).then(|| facts.lingering()).flatten();
        let note =
            lingering.map(|lingering| Finding::note(Code::RecreateWaits, lingering.problem(), lingering.remedy()));
        return Choice::authors(case.author).noting(note);
    }
    let asks_for_recreate = accelerator.is_some() && scope.gpu_strategy == GpuStrategy::Recreate;
    if !asks_for_recreate && facts.lookups.has_controller(facts.settings) {
        return leave_to_the_controller(case);
    }
    if let Some(choice) = keep_serving(case) {
        return choice;
    }
    let choice = by_its_rule(case);
    match history {
        Some(history) => allow_for_earlier_pods(case, history, choice),
        None => choice,
    }
}

/// What the `gpu` rule or the `surge` rule chooses, whichever the workload falls under.
fn by_its_rule(case: &Case) -> Choice {
    let choice = match case.context.accelerator {
        Some(device) => gpu::choose(case, device),
        None => surge::choose(case),
    };
    if choice.strategy == Strategy::Recreate { wait_for_no_pod(case, choice) } else { choice }
}

/// With a live controller the policy stops no pod, and `maxUnavailable: 0` needs no proof of room: the controller will
/// see what the scheduler says. The author's strategy stays where the controller would have little to go by.
fn leave_to_the_controller(case: &Case) -> Choice {
    let Context { facts, scope, history, .. } = case.context;
    // The record of a stop must outlast a rollout that had no pod yet, or the controller would bring nothing back.
    if let Some(history) = history.filter(|history| history.is_down_by_our_stop()) {
        return Choice::keeping(history.standing(), "the old pods have stopped already");
    }
    let may_replace = facts.settings.explicit_strategy == ExplicitStrategy::Replace;
    let is_authors_choice = !may_replace && case.author.has_choice_lost_in(case.author.surge_first());
    let pod = &facts.written.new;
    let escapes_the_scheduler = !pod.is_scheduled() || pod.may_be_exclusive().is_some();
    // The spread is planned for this strategy, and takes the lists anyway.
    let is_known_to_stick = || scope.has(Rule::Spread) && case.estimate().has_no_room_to_surge();
    if is_authors_choice || escapes_the_scheduler || is_known_to_stick() { case.leave() } else { surge::tighten(case) }
}

/// The strategy for the rest of a rollout that is stuck, and why it stops no more pods if that would free it.
pub fn midway(
    context: &Context,
    author: Strategy,
    estimate: Estimate,
    observation: Observation,
) -> (Strategy, Option<Restraint>) {
    if author.never_surges() {
        return (author, None);
    }
    let case = &Case::observed(context, author, estimate, observation);
    let choice = spare_explicit_values(case, keep_manifest_valid(case, by_its_rule(case)));
    (choice.strategy, choice.restraint)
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
    // In a rollback, the pods on nodes that are out may be of this very template, and so need no new place.
    let may_roll_back = old.is_replacing_pods() && estimate.may_fit();
    let (strategy, outcome) = match estimate.loses_pods(serving) && !may_roll_back {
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

/// Stop-first frees a device or a volume just as `Recreate` does, and waits for no pod to go away.
fn wait_for_no_pod(case: &Case, recreate: Choice) -> Choice {
    let Some(lingering) = case.context.facts.lingering() else { return recreate };
    let pods = i32::try_from(case.estimate().fit.at_most.needed).unwrap_or(1).min(case.replicas - 1).max(1);
    Choice::new(Strategy::stop_first(pods), recreate.reason, Code::StopFirst, lingering.problem()).resting_on_cluster()
}

/// The pods of an unfinished rollout keep the constraints of their own template. Where they cannot be seen, the strategy
/// lets no fewer of them go than before, unless that was the last pod.
fn allow_for_earlier_pods(case: &Case, history: &History, choice: Choice) -> Choice {
    let (standing, old) = (history.standing(), history.old);
    let lets_go = |strategy: Strategy| strategy.unavailable(case.replicas);
    if lets_go(choice.strategy) >= lets_go(standing.strategy) || !old.may_run_earlier_pods() || case.estimate().saw_pods
    {
        return choice;
    }
    let earlier = "pods of an earlier template may still block";
    match standing.reason {
        // The author's strategy may have been left alone for a blocker that is no longer in any template.
        None if choice.reason == Reason::Surge => {
            let note = Finding::tip(Code::StrategyKept, format!("the strategy is left as it is, as {earlier}"), "");
            Choice::authors(case.author).noting((choice.strategy != case.author).then_some(note))
        }
        Some(Reason::NoRoom | Reason::Accelerator) if !case.is_downtime(standing.strategy) => {
            Choice::keeping(standing, earlier)
        }
        _ => choice,
    }
}

/// `explicitStrategy`.
fn spare_explicit_values(case: &Case, choice: Choice) -> Choice {
    let would_stick = || {
        matches!(choice.code, Code::KeepServing | Code::VolumeRecreate | Code::StrategyKept)
            || choice.reason == Reason::Volume
            || (choice.reason == Reason::Accelerator && case.observation.is_some())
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
fn price(case: &Case, strategy: Strategy, reason: Reason) -> Option<Price> {
    let mut pace = strategy.pace(case.replicas);
    if matches!(reason, Reason::NoRoom | Reason::Accelerator) {
        // An extra pod only waits.
        pace.surge = 0;
    }
    let (waves, usual) = (pace.waves(case.replicas), case.author.pace(case.replicas).waves(case.replicas));
    let brief = format!("{waves} waves, not {usual}");
    (waves > usual && reason != Reason::KeepServing)
        .then(|| Price { sentence: format!("a rollout then takes {brief}"), brief })
}

/// Each rollout in which the policy's strategy stops the last pod gets this note, whether or not the strategy is new.
fn downtime(case: &Case, strategy: Strategy, reason: Reason) -> Option<Finding> {
    let history = case.context.history?;
    let replaces_pods = history.template.starts_rollout() || history.old.is_replacing_pods();
    let is_our_doing = reason != Reason::Rescue && !case.is_downtime(case.author);
    let has_pods = history.old.replicas > 0 && case.context.facts.workload.replicas > 0;
    (replaces_pods && has_pods && is_our_doing && case.is_downtime(strategy))
        .then(|| Finding::note(Code::Downtime, "this strategy means downtime until a new pod is Ready", ""))
}

/// Turns a choice into the strategy to write, the note to keep and the findings.
fn conclude(case: &Case, choice: Choice) -> Decided {
    let (Case { context, author, .. }, written) = (case, case.context.facts.workload.strategy);
    let Choice { strategy, reason, mut code, mut problem, details, from_cluster, notes: mut findings, .. } = choice;
    let stored = context
        .history
        .and_then(|history| history.record.strategy)
        .filter(|note| note.set != note.author && note.reason.intervention().is_none());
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
    findings.splice(..0, first.into_iter().chain(downtime(case, strategy, reason)));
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
