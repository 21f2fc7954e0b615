//! Attach limits: how many disks of one driver a node can take.

use super::{Id, indices, joint_id};
use crate::api::{CsiNode, Node, PersistentVolume, Volume};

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
        Self { prefix: prefix(driver), handle: handle.into() }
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

fn prefix(driver: &str) -> String {
    format!("kubernetes.io/csi/{driver}^")
}

/// By node and driver, sorted.
pub fn limits(nodes: &[CsiNode]) -> Vec<(Id, usize)> {
    let mut limits = Vec::new();
    for CsiNode { metadata, spec } in nodes {
        for driver in &spec.drivers {
            let most = driver.allocatable.count.map_or(usize::MAX, |count| count.max(0) as usize);
            limits.push((joint_id(&[&metadata.name, &prefix(&driver.name)]), most));
        }
    }
    limits.sort_unstable();
    limits
}

/// Whether the node may be unable to take those of a pod's `disks` that it lacks. A limit that is not known is taken
/// to allow one pod's disks, and no more.
pub fn may_be_at_limit(node: &Node, disks: &[Disk], limits: &[(Id, usize)]) -> bool {
    let attached = || node.status.attached.iter().map(|it| &*it.name);
    disks.iter().filter(|disk| !attached().any(|name| disk.is(name))).any(|Disk { prefix, .. }| {
        let own = disks.iter().filter(|it| it.prefix == *prefix).count();
        let others = attached().filter(|name| name.starts_with(prefix) && !disks.iter().any(|it| it.is(name))).count();
        own + others > indices(limits, joint_id(&[&node.metadata.name, prefix])).next().unwrap_or(own)
    })
}
