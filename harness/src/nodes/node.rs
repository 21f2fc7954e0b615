//! A real kubelet and containerd, in namespaces of their own on the bridge.

use std::{
    fs,
    net::Ipv4Addr,
    path::Path,
    sync::{
        Mutex,
        atomic::{AtomicU8, Ordering},
    },
};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::{
    images::Images,
    network::{self, BRIDGE},
    staging,
};
use crate::{
    api::Api,
    objects::GPU,
    plane::{Plane, process::Process},
    project,
};

/// What every node can allocate, whatever the machine has. No limit is enforced.
pub const NODE_MILLICORES: usize = 800;

pub struct Node {
    pub name: String,
    api: Api,
    /// Empty once the node has been killed.
    process: Mutex<Option<Process>>,
}

impl Node {
    /// Boots a node with `label`, which is `KEY=VALUE`, and does not wait for it.
    pub(super) fn boot(plane: &Plane, images: &Images, label: &str) -> Result<Self> {
        static NEXT: AtomicU8 = AtomicU8::new(2);
        let number = NEXT.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |number| number.checked_add(1));
        let number = number.ok().context("the bridge has no address left for another node")?;
        let (name, address, pods) =
            (format!("node-{number}"), network::node_address(number), network::pod_range(number));
        let folder = plane.credentials.file(&name);
        fs::create_dir_all(folder.join("cni"))?;
        fs::write(folder.join("cni/pods.conflist"), cni_config(&pods).to_string())?;
        fs::write(folder.join("containerd.toml"), containerd_config(&folder, images))?;
        fs::write(folder.join("kubelet.json"), kubelet_config(address)?.to_string())?;
        let process = Process::start("unshare".as_ref(), folder.join("log"), |command| {
            command.args(["--net", "--mount", "--uts", "--ipc", "sh", "-c", include_str!("node.sh"), "node.sh"]);
            command.args([&name, &address.to_string(), &pods, &BRIDGE.to_string()]).arg(&folder);
            command.arg("--kubeconfig").arg(&plane.kubeconfig);
            command.args([format!("--node-ip={address}"), format!("--node-labels={label}")]);
        })?;
        Ok(Self { name, api: plane.api.clone(), process: Mutex::new(Some(process)) })
    }

    /// Waits until it is Ready and has lost the taints of a new node.
    pub(super) fn wait_until_schedulable(&self) -> Result<()> {
        let is_schedulable = |node: Value| super::has_condition(&node, "Ready") && node["spec"]["taints"].is_null();
        let process = self.process.lock().unwrap();
        let process = process.as_ref().context("the node was killed")?;
        process.wait_until(|| self.api.get(&self.path()).is_ok_and(is_schedulable))
    }

    fn path(&self) -> String {
        format!("/api/v1/nodes/{}", self.name)
    }

    pub fn label(&self, key: &str, value: &str) -> Result<()> {
        self.api.patch(&self.path(), &json!({"metadata": {"labels": {key: value}}})).map(drop)
    }

    /// An extended resource stands in for the devices. The scheduler and the kubelet count it as they would a GPU.
    pub fn add_gpus(&self, count: u32) -> Result<()> {
        let gpus = json!({GPU: count.to_string()});
        let status = json!({"status": {"capacity": gpus, "allocatable": gpus}});
        self.api.patch(&format!("{}/status", self.path()), &status).map(drop)
    }

    pub fn cordon(&self) -> Result<()> {
        self.api.patch(&self.path(), &json!({"spec": {"unschedulable": true}})).map(drop)
    }

    /// Also waits until Kubernetes has removed the cordon's taint.
    pub fn uncordon(&self) -> Result<()> {
        self.api.patch(&self.path(), &json!({"spec": {"unschedulable": false}}))?;
        self.wait_until_schedulable()
    }

    /// Leaves the node with one `NoSchedule` taint of this key, or with none.
    pub fn set_taint(&self, key: Option<&str>) -> Result<()> {
        let taints = key.map(|key| json!([{"key": key, "effect": "NoSchedule"}]));
        self.api.patch(&self.path(), &json!({"spec": {"taints": taints}})).map(drop)
    }

    /// Kills all that runs on it at once, as a power cut would. Its Node stays.
    pub fn kill(&self) {
        *self.process.lock().unwrap() = None;
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.kill();
        let _ = self.api.send("DELETE", &self.path(), None);
    }
}

fn cni_config(pods: &str) -> Value {
    let addresses = json!({"type": "host-local", "subnet": pods, "routes": [{"dst": "0.0.0.0/0"}]});
    json!({"cniVersion": "0.4.0", "name": "pods", "plugins": [{"type": "ptp", "ipam": addresses}]})
}

/// The native snapshotter copies an image, and so needs no overlay mounts.
fn containerd_config(folder: &Path, images: &Images) -> String {
    let (registry, private, sandbox) = (images.registry(), images.private_registry(), images.sandbox());
    let (plugins, networks) = (project::path(staging::PROGRAMS), folder.join("cni"));
    format!(
        r#"
        version = 2
        disabled_plugins = ["io.containerd.internal.v1.opt"]
        [plugins."io.containerd.grpc.v1.cri"]
        disable_cgroup = true
        disable_apparmor = true
        restrict_oom_score_adj = true
        sandbox_image = "{sandbox}"
        containerd.snapshotter = "native"
        cni.bin_dir = {plugins:?}
        cni.conf_dir = {networks:?}
        [plugins."io.containerd.grpc.v1.cri".registry.mirrors."{registry}"]
        endpoint = ["http://{registry}"]
        [plugins."io.containerd.grpc.v1.cri".registry.mirrors."{private}"]
        endpoint = ["http://{private}"]
        "#
    )
}

fn kubelet_config(address: Ipv4Addr) -> Result<Value> {
    let processors = project::read("/proc/cpuinfo".as_ref())?;
    let millicores = 1000 * processors.lines().filter(|line| line.starts_with("processor")).count();
    Ok(json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "address": address,
        "authentication": {"anonymous": {"enabled": true}, "webhook": {"enabled": false}},
        "authorization": {"mode": "AlwaysAllow"},
        "systemReserved": {"cpu": format!("{}m", millicores.saturating_sub(NODE_MILLICORES))},
        // No pod looks a name up, but without a server each would get a warning Event.
        "clusterDNS": [BRIDGE],
        // The rest lets it run without the machine's root, and keeps it from reacting to the machine's load.
        "featureGates": {"KubeletInUserNamespace": true},
        "cgroupsPerQOS": false,
        "enforceNodeAllocatable": [],
        "oomScoreAdj": 0,
        "failSwapOn": false,
        "resolvConf": "",
        "localStorageCapacityIsolation": false,
        "makeIPTablesUtilChains": false,
        "evictionHard": {"memory.available": "0%"},
        "imageGCHighThresholdPercent": 100,
        "volumePluginDir": "/var/lib/kubelet/volume-plugins",
    }))
}
