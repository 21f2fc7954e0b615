//! The manifests of a web service: a Deployment with a readiness probe, and its Service.

use anyhow::Result;
use serde_json::{Value, json};

use super::{
    Pool,
    images::{APP_PORT, Images, PROXY_PORT, Program},
};
use crate::objects::{self, GPU, merged};

#[derive(Clone)]
pub struct App {
    pub name: String,
    pub deployment: Value,
    /// Where the Service sends its traffic.
    port: u16,
}

impl App {
    /// One replica named `app`, with a working image and the default strategy.
    pub fn new(images: &Images, pool: &Pool) -> Result<Self> {
        let container = merged(serving_on(APP_PORT), json!({"image": images.build(Program::Web)?}));
        let deployment = objects::deployment(1, json!({"nodeSelector": pool.selector()}), container);
        Ok(Self { name: "app".into(), deployment, port: APP_PORT })
    }

    pub fn named(self, name: &str) -> Self {
        let labels = json!({"app": name});
        let spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}});
        Self { name: name.into(), ..self.patched(json!({"metadata": {"name": name}, "spec": spec})) }
    }

    pub fn replicas(self, count: usize) -> Self {
        self.patched(json!({"spec": {"replicas": count}}))
    }

    pub fn image(self, reference: &str) -> Self {
        self.container(json!({"image": reference}))
    }

    pub fn millicores(self, count: usize) -> Self {
        self.container(json!({"resources": {"requests": {"cpu": format!("{count}m")}}}))
    }

    pub fn with_gpu(self) -> Self {
        self.container(json!({"resources": {"limits": {GPU: 1}}}))
    }

    /// The author's own `preStop` sleep. With it, a request fails only if the service has no pod.
    pub fn with_own_pre_stop(self) -> Self {
        self.container(json!({"lifecycle": {"preStop": {"sleep": {"seconds": 5}}}}))
    }

    /// An ordinary second container takes the Service's traffic, and passes it on to the first.
    pub fn behind_proxy(mut self, images: &Images) -> Result<Self> {
        let proxy = merged(serving_on(PROXY_PORT), json!({"name": "proxy", "image": images.build(Program::Proxy)?}));
        let containers = &mut self.deployment["spec"]["template"]["spec"]["containers"];
        *containers = json!([containers[0], proxy]);
        Ok(Self { port: PROXY_PORT, ..self })
    }

    pub fn annotated(self, key: &str, value: &str) -> Self {
        self.patched(json!({"metadata": {"annotations": {key: value}}}))
    }

    /// Merges `patch` into the Deployment.
    pub fn patched(self, patch: Value) -> Self {
        Self { deployment: merged(self.deployment, patch), ..self }
    }

    /// Merges `patch` into the pod's spec.
    pub fn pod(self, patch: Value) -> Self {
        self.patched(json!({"spec": {"template": {"spec": patch}}}))
    }

    /// Merges `patch` into the first container.
    pub fn container(mut self, patch: Value) -> Self {
        json_patch::merge(&mut self.deployment["spec"]["template"]["spec"]["containers"][0], &patch);
        self
    }

    /// Both objects, as the author's file has them.
    pub fn manifests(&self) -> String {
        let service = json!({
            "apiVersion": "v1",
            "kind": "Service",
            "metadata": {"name": self.name},
            "spec": {"selector": {"app": self.name}, "ports": [{"port": 80, "targetPort": self.port}]},
        });
        [&service, &self.deployment].map(|object| yaml_serde::to_string(object).expect("JSON is YAML")).join("---\n")
    }
}

/// The probe allows for a busy machine, where a pod must not drop out of its Service for answering slowly.
fn serving_on(port: u16) -> Value {
    let probe = json!({"httpGet": {"path": "/", "port": port}, "periodSeconds": 1, "timeoutSeconds": 5});
    json!({"ports": [{"containerPort": port}], "readinessProbe": probe})
}
