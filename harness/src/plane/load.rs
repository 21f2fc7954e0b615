//! Load for the real HorizontalPodAutoscaler controller. A custom resource stands in for a metrics server.

use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::{Plane, Sandbox, process::eventually};
use crate::{crd::definition, objects::autoscaler};

const GROUP: &str = "external.metrics.k8s.io";
/// The controller looks once in 15 s.
const PATIENCE: Duration = Duration::from_secs(120);

impl Plane {
    /// Serves the external metric `load`. Call it before the controllers start.
    pub fn serve_load(&self) -> Result<()> {
        self.api.create(&definition(GROUP, "v1beta1", "ExternalMetricValue", "load", "Namespaced"))?;
        ensure!(eventually(PATIENCE, || self.api.list(&format!("/apis/{GROUP}/v1beta1/load")).is_ok()), "no metric");
        Ok(())
    }

    /// Gives the namespace as much load as calls for this many pods.
    pub fn set_load(&self, namespace: &str, pods: i64) -> Result<()> {
        let load = json!({
            "apiVersion": format!("{GROUP}/v1beta1"),
            "kind": "ExternalMetricValue",
            "metadata": {"name": "load"},
            "metricName": "load",
            "value": pods.to_string(),
        });
        self.api.send("POST", &format!("/apis/{GROUP}/v1beta1/namespaces/{namespace}/load"), Some(&load)).map(drop)
    }
}

/// The entry of an autoscaler's `metrics` that asks for one pod for each unit of load.
pub fn metric() -> Value {
    let metric = json!({"metric": {"name": "load"}, "target": {"type": "AverageValue", "averageValue": "1"}});
    json!({"type": "External", "external": metric})
}

impl Sandbox<'_> {
    /// Makes an autoscaler that wants `pods`, or that gets no metric. [`Self::wait_for_autoscaler`] waits for it.
    pub fn autoscale(&self, pods: Option<i64>) -> Result<()> {
        if let Some(pods) = pods {
            self.plane.set_load(&self.name, pods)?;
        }
        let mut object = autoscaler(2, 20);
        object["spec"]["metrics"] = json!([metric()]);
        object["spec"]["behavior"] =
            json!({"scaleUp": {"policies": [{"type": "Pods", "value": 20, "periodSeconds": 1}]}});
        self.create(&object).map(drop)
    }

    /// Until it has looked at its metric, and the Deployment has `pods` that are Ready.
    pub fn wait_for_autoscaler(&self, pods: i64) -> Result<()> {
        let path = format!("/apis/autoscaling/v2/namespaces/{}/horizontalpodautoscalers/app", self.name);
        let has_looked = |it: Value| it["status"]["conditions"].to_string().contains("ScalingActive");
        let is_done = || {
            self.plane.api.get(&path).is_ok_and(has_looked)
                && self.stored().is_ok_and(|it| it["status"]["readyReplicas"] == pods)
                && self.plane.kubelets.with(&self.name, |activity| activity.ready() as i64 == pods)
        };
        ensure!(eventually(PATIENCE, is_done), "not scaled: {}", self.plane.api.get(&path)?["status"]);
        self.start_watching();
        Ok(())
    }
}
