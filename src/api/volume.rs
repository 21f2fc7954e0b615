//! Persistent volumes and their claims.

use super::{Descriptor, GET, GET_AND_LIST, Kind, Metadata, NodeSelector, Query};
use crate::json::{Text, TextSet, view};

pub const CLAIM: Kind = &Descriptor {
    namespaced: true,
    first_query: Some(Query::of(&["metadata.annotations", "metadata.name", "metadata.namespace", "spec.accessModes"])),
    ..Descriptor::new(
        "v1",
        "PersistentVolumeClaim",
        "persistentvolumeclaims",
        GET_AND_LIST,
        &["metadata.annotations", "metadata.name", "metadata.namespace", "spec.accessModes", "spec.volumeName"],
    )
};

pub const VOLUME: Kind =
    &Descriptor::new("v1", "PersistentVolume", "persistentvolumes", GET, &["metadata.name", "spec.nodeAffinity"]);

view! {
    struct Claim<'a> {
        "metadata" metadata: Metadata<'a>,
        "spec" spec: ClaimSpec<'a>,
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
    }

    struct VolumeAffinity<'a> {
        "required" required: Option<NodeSelector<'a>>,
    }
}
