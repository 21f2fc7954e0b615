//! The replica counts that the controller looks after.

use std::time::Duration;

use rollout_guard_core::Action;

use super::decider::{CountChange, Decider, seconds};

/// `auto` goes down only after this many times `controller.patience`, as a node that is replaced takes a while.
const SCALE_DOWN_FACTOR: u32 = 5;
/// A release may delete an autoscaler only to create it again.
const AUTOSCALER_GONE: Duration = Duration::from_secs(5);

impl Decider<'_> {
    /// Changes the count once the need for that has lasted. Returns whether it does so now.
    pub(super) fn adjust_count(&mut self) -> bool {
        let patience = seconds(self.state.settings.patience());
        let wanted = self.state.count_change.as_ref().map(|change| match change {
            CountChange::NodesChanged(correction) => {
                let wait = if correction.action == Action::ScaleDown { patience * SCALE_DOWN_FACTOR } else { patience };
                (correction, wait, "rollout-guard/replicas is auto, and the eligible nodes changed")
            }
            CountChange::AutoscalerGone(correction) => (
                correction,
                AUTOSCALER_GONE,
                "its autoscaler is gone, and the policy had kept that count in place of the manifest's",
            ),
        });
        let age = self.memory.count.age(wanted.map(|(correction, ..)| correction.goal), self.now);
        let Some((correction, wait, reason)) = wanted else { return false };
        if age < wait {
            self.decision.requeue_within(wait - age);
            return false;
        }
        self.correct(correction.clone(), reason);
        self.is_correcting()
    }
}
