//! Seeded random clusters, workloads and updates.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::objects::{GPU, HOSTNAME, ZONE, anti_affinity, merged, rolling};

const NIC: &str = "example.com/nic";
const PORT: i64 = 8080;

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
}

#[derive(Clone, Copy, Debug)]
pub struct Node {
    cpus: i64,
    memory_gi: i64,
    slots: i64,
    devices: i64,
    zone: usize,
    tainted: bool,
}

/// Another workload's pod.
#[derive(Clone, Copy, Debug)]
pub struct Tenant {
    pub node: usize,
    cpus: i64,
    device: bool,
    port: bool,
    /// It has required anti-affinity to the workload.
    repels: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Volume {
    Shared,
    OnePod,
    /// ReadWriteOnce, local to node 0.
    Local,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Revision {
    pub replicas: i64,
    millicpus: i64,
    memory_gi: i64,
    /// Half of the CPU is a sidecar's.
    sidecar: bool,
    device: Option<&'static str>,
    port: Option<Port>,
    /// The key, and whether it is scoped by revision.
    anti_affinity: Option<(&'static str, bool)>,
    spread: Option<Spread>,
    tolerates: bool,
    avoids_zone: Option<usize>,
}

#[derive(Clone, Copy, Debug)]
enum Port {
    Host,
    HostNetwork,
}

#[derive(Clone, Copy, Debug)]
struct Spread {
    key: &'static str,
    per_revision: bool,
    honors_taints: bool,
}

fn chance(rng: &mut Rng, percent: u8) -> bool {
    rng.u8(..100) < percent
}

fn pick<T: Clone>(rng: &mut Rng, options: &[T]) -> T {
    options[rng.u8(..options.len() as u8) as usize].clone()
}

impl Scenario {
    pub fn generate(seed: u64) -> Self {
        let rng = &mut Rng::with_seed(seed);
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
        let mut this =
            Self { nodes, tenants, before, after: before, strategy: strategy(rng), volume, quota: None, cordon: None };
        // Trouble lives at the edge, so most workloads nearly fill their room.
        let room = this.rough_room().clamp(1, 9);
        this.before.replicas = match rng.u8(..10) {
            0..4 => room,
            4..7 => (room - 1).max(1),
            _ => rng.i64(1..=room),
        };
        this.after = this.before.updated(rng, zones);
        let spare = pick(rng, &[0, 0, 1, 2]);
        let pods = this.before.replicas.max(this.after.replicas) + spare;
        let cpu = (this.before.millicpus.max(this.after.millicpus) * pods + 999) / 1000;
        this.quota = chance(rng, 15).then(|| pick(rng, &[("pods", pods), ("requests.cpu", cpu), ("limits.cpu", cpu)]));
        this.cordon = chance(rng, 15).then(|| rng.u8(..this.nodes.len() as u8).into());
        this
    }

    /// About how many of the first pods fit. It only steers the generator, and judges nothing.
    fn rough_room(&self) -> i64 {
        let pod = &self.before;
        let mut zones = [0; 3];
        for (index, node) in self.nodes.iter().enumerate() {
            let tenant = self.tenants.iter().find(|tenant| tenant.node == index);
            let taken = |has: fn(&Tenant) -> bool| i64::from(tenant.is_some_and(has));
            let limits = [
                Some((node.cpus - tenant.map_or(0, |it| it.cpus)) * 1000 / pod.millicpus),
                Some(node.memory_gi / pod.memory_gi),
                Some(node.slots - taken(|_| true)),
                pod.device.map(|_| node.devices - taken(|it| it.device)),
                pod.port.map(|_| 1 - taken(|it| it.port)),
                pod.anti_affinity.map(|_| 1),
                (taken(|it| it.repels) > 0 || (node.tainted && !pod.tolerates)).then_some(0),
                (self.volume == Some(Volume::Local) && index > 0).then_some(0),
            ];
            zones[node.zone] += limits.into_iter().flatten().min().unwrap_or(0);
        }
        match (self.volume, pod.anti_affinity, pod.spread) {
            (Some(Volume::OnePod), ..) => 1,
            (_, Some((ZONE, _)), _) => zones.iter().map(|room| i64::from(*room > 0)).sum(),
            (.., Some(_)) => zones.iter().sum::<i64>().min(self.nodes.len() as i64),
            _ => zones.iter().sum(),
        }
    }

    /// Whether the node list tells all that limits this rollout.
    pub fn is_plain_from_nodes(&self) -> bool {
        self.tenants.is_empty() && self.quota.is_none() && self.volume.is_none()
    }

    /// Whether the author asked for pods to be stopped first, which the policy respects.
    pub fn author_accepts_loss(&self) -> bool {
        let rolling = &self.strategy["rollingUpdate"];
        let frees_its_device = self.after.device == Some(GPU) && rolling.is_object() && rolling["maxUnavailable"] != 0;
        self.strategy["type"] == "Recreate" || rolling["maxSurge"] == 0 || frees_its_device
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

impl Revision {
    fn generate(rng: &mut Rng) -> Self {
        let mut this = Self {
            millicpus: pick(rng, &[100, 500, 1000, 1000, 2000, 3000]),
            memory_gi: pick(rng, &[1, 1, 1, 6]),
            sidecar: chance(rng, 15),
            tolerates: chance(rng, 20),
            ..Self::default()
        };
        for _ in 0..pick(rng, &[0, 0, 1, 1, 1, 1, 2, 3]) {
            this.add_blocker(rng);
        }
        this
    }

    fn add_blocker(&mut self, rng: &mut Rng) {
        let key = pick(rng, &[HOSTNAME, HOSTNAME, ZONE]);
        match rng.u8(..9) {
            0..2 => self.device = Some(GPU),
            2 => self.device = Some(NIC),
            3 => self.port = Some(pick(rng, &[Port::Host, Port::HostNetwork])),
            4..7 => self.anti_affinity = Some((key, chance(rng, 25))),
            _ => self.spread = Some(Spread { key, per_revision: chance(rng, 40), honors_taints: chance(rng, 50) }),
        }
    }

    /// The next revision. Its image always differs; half the time nothing else does.
    fn updated(mut self, rng: &mut Rng, zones: usize) -> Self {
        match rng.u8(..20) {
            0..2 => self.millicpus = self.millicpus * pick(rng, &[3, 4]) / 2,
            2 => self.millicpus /= 2,
            3..5 => (self.anti_affinity, self.spread) = (None, None),
            5 => (self.device, self.port) = (None, None),
            6..8 => self.add_blocker(rng),
            8 => self.avoids_zone = (zones > 1).then_some(zones - 1),
            9 => self.replicas = (self.replicas + pick(rng, &[-1, 1])).max(1),
            _ => {}
        }
        self
    }

    /// The pod's spec, and its one app container.
    pub fn pod(&self, image: &str, volume: bool) -> (Value, Value) {
        let cpu = format!("{}m", if self.sidecar { self.millicpus / 2 } else { self.millicpus });
        let mut container =
            json!({"image": image, "resources": {"limits": {"cpu": cpu, "memory": format!("{}Gi", self.memory_gi)}}});
        let mut pod = self.anti_affinity.map_or(json!({}), |(key, per_revision)| anti_affinity(key, per_revision));
        if let Some(device) = self.device {
            container["resources"]["limits"][device] = "1".into();
        }
        match self.port {
            Some(Port::Host) => container["ports"] = json!([{"containerPort": PORT, "hostPort": PORT}]),
            Some(Port::HostNetwork) => {
                (container["ports"], pod["hostNetwork"]) = (json!([{"containerPort": PORT}]), true.into())
            }
            None => {}
        }
        let sidecar = json!([{"name": "sidecar", "image": "sidecar", "restartPolicy": "Always", "resources": {"limits": {"cpu": cpu}}}]);
        let spread = self.spread.map(|it| {
            let constraint = json!({
                "topologyKey": it.key,
                "maxSkew": 1,
                "whenUnsatisfiable": "DoNotSchedule",
                "labelSelector": {"matchLabels": {"app": "app"}},
            });
            let (keys, taints) =
                (it.per_revision.then_some(["pod-template-hash"]), it.honors_taints.then_some("Honor"));
            [merged(constraint, json!({"matchLabelKeys": keys, "nodeTaintsPolicy": taints}))]
        });
        if let Some(zone) = self.avoids_zone {
            let terms =
                json!([{"matchExpressions": [{"key": "rack", "operator": "NotIn", "values": [format!("r{zone}")]}]}]);
            pod["affinity"]["nodeAffinity"] =
                json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}});
        }
        let rest = json!({
            "initContainers": self.sidecar.then_some(sidecar),
            "topologySpreadConstraints": spread,
            "tolerations": self.tolerates.then(|| json!([{"key": "dedicated", "operator": "Exists"}])),
            "volumes": volume.then(|| json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}])),
        });
        (merged(pod, rest), container)
    }
}

impl Node {
    /// A patch of [`crate::objects::node`]. Zones are named after the pool, so that no two runs share one.
    pub fn patch(&self, pool: &str) -> Value {
        let devices = self.devices.to_string();
        json!({
            "metadata": {"labels": {ZONE: format!("{pool}-z{}", self.zone), "rack": format!("r{}", self.zone)}},
            "spec": {"taints": self.tainted.then(|| json!([{"key": "dedicated", "effect": "NoSchedule"}]))},
            "status": {"allocatable": {
                "cpu": self.cpus.to_string(),
                "memory": format!("{}Gi", self.memory_gi),
                "pods": self.slots.to_string(),
                GPU: devices,
                NIC: devices,
            }},
        })
    }
}

impl Tenant {
    pub fn pod(&self, node_name: &str) -> Value {
        let devices = u8::from(self.device).to_string();
        let container = json!({
            "name": "tenant",
            "image": "tenant",
            "resources": {"limits": {"cpu": self.cpus.to_string(), GPU: devices, NIC: devices}},
            "ports": [{"containerPort": PORT, "hostPort": if self.port { PORT } else { 0 }}],
        });
        let mut spec = if self.repels { anti_affinity(HOSTNAME, false) } else { json!({}) };
        if let Some(term) =
            spec.pointer_mut("/affinity/podAntiAffinity/requiredDuringSchedulingIgnoredDuringExecution/0")
        {
            term["namespaceSelector"] = json!({});
        }
        let spec = merged(spec, json!({"nodeName": node_name, "containers": [container]}));
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": node_name, "namespace": "default"}, "spec": spec})
    }
}
