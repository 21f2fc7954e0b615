//! The scheduler's rules, one constraint a file. Each is about one pod and one node, or two pods.

pub mod disks;
pub mod labels;
pub mod node_affinity;
pub mod pod_affinity;
pub mod ports;
pub mod taints;

use std::hash::Hasher;

/// A name or a label's value, reduced to a number so that no list has to be kept.
pub type Id = u64;

pub fn id(text: &str) -> Id {
    joint_id(&[text])
}

pub fn joint_id(parts: &[&str]) -> Id {
    let mut hasher = fnv::FnvHasher::default();
    for part in parts {
        hasher.write(part.as_bytes());
        hasher.write_u8(0xff);
    }
    hasher.finish()
}

/// The indices that a sorted table has under `id`.
#[inline(always)]
pub fn indices(table: &[(Id, usize)], id: Id) -> impl Iterator<Item = usize> {
    let from = table.get(table.partition_point(|(other, _)| *other < id)..).unwrap_or_default();
    from.iter().take_while(move |(other, _)| *other == id).map(|(_, index)| *index)
}
