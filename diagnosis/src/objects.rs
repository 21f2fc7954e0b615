//! Readers for the fields of k8s-openapi's objects, nearly all of which are optional. A missing field reads as empty.

use k8s_openapi::{
    Metadata,
    api::{
        apps::v1::{Deployment, DeploymentCondition, ReplicaSet},
        core::v1::{Container, ContainerStatus, Pod, PodCondition, PodSpec, PodTemplateSpec, Volume},
    },
    apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference, Time},
};

/// The label by which the Deployment controller tells the pods of its ReplicaSets apart.
pub const TEMPLATE_HASH: &str = "pod-template-hash";

/// A time in seconds since 1970.
pub fn seconds(time: &Option<Time>) -> Option<i64> {
    time.as_ref().map(|time| time.0.as_second())
}

/// The text of an optional field.
pub fn text(field: &Option<String>) -> &str {
    field.as_deref().unwrap_or_default()
}

/// The items of an optional list.
pub fn items<T>(list: &Option<Vec<T>>) -> &[T] {
    list.as_deref().unwrap_or_default()
}

/// An optional count, which is never negative.
pub fn count(field: Option<i32>) -> i64 {
    field.unwrap_or(0).max(0).into()
}

/// What every object has.
pub trait ObjectExt: Metadata<Ty = ObjectMeta> {
    /// The object's name.
    fn name(&self) -> &str {
        text(&self.metadata().name)
    }

    /// The object's namespace, or `default`.
    fn namespace_name(&self) -> &str {
        self.metadata().namespace.as_deref().unwrap_or("default")
    }

    /// When the object was created.
    fn created(&self) -> Option<i64> {
        seconds(&self.metadata().creation_timestamp)
    }

    /// The value of one label.
    fn label(&self, key: &str) -> Option<&str> {
        self.metadata().labels.as_ref()?.get(key).map(String::as_str)
    }

    /// The value of one annotation.
    fn annotation(&self, key: &str) -> Option<&str> {
        self.metadata().annotations.as_ref()?.get(key).map(String::as_str)
    }

    /// The reference to the owner that controls the object.
    fn controller(&self) -> Option<&OwnerReference> {
        items(&self.metadata().owner_references).iter().find(|owner| owner.controller == Some(true))
    }
}

impl<T: Metadata<Ty = ObjectMeta>> ObjectExt for T {}

/// The counts in a Deployment's status.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct StatusCounts {
    /// The pods of all revisions that are not terminating.
    pub replicas: i64,
    /// The pods of the current template.
    pub updated: i64,
    /// The Ready pods of all revisions.
    pub ready: i64,
    /// The pods that have been Ready for `minReadySeconds`.
    pub available: i64,
}

/// Questions about a Deployment alone.
pub trait DeploymentExt {
    /// The wanted number of pods.
    fn replicas(&self) -> i64;
    /// The counts in the status.
    fn counts(&self) -> StatusCounts;
    /// The condition of that type.
    fn condition(&self, kind: &str) -> Option<&DeploymentCondition>;
    /// The pod template.
    fn template(&self) -> Option<&PodTemplateSpec>;
    /// `spec.progressDeadlineSeconds`, which the API server always fills in.
    fn progress_deadline(&self) -> i64;
    /// `spec.minReadySeconds`.
    fn min_ready_seconds(&self) -> i64;
    /// Whether the rollout is paused.
    fn is_paused(&self) -> bool;
    /// Whether the strategy is `Recreate`.
    fn is_recreate(&self) -> bool;
    /// Whether the Deployment controller has seen the latest spec.
    fn is_observed(&self) -> bool;

    /// The reason of the `Progressing` condition.
    fn progress_reason(&self) -> &str {
        self.condition("Progressing").map_or("", |condition| text(&condition.reason))
    }

    /// Whether `kubectl rollout status` would call the rollout finished.
    fn is_finished(&self) -> bool {
        let StatusCounts { replicas, updated, available, .. } = self.counts();
        self.is_observed() && updated >= self.replicas() && replicas <= updated && available >= updated
    }

    /// Whether the rollout has finished, or had finished before pods went missing or were added.
    fn has_finished_once(&self) -> bool {
        let was_finished = self.progress_reason() == "NewReplicaSetAvailable";
        let has_old_pods = self.counts().replicas > self.counts().updated;
        self.is_finished() || (was_finished && self.is_observed() && !has_old_pods)
    }
}

impl DeploymentExt for Deployment {
    fn replicas(&self) -> i64 {
        count(self.spec.as_ref().and_then(|spec| spec.replicas).or(Some(1)))
    }

    fn counts(&self) -> StatusCounts {
        self.status.as_ref().map_or_else(StatusCounts::default, |status| StatusCounts {
            replicas: count(status.replicas),
            updated: count(status.updated_replicas),
            ready: count(status.ready_replicas),
            available: count(status.available_replicas),
        })
    }

    fn condition(&self, kind: &str) -> Option<&DeploymentCondition> {
        items(&self.status.as_ref()?.conditions).iter().find(|condition| condition.type_ == kind)
    }

    fn template(&self) -> Option<&PodTemplateSpec> {
        self.spec.as_ref().map(|spec| &spec.template)
    }

    fn progress_deadline(&self) -> i64 {
        count(self.spec.as_ref().and_then(|spec| spec.progress_deadline_seconds))
    }

    fn min_ready_seconds(&self) -> i64 {
        count(self.spec.as_ref().and_then(|spec| spec.min_ready_seconds))
    }

    fn is_paused(&self) -> bool {
        self.spec.as_ref().is_some_and(|spec| spec.paused == Some(true))
    }

    fn is_recreate(&self) -> bool {
        let strategy = self.spec.as_ref().and_then(|spec| spec.strategy.as_ref());
        strategy.is_some_and(|strategy| text(&strategy.type_) == "Recreate")
    }

    fn is_observed(&self) -> bool {
        self.status.as_ref().and_then(|status| status.observed_generation) >= self.metadata.generation
    }
}

/// Questions about a ReplicaSet alone.
pub trait ReplicaSetExt {
    /// The pod template. The controller's cache drops that of a ReplicaSet with no replicas.
    fn template(&self) -> Option<&PodTemplateSpec>;
    /// The wanted number of pods.
    fn replicas(&self) -> i64;
    /// The `pod-template-hash` of its pods.
    fn hash(&self) -> &str;
    /// The revision of the Deployment that it stands for.
    fn revision(&self) -> Option<u64>;
}

impl ReplicaSetExt for ReplicaSet {
    fn template(&self) -> Option<&PodTemplateSpec> {
        self.spec.as_ref()?.template.as_ref()
    }

    fn replicas(&self) -> i64 {
        count(self.spec.as_ref().and_then(|spec| spec.replicas))
    }

    fn hash(&self) -> &str {
        let of_template = || self.template()?.metadata.as_ref()?.labels.as_ref()?.get(TEMPLATE_HASH);
        of_template().map(String::as_str).or(self.label(TEMPLATE_HASH)).unwrap_or_default()
    }

    fn revision(&self) -> Option<u64> {
        self.annotation("deployment.kubernetes.io/revision")?.parse().ok()
    }
}

/// Questions about a pod alone.
pub trait PodExt {
    /// The pod's spec.
    fn pod_spec(&self) -> Option<&PodSpec>;
    /// The pod's phase.
    fn phase(&self) -> &str;
    /// The condition of that type.
    fn condition(&self, kind: &str) -> Option<&PodCondition>;
    /// The statuses of the init containers, sidecars among them, in the order in which they start.
    fn init_statuses(&self) -> &[ContainerStatus];
    /// The statuses of the other containers.
    fn main_statuses(&self) -> &[ContainerStatus];
    /// The node on which the scheduler means to place the pod, once there is room.
    fn nominated_node(&self) -> Option<&str>;
    /// Whether that ReplicaSet controls the pod.
    fn is_of(&self, set: &ReplicaSet) -> bool;

    /// The node to which the pod is bound.
    fn node(&self) -> Option<&str> {
        self.pod_spec()?.node_name.as_deref().filter(|name| !name.is_empty())
    }

    /// Whether the `Ready` condition is true.
    fn is_ready(&self) -> bool {
        self.condition("Ready").is_some_and(|condition| condition.status == "True")
    }

    /// Whether the pod has succeeded or failed.
    fn has_ended(&self) -> bool {
        matches!(self.phase(), "Succeeded" | "Failed")
    }

    /// When the condition of that type last changed.
    fn transition(&self, kind: &str) -> Option<i64> {
        seconds(&self.condition(kind)?.last_transition_time)
    }

    /// The statuses of all containers, in the order in which they start.
    fn statuses(&self) -> impl Iterator<Item = &ContainerStatus> {
        self.init_statuses().iter().chain(self.main_statuses())
    }

    /// The container or init container of that name.
    fn container(&self, name: &str) -> Option<&Container> {
        let spec = self.pod_spec()?;
        items(&spec.init_containers).iter().chain(&spec.containers).find(|container| container.name == name)
    }

    /// Whether the init container of that name keeps running beside the others.
    fn is_sidecar(&self, name: &str) -> bool {
        let mut init_containers = self.pod_spec().into_iter().flat_map(|spec| items(&spec.init_containers));
        init_containers.any(|container| container.name == name && text(&container.restart_policy) == "Always")
    }

    /// The pod's volumes.
    fn volumes(&self) -> &[Volume] {
        self.pod_spec().map_or(&[], |spec| items(&spec.volumes))
    }
}

impl PodExt for Pod {
    fn pod_spec(&self) -> Option<&PodSpec> {
        self.spec.as_ref()
    }

    fn phase(&self) -> &str {
        self.status.as_ref().map_or("", |status| text(&status.phase))
    }

    fn condition(&self, kind: &str) -> Option<&PodCondition> {
        items(&self.status.as_ref()?.conditions).iter().find(|condition| condition.type_ == kind)
    }

    fn init_statuses(&self) -> &[ContainerStatus] {
        self.status.as_ref().map_or(&[], |status| items(&status.init_container_statuses))
    }

    fn main_statuses(&self) -> &[ContainerStatus] {
        self.status.as_ref().map_or(&[], |status| items(&status.container_statuses))
    }

    fn nominated_node(&self) -> Option<&str> {
        self.status.as_ref()?.nominated_node_name.as_deref().filter(|name| !name.is_empty())
    }

    fn is_of(&self, set: &ReplicaSet) -> bool {
        self.controller().is_some_and(|owner| owner.name == set.name())
    }
}
