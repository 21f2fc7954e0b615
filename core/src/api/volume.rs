//! Persistent volumes and their claims.

use super::{Descriptor, DiskSource, GET, GET_AND_LIST, Kind, LIST, Metadata, NodeSelector, ObjectName};
use crate::json::{Text, TextSet, view};

/// PersistentVolumeClaims.
pub const CLAIM: Kind = &Descriptor {
    namespaced: true,
    ..Descriptor::new(
        "v1",
        "PersistentVolumeClaim",
        "persistentvolumeclaims",
        GET_AND_LIST,
        &[
            "metadata.annotations",
            "metadata.name",
            "metadata.namespace",
            "spec.accessModes",
            "spec.volumeName",
            "status.phase",
        ],
    )
};

pub const VOLUME: Kind = &Descriptor::new(
    "v1",
    "PersistentVolume",
    "persistentvolumes",
    GET,
    &["metadata.name", "spec.csi.driver", "spec.csi.volumeHandle", "spec.gcePersistentDisk", "spec.nodeAffinity"],
);

pub const CSI_NODE: Kind = &Descriptor::new(
    "storage.k8s.io/v1",
    "CSINode",
    "csinodes",
    LIST,
    &["metadata.name", "spec.drivers.allocatable", "spec.drivers.name"],
);

view! {
    struct CsiNode<'a> {
        "metadata" metadata: ObjectName<'a>,
        "spec" spec: CsiNodeSpec<'a>,
    }

    struct CsiNodeSpec<'a> {
        "drivers" drivers: Vec<CsiDriver<'a>>,
    }

    struct CsiDriver<'a> {
        "name" name: Text<'a>,
        "allocatable" allocatable: AttachLimit,
    }

    struct AttachLimit {
        "count" count: Option<i32>,
    }

    struct Claim<'a> {
        "metadata" metadata: Metadata<'a>,
        "spec" spec: ClaimSpec<'a>,
        "status" status: ClaimStatus<'a>,
    }

    struct ClaimStatus<'a> {
        "phase" phase: Text<'a>,
    }

    struct ClaimSpec<'a> {
        "accessModes" access_modes: TextSet<'a>,
        "volumeName" volume_name: Text<'a>,
    }

    struct PersistentVolume<'a> {
        "spec" spec: PersistentVolumeSpec<'a>,
    }

    struct PersistentVolumeSpec<'a> {
        "nodeAffinity" affinity: VolumeAffinity<'a>,
        "csi" csi: Option<CsiSource<'a>>,
        "gcePersistentDisk" gce_disk: Option<DiskSource<'a>>,
    }

    struct CsiSource<'a> {
        "driver" driver: Text<'a>,
        "volumeHandle" handle: Text<'a>,
    }

    struct VolumeAffinity<'a> {
        "required" required: Option<NodeSelector<'a>>,
    }
}
