//! One revision of the workload.

use fastrand::Rng;
use serde_json::{Value, json};

use super::dice::{chance, pick};
use crate::objects::{GPU, HOSTNAME, ZONE, anti_affinity, merged};

pub const NIC: &str = "example.com/nic";
pub const PORT: i64 = 8080;

#[derive(Clone, Copy, Debug, Default)]
pub struct Revision {
    pub replicas: i64,
    pub millicpus: i64,
    pub memory_gi: i64,
    /// Half of the CPU is a sidecar's.
    pub sidecar: bool,
    pub device: Option<&'static str>,
    pub port: Option<Port>,
    /// The key, and whether it is scoped by revision.
    pub anti_affinity: Option<(&'static str, bool)>,
    pub spread: Option<Spread>,
    pub tolerates: bool,
    pub avoids_zone: Option<usize>,
}

#[derive(Clone, Copy, Debug)]
pub enum Port {
    Host,
    HostNetwork,
}

#[derive(Clone, Copy, Debug)]
pub struct Spread {
    pub key: &'static str,
    pub per_revision: bool,
    pub honors_taints: bool,
}

impl Revision {
    pub fn generate(rng: &mut Rng) -> Self {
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
    pub fn updated(mut self, rng: &mut Rng, zones: usize) -> Self {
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
