//! The nodes of a scenario, and the other workloads' pods on them.

use serde_json::{Value, json};

use super::revision::{NIC, PORT};
use crate::objects::{GPU, HOSTNAME, ZONE, anti_affinity, merged};

#[derive(Clone, Copy, Debug)]
pub struct Node {
    pub cpus: i64,
    pub memory_gi: i64,
    pub slots: i64,
    pub devices: i64,
    pub zone: usize,
    pub tainted: bool,
}

/// Another workload's pod.
#[derive(Clone, Copy, Debug)]
pub struct Tenant {
    pub node: usize,
    pub cpus: i64,
    pub device: bool,
    pub port: bool,
    /// It has required anti-affinity to the workload.
    pub repels: bool,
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
        // No kubelet finishes it when the scheduler evicts it.
        let spec = merged(spec, json!({"terminationGracePeriodSeconds": 0}));
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": node_name, "namespace": "default"}, "spec": spec})
    }
}
