//! Whether a scenario's last pod holds what its replacement needs. The judge works this out without the planner.

use super::{
    scenario::{Scenario, Volume},
    shortage::Shortage,
    twist::Twist,
};
use crate::objects::{GPU, ZONE};

impl Scenario {
    /// Whether the last pod, on the node `host`, keeps its replacement off every node that could ever take it.
    ///
    /// A node counts even while it is out or short of CPU, memory or slots, because a wait can mend that. So does a
    /// node that may still come.
    pub fn last_pod_blocks_replacement(&self, host: usize) -> bool {
        if self.tenant(host).is_some_and(|tenant| tenant.repels) {
            // The last pod can only have got there by preempting that tenant.
            let tenants = self.tenants.iter().copied().filter(|tenant| tenant.node != host).collect();
            return Self { tenants, ..self.clone() }.last_pod_blocks_replacement(host);
        }
        match self.volume {
            Some(Volume::OnePod) => return true,
            Some(Volume::Held) => return false,
            _ => {}
        }
        let nodes = 0..self.nodes.len() + usize::from(self.expects_another_node());
        let candidates: Vec<usize> = nodes.filter(|node| self.could_take_replacement(*node)).collect();
        !candidates.is_empty() && candidates.iter().all(|node| self.is_blocked_from(host, *node))
    }

    fn expects_another_node(&self) -> bool {
        let is_ignored = self.replacement_claims_device() && self.autoscaler().is_some_and(|kind| kind.is_karpenter);
        (self.can_grow() && !is_ignored) || self.shortage.is_some_and(Shortage::has_absent_node)
    }

    fn replacement_claims_device(&self) -> bool {
        self.has(Twist::Dra) && self.after.device == Some(GPU)
    }

    fn could_take_replacement(&self, index: usize) -> bool {
        let (pod, node) = (&self.after, self.node(index));
        let is_large_enough = node.cpus * 1000 >= self.millicpus(pod) && node.memory_gi >= pod.memory_gi;
        let lacks_device = pod.device.is_some() && self.devices_for_workload(index) < 1;
        let lacks_port = pod.port.is_some() && self.tenant(index).is_some_and(|tenant| tenant.port);
        is_large_enough && !lacks_device && !lacks_port && !self.is_closed_to(pod, index)
    }

    /// A tenant asks for an extended resource, and so holds no device that is claimed through DRA.
    fn devices_for_workload(&self, index: usize) -> i64 {
        let is_one_taken = self.tenant(index).is_some_and(|tenant| tenant.device) && !self.replacement_claims_device();
        self.node(index).devices - i64::from(is_one_taken)
    }

    /// Whether an old pod on `host` keeps a new one off `node` by something other than CPU, memory and slots.
    fn is_blocked_from(&self, host: usize, node: usize) -> bool {
        let (old, new) = (&self.before, &self.after);
        let holds_device = new.device.is_some() && new.device == old.device && self.devices_for_workload(node) == 1;
        let holds_port = new.port.is_some() && old.port.is_some();
        let repels = [old.anti_affinity, new.anti_affinity]
            .into_iter()
            .flatten()
            .any(|(key, per_revision)| !per_revision && self.share_domain(key, host, node));
        (node == host && (holds_device || holds_port)) || repels || self.would_skew(host, node)
    }

    /// A hard spread over all revisions lets no second pod into a domain while another domain is empty.
    fn would_skew(&self, host: usize, node: usize) -> bool {
        let Some(spread) = self.after.spread.filter(|spread| !spread.per_revision) else { return false };
        let is_counted = |other: usize| {
            let machine = self.node(other);
            let is_unselected = self.after.avoids_zone == Some(machine.zone)
                || (self.has(Twist::NamespaceSelector) && machine.zone > 0);
            let is_left_out_by_taint = spread.honors_taints && machine.tainted && !self.after.tolerates;
            !is_unselected && !is_left_out_by_taint
        };
        self.share_domain(spread.key, host, node)
            && (0..self.nodes.len()).any(|other| is_counted(other) && !self.share_domain(spread.key, host, other))
    }

    fn share_domain(&self, key: &str, one: usize, other: usize) -> bool {
        one == other || (key == ZONE && self.node(one).zone == self.node(other).zone)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::conformance::{
        Suite,
        machines::{Node, Tenant},
        revision::{Port, Revision},
    };

    const TENANT: Tenant = Tenant { node: 1, cpus: 0, device: false, port: false, repels: false };

    /// One replica on the first of two nodes, which are in one zone and have a GPU each.
    fn one_replica(pod: Revision, change: fn(&mut Scenario)) -> Scenario {
        let node = Node { cpus: 4, memory_gi: 8, slots: 110, devices: 1, zone: 0, tainted: false };
        let mut scenario = Scenario {
            nodes: vec![node; 2],
            tenants: Vec::new(),
            before: pod,
            after: pod,
            volume: None,
            cordon: None,
            ..Scenario::generate(Suite::Plain, 0)
        };
        change(&mut scenario);
        scenario
    }

    #[test]
    fn only_what_no_wait_can_free_lets_the_last_pod_stop() {
        let plain = Revision { replicas: 1, millicpus: 3000, memory_gi: 1, ..Revision::default() };
        let gpu = Revision { device: Some(GPU), ..plain };
        let port = Revision { port: Some(Port::Host), ..plain };
        let apart = |per_revision| Revision { anti_affinity: Some((ZONE, per_revision)), ..plain };
        let only_gpu_but_one_to_come = |scenario: &mut Scenario| {
            scenario.nodes[1].devices = 0;
            scenario.shortage = Some(Shortage::RebootingNode);
        };
        for (name, scenario, blocks) in [
            ("no CPU is free", one_replica(plain, |case| case.tenants = vec![Tenant { cpus: 4, ..TENANT }]), false),
            ("a GPU is free", one_replica(gpu, |_| {}), false),
            ("it holds the only GPU", one_replica(gpu, |case| case.nodes[1].devices = 0), true),
            (
                "a tenant has a GPU",
                one_replica(gpu, |case| case.tenants = vec![Tenant { device: true, ..TENANT }]),
                true,
            ),
            (
                "it has preempted a tenant for the only GPU",
                one_replica(gpu, |case| {
                    case.nodes[1].devices = 0;
                    case.tenants = vec![Tenant { node: 0, repels: true, ..TENANT }]
                }),
                true,
            ),
            ("the free GPU is cordoned", one_replica(gpu, |case| case.cordon = Some(1)), false),
            ("the free GPU is rebooting", one_replica(gpu, only_gpu_but_one_to_come), false),
            (
                "the free GPU lacks CPU",
                one_replica(gpu, |case| case.tenants = vec![Tenant { cpus: 4, ..TENANT }]),
                false,
            ),
            ("the free GPU's node is too small", one_replica(gpu, |case| case.nodes[1].cpus = 2), true),
            ("the new pod fits nowhere", one_replica(gpu, |case| case.after.millicpus = 9000), false),
            ("a port is free", one_replica(port, |_| {}), false),
            ("it holds the only port", one_replica(port, |case| case.nodes[1].tainted = true), true),
            ("it repels all revisions", one_replica(apart(false), |_| {}), true),
            ("it repels its own revision", one_replica(apart(true), |_| {}), false),
            ("its volume takes one pod", one_replica(plain, |case| case.volume = Some(Volume::OnePod)), true),
            ("its volume is local", one_replica(plain, |case| case.volume = Some(Volume::Local)), false),
            ("its volume is held", one_replica(plain, |case| case.volume = Some(Volume::Held)), false),
        ] {
            assert_eq!(scenario.last_pod_blocks_replacement(0), blocks, "{name}");
        }
    }
}
