//! The ways out for a rollout whose new pods seem to be at fault.

use anyhow::Result;
use rollout_guard_core::counted;

use super::{
    diagnosis::Case,
    explanation::{Action, Advice, Cause, Code, Way},
    managers::Edit,
    revisions::{self, Record, Revision},
    ways::UNTRIED,
};
use crate::source::rollout::node;

pub const NO_STRATEGY: &str = "A change of strategy would not help.";

impl Case<'_> {
    /// An earlier revision; and unless it is proven that no old pod is in the way, stopping those too.
    pub fn go_back(&self, cause: &Cause, advice: &mut Advice) -> Result<()> {
        let rollout = self.rollout;
        let has_old_pods = !rollout.sees_pods || rollout.old_pods.iter().any(|pod| node(pod).is_some());
        if !rollout.was_complete() {
            advice.way_out = self.roll_back(&revisions::judge(rollout, self.source)?);
        }
        if let Some(way) = &mut advice.way_out {
            if way.commands.is_empty() {
                let (history, undo) = match self.managers.release() {
                    Some(it) => {
                        let helm = self.connection.helm(it.namespace);
                        (format!("{helm} history {}", it.name), format!("{helm} rollback {}", it.name))
                    }
                    None => {
                        let (kubectl, target) = (self.kubectl(), self.target());
                        (
                            format!("{kubectl} rollout history {target}"),
                            format!("{kubectl} rollout undo {target} --to-revision"),
                        )
                    }
                };
                advice.inspect.push(history);
                way.notes.push(format!("Once you know its number: {undo} NUMBER"));
            }
            way.notes.splice(..0, (cause.is_own || !has_old_pods).then(|| NO_STRATEGY.into()));
        }
        // A pod that runs may need what any old one holds. One that has yet to start needs the place of one.
        let down = (rollout.replicas() - rollout.status("availableReplicas")).max(self.pace.unavailable);
        let (pods, held, lasting) = match cause.code {
            Code::CrashLoop | Code::NotReady => {
                (rollout.replicas(), "a lock or the leader's role", self.stop_all_for_good())
            }
            _ => (
                down + 1,
                "an address or a place in a queue",
                format!("put maxUnavailable: {} in {}", down + 1, self.managers.source()),
            ),
        };
        if !cause.is_own && has_old_pods && (self.pace.unavailable + 1..=rollout.replicas()).contains(&pods) {
            let doubt = format!("it helps only if an old pod holds what the new one needs, such as {held}");
            let mut way = self.change_strategy(None, pods, !rollout.refusal().is_null());
            way.notes.retain(|it| it != UNTRIED);
            way.notes
                .push(format!("If it does, {lasting}. Then renew any baseline of check, which cannot see that need."));
            advice.other_way = Some(Way { doubt: Some(doubt), ..way });
        }
        Ok(())
    }

    /// `None` if there is no earlier revision. It has no command if none is known to have worked.
    fn roll_back(&self, revisions: &[Revision]) -> Option<Way> {
        let rollout = self.rollout;
        revisions.first()?;
        let Some(Revision { number, record, ready, .. }) = revisions::best(revisions) else {
            let summary = "go back to a revision that worked, though which one that is cannot be told";
            let failed = revisions.iter().filter(|it| it.record == Record::Failed);
            let notes = failed.map(|it| format!("Revision {} of the Deployment has failed already.", it.number));
            return Some(Way { notes: notes.collect(), ..Way::new(Action::RollBack, summary, Vec::new(), None) });
        };
        let command = format!("{} rollout undo {} --to-revision={number}", self.kubectl(), self.target());
        let summary = format!("go back to revision {number} of the Deployment");
        let way = Way::new(Action::RollBack, summary, vec![command], revisions::cost(rollout, *ready));
        let mut way = self.managers.protect(way, Edit::Template, self.connection);
        way.doubt = (*record == Record::Unknown).then(|| revisions::ONLY_ONE.into());
        let missing = rollout.replicas() - ready;
        let restarts = || format!("It has to start {} again, as any rollout does.", counted(missing, "pod"));
        way.notes.extend((missing > 0).then(restarts));
        Some(way)
    }
}
