//! Seeded random clusters, workloads and updates.

use fastrand::Rng;
use serde_json::{Value, json};

use super::{
    dice::{chance, pick},
    machines::{Node, Tenant},
    revision::{NIC, Revision},
    shortage::Shortage,
    twist::{Autoscaler, Filler, Twist},
};
use crate::objects::{GPU, ZONE, rolling};

/// The annotation by which an author lets the last pod stop.
pub const ALLOW_DOWNTIME: &str = "rollout-guard/allow-downtime";

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Suite {
    /// All that limits a rollout shows in the template, the nodes, their pods and a quota
    Plain,
    /// With admission plugins, sidecars, autoscalers, priorities, DRA and zonal volumes
    Real,
    /// With a queue, an autoscaler outside kube-system, or a priority that the autoscaler ignores
    Strangers,
    /// With a broken image, a shortage that may pass, a volume that another workload holds, or leave for downtime
    Setbacks,
}

#[derive(Clone, Debug)]
pub struct Scenario {
    pub nodes: Vec<Node>,
    pub tenants: Vec<Tenant>,
    pub before: Revision,
    pub after: Revision,
    /// The author's; null for none.
    pub strategy: Value,
    pub volume: Option<Volume>,
    /// The quota's entry and its limit.
    pub quota: Option<(&'static str, i64)>,
    /// A node that is cordoned once the first pods run.
    pub cordon: Option<usize>,
    /// It has the label that asks for the spread and the replica bound.
    pub highly_available: bool,
    pub twists: Vec<Twist>,
    /// It begins once the first pods run.
    pub shortage: Option<Shortage>,
    /// The new revision's image, if its pods never become Ready.
    pub broken_image: Option<&'static str>,
    /// It has the annotation that allows downtime.
    pub allows_downtime: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Volume {
    Shared,
    OnePod,
    /// ReadWriteOnce, local to node 0.
    Local,
    /// Shared within the first zone.
    Zonal,
    /// ReadWriteOnce, and attached to node 0 for good, because another workload's pod mounts it there.
    Held,
}

impl Scenario {
    pub fn generate(suite: Suite, seed: u64) -> Self {
        let rng = &mut Rng::with_seed(seed ^ ((suite as u64) << 32));
        let twists = match suite {
            Suite::Plain => Vec::new(),
            Suite::Real => Twist::some(rng),
            Suite::Strangers => Twist::stranger(seed),
            Suite::Setbacks => return Self::with_setback(seed),
        };
        let zones = pick(rng, &[1, 2, 3, 3]);
        let size = chance(rng, 50).then(|| pick(rng, &[4, 8]));
        let node = |index: usize| Node {
            cpus: size.unwrap_or_else(|| pick(rng, &[2, 4, 8, 16])),
            memory_gi: pick(rng, &[8, 32, 32]),
            slots: if chance(rng, 12) { rng.i64(1..4) } else { 110 },
            devices: pick(rng, &[0, 1, 1, 2, 4]),
            zone: index % zones,
            tainted: index > 0 && chance(rng, 15),
        };
        let nodes: Vec<Node> = (0..(seed % 5) as usize + 2).map(node).collect();
        let mut tenants = Vec::new();
        for (index, node) in nodes.iter().enumerate() {
            if chance(rng, 35) {
                let (device, port, repels) = (node.devices > 0 && chance(rng, 30), chance(rng, 25), chance(rng, 12));
                tenants.push(Tenant { node: index, cpus: rng.i64(0..=node.cpus), device, port, repels });
            }
        }
        let volume = chance(rng, 12).then(|| pick(rng, &[Volume::Shared, Volume::OnePod, Volume::Local]));
        let before = Revision::generate(rng);
        let mut this = Self {
            nodes,
            tenants,
            before,
            after: before,
            strategy: strategy(rng),
            volume,
            quota: None,
            cordon: None,
            highly_available: false,
            twists,
            shortage: None,
            broken_image: None,
            allows_downtime: false,
        };
        this.make_twists_matter(rng);
        // Trouble lives at the edge, so most workloads nearly fill their room.
        let room = this.rough_room().clamp(1, 9);
        this.before.replicas = match rng.u8(..10) {
            0..4 => room,
            4..7 => (room - 1).max(1),
            _ => rng.i64(1..=room),
        };
        this.after = this.before.updated(rng, this.nodes.iter().map(|node| node.zone + 1).max().unwrap_or(1));
        let pods = this.before.replicas.max(this.after.replicas) + pick(rng, &[0, 0, 1, 2]);
        let cpu = (this.millicpus(&this.before).max(this.millicpus(&this.after)) * pods + 999) / 1000;
        this.quota = chance(rng, 15).then(|| pick(rng, &[("pods", pods), ("requests.cpu", cpu), ("limits.cpu", cpu)]));
        if this.has(Twist::ScopedQuota) {
            this.quota = Some(("pods", pods));
        }
        this.cordon = chance(rng, 15).then(|| rng.u8(..this.nodes.len() as u8).into());
        let is_within_bound = this.before.replicas <= this.nodes.len() as i64 || this.can_grow();
        this.highly_available = chance(rng, if is_within_bound { 50 } else { 10 });
        this
    }

    fn make_twists_matter(&mut self, rng: &mut Rng) {
        for twist in self.twists.clone() {
            match twist {
                Twist::DeviceTaint => self.before.device = Some(pick(rng, &[GPU, GPU, NIC])),
                Twist::Dra => self.before.device = Some(GPU),
                Twist::ZonalVolume => self.volume = Some(Volume::Zonal),
                // The stand-in adds nodes of one shape, in one zone.
                Twist::Autoscaler(_) => {
                    let shape = Node { devices: self.nodes[0].devices.max(1), ..self.nodes[0] };
                    self.nodes.fill(shape);
                }
                _ => {}
            }
        }
    }

    pub fn has(&self, twist: Twist) -> bool {
        self.twists.contains(&twist)
    }

    pub fn autoscaler(&self) -> Option<Autoscaler> {
        self.twists.iter().find_map(|twist| if let Twist::Autoscaler(it) = twist { Some(*it) } else { None })
    }

    pub fn can_grow(&self) -> bool {
        self.autoscaler().is_some_and(Autoscaler::can_grow) && !self.has(Twist::Expendable)
    }

    /// Room is then unknown, so the policy promises only to do no harm.
    pub fn has_stranger(&self) -> bool {
        [Twist::Queue, Twist::AutoscalerElsewhere, Twist::Expendable].into_iter().any(|it| self.has(it))
    }

    pub fn filler(&self) -> Option<Filler> {
        self.twists.iter().find_map(|twist| if let Twist::Filled(it) = twist { Some(*it) } else { None })
    }

    pub fn overhead(&self) -> i64 {
        self.twists.iter().map(|twist| if let Twist::Overhead(millicpus) = twist { *millicpus } else { 0 }).sum()
    }

    pub fn sidecar(&self) -> i64 {
        self.twists.iter().map(|twist| if let Twist::Sidecar { millicpus, .. } = twist { *millicpus } else { 0 }).sum()
    }

    /// What a pod of `revision` takes once it is admitted.
    pub fn millicpus(&self, revision: &Revision) -> i64 {
        revision.millicpus + self.overhead() + self.sidecar()
    }

    pub fn tenant(&self, node: usize) -> Option<&Tenant> {
        self.tenants.iter().find(|tenant| tenant.node == node)
    }

    /// A node that comes later is like the first.
    pub fn node(&self, index: usize) -> Node {
        *self.nodes.get(index).unwrap_or(&self.nodes[0])
    }

    /// Whether a taint, an affinity, a selector or a volume keeps `pod` off the node.
    pub fn is_closed_to(&self, pod: &Revision, index: usize) -> bool {
        let node = self.node(index);
        let keeps_to_first_zone = self.volume == Some(Volume::Zonal) || self.has(Twist::NamespaceSelector);
        self.tenant(index).is_some_and(|tenant| tenant.repels)
            || (node.tainted && !pod.tolerates)
            || (self.volume == Some(Volume::Local) && index > 0)
            || (keeps_to_first_zone && node.zone > 0)
            || pod.avoids_zone == Some(node.zone)
    }

    /// About how many pods of `pod` a node holds. It only steers the generator, and judges nothing.
    pub fn rough_fit(&self, pod: &Revision, index: usize) -> i64 {
        let (node, tenant) = (self.nodes[index], self.tenant(index));
        let taken = |has: fn(&Tenant) -> bool| i64::from(tenant.is_some_and(has));
        let limits = [
            Some((node.cpus - tenant.map_or(0, |it| it.cpus)) * 1000 / self.millicpus(pod)),
            Some(node.memory_gi / pod.memory_gi),
            Some(node.slots - taken(|_| true)),
            pod.device.map(|_| node.devices - taken(|it| it.device)),
            pod.port.map(|_| 1 - taken(|it| it.port)),
            pod.anti_affinity.map(|_| 1),
            self.is_closed_to(pod, index).then_some(0),
        ];
        limits.into_iter().flatten().min().unwrap_or(0)
    }

    fn rough_room(&self) -> i64 {
        let pod = &self.before;
        let mut zones = [0; 3];
        for (index, node) in self.nodes.iter().enumerate() {
            zones[node.zone] += self.rough_fit(pod, index);
        }
        match (self.volume, pod.anti_affinity, pod.spread) {
            (Some(Volume::OnePod), ..) => 1,
            (_, Some((ZONE, _)), _) => zones.iter().map(|room| i64::from(*room > 0)).sum(),
            (.., Some(_)) => zones.iter().sum::<i64>().min(self.nodes.len() as i64),
            _ => zones.iter().sum(),
        }
    }

    /// The node that takes no new pod from the update on.
    pub fn is_out(&self, node: usize) -> bool {
        self.cordon == Some(node) || (self.has(Twist::PassingTaint) && node + 1 == self.nodes.len())
    }

    pub fn has_node_out(&self) -> bool {
        (0..self.nodes.len()).any(|node| self.is_out(node))
    }

    /// The same scenario with a working image, once every node that is out has come back.
    pub fn at_its_best(&self) -> Self {
        let twists = self.twists.iter().copied().filter(|twist| *twist != Twist::PassingTaint).collect();
        // A quota that a Job gives back has room, but a large surge could still back off there and pass for stuck.
        let shortage = self.shortage.filter(|shortage| *shortage != Shortage::JobInQuota);
        Self { cordon: None, twists, shortage, broken_image: None, ..self.clone() }
    }

    /// Whether the author wrote a strategy that lets Ready pods go, which the policy respects while it finishes.
    pub fn author_accepts_loss(&self) -> bool {
        !self.strategy.is_null() && self.strategy["rollingUpdate"]["maxUnavailable"] != 0
    }
}

fn strategy(rng: &mut Rng) -> Value {
    match rng.u8(..100) {
        0..64 => Value::Null,
        64..76 => rolling(1, 0),
        76..82 => rolling("100%", 0),
        82..90 => rolling(1, 1),
        90..95 => rolling("50%", "50%"),
        95..98 => rolling(0, 1),
        _ => json!({"type": "Recreate"}),
    }
}
