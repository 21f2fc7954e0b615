//! Stands in for the kubelet of pods whose course a test decides. They carry the annotation [`super::UNATTENDED`].

use anyhow::Result;
use serde_json::{Value, json};

pub use super::kubelets::status::Doing;
use super::{Sandbox, UNATTENDED, kubelets::status::status};
use crate::{api, objects::merged};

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
            let status = status(pod, script(pod, &pods), &pod["metadata"]["creationTimestamp"]);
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
