//! What a diagnosis needs to know beyond the rollout's own objects.

use anyhow::Result;
use k8s_openapi::api::core::v1::{Event, Node, Pod};
use rollout_guard_core::Store;

use crate::objects::{ObjectExt, items, seconds, text};

/// The reasons of the Events that a diagnosis reads. It needs only the latest for each reason and container, except
/// that a kubelet follows each `Failed` Event that says why with others that do not; see [`PodEvent::is_informative`].
pub const EVENT_REASONS: [&str; 11] = [
    "BackOff",
    "Failed",
    "FailedAttachVolume",
    "FailedCreatePodSandBox",
    "FailedMount",
    "FailedPostStartHook",
    "Killing",
    "Pulled",
    "Pulling",
    "Started",
    "Unhealthy",
];

/// A node that is still not Ready at this age is not joining but broken.
const JOINING: i64 = 300;

/// The rest of the cluster. Each method is called only when its answer matters, so it may be slow.
pub trait Cluster {
    /// The Events about a pod, the oldest first.
    fn events(&self, pod: &Pod) -> Result<Vec<PodEvent>>;
    /// The objects that room depends on.
    fn inventory(&self) -> Result<Inventory<'_>>;
    /// The node of that name. `None` if it does not exist or may not be read.
    fn node(&self, name: &str) -> Result<Option<NodeState>>;
    /// The Services of a namespace, each as JSON.
    fn services(&self, namespace: &str) -> Result<Vec<String>>;
    /// The mutating and validating webhook configurations, each as JSON.
    fn webhook_configurations(&self) -> Result<Vec<String>>;
}

/// The objects that the planner counts room from.
#[derive(Clone, Copy)]
pub struct Inventory<'c> {
    /// The objects that are known.
    pub store: &'c Store,
    /// `nodes`, `pods` or both, if some of those could not be read.
    pub lacks: &'c [&'static str],
}

/// An Event about a pod.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PodEvent {
    /// The Event's reason.
    pub reason: String,
    /// The Event's message.
    pub message: String,
    /// The container or init container that the Event is about, if it is about one.
    pub container: Option<String>,
    /// When the Event last happened, or 0 if it does not say.
    pub last_seen: i64,
}

impl PodEvent {
    /// Whether a diagnosis reads this Event. A cache can drop any other.
    pub fn is_informative(&self) -> bool {
        let only_repeats_the_status = matches!(&*self.message, "Error: ErrImagePull" | "Error: ImagePullBackOff");
        EVENT_REASONS.contains(&&*self.reason) && !only_repeats_the_status
    }
}

impl From<&Event> for PodEvent {
    fn from(event: &Event) -> Self {
        // The path reads `spec.containers{app}`.
        let container = text(&event.involved_object.field_path).split(['{', '}']).nth(1);
        let repeated = event.series.as_ref().and_then(|series| series.last_observed_time.as_ref());
        let precise = repeated.or(event.event_time.as_ref()).map(|time| time.0.as_second());
        Self {
            reason: text(&event.reason).into(),
            message: text(&event.message).into(),
            container: container.map(String::from),
            last_seen: precise.max(seconds(&event.last_timestamp)).max(event.created()).unwrap_or(0),
        }
    }
}

/// The status of a node's `Ready` condition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Readiness {
    /// The kubelet reports that it can run pods.
    Ready,
    /// The kubelet reports that it cannot, or has not reported yet.
    NotReady,
    /// The kubelet has stopped reporting.
    Unreachable,
}

/// The little that a diagnosis needs of a node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeState {
    /// The status of the `Ready` condition.
    pub readiness: Readiness,
    /// When that status last changed.
    pub since: Option<i64>,
    /// When the node was created.
    pub created: Option<i64>,
    /// The label `kubernetes.io/os`.
    pub os: Option<String>,
    /// The label `kubernetes.io/arch`.
    pub architecture: Option<String>,
}

impl NodeState {
    /// Whether the node was added so lately that it may still be setting itself up.
    pub fn is_young(&self, now: i64) -> bool {
        self.created.is_none_or(|created| now - created < JOINING)
    }

    /// Whether the node has just been added, and is not Ready yet.
    pub fn is_joining(&self, now: i64) -> bool {
        self.readiness != Readiness::Ready && self.created.is_some() && self.is_young(now)
    }
}

impl From<&Node> for NodeState {
    fn from(node: &Node) -> Self {
        let conditions = node.status.as_ref().map_or(&[][..], |status| items(&status.conditions));
        let ready = conditions.iter().find(|condition| condition.type_ == "Ready");
        Self {
            readiness: match ready.map(|condition| &*condition.status) {
                Some("True") => Readiness::Ready,
                Some("Unknown") => Readiness::Unreachable,
                _ => Readiness::NotReady,
            },
            since: ready.and_then(|condition| seconds(&condition.last_transition_time)),
            created: node.created(),
            os: node.label("kubernetes.io/os").map(String::from),
            architecture: node.label("kubernetes.io/arch").map(String::from),
        }
    }
}
