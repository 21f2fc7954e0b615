//! Whether two pods of the workload can use its volumes at once.

use std::ops::ControlFlow;

use crate::{
    api::Claim,
    cluster::{Kind, Lookups},
    workload::Shape,
};

/// Set by the scheduler on a claim whose volume was made for its first pod's node.
const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";

/// The most restrictive of the pod's volumes. Later variants are more restrictive.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sharing<'a> {
    /// All are shareable, or there are none.
    Free,
    /// The claims were not looked up, or this one does not exist yet.
    Unknown { claim: &'a str, looked_up: bool },
    /// ReadWriteOnce.
    OneNode { node: Option<String>, volume: &'a str },
    /// ReadWriteOncePod.
    OnePod { volume: &'a str },
}

pub fn sharing<'a>(shape: &Shape<'a>, lookups: &Lookups) -> Sharing<'a> {
    let volumes = &shape.pod.volumes;
    let mut missing: Vec<&str> = volumes.iter().filter_map(|volume| Some(&*volume.claim.as_ref()?.name)).collect();
    let disk = volumes.iter().find(|volume| {
        volume.aws_disk.is_some()
            || volume.azure_disk.is_some()
            || volume.gce_disk.as_ref().is_some_and(|disk| !disk.read_only)
    });
    let mut strictest = disk.map_or(Sharing::Free, |disk| Sharing::OneNode { node: None, volume: &disk.name });
    if missing.is_empty() {
        return strictest;
    }
    let listed = lookups.list(Kind::Claim, |cluster| {
        cluster.claims(&mut |claim| {
            let mounted = |name: &&str| claim.metadata.namespace == shape.namespace && claim.metadata.name == *name;
            if let Some(name) = missing.iter().copied().find(mounted) {
                missing.retain(|other| *other != name);
                strictest = of_claim(claim, name).max(strictest.clone());
            }
            if missing.is_empty() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })
    });
    let unknown =
        missing.first().map_or(Sharing::Free, |claim| Sharing::Unknown { claim, looked_up: listed.is_some() });
    strictest.max(unknown)
}

fn of_claim<'a>(claim: &Claim, volume: &'a str) -> Sharing<'a> {
    let modes = &claim.spec.access_modes;
    if modes.has("ReadWriteOncePod") {
        Sharing::OnePod { volume }
    } else if modes.has("ReadWriteMany") || modes.has("ReadOnlyMany") {
        Sharing::Free
    } else {
        Sharing::OneNode { node: claim.metadata.annotations.text(SELECTED_NODE).map(String::from), volume }
    }
}
