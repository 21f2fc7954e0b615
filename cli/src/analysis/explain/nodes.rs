//! The table of nodes for a pod that the scheduler turns away.

use std::{cmp::Reverse, sync::Arc};

use k8s_openapi::api::core::v1::Pod;
use rollout_guard_core::{NodeRow, NodeTable, counted};
use rollout_guard_diagnosis::{Rollout, objects::PodExt};

use super::explanation::Node;

const MOST_ROWS: usize = 8;

/// The rows, and a clause for each kind of node that is left out. The nodes with the workload's pods come first, and
/// then those with the least in the way.
pub fn table(rollout: &Rollout, table: &NodeTable) -> (Vec<Node>, Vec<String>) {
    let count_on = |pods: &[Arc<Pod>], node: &str| pods.iter().filter(|pod| pod.node() == Some(node)).count();
    let node = |row: &NodeRow| Node {
        name: row.name.clone(),
        free: row.free.iter().cloned().collect(),
        old_pods: count_on(&rollout.old_pods, &row.name),
        new_pods: count_on(&rollout.new_pods, &row.name),
        obstacles: row.obstacles.clone(),
    };
    let mut nodes = Vec::from_iter(table.rows.iter().map(node));
    nodes.sort_by_cached_key(|node| {
        (Reverse((node.old_pods > 0, node.new_pods > 0)), node.obstacles.len(), node.name.clone())
    });
    let mut left_out = table.ruled_out.clone();
    if nodes.len() > MOST_ROWS {
        left_out.insert(0, format!("{} not shown", counted(nodes.len() - MOST_ROWS, "more node")));
        nodes.truncate(MOST_ROWS);
    }
    (nodes, left_out)
}
