//! Stands in for the kubelet of pods whose course a test decides. They carry the annotation [`super::UNATTENDED`].

use anyhow::Result;
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use super::{Sandbox, UNATTENDED};
use crate::{api, objects::merged};

/// What a pod's first container is doing.
#[derive(Clone, Copy)]
pub enum Doing<'d> {
    Serving,
    /// It runs and is not Ready, after so many restarts.
    Starting(u32),
    Crashing(u32),
    /// With the reason and the message.
    Waiting(&'d str, &'d str),
}

/// `deployment`, with pods that only [`Sandbox::attend`] starts and stops.
pub fn scripted(deployment: Value) -> Value {
    merged(deployment, json!({"spec": {"template": {"metadata": {"annotations": {UNATTENDED: ""}}}}}))
}

impl Sandbox<'_> {
    pub fn pods(&self) -> Result<Vec<Value>> {
        self.plane.api.list(&format!("/api/v1/namespaces/{}/pods", self.name))
    }

    /// Gives each such pod that has a node the status for what `script` says, and finishes those that are terminating.
    pub fn attend<'d>(&self, mut script: impl FnMut(&Value, &[Value]) -> Doing<'d>) -> Result<()> {
        let (api, pods) = (&self.plane.api, self.pods()?);
        let is_ours = |pod: &&Value| {
            pod["spec"]["nodeName"].is_string() && pod["metadata"]["annotations"][UNATTENDED].is_string()
        };
        for pod in pods.iter().filter(is_ours) {
            let path = format!("/api/v1/namespaces/{}/pods/{}", self.name, api::key(pod).1);
            // It may have gone since the list.
            if pod["metadata"]["deletionTimestamp"].is_string() {
                let _ = api.send("DELETE", &format!("{path}?gracePeriodSeconds=0"), None);
                continue;
            }
            let status = status(pod, script(pod, &pods));
            if ["state", "ready", "restartCount"]
                .iter()
                .any(|key| status["containerStatuses"][0][key] != pod["status"]["containerStatuses"][0][key])
            {
                let _ = api.patch(&format!("{path}/status"), &json!({"status": status}));
            }
        }
        Ok(())
    }

    /// An Event about the pod, unless it has one of that reason.
    pub fn report(&self, pod: &Value, reason: &str, message: &str) {
        let name = api::key(pod).1;
        let about = json!({"kind": "Pod", "namespace": self.name, "name": name});
        let metadata = json!({"name": format!("{name}.{}", reason.to_lowercase())});
        let _ = self.create(&json!({"apiVersion": "v1", "kind": "Event", "metadata": metadata, "involvedObject": about, "reason": reason, "message": message}));
    }
}

fn status(pod: &Value, doing: Doing) -> Value {
    let (container, since) = (&pod["spec"]["containers"][0], &pod["metadata"]["creationTimestamp"]);
    let waiting = |reason: &str, message: &str| json!({"waiting": {"reason": reason, "message": message}});
    let running = json!({"running": {"startedAt": since}});
    let (phase, state, restarts) = match doing {
        Doing::Serving => ("Running", running, 0),
        Doing::Starting(restarts) => ("Running", running, restarts),
        Doing::Crashing(restarts) => {
            ("Running", waiting("CrashLoopBackOff", "back-off restarting failed container"), restarts)
        }
        Doing::Waiting(reason, message) => ("Pending", waiting(reason, message), 0),
    };
    let now = &json!(format!("{:.0}", Timestamp::now()));
    let is_ready = matches!(doing, Doing::Serving);
    let container = json!({
        "name": container["name"],
        "image": container["image"],
        "ready": is_ready,
        "restartCount": restarts,
        "state": state,
        "lastState": (restarts > 0).then(|| json!({"terminated": {"exitCode": 1, "reason": "Error", "startedAt": now}})),
    });
    let condition = |kind, holds| json!({"type": kind, "status": if holds { "True" } else { "False" }, "lastTransitionTime": if kind == "Ready" && holds { now } else { since }});
    json!({"phase": phase, "conditions": [condition("PodScheduled", true), condition("Ready", is_ready)], "containerStatuses": [container]})
}
