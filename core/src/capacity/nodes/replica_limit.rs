//! How many replicas the eligible nodes allow.

use super::{exclusions::Exclusions, scan::NodeScan};
use crate::{
    capacity::{
        arithmetic::{
            groups::{distinct, groups},
            room::PLENTY,
        },
        rollout::Rollout,
    },
    known::Missing,
};

/// What the eligible nodes could hold if they ran nothing else.
pub struct ReplicaLimit {
    pub eligible: i64,
    pub holds: i64,
    pub exclusions: Exclusions,
    /// Why more nodes may count, or come.
    pub doubt: Option<Missing>,
}

impl ReplicaLimit {
    pub fn lifted() -> Self {
        Self { eligible: PLENTY, holds: PLENTY, exclusions: Exclusions::default(), doubt: None }
    }

    pub fn allows(&self, per_node: i64) -> i64 {
        self.eligible.saturating_mul(per_node).min(self.holds)
    }

    pub fn of(rollout: &Rollout, scan: &NodeScan) -> Self {
        if scan.plentiful {
            return Self::lifted();
        }
        let new = &rollout.new;
        let most = if new.has_host_port() { 1 } else { PLENTY };
        let fits: Vec<i64> = scan.nodes.iter().map(|node| node.eligible_for.min(most)).collect();
        let one_per_domain = |key| {
            let key = scan.key(key);
            let domains: Vec<_> = scan.nodes.iter().map(|node| node.domains.get(key?).copied().flatten()).collect();
            let holds = |group: Vec<usize>| {
                let keyed = group.iter().any(|at| domains.get(*at).is_some_and(Option::is_some));
                group.iter().filter_map(|at| fits.get(*at)).sum::<i64>().min(if keyed { 1 } else { PLENTY })
            };
            groups(domains.iter().copied()).into_iter().map(holds).sum()
        };
        let keys = distinct(new.repelling_keys(new).into_iter());
        Self {
            eligible: fits.iter().map(|fit| i64::from(*fit > 0)).sum(),
            holds: keys.into_iter().map(one_per_domain).fold(fits.iter().sum(), i64::min),
            exclusions: scan.exclusions.clone(),
            doubt: scan.exclusions.is_overruled.then_some(Missing::RunningPods),
        }
    }
}
