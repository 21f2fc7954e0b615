//! What is known, what is not, and the bounds that this leaves.

use crate::{
    api::Kind,
    finding::{counted, shown},
};

/// The result of a lookup.
#[derive(Clone, Debug)]
pub enum Known<T> {
    Yes(T),
    /// The kind is not among the lookups, and is taken to hold nothing in the way.
    Disabled,
    /// It is, but gave no answer. Whatever rests on it is unknown.
    Failed(Missing),
}

impl<T> Known<T> {
    pub fn as_ref(&self) -> Known<&T> {
        match self {
            Self::Yes(value) => Known::Yes(value),
            Self::Disabled => Known::Disabled,
            Self::Failed(missing) => Known::Failed(missing.clone()),
        }
    }

    pub fn and_then<U>(self, next: impl FnOnce(T) -> Known<U>) -> Known<U> {
        match self {
            Self::Yes(value) => next(value),
            Self::Disabled => Known::Disabled,
            Self::Failed(missing) => Known::Failed(missing),
        }
    }

    pub fn map<U>(self, change: impl FnOnce(T) -> U) -> Known<U> {
        self.and_then(|value| Known::Yes(change(value)))
    }

    pub fn yes(self) -> Option<T> {
        if let Self::Yes(value) = self { Some(value) } else { None }
    }

    pub fn is_yes(&self) -> bool {
        matches!(self, Self::Yes(_))
    }

    pub fn is_disabled(&self) -> bool {
        matches!(self, Self::Disabled)
    }

    pub fn failure(&self) -> Option<Missing> {
        if let Self::Failed(missing) = self { Some(missing.clone()) } else { None }
    }

    /// The value. A failure goes into `missing`, unless that has one already.
    pub fn noting(self, missing: &mut Option<Missing>) -> Option<T> {
        *missing = missing.take().or(self.failure());
        self.yes()
    }
}

/// Which way a doubt is decided.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    /// Against the new pods: what fits here is proof of room.
    AtLeast,
    /// For them: what does not fit here is proof of none.
    AtMost,
}

/// A value for each [`Side`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Bounds<T> {
    pub at_least: T,
    pub at_most: T,
}

impl<T> Bounds<T> {
    pub fn of(mut value: impl FnMut(Side) -> T) -> Self {
        Self { at_least: value(Side::AtLeast), at_most: value(Side::AtMost) }
    }

    pub fn on(&self, side: Side) -> &T {
        if side == Side::AtLeast { &self.at_least } else { &self.at_most }
    }
}

/// Whether something that favours the new pods is so.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Answer {
    #[default]
    No,
    Perhaps,
    Yes,
}

impl Answer {
    pub fn on(self, side: Side) -> bool {
        self == Self::Yes || (self == Self::Perhaps && side == Side::AtMost)
    }
}

/// Why a question about room has no answer.
#[derive(Clone, Debug, PartialEq)]
pub enum Missing {
    Lookup(Kind),
    /// The policy was installed without the grant for this kind.
    Ungranted(Kind),
    /// The command has no cluster, or may not list this kind.
    Hidden(Kind),
    /// The pod holds something exclusive, which only this kind can tell about.
    NotListed {
        kind: Kind,
        holds: String,
    },
    /// The value of `cluster.maxNodesForPods`.
    TooManyNodes(usize),
    /// A first look does without them.
    PodsNotListed,
    AbsentClaim(String),
    /// A ReadWriteOnce volume, whose node is not known.
    UnpinnedVolume(String),
    /// It may be exclusive, though no scheduler treats it so.
    MayBeExclusive(String),
    UncountedDevice(&'static str),
    CustomScheduler,
    /// It is not modelled either, and can keep a pod out of nodes that have room.
    Stranger(&'static str),
    TooManyVolumes,
    /// This volume is not made yet. Its StorageClass may have no room left, or serve only some nodes.
    UnmadeVolume(String),
    AttachLimit,
    /// By the same rule that the running pods seem to break.
    MayBeRefused {
        problem: String,
        remedy: String,
    },
    Autoscaler,
    LowerPriority,
    PendingPods,
    /// Past this limit.
    TooManyPending(usize),
    TerminatingPods,
    /// Plugins or webhooks may change the pod.
    Admission,
    /// Pods run where the model says that they cannot.
    RunningPods,
    UnreadableObjects,
    /// With this `maxUnavailable` it would not matter.
    OrderOfRemoval(i64),
    Topology,
}

impl Missing {
    pub fn is_failed_lookup(&self) -> bool {
        matches!(self, Self::Lookup(_) | Self::Ungranted(_))
    }

    /// Whether the pod holds something that a second pod could be kept from.
    pub fn is_exclusive(&self) -> bool {
        use Missing::{AbsentClaim, MayBeExclusive, NotListed, UncountedDevice, UnpinnedVolume};
        matches!(self, NotListed { .. } | AbsentClaim(_) | UnpinnedVolume(_) | MayBeExclusive(_) | UncountedDevice(_))
    }

    /// A clause that says what is not known.
    pub fn reason(&self) -> String {
        match self {
            Self::Lookup(kind) | Self::Ungranted(kind) => format!("the {} lookup failed", kind.name),
            Self::NotListed { holds, .. } => format!("the pod holds {holds}"),
            Self::Hidden(kind) => format!("the cluster's {} are not known", kind.plural),
            Self::PodsNotListed => "pods are not listed".into(),
            Self::TooManyNodes(most) => format!("pods are not listed past {}", counted(*most, "node")),
            Self::AbsentClaim(claim) => format!("volume claim {} does not exist", shown(claim)),
            Self::UnpinnedVolume(volume) => format!("the pod holds ReadWriteOnce volume {}", shown(volume)),
            Self::MayBeExclusive(what) => format!("two pods may not be able to share {what}"),
            Self::UncountedDevice(why) => format!("the pod's devices cannot be counted, as {why}"),
            Self::CustomScheduler => "custom schedulers are not modelled".into(),
            Self::Stranger(what) => format!("{what} may hold an extra pod back"),
            Self::TooManyPending(most) => format!("Pending pods are past the limit of {most}"),
            Self::TooManyVolumes => "the pod has too many volumes to look up".into(),
            Self::UnmadeVolume(volume) => format!("nothing shows where volume {} can be made", shown(volume)),
            Self::AttachLimit => "a node may have as many disks attached as it can take".into(),
            Self::MayBeRefused { problem, .. } => format!("admission may refuse the pod: {problem}"),
            Self::Autoscaler => "an autoscaler may or may not add a node that fits".into(),
            Self::LowerPriority => "a new pod would have to evict work of lower priority".into(),
            Self::PendingPods => "another workload's Pending pod could take the room".into(),
            Self::TerminatingPods => "terminating pods still hold the room".into(),
            Self::Admission => "it depends on what admission plugins and webhooks do to the pod".into(),
            Self::RunningPods => "its pods run where the template does not seem to fit".into(),
            Self::UnreadableObjects => "some nodes or pods cannot be read".into(),
            Self::OrderOfRemoval(_) => "it depends on which old pods stop first".into(),
            Self::Topology => "it depends on the order in which the domains fill".into(),
        }
    }

    /// What would settle it. `listed` is `cluster.lookups`.
    pub fn fix(&self, listed: &[Kind]) -> String {
        match self {
            Self::Lookup(kind) | Self::Ungranted(kind) => {
                format!("an administrator can make the {} lookup available", kind.name)
            }
            Self::Hidden(kind) => how_to_look_up(&[kind], &[kind]),
            Self::NotListed { kind, .. } => how_to_look_up(&[kind], listed),
            Self::AbsentClaim(_) => "create that PersistentVolumeClaim before the Deployment".into(),
            Self::UnpinnedVolume(_) => "pin the replicas to one node, or use ReadWriteMany".into(),
            Self::MayBeExclusive(_) => "set strategy Recreate if they cannot, or maxUnavailable: 0 if they can".into(),
            Self::MayBeRefused { remedy, .. } => remedy.clone(),
            Self::OrderOfRemoval(pods) => format!("set maxUnavailable: {pods}, if you accept that outage"),
            _ => "set maxUnavailable yourself: 0 if an extra pod has room, else 1".into(),
        }
    }
}

/// A kind that is listed and yet was not looked up is one that a saved cluster lacks.
pub fn how_to_look_up(kinds: &[Kind], listed: &[Kind]) -> String {
    let names = |are_listed| {
        let names: Vec<&str> =
            kinds.iter().filter(|kind| listed.contains(kind) == are_listed).map(|it| it.name).collect();
        names.join(" and ")
    };
    match names(true) {
        absent if absent.is_empty() => format!("an administrator can add {} to cluster.lookups", names(false)),
        absent => format!("pass --live, or --cluster with the {absent} objects"),
    }
}
