//! The scheduler's rules, and the room they leave for a rollout. Nothing here knows of modes or edits.
//!
//! The predicates come first, one constraint a file. [`survey`] and [`occupancy`] reduce the node and pod lists
//! to numbers, and [`headroom`] works out from those whether a rollout can get stuck.

pub mod labels;
pub mod node_affinity;
pub mod pod_affinity;
pub mod ports;
pub mod spread;
pub mod taints;

pub mod blocker;
pub mod bound;
pub mod headroom;
pub mod occupancy;
pub mod placement;
pub mod quota;
pub mod room;
pub mod survey;
pub mod topology;
pub mod volumes;

use std::hash::Hasher;

/// A node's name or a label's value, reduced to a number so that no list has to be kept.
pub type Id = u64;

pub fn id(text: &str) -> Id {
    let mut hasher = fnv::FnvHasher::default();
    hasher.write(text.as_bytes());
    hasher.finish()
}

/// The indices of `ids`, grouped by equal id and in the order of the ids. Each `None` is a group of its own.
pub fn groups(ids: impl Iterator<Item = Option<Id>>) -> Vec<Vec<usize>> {
    let (mut keyed, mut groups) = (Vec::new(), Vec::new());
    for (index, id) in ids.enumerate() {
        match id {
            Some(id) => keyed.push((id, index)),
            None => groups.push(vec![index]),
        }
    }
    keyed.sort_unstable();
    groups.extend(keyed.chunk_by(|a, b| a.0 == b.0).map(|group| group.iter().map(|(_, index)| *index).collect()));
    groups
}
