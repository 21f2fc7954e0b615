//! The answer: why a rollout stands where it does, and what follows from that.

use rollout_guard_core::{Correction, Remainder};

use crate::{
    cause::{Cause, Code, Fault, Step},
    messages::scheduler::Verdict,
    objects::DeploymentExt,
    rollout::Rollout,
};

/// The longest wait for room that is on its way, unless the patience is longer.
const LONGEST_WAIT: i64 = 300;
/// A queue that has room lets a pod through within this many seconds.
const QUEUE_WAIT: i64 = 5;

/// Why a rollout that has not finished stands where it does.
pub struct Diagnosis {
    /// What the rollout is waiting for or stuck on.
    pub cause: Cause,
    /// The cause in one clause.
    pub summary: String,
    /// Further clauses, such as the scheduler's or the kubelet's own words.
    pub details: Vec<String>,
    /// When the cause began, or else when the rollout last made progress.
    pub since: Option<i64>,
    /// Whether stopping an old pod would help.
    pub stopping_old_pods: StoppingOldPods,
    /// Whether the cause may go away while nobody acts.
    pub outlook: Outlook,
    /// The change of strategy that rollout-guard's controller would make. `None` too if there is no old pod.
    pub correction: Option<DueCorrection>,
    /// Why rollout-guard stops no pod although that would help, and how to have it do so. It is among the details too.
    pub restraint: Option<String>,
    /// The webhook that the Deployment's pods serve and that must admit their replacements. It is looked for only
    /// where all pods would be stopped.
    pub own_webhook: Option<String>,
    /// What is known of the room, if the scheduler or a quota turns a new pod away.
    pub room: Option<Room>,
}

/// Whether stopping an old pod would let the rollout go on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum StoppingOldPods {
    /// It is proven that no old pod is in the way.
    CannotHelp,
    /// No new pod waits for room: the rollout moves by itself, or its new pods run and fail.
    NotIndicated,
    /// Room is on its way, from an autoscaler, a preemption or a terminating pod.
    RoomIsComing,
    /// Something holds the new pods back, and nothing shows what.
    MayHelp,
    /// The planner agrees with the scheduler, the quota or the kubelet that nothing else will help.
    WouldHelp,
}

/// Whether a cause may go away while nobody acts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Outlook {
    /// It may, at any time.
    MayResolve,
    /// If it does, then within the patience.
    ResolvesSoonOrNever,
    /// It stays until an object is changed or created.
    Permanent,
}

/// A correction, and how long the rollout must stand still before it is made.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DueCorrection {
    /// The write.
    pub correction: Correction,
    /// The wait before it.
    pub delay: Delay,
}

/// How long a rollout must stand still before it is corrected. A later variant is longer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Delay {
    /// The need is proven.
    None,
    /// Long enough for a queue that has room to let a pod through.
    ForQueue,
    /// `controller.patience`, as the cause is not known.
    Patience,
    /// Long enough for room that is on its way to arrive.
    ForRoom,
}

impl Delay {
    /// The wait in seconds. It leaves half of the progress deadline for the rollout to move in.
    pub fn seconds(self, patience: i64, rollout: &Rollout) -> i64 {
        let wait = match self {
            Self::None => 0,
            Self::ForQueue => patience.min(QUEUE_WAIT),
            Self::Patience => patience,
            Self::ForRoom => patience.max(LONGEST_WAIT),
        };
        wait.min(rollout.deployment.progress_deadline() / 2)
    }
}

/// What is known of a rollout whose new pod the scheduler or a quota turns away.
pub struct Room {
    /// What the planner makes of the rest of the rollout. Act on [`Diagnosis::correction`], not on the corrections here.
    pub remainder: Remainder,
    /// What the scheduler said, if it turned a pod away.
    pub verdict: Option<Verdict>,
    /// Whether a quota refuses a new pod.
    pub is_over_quota: bool,
}

impl Diagnosis {
    /// The cause's name in reports, Events and metrics.
    pub fn code(&self) -> Code {
        self.cause.code()
    }

    /// Whether the rollout is stuck, as opposed to progressing.
    pub fn is_stuck(&self) -> bool {
        self.code() != Code::Waiting
    }

    /// The fault of a new pod, if that is the cause. That of a slow start is given too, although it is not sure yet.
    pub fn fault(&self) -> Option<&Fault> {
        if let Cause::PodFault(fault) | Cause::SlowStart(fault) = &self.cause { Some(fault) } else { None }
    }

    /// The summary, the details and the code in one line, as for an Event.
    pub fn words(&self) -> String {
        let clauses = [std::slice::from_ref(&self.summary), &self.details].concat();
        format!("{} [{}]", clauses.join("; "), self.code().name())
    }

    pub(crate) fn new(cause: Cause, summary: impl Into<String>) -> Self {
        Self {
            cause,
            summary: summary.into(),
            details: Vec::new(),
            since: None,
            stopping_old_pods: StoppingOldPods::NotIndicated,
            outlook: Outlook::MayResolve,
            correction: None,
            restraint: None,
            own_webhook: None,
            room: None,
        }
    }

    pub(crate) fn progressing(step: Step, summary: impl Into<String>) -> Self {
        Self::new(Cause::Progressing(step), summary)
    }

    /// Adds the details that are not empty.
    pub(crate) fn with_details(mut self, details: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.details.extend(details.into_iter().map(Into::into).filter(|detail| !detail.is_empty()));
        self
    }

    pub(crate) fn with_since(self, since: Option<i64>) -> Self {
        Self { since, ..self }
    }

    pub(crate) fn with_outlook(self, outlook: Outlook) -> Self {
        Self { outlook, ..self }
    }

    pub(crate) fn with_stopping(self, stopping_old_pods: StoppingOldPods) -> Self {
        Self { stopping_old_pods, ..self }
    }

    /// Notes that stopping an old pod may help, if the new pods are held back before they reach a node.
    pub(crate) fn may_help_if_held_back(self, rollout: &Rollout) -> Self {
        if rollout.is_held_back() { self.with_stopping(StoppingOldPods::MayHelp) } else { self }
    }
}
