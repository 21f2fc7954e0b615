//! The promise to do no harm, as a comparison of one rollout with and without the policy.

use std::time::Duration;

use super::{measurement::Measurement, run::PATIENCE};

/// Two runs of one outage can differ by this much, since a Pending pod waits for the end of the scheduler's back-off.
const DOWNTIME_JITTER: Duration = PATIENCE;

/// What the promises allow in a scenario. The scenario decides this, and never the policy under test.
#[derive(Clone, Copy, Debug, Default)]
pub struct Terms {
    /// The last pod holds what its replacement needs, or downtime is allowed.
    pub may_stop_last_pod: bool,
    /// The author has asked for a pod to be stopped in place of a wait for room.
    pub may_skip_a_wait: bool,
    /// The rollout must wait unless it is lucky, so that a finish with no policy binds nobody.
    pub finishes_only_by_luck: bool,
    pub has_broken_image: bool,
    /// Even with a working image, the rollout would stick for good unless a pod stopped first.
    pub needs_a_stop: bool,
    /// A controller is there to undo a stop.
    pub has_controller: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    NoWorse,
    /// The last pod was stopped as the promises allow, and a message said so.
    PlannedStop,
    /// The same, but the image was broken, and no controller was there to bring the pod back.
    PlannedStopLeftDown,
    /// Some pods, but not the last, were stopped on proof. The image was broken, and nobody could bring them back.
    StoppedOnProof,
    /// The same, but they were brought back.
    BroughtBack,
    Worse(Harm),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Harm {
    /// The write was rejected without cause, or the first pods did not start.
    KeptFromRunning,
    /// The service was down for longer, and not by a planned stop.
    Outage,
    /// The last pod could be stopped, but no message said "downtime".
    UnannouncedStop,
    FewerReadyAtEnd,
    /// Pods that were stopped for a broken image did not come back.
    NotBroughtBack,
    Unfinished,
    /// Fewer pods were Ready at some time, for no better end.
    FewerReady,
}

impl Verdict {
    pub fn is_worse(self) -> bool {
        matches!(self, Self::Worse(_))
    }

    pub fn is_planned_stop(self) -> bool {
        matches!(self, Self::PlannedStop | Self::PlannedStopLeftDown)
    }
}

/// Of several harms, the verdict names the gravest.
pub fn compare(without: &Measurement, with: &Measurement, terms: Terms) -> Verdict {
    let ends_with_fewer = with.ready_at_end < without.ready_at_end;
    if is_down_longer(without, with) {
        return if !terms.may_stop_last_pod {
            Verdict::Worse(Harm::Outage)
        } else if !with.announced_downtime() {
            Verdict::Worse(Harm::UnannouncedStop)
        } else if !ends_with_fewer {
            Verdict::PlannedStop
        } else if terms.has_broken_image && terms.has_controller {
            Verdict::Worse(Harm::NotBroughtBack)
        } else if terms.has_broken_image {
            Verdict::PlannedStopLeftDown
        } else {
            Verdict::Worse(Harm::FewerReadyAtEnd)
        };
    }
    let stopped_in_good_faith = terms.has_broken_image && terms.needs_a_stop;
    if ends_with_fewer && stopped_in_good_faith && !terms.has_controller {
        Verdict::StoppedOnProof
    } else if ends_with_fewer {
        Verdict::Worse(if terms.has_broken_image { Harm::NotBroughtBack } else { Harm::FewerReadyAtEnd })
    } else if without.finished && !with.finished && !terms.finishes_only_by_luck {
        Verdict::Worse(Harm::Unfinished)
    } else if with.finished == without.finished && with.fewest_ready < without.fewest_ready {
        if stopped_in_good_faith {
            Verdict::BroughtBack
        } else if terms.may_skip_a_wait && with.finished && with.fewest_ready + 1 == without.fewest_ready {
            Verdict::NoWorse
        } else {
            Verdict::Worse(Harm::FewerReady)
        }
    } else {
        Verdict::NoWorse
    }
}

/// A service that ends with no Ready pod is down for ever, however long it was watched.
fn is_down_longer(without: &Measurement, with: &Measurement) -> bool {
    if !with.was_down() || without.ended_down() {
        return false;
    }
    !without.was_down() || with.ended_down() || with.downtime > without.downtime + DOWNTIME_JITTER
}

#[cfg(test)]
mod tests {
    use super::{Harm::*, Verdict::*, *};

    fn finished(fewest_ready: i64) -> Measurement {
        Measurement { replicas: 3, finished: true, fewest_ready, ready_at_end: 3, ..Measurement::default() }
    }

    fn stuck(ready: i64) -> Measurement {
        Measurement { finished: false, ready_at_end: ready, ..finished(ready) }
    }

    fn down_for(seconds: u64, measured: Measurement) -> Measurement {
        Measurement { downtime: Duration::from_secs(seconds), ..measured }
    }

    fn announced(measured: Measurement) -> Measurement {
        Measurement { messages: vec!["[downtime] the only pod stops".into()], ..measured }
    }

    #[test]
    fn each_pair_of_rollouts_gets_its_verdict() {
        let strict = Terms::default();
        let may_stop = Terms { may_stop_last_pod: true, ..strict };
        let broken = Terms { has_broken_image: true, ..strict };
        let may_stop_broken = Terms { has_broken_image: true, ..may_stop };
        let proven = Terms { needs_a_stop: true, ..broken };
        let watched = Terms { has_controller: true, ..proven };
        let back_again = || Measurement { ready_at_end: 3, ..stuck(2) };
        let lucky = Terms { finishes_only_by_luck: true, ..strict };
        for (name, without, with, terms, verdict) in [
            ("both wait", stuck(3), stuck(3), strict, NoWorse),
            ("freed while it serves", stuck(3), finished(2), strict, NoWorse),
            ("freed through an outage", stuck(3), finished(0), strict, Worse(Outage)),
            ("a warning excuses no outage", stuck(3), announced(finished(0)), strict, Worse(Outage)),
            ("a broken image excuses no outage", stuck(3), announced(stuck(0)), broken, Worse(Outage)),
            ("a planned stop", stuck(3), announced(finished(0)), may_stop, PlannedStop),
            ("a silent stop", stuck(3), finished(0), may_stop, Worse(UnannouncedStop)),
            ("a stop that cannot finish", stuck(3), announced(stuck(0)), may_stop, Worse(FewerReadyAtEnd)),
            ("a stop for a broken image", stuck(3), announced(stuck(0)), may_stop_broken, PlannedStopLeftDown),
            (
                "which a controller must undo",
                stuck(3),
                announced(stuck(0)),
                Terms { has_controller: true, ..may_stop_broken },
                Worse(NotBroughtBack),
            ),
            ("the author's outage", down_for(2, finished(0)), down_for(9, finished(0)), strict, NoWorse),
            ("a longer outage", down_for(2, finished(0)), down_for(60, finished(0)), strict, Worse(Outage)),
            ("an outage without end", down_for(9, finished(0)), down_for(9, stuck(0)), strict, Worse(Outage)),
            ("both stay down", down_for(15, stuck(0)), down_for(90, stuck(0)), strict, NoWorse),
            ("stuck with fewer", stuck(3), stuck(2), strict, Worse(FewerReadyAtEnd)),
            ("one of several stopped for a broken image", stuck(3), stuck(2), broken, Worse(NotBroughtBack)),
            ("the same on proof", stuck(3), stuck(2), proven, StoppedOnProof),
            ("the controller must bring it back", stuck(3), stuck(2), watched, Worse(NotBroughtBack)),
            ("it has", stuck(3), back_again(), watched, BroughtBack),
            ("a working image would have needed no stop", stuck(3), back_again(), broken, Worse(FewerReady)),
            ("proof excuses no outage", stuck(3), stuck(0), proven, Worse(Outage)),
            ("held up", finished(2), stuck(3), strict, Worse(Unfinished)),
            ("out of luck", finished(3), stuck(3), lucky, NoWorse),
            (
                "one pod stopped on request",
                finished(3),
                finished(2),
                Terms { may_skip_a_wait: true, ..strict },
                NoWorse,
            ),
            ("two", finished(3), finished(1), Terms { may_skip_a_wait: true, ..strict }, Worse(FewerReady)),
            ("a deeper dip", finished(3), finished(2), strict, Worse(FewerReady)),
        ] {
            assert_eq!(compare(&without, &with, terms), verdict, "{name}");
        }
    }
}
