//! Seeded rollouts that are likely to get stuck. The generator knows nothing of the planner.

use fastrand::Rng;
use harness::{
    objects::{GPU, HOSTNAME, ZONE, anti_affinity, merged, rolling},
    plane::kubelets::{ABSENT_IMAGE, CRASHING_IMAGE, UNREADY_IMAGE},
};
use serde_json::{Value, json};

use crate::stage::{BLIND, SHIPPED};

pub const NEW_IMAGE: &str = "app:2";
const NIC: &str = "example.com/nic";

#[derive(Clone, Debug)]
pub struct Scenario {
    pub policy: Option<&'static str>,
    /// Written with server-side apply, as by Helm 4, rather than replaced.
    pub is_applied: bool,
    pub limits: Vec<Limit>,
    pub fault: Option<Fault>,
    /// For each node, the old pods that it has room for, and the millicpus that another workload takes beyond those.
    pub nodes: Vec<(i64, i64)>,
    pub replicas: i64,
    /// The author's; null for none.
    pub strategy: Value,
    /// Of an old pod, and of a new one.
    millicpus: [i64; 2],
    /// What each node has beyond its pods' needs.
    slack: i64,
    /// The update drops the anti-affinity or the host port.
    drops_limit: bool,
    /// The pods that the quota has room for beyond the replicas.
    quota_slack: i64,
    /// One more node is there, but cordoned.
    pub has_cordoned_node: bool,
}

/// What the old pods use up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    Cpu,
    Slots,
    Device(&'static str),
    HostPort,
    Apart(&'static str),
    /// A hard spread that counts old pods, and a tainted node.
    Spread,
    Quota(&'static str),
    OnePodVolume,
}

/// A cause that is not room.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    Image,
    Crash,
    Probe,
    PodSecurity,
    PriorityClass,
    Pause,
}

fn pick<T: Clone>(rng: &mut Rng, options: &[T]) -> T {
    options[usize::from(rng.u8(..options.len() as u8))].clone()
}

impl Fault {
    const ALL: [Self; 6] = [Self::Image, Self::Crash, Self::Probe, Self::PodSecurity, Self::PriorityClass, Self::Pause];

    /// The code that `explain` must give.
    pub fn code(self) -> &'static str {
        match self {
            Self::Image => "image-pull",
            Self::Crash => "crash-loop",
            Self::Probe => "not-ready",
            Self::PodSecurity | Self::PriorityClass => "refused",
            Self::Pause => "paused",
        }
    }
}

impl Scenario {
    /// Every seventh seed has a fault.
    pub fn generate(seed: u64) -> Self {
        use Limit::{Apart, Cpu, Device, HostPort, OnePodVolume, Quota, Slots, Spread};
        let rng = &mut Rng::with_seed(seed);
        let fault = seed.is_multiple_of(7).then(|| Fault::ALL[(seed / 7 % 6) as usize]);
        let common = [Cpu, Cpu, Cpu, Slots, Device(GPU), Device(NIC), HostPort, Apart(HOSTNAME), Apart(ZONE), Spread];
        let all = [&common[..], &[Quota("pods"), Quota("pods"), Quota("requests.cpu"), OnePodVolume]].concat();
        let mut limits: Vec<Limit> = (0..pick(rng, &[1, 1, 1, 2])).map(|_| pick(rng, &all)).collect();
        limits.dedup_by(|a, b| std::mem::discriminant(a) == std::mem::discriminant(b));
        let mut strategy = pick(rng, &[Value::Null, Value::Null, rolling(1, 0), rolling("50%", 0), rolling(1, 1)]);
        match fault {
            // Tight as well, so that one new pod fails while another waits for room.
            Some(Fault::Image | Fault::Crash | Fault::Probe) if rng.bool() => {
                (limits, strategy) = (vec![pick(rng, &[HostPort, Apart(HOSTNAME), Cpu])], rolling(1, 1));
            }
            Some(_) => limits.clear(),
            None => {}
        }
        let is_one_each = limits.iter().any(|it| matches!(it, HostPort | Apart(_) | Spread));
        let node = |_| (if is_one_each { 1 } else { rng.i64(1..=3) }, pick(rng, &[0, 0, 700, 2000]));
        let nodes: Vec<_> = (0..seed % 3 + 2 + seed % 2).map(node).collect();
        let old = pick(rng, &[500, 1000, 2000]);
        // Larger pods need several old ones to go. The nodes then have room for all of them in the end.
        let grows = fault.is_none() && rng.u8(..4) == 0;
        let new = if grows { old * pick(rng, &[5, 6, 8]) / 4 } else { pick(rng, &[old, old, old, old * 3 / 4]) };
        Self {
            policy: pick(rng, &[None, None, Some(SHIPPED), Some(BLIND)]),
            is_applied: rng.u8(..4) == 0,
            replicas: if limits.contains(&OnePodVolume) { 1 } else { nodes.iter().map(|(pods, _)| pods).sum() },
            millicpus: [old, new],
            slack: pick(rng, &[0, 100, old / 2]),
            drops_limit: fault.is_none() && rng.u8(..6) == 0,
            quota_slack: pick(rng, &[0, 0, 0, 1]),
            has_cordoned_node: fault.is_none() && rng.u8(..6) == 0,
            limits,
            fault,
            nodes,
            strategy,
        }
    }

    fn largest(&self) -> i64 {
        self.millicpus[0].max(self.millicpus[1])
    }

    /// A patch of [`harness::objects::node`], with room for `pods` of the workload's beside `taken` millicpus.
    pub fn node(&self, zone: &str, (pods, taken): (i64, i64)) -> Value {
        let mut has = json!({"cpu": "64"});
        for limit in &self.limits {
            match limit {
                Limit::Cpu => has["cpu"] = format!("{}m", pods * self.largest() + taken + self.slack).into(),
                Limit::Slots => has["pods"] = (pods + i64::from(taken > 0)).to_string().into(),
                Limit::Device(name) => has[name] = pods.to_string().into(),
                _ => {}
            }
        }
        json!({"metadata": {"labels": {ZONE: zone}}, "status": {"allocatable": has}})
    }

    /// The quota's entry, and its limit with room for `spare` more pods than it has in the end.
    pub fn quota(&self, spare: i64) -> Option<(&'static str, String)> {
        let pods = self.replicas + self.quota_slack + spare;
        self.limits.iter().find_map(|limit| match limit {
            Limit::Quota("pods") => Some(("pods", pods.to_string())),
            Limit::Quota(entry) => Some((*entry, format!("{}m", pods * self.largest()))),
            _ => None,
        })
    }

    /// The pod's spec, and its container.
    pub fn pod(&self, is_new: bool) -> (Value, Value) {
        let requests = json!({"cpu": format!("{}m", self.millicpus[usize::from(is_new)])});
        let mut container =
            json!({"image": if is_new { NEW_IMAGE } else { "app:1" }, "resources": {"requests": requests}});
        let mut pod = json!({});
        for limit in &self.limits {
            match limit {
                Limit::HostPort | Limit::Apart(_) if is_new && self.drops_limit => {}
                Limit::Device(name) => container["resources"]["limits"] = json!({*name: 1}),
                Limit::HostPort => container["ports"] = json!([{"containerPort": 80, "hostPort": 80}]),
                Limit::Apart(key) => pod = merged(pod, anti_affinity(key, false)),
                Limit::Spread => {
                    pod["topologySpreadConstraints"] = json!([{
                        "topologyKey": HOSTNAME,
                        "maxSkew": 1,
                        "whenUnsatisfiable": "DoNotSchedule",
                        "labelSelector": {"matchLabels": {"app": "app"}},
                    }]);
                }
                Limit::OnePodVolume => {
                    pod["volumes"] = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}])
                }
                Limit::Cpu | Limit::Slots | Limit::Quota(_) => {}
            }
        }
        match self.fault.filter(|_| is_new) {
            Some(Fault::Image) => container["image"] = ABSENT_IMAGE.into(),
            Some(Fault::Crash) => container["image"] = CRASHING_IMAGE.into(),
            Some(Fault::Probe) => {
                container =
                    merged(container, json!({"image": UNREADY_IMAGE, "readinessProbe": {"tcpSocket": {"port": 1}}}));
            }
            Some(Fault::PodSecurity) => container["securityContext"] = json!({"capabilities": {"add": ["NET_ADMIN"]}}),
            Some(Fault::PriorityClass) => pod["priorityClassName"] = "absent".into(),
            Some(Fault::Pause) | None => {}
        }
        (pod, container)
    }
}
