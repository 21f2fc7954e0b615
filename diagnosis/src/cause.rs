//! The things that a rollout can be waiting for or stuck on.

use serde::{Serialize, Serializer};

use crate::messages::{api_server::Refusal, kubelet::Kill, missing::MissingObject, registry::PullError};

/// What a rollout is waiting for or stuck on, with the facts that a way out needs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Cause {
    /// The rollout is not stuck.
    Progressing(Step),
    /// A new pod is not Ready although its probes' allowance is over, but it may yet turn out to be only slow. The
    /// rollout is not stuck.
    SlowStart(Fault),
    /// The new pods were broken, so rollout-guard's controller brought the old ones back. A new one now waits for room.
    BroughtBack,
    /// The Deployment is paused.
    Paused,
    /// The API server refuses the new pods or their ReplicaSet, and not for a quota of pods.
    Refused(Refusal),
    /// A new pod does not become Ready, and not for lack of room.
    PodFault(Fault),
    /// The nodes have no room for a new pod until the strategy lets more old ones stop.
    NoRoom(NeededStrategy),
    /// A quota has no room for a new pod. The strategy that would get past it is given, if there is one.
    Quota(Option<NeededStrategy>),
    /// The quota has room again, but the new ReplicaSet is backing off.
    ReplicaSetBackOff,
    /// A node has room again, but the scheduler does not try this pod again for minutes.
    SchedulerBackOff {
        /// The Pending pod.
        pod: String,
    },
    /// A new pod's volume stays attached to another node until all old pods stop.
    VolumeHeldByOldPods(NeededStrategy),
    /// A new pod's volume stays attached to another node for another workload.
    VolumeHeldByOthers {
        /// What the author can do about it.
        remedy: String,
    },
    /// The new pods would fit, but for nodes that are cordoned or not ready.
    NodesOut {
        /// The cordoned nodes, by name.
        cordoned: Vec<String>,
        /// The strategy that it takes once the nodes are back, if the present one will not do.
        then: Option<NeededStrategy>,
    },
    /// The new pods do not fit even with the old ones gone.
    DoesNotFit,
    /// The scheduler turns a new pod away, and no old pod is seen to be in its way.
    Unschedulable,
    /// The rollout waits for an old pod that will not go by itself.
    OldPodLingers {
        /// The old pod.
        pod: String,
        /// Why it stays.
        why: Lingering,
    },
    /// The progress deadline has passed, and nothing says why.
    Unknown,
}

/// What a rollout that is not stuck is waiting for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    /// The Deployment controller has yet to see the latest spec.
    Observing,
    /// A new pod has a node, and is not Ready yet.
    PodStarting,
    /// A new pod gets its node once its volume has been provisioned.
    ProvisioningVolume,
    /// A pod is terminating within its grace period.
    PodTerminating,
    /// A Ready pod has yet to last for `minReadySeconds`.
    BecomingAvailable,
    /// The Deployment controller is about to stop an old pod.
    ScalingDown,
    /// An autoscaler can add a node for a Pending pod.
    NodeScaleUp,
    /// A pod was turned away a moment ago, or the pods have changed since they were read.
    Retrying,
    /// Nothing that can be seen is in the way.
    Unexplained,
}

/// The strategy with which a rollout would go on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NeededStrategy {
    /// The `maxSurge`, if it must change.
    pub surge: Option<i64>,
    /// The `maxUnavailable`.
    pub unavailable: i64,
    /// Why this may not be enough. `None` if it is proven to be.
    pub doubt: Option<String>,
}

/// Why an old pod does not go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lingering {
    /// A finalizer holds the pod.
    Finalizer,
    /// The pod has ended, and was never deleted.
    NeverDeleted,
    /// The pod was deleted, and its kubelet has not confirmed that it stopped.
    NodeSilent,
}

/// What is wrong with one new pod.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    /// The kind of fault.
    pub kind: FaultKind,
    /// The pod's name.
    pub pod: String,
    /// The container at fault. `None` if the fault is the whole pod's.
    pub container: Option<String>,
}

/// The kinds of [`Fault`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum FaultKind {
    /// The image cannot be pulled, and no pull is running.
    ImagePull(PullError),
    /// A pull has failed, and the next try is running.
    PullRetrying,
    /// A pull is still running, and the progress deadline has passed.
    SlowPull,
    /// The container's environment or a volume refers to a Secret or ConfigMap that does not exist, or to a key that
    /// does not. The object is given in the first case.
    MissingConfig(Option<MissingObject>),
    /// The kubelet or the runtime cannot create the container for another reason.
    CreateError,
    /// The runtime cannot start the container's command, so none of the image's code has run.
    StartError,
    /// The container keeps ending.
    CrashLoop(Ending),
    /// The container runs, and is not Ready although its probes' allowance is over.
    Unready,
    /// The container runs and is not Ready at the progress deadline, but its probes still allow it time.
    UnreadyAtDeadline,
    /// The pod is not Ready although no running container fails a probe, as with a readiness gate.
    PodUnready,
    /// The pod has a node, but its volumes, its sandbox, an init container or a `postStart` hook do not get done.
    NotStarting,
    /// The pod's volume is attached to another node.
    MultiAttach,
    /// A kubelet rejects each new pod as soon as it is bound.
    Rejected,
    /// The pod's node is not Ready, or has stopped reporting.
    NodeDown,
    /// The pod's volume has been waited for too long.
    VolumeNotProvisioned,
    /// A scheduling gate holds the pod.
    Gated,
}

/// What ends a container that keeps ending.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Ending {
    /// The container's process exits.
    Exit,
    /// The container goes over its memory limit.
    OutOfMemory,
    /// The container's shell cannot find or run its command.
    CommandNotRun,
    /// The kubelet kills the container.
    Killed(Kill),
}

/// The name of a cause in reports, Events and metrics. Later releases only add to these.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[expect(missing_docs, reason = "the variants of `Cause` and `FaultKind` say what each stands for")]
pub enum Code {
    /// The only code of a rollout that is not stuck.
    Waiting,
    NoRoom,
    Quota,
    BackingOff,
    VolumeInUse,
    NodesOut,
    DoesNotFit,
    Unschedulable,
    OldPodLingers,
    ImagePull,
    CrashLoop,
    BadConfig,
    NotReady,
    NotStarting,
    Gated,
    Refused,
    Paused,
    BroughtBack,
    Unknown,
}

impl Code {
    /// The code in kebab case.
    pub fn name(self) -> &'static str {
        match self {
            Self::Waiting => "waiting",
            Self::NoRoom => "no-room",
            Self::Quota => "quota",
            Self::BackingOff => "backing-off",
            Self::VolumeInUse => "volume-in-use",
            Self::NodesOut => "nodes-out",
            Self::DoesNotFit => "does-not-fit",
            Self::Unschedulable => "unschedulable",
            Self::OldPodLingers => "old-pod-lingers",
            Self::ImagePull => "image-pull",
            Self::CrashLoop => "crash-loop",
            Self::BadConfig => "bad-config",
            Self::NotReady => "not-ready",
            Self::NotStarting => "not-starting",
            Self::Gated => "gated",
            Self::Refused => "refused",
            Self::Paused => "paused",
            Self::BroughtBack => "brought-back",
            Self::Unknown => "unknown",
        }
    }
}

impl Serialize for Code {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

impl Cause {
    /// The cause's name in reports, Events and metrics.
    pub fn code(&self) -> Code {
        match self {
            Self::Progressing(_) | Self::SlowStart(_) => Code::Waiting,
            Self::BroughtBack => Code::BroughtBack,
            Self::Paused => Code::Paused,
            Self::Refused(_) => Code::Refused,
            Self::PodFault(fault) => fault.code(),
            Self::NoRoom(_) => Code::NoRoom,
            Self::Quota(_) => Code::Quota,
            Self::ReplicaSetBackOff | Self::SchedulerBackOff { .. } => Code::BackingOff,
            Self::VolumeHeldByOldPods(_) | Self::VolumeHeldByOthers { .. } => Code::VolumeInUse,
            Self::NodesOut { .. } => Code::NodesOut,
            Self::DoesNotFit => Code::DoesNotFit,
            Self::Unschedulable => Code::Unschedulable,
            Self::OldPodLingers { .. } => Code::OldPodLingers,
            Self::Unknown => Code::Unknown,
        }
    }

    /// The strategy with which the rollout would go on, where that is all it takes.
    pub fn needed_strategy(&self) -> Option<&NeededStrategy> {
        match self {
            Self::NoRoom(needed) | Self::Quota(Some(needed)) | Self::VolumeHeldByOldPods(needed) => Some(needed),
            _ => None,
        }
    }
}

impl Fault {
    fn code(&self) -> Code {
        match self.kind {
            FaultKind::ImagePull(_) | FaultKind::PullRetrying => Code::ImagePull,
            FaultKind::MissingConfig(_) if self.container.is_none() => Code::NotStarting,
            FaultKind::MissingConfig(_) | FaultKind::CreateError | FaultKind::StartError => Code::BadConfig,
            FaultKind::CrashLoop(_) => Code::CrashLoop,
            FaultKind::Unready | FaultKind::UnreadyAtDeadline | FaultKind::PodUnready => Code::NotReady,
            FaultKind::NotStarting | FaultKind::MultiAttach | FaultKind::Rejected | FaultKind::SlowPull => {
                Code::NotStarting
            }
            FaultKind::NodeDown => Code::NodesOut,
            FaultKind::VolumeNotProvisioned => Code::Unschedulable,
            FaultKind::Gated => Code::Gated,
        }
    }
}
