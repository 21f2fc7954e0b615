//! The kinds that the policy can look up, and the one query it makes for each.
//!
//! Queries are constants because the policy server keeps a watch for ever for each distinct one.

use k8s_openapi::{
    Resource,
    api::{
        apps::v1::Deployment,
        core::v1::{Node, PersistentVolumeClaim, Pod, ResourceQuota},
    },
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Node,
    Deployment,
    Pod,
    Claim,
    Quota,
}

/// How the API server names a kind.
pub struct Names {
    pub api_version: &'static str,
    pub group: &'static str,
    pub kind: &'static str,
    pub plural: &'static str,
}

fn names<R: Resource>() -> Names {
    Names { api_version: R::API_VERSION, group: R::GROUP, kind: R::KIND, plural: R::URL_PATH_SEGMENT }
}

impl Kind {
    pub const ALL: [Self; 5] = [Self::Node, Self::Deployment, Self::Pod, Self::Claim, Self::Quota];

    pub fn names(self) -> Names {
        match self {
            Self::Node => names::<Node>(),
            Self::Deployment => names::<Deployment>(),
            Self::Pod => names::<Pod>(),
            Self::Claim => names::<PersistentVolumeClaim>(),
            Self::Quota => names::<ResourceQuota>(),
        }
    }

    pub fn name(self) -> &'static str {
        self.names().kind
    }

    pub fn field_selector(self) -> Option<&'static str> {
        (self == Self::Pod).then_some("status.phase!=Succeeded,status.phase!=Failed")
    }

    /// The fields to keep. Today's hosts keep all of `metadata` whatever the mask says.
    pub fn field_masks(self) -> &'static [&'static str] {
        match self {
            Self::Node => &[
                "metadata.labels",
                "metadata.name",
                "spec.taints",
                "spec.unschedulable",
                "status.allocatable",
                "status.conditions.status",
                "status.conditions.type",
            ],
            Self::Deployment => &["metadata", "spec", "status.replicas"],
            Self::Pod => &[
                "metadata.deletionTimestamp",
                "metadata.labels",
                "metadata.namespace",
                "metadata.ownerReferences",
                "spec.affinity.podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution",
                "spec.containers.ports",
                "spec.containers.resources",
                "spec.hostNetwork",
                "spec.initContainers.ports",
                "spec.initContainers.resources",
                "spec.initContainers.restartPolicy",
                "spec.nodeName",
                "spec.overhead",
                "spec.resources",
                "status.phase",
            ],
            Self::Claim => &["metadata.annotations", "metadata.name", "metadata.namespace", "spec.accessModes"],
            Self::Quota => &["metadata.name", "metadata.namespace", "spec", "status"],
        }
    }
}
