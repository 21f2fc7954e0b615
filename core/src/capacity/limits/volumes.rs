//! Whether an extra pod of the workload can have its volumes.

use crate::{
    api::{Claim, PodSpec, Volume},
    json::Text,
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

/// `claims` are the namespace's, if they are known.
pub fn sharing<'a>(pod: &'a PodSpec, claims: Option<&[Claim]>) -> Sharing<'a> {
    let of_volume = |volume: &'a Volume| {
        let is_disk = volume.aws_disk.is_some()
            || volume.azure_disk.is_some()
            || volume.gce_disk.as_ref().is_some_and(|disk| !disk.read_only);
        let Some(source) = &volume.claim else {
            return if is_disk { Sharing::OneNode { node: None, volume: &volume.name } } else { Sharing::Free };
        };
        match claims.unwrap_or_default().iter().find(|claim| claim.metadata.name == source.name) {
            Some(claim) => of_claim(claim, &source.name, pod.writes_to(volume)),
            None => Sharing::Unknown { claim: &source.name, looked_up: claims.is_some() },
        }
    };
    pod.volumes.iter().map(of_volume).max().unwrap_or(Sharing::Free)
}

/// A volume that has to be made before a new pod can start: each pod's own, or that of a claim which is not bound yet.
pub fn unmade<'a>(pod: &'a PodSpec, claims: &[Claim]) -> Option<&'a str> {
    let is_pending = |name: &Text| claims.iter().any(|it| it.metadata.name == *name && it.status.phase == "Pending");
    let is_unmade = |it: &&Volume| it.ephemeral.is_some() || it.claim.as_ref().is_some_and(|it| is_pending(&it.name));
    pod.volumes.iter().find(is_unmade).map(|volume| &*volume.name)
}

fn of_claim<'a>(claim: &Claim, volume: &'a str, is_written: bool) -> Sharing<'a> {
    let modes = &claim.spec.access_modes;
    // A volume that allows no writer is attached read-only, whatever the mount says.
    let is_only_read = modes.has("ReadOnlyMany") && !(is_written && modes.has("ReadWriteOnce"));
    if modes.has("ReadWriteOncePod") {
        Sharing::OnePod { volume }
    } else if modes.has("ReadWriteMany") || is_only_read {
        Sharing::Free
    } else {
        Sharing::OneNode { node: claim.metadata.annotations.text(SELECTED_NODE).map(String::from), volume }
    }
}
