//! The strategy: what comes before and after the `gpu` and `surge` rules, for both alike.

use std::cell::LazyCell;

use super::{Context, Decision, gpu, surge};
use crate::{
    finding::{Code, Demand, Finding, counted},
    history::{History, Reason, Standing, StrategyNote},
    planner::outlook::Outlook,
    workload::strategy::Strategy,
};

/// A strategy, and the words for setting it.
pub struct Choice {
    pub strategy: Strategy,
    pub reason: Reason,
    pub code: Code,
    /// Why, to follow "because".
    pub problem: String,
    pub from_cluster: bool,
    pub notes: Vec<Finding>,
}

impl Choice {
    pub fn new(strategy: Strategy, reason: Reason, code: Code, problem: impl Into<String>) -> Self {
        Self { strategy, reason, code, problem: problem.into(), from_cluster: false, notes: Vec::new() }
    }

    /// The author's own, which is a change only where the policy had set another.
    pub fn authors(author: Strategy) -> Self {
        Self::new(author, Reason::Surge, Code::StrategyRestored, "the reason for its earlier strategy is gone")
    }

    pub fn keeping(standing: Standing, why: &str) -> Self {
        Self::new(standing.strategy, standing.reason.unwrap_or(Reason::NoRoom), Code::StrategyKept, why)
    }

    pub fn noting(mut self, note: Option<Finding>) -> Self {
        self.notes.extend(note);
        self
    }
}

/// What the `gpu` and `surge` rules decide from.
pub struct Case<'c, 'a> {
    pub context: &'c Context<'c, 'a>,
    pub author: Strategy,
    pub replicas: i32,
    /// Looked up on first use.
    pub outlook: &'c dyn Fn() -> &'c Outlook,
}

impl Case<'_, '_> {
    /// The strategy as it came in, but for a client's merge having made that invalid.
    pub fn as_it_came(&self) -> Choice {
        let written = self.context.facts.workload.strategy;
        let stored = self.context.history.and_then(|history| history.record.strategy);
        match stored.filter(|note| note.reason != Reason::KeepServing && written.is(note.set)) {
            Some(note) => Choice::keeping(Standing { strategy: note.set, reason: Some(note.reason) }, ""),
            None => Choice::authors(self.author),
        }
    }
}

pub fn decide(context: &Context, replicas: i32) -> Decision<Strategy, Option<StrategyNote>> {
    let written = context.facts.workload.strategy;
    let history = context.history;
    let author = history.map_or(written.resolved(), |history| history.author);
    let active = context.scope.has(context.strategy_rule());
    if let Some(decision) =
        history.and_then(|history| adopted(context, history).or_else(|| without_rollout(context, history, active)))
    {
        return decision;
    }
    let outlook = LazyCell::new(|| Outlook::of(context.facts, replicas));
    let case = Case { context, author, replicas, outlook: &|| &outlook };
    let choice = match active {
        true => choose(&case),
        false if history.is_none_or(|history| history.record.strategy.is_none()) => {
            return Decision { value: written.resolved(), memory: None, findings: Vec::new() };
        }
        false => keep_recreate(&case).unwrap_or(Choice::authors(author)),
    };
    conclude(context, author, choice)
}

/// The stored strategy comes in again, but now some of the policy's values seem to be the author's.
///
/// A second webhook sees just that after the first has put the policy's value into a field that the author
/// applies. So only the record changes, unless a rollout starts on a surge that may no longer be safe.
fn adopted(context: &Context, history: &History) -> Option<Decision<Strategy, Option<StrategyNote>>> {
    let note = history.record.strategy.filter(|note| context.facts.workload.strategy.is(note.set))?;
    let memory = (history.author != note.set).then_some(StrategyNote { author: history.author, ..note });
    let is_safe = note.set.never_surges() || !history.template.starts_rollout();
    (history.author_changed() && history.vouched.is_none() && is_safe).then_some(Decision {
        value: note.set,
        memory,
        findings: Vec::new(),
    })
}

/// An update that leaves the template alone changes the strategy only if the author does, and at a quiet time.
fn without_rollout(
    context: &Context,
    history: &History,
    active: bool,
) -> Option<Decision<Strategy, Option<StrategyNote>>> {
    if history.template.starts_rollout() {
        return None;
    }
    let written = context.facts.workload.strategy;
    let stored = history.old.strategy.resolved();
    let is_valid = written.resolved().is_valid() && !written.has_leftover();
    if !history.author_changed() {
        if !active && is_valid && !written.is(stored) {
            return Some(Decision { value: written.resolved(), memory: None, findings: Vec::new() });
        }
        let finding = Finding::change(
            Code::StrategyKept,
            "only a rollout changes the stored strategy",
            stored.describe_edit(written.resolved()),
        );
        let findings = (!written.is(stored)).then_some(finding).into_iter().collect();
        return Some(Decision { value: stored, memory: history.record.strategy, findings });
    }
    if !(active && history.old.is_rolling_out()) {
        return None;
    }
    let strategy = if is_valid { written.resolved() } else { history.author };
    let note = Finding::note(Code::StrategyRescue, "a rollout is under way, so this strategy is left as it is", "");
    let rescue = Choice::new(strategy, Reason::Rescue, Code::StrategyRescue, "that is what the author's edit means");
    Some(conclude(context, history.author, rescue.noting(is_valid.then_some(note))))
}

/// The table of strategies. The first row that matches wins.
fn choose(case: &Case) -> Choice {
    // Locks and licences do not show in a spec.
    if case.author.never_surges() {
        return Choice::authors(case.author);
    }
    if let Some(choice) = keep_serving(case).or_else(|| keep_recreate(case)) {
        return choice;
    }
    let choice = match case.context.accelerator {
        Some(device) => gpu::choose(case, device),
        None => surge::choose(case),
    };
    match case.context.history {
        Some(history) => respect_the_past(case, history, choice),
        None => choice,
    }
}

/// Where the new pods cannot run, the old ones must not be stopped for them.
fn keep_serving(case: &Case) -> Option<Choice> {
    let history =
        case.context.history.filter(|history| history.template.starts_rollout() && history.old.replicas > 0)?;
    let outlook = (case.outlook)();
    // After one bad update the stored template is not what runs; the status knows how many pods do.
    let held = history.record.strategy.is_some_and(|note| note.reason == Reason::KeepServing);
    let running = if held {
        history.old.status.replicas.map_or(history.old.replicas, |_| history.old.status.available).into()
    } else {
        0
    };
    let serving = outlook.room.old.max(running).min(history.old.replicas.min(case.replicas).into());
    if !outlook.loses_pods(case.context.facts, serving) {
        return None;
    }
    let problem = format!("only {} of {} would fit", outlook.fit_today, counted(case.replicas.into(), "new pod"));
    let note = outlook.room.blocker.as_ref().map(|blocker| {
        let stays = format!("{problem}, so the old ones keep serving");
        Finding::note(Code::PodsDoNotFit, stays, &blocker.remedy).with_details(blocker.clauses())
    });
    let choice = Choice::new(case.author.surge_first(), Reason::KeepServing, Code::KeepServing, problem);
    Some(Choice { from_cluster: true, ..choice }.noting(note))
}

/// Data written under the policy's Recreate may not survive two writers.
fn keep_recreate(case: &Case) -> Option<Choice> {
    let standing = case.context.history?.standing();
    let ours = standing.strategy == Strategy::Recreate && standing.reason.is_some();
    (ours && case.context.facts.subject.new.has_writable_claim())
        .then(|| Choice::keeping(standing, "a writable claim is still mounted"))
}

/// Lets fewer pods go than before only once the reason for letting them go is known to be gone.
fn respect_the_past(case: &Case, history: &History, choice: Choice) -> Choice {
    let standing = history.standing();
    let lets_go = |strategy: Strategy| strategy.unavailable(case.replicas);
    let is_as_safe = lets_go(choice.strategy) == lets_go(standing.strategy) && !standing.strategy.never_surges();
    if lets_go(choice.strategy) > lets_go(standing.strategy) || is_as_safe || choice.strategy == Strategy::Recreate {
        return choice;
    }
    let outlook = (case.outlook)();
    let earlier = "pods of an earlier template may still block";
    match standing.reason {
        // The author's strategy may have been left alone for a blocker that is no longer in any template.
        None if history.old.may_run_earlier_pods()
            && case.context.facts.occupancy().is_none()
            && choice.reason == Reason::Surge =>
        {
            let note = Finding::note(Code::StrategyKept, format!("the strategy is left as it is, as {earlier}"), "");
            Choice::authors(case.author).noting((choice.strategy != case.author).then_some(note))
        }
        None | Some(Reason::Surge | Reason::Rescue | Reason::KeepServing) => choice,
        Some(_) if history.old.paused || history.old.is_rolling_out() => Choice::keeping(standing, earlier),
        Some(Reason::NoRoom | Reason::Volume) if !outlook.informed || outlook.doubt.is_some() => {
            Choice { notes: choice.notes, ..Choice::keeping(standing, "there is still no known room to surge") }
        }
        Some(_) => choice,
    }
}

/// Turns a choice into the strategy to write, the note to keep and the findings.
fn conclude(context: &Context, author: Strategy, choice: Choice) -> Decision<Strategy, Option<StrategyNote>> {
    let written = context.facts.workload.strategy;
    let Choice { mut strategy, reason, mut code, mut problem, from_cluster, notes: mut findings } = choice;
    let change = |code, problem, strategy: Strategy, from| {
        Finding::change(code, problem, strategy.describe_edit(from)).resting_on_cluster(from_cluster)
    };
    if context.facts.settings.keep_explicit_strategy && reason != Reason::Rescue && author.has_choice_lost_in(strategy)
    {
        let warning = change(code, problem, strategy, author).demanding(Demand::Note);
        findings.retain(|note| note.code != Code::GpuDowntime);
        findings.insert(0, warning.with_details(vec!["explicitStrategy is keep".into()]));
        (strategy, code, problem) = (author, Code::StrategyRestored, "explicitStrategy is keep".into());
    }
    let stored = context.history.and_then(|history| history.record.strategy);
    let withdrawn = stored.is_some_and(|note| note.set != strategy && (note.set.never_surges() || strategy == author));
    if written.has_leftover() && strategy == Strategy::Recreate {
        findings.insert(
            0,
            Finding::change(
                Code::StrategyLeftover,
                "the API server refuses it beside Recreate",
                "removed rollingUpdate",
            ),
        );
    } else if !written.is(strategy) {
        if withdrawn && code == Code::SurgeFirst {
            (code, problem) = (Code::StrategyRestored, Choice::authors(author).problem);
        }
        findings.insert(0, change(code, problem, strategy, written.resolved()));
    } else if withdrawn && context.history.is_some_and(|history| !history.author_changed()) {
        findings.insert(0, Finding::note(Code::StrategyRestored, "the strategy is the author's again", ""));
    }
    let before = context.history.filter(|_| reason == Reason::KeepServing).map(History::standing);
    let note =
        (strategy != author || before.is_some()).then_some(StrategyNote { author, set: strategy, reason, before });
    let vouched = context.history.and_then(|history| history.vouched).filter(|_| written.is(strategy));
    Decision { value: strategy, memory: vouched.or(note), findings }
}
