//! Attach limits. No lookup shows a node's limit, but only disks that it has attached can use it up.

use crate::api::{Node, PersistentVolume, Volume};

const GCE_DRIVER: &str = "pd.csi.storage.gke.io";

/// A volume that a node may have to attach. One of a driver that attaches nothing never shows on a node.
#[derive(Clone)]
pub struct Disk {
    /// How a node's names for all of the driver's disks begin.
    prefix: String,
    handle: String,
}

impl Disk {
    fn new(driver: &str, handle: &str) -> Self {
        Self { prefix: format!("kubernetes.io/csi/{driver}^"), handle: handle.into() }
    }

    /// Of the disks that Kubernetes knows without a driver, only Google's can serve pods on several nodes.
    pub fn inline(volume: &Volume) -> Option<Self> {
        volume.gce_disk.as_ref().map(|disk| Self::new(GCE_DRIVER, &disk.name))
    }

    pub fn of(volume: &PersistentVolume) -> Option<Self> {
        let built_in = || volume.spec.gce_disk.as_ref().map(|disk| Self::new(GCE_DRIVER, &disk.name));
        volume.spec.csi.as_ref().map(|csi| Self::new(&csi.driver, &csi.handle)).or_else(built_in)
    }

    /// A built-in disk's name on a node has its project and zone in front.
    fn is(&self, attached: &str) -> bool {
        let front = attached.strip_prefix(&self.prefix).and_then(|rest| rest.strip_suffix(&self.handle));
        front.is_some_and(|front| front.is_empty() || front.ends_with('/'))
    }
}

/// Whether the node lacks one of a pod's `disks`, and has others of that driver, which may be as many as it can take.
pub fn may_be_at_limit(node: &Node, disks: &[Disk]) -> bool {
    let attached = || node.status.attached.iter().map(|it| &*it.name);
    let mut lacking = disks.iter().filter(|disk| !attached().any(|name| disk.is(name)));
    lacking.any(|disk| attached().any(|name| name.starts_with(&disk.prefix) && !disks.iter().any(|own| own.is(name))))
}
