//! What kind of write this is, as far as the strategy goes.

use super::{ANNOTATION, Authorship, History, Reason, StrategyNote, is_output_over};
use crate::workload::strategy::Strategy;

/// Field managers that write a whole manifest again, rather than a person's edit: when told to, and by themselves.
const REPEATERS: [&str; 2] = ["apply", "replace"];
const RECONCILERS: [&str; 3] = ["argocd", "kustomize", "-controller"];

/// Of an update. A create is judged as its author's own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    /// Neither the template nor the author's strategy changes.
    Reapply,
    /// The stored strategy comes in again, but now some of the policy's values seem to be the author's. A second
    /// webhook sees just that after the first has put the policy's value into a field that the author applies.
    /// The controller's correction, which brings its own record, passes in the same way.
    Adopted(StrategyNote),
    /// The strategy alone changes, during an unfinished rollout.
    Rescue,
    /// What a rescue replaced comes back before the rollout has finished, as from a GitOps self-heal.
    UndoneRescue,
    /// The strategy alone changes, and not to rescue a rollout.
    StrategyEdit,
    Rollout,
}

impl Change {
    pub fn of(history: &History, write: &Authorship) -> Self {
        let Authorship { new, old, manager } = *write;
        let (note, starts_rollout) = (history.record.strategy, history.template.starts_rollout());
        let lets_go = |strategy: Strategy| strategy.unavailable(new.replicas);
        let stored = lets_go(old.strategy.resolved());
        // A rollout must not start on a surge that may no longer be safe.
        let is_adopted = |note: &StrategyNote| {
            new.strategy.is(note.set)
                && history.author_changed()
                && history.vouched.is_none()
                && (note.set.never_surges() || !starts_rollout)
        };
        let undoes = |note: StrategyNote| {
            let replaced = note.before.filter(|_| note.reason == Reason::Rescue).map(|before| before.strategy);
            replaced.is_some_and(|it| brings_back(history.author, it, note.set)) && lets_go(history.author) <= stored
        };
        let reconciles = RECONCILERS.iter().any(|word| manager.contains(word));
        // Only `mutate` leaves a record of a rescue. Without one, this is how a self-heal looks.
        let heals = reconciles && note.is_none() && lets_go(history.author) < stored;
        // The author's own old value, put back by hand over a tighter one of the policy's.
        let writes_back = || {
            let repeats = reconciles
                || REPEATERS.iter().any(|word| manager.contains(word))
                || write.applies(&["spec", "strategy"], None)
                || new.annotation(ANNOTATION).is_none()
                || (new.is_owned() && !manager.starts_with("kubectl"));
            old.is_replacing_pods()
                && new.replicas == old.replicas
                && lets_go(new.strategy.resolved()) > stored
                && !repeats
        };
        let corrects =
            |it: &StrategyNote| it.reason.intervention().is_some() && !starts_rollout && old.is_rolling_out();
        match history.vouched.filter(|it| corrects(it) && is_output_over(new, old)).or(note.filter(is_adopted)) {
            Some(note) => Self::Adopted(note),
            None if starts_rollout => Self::Rollout,
            None if !old.is_rolling_out() && history.author_changed() => Self::StrategyEdit,
            None if !old.is_rolling_out() => Self::Reapply,
            None if history.author_changed() && note.is_some_and(undoes) => Self::UndoneRescue,
            None if heals => Self::StrategyEdit,
            None if history.author_changed() || writes_back() => Self::Rescue,
            None => Self::Reapply,
        }
    }
}

/// Whether `written` is `replaced` again. A manifest that names one field leaves the other as the `rescue` set it.
fn brings_back(written: Strategy, replaced: Strategy, rescue: Strategy) -> bool {
    match [written, replaced, rescue].map(Strategy::rolling_update) {
        [Some(written), Some(replaced), Some(rescue)] => {
            [replaced.0, rescue.0].contains(&written.0) && [replaced.1, rescue.1].contains(&written.1)
        }
        _ => written == replaced,
    }
}
