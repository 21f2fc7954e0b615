//! The probe pod, which shows whether a new pod could start, while the old pods keep the room that it would need.
//!
//! The probe has the new pod's images, and refers to its Secrets and ConfigMaps. A kubelet pulls a container's image,
//! and then reads its environment in order. The last variable of each container refers to a ConfigMap that does not
//! exist. So no container is ever created, and the kubelet names that ConfigMap only once all else is there.

use std::time::Duration;

use k8s_openapi::api::core::v1::{Container, ContainerStatus, KeyToPath, Pod, Volume};
use rollout_guard_diagnosis::objects::{ObjectExt, PodExt, items, text};
use serde_json::{Value, json};

use super::{
    decider::Decider,
    effects::{Target, Topic, Write},
};

/// This annotation of a probe pod names its Deployment.
pub const PROBE_OF: &str = "rollout-guard/probe-of";
/// The chart's ValidatingAdmissionPolicy demands both of these. The command is no file, in case the ConfigMap is made.
const ABSENT_CONFIG_MAP: &str = "rollout-guard-never-starts";
const COMMAND: &str = "/dev/null/never-starts";
/// How long the controller waits at first before it makes another probe.
const CREATE_AGAIN: Duration = Duration::from_secs(30);

/// The name of the probe for a new pod.
pub fn name_for(pod: &Pod) -> String {
    format!("{}-probe", pod.name())
}

impl Decider<'_> {
    /// Whether the new pod's images, Secrets and ConfigMaps all exist now.
    pub(super) fn has_probe_passed(&self) -> bool {
        let probe = self.state.probe.as_ref().filter(|probe| !probe.has_ended());
        probe.is_some_and(|probe| !probe.main_statuses().is_empty() && probe.statuses().all(has_all_it_needs))
    }

    /// Creates the probe if there is none, and replaces one that has ended.
    pub(super) fn keep_probing(&mut self) {
        let rollout = self.state.rollout;
        let failure = "cannot find out when the new pods could start, so only a new deploy moves the rollout on";
        match (&self.state.probe, rollout.unready().next()) {
            (Some(probe), _) if probe.has_ended() => self.delete_probe(),
            (None, Some(pod)) if self.memory.probing.allows(CREATE_AGAIN, self.now) => {
                let if_refused = self.notice(Topic::ProbeRefused, failure.into());
                let probe = serde_json::from_value(probe_for(pod, rollout.name())).ok();
                self.decision.writes.extend(probe.map(|pod| Write::CreateProbe { pod, if_refused }));
            }
            (None, None) if rollout.refusal().is_some() => {
                self.publish(Topic::ProbeRefused, format!("{failure}: the namespace admits no further pod"));
            }
            _ => {}
        }
    }

    pub(super) fn delete_probe(&mut self) {
        let probe = self.state.probe.as_ref().filter(|probe| probe.metadata.deletion_timestamp.is_none());
        if let Some(probe) = probe.filter(|_| self.may_write()) {
            self.write(Write::DeletePod { pod: Target::of(probe), why: "deleted the probe pod" });
        }
    }
}

fn has_all_it_needs(status: &ContainerStatus) -> bool {
    let waiting = status.state.as_ref().and_then(|state| state.waiting.as_ref());
    waiting.is_some_and(|waiting| text(&waiting.message).contains(ABSENT_CONFIG_MAP))
}

/// The probe goes where `pod` could, asks for next to nothing, and is deleted with `pod`.
fn probe_for(pod: &Pod, deployment: &str) -> Value {
    let spec = pod.spec.clone().unwrap_or_default();
    let of_volumes = Vec::from_iter(items(&spec.volumes).iter().flat_map(references));
    let containers = items(&spec.init_containers).iter().chain(&spec.containers);
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": name_for(pod),
            "labels": {"sidecar.istio.io/inject": "false"},
            "annotations": {
                PROBE_OF: deployment,
                "linkerd.io/inject": "disabled",
                "cluster-autoscaler.kubernetes.io/safe-to-evict": "true",
            },
            // `kubectl drain` refuses a node with a pod that has no controller.
            "ownerReferences": [{"apiVersion": "v1", "kind": "Pod", "name": pod.name(), "uid": pod.metadata.uid, "controller": true}],
        },
        "spec": {
            "containers": Vec::from_iter(containers.map(|container| probe_container(container, &of_volumes))),
            "imagePullSecrets": spec.image_pull_secrets,
            "nodeSelector": spec.node_selector,
            "affinity": {"nodeAffinity": spec.affinity.as_ref().map(|affinity| &affinity.node_affinity)},
            "tolerations": spec.tolerations,
            "restartPolicy": "Never",
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            "terminationGracePeriodSeconds": 1,
            "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
        },
    })
}

/// `of_volumes` stands in for the pod's volumes, which the probe does not have.
fn probe_container(container: &Container, of_volumes: &[Reference]) -> Value {
    let sources = items(&container.env).iter().filter_map(|variable| variable.value_from.as_ref());
    let keys = sources
        .filter(|source| source.secret_key_ref.is_some() || source.config_map_key_ref.is_some())
        .map(|source| json!(source));
    let last = json!({"configMapKeyRef": {"name": ABSENT_CONFIG_MAP, "key": "none"}});
    let keys = keys.chain(of_volumes.iter().flat_map(Reference::keys)).chain([last]);
    let env = Vec::from_iter(
        keys.enumerate().map(|(number, source)| json!({"name": format!("V{number}"), "valueFrom": source})),
    );
    let whole =
        items(&container.env_from).iter().map(|source| json!(source)).chain(of_volumes.iter().map(Reference::whole));
    let amounts = json!({"cpu": "1m", "memory": "16Mi"});
    json!({
        "name": container.name,
        "image": container.image,
        "imagePullPolicy": container.image_pull_policy,
        "command": [COMMAND],
        "envFrom": Vec::from_iter(whole),
        "env": env,
        "resources": {"requests": amounts, "limits": amounts},
        "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
    })
}

/// A Secret or a ConfigMap that a volume cannot do without.
struct Reference<'v> {
    /// `secret` or `configMap`, as in the names of the fields that refer to it.
    kind: &'static str,
    name: &'v str,
    items: &'v [KeyToPath],
}

impl Reference<'_> {
    fn whole(&self) -> Value {
        json!({format!("{}Ref", self.kind): {"name": self.name}})
    }

    /// No variable can refer to a ConfigMap's binary data. The probe then never passes, and the old pods go on serving.
    fn keys(&self) -> impl Iterator<Item = Value> {
        self.items.iter().map(|item| json!({format!("{}KeyRef", self.kind): {"name": self.name, "key": item.key}}))
    }
}

fn references(volume: &Volume) -> Vec<Reference<'_>> {
    let mut found = Vec::new();
    let mut add = |kind, name, keys, optional: Option<bool>| {
        found.extend((optional != Some(true)).then(|| Reference { kind, name, items: items(keys) }));
    };
    if let Some(secret) = &volume.secret {
        add("secret", text(&secret.secret_name), &secret.items, secret.optional);
    }
    if let Some(map) = &volume.config_map {
        add("configMap", &map.name, &map.items, map.optional);
    }
    for source in volume.projected.iter().flat_map(|projected| items(&projected.sources)) {
        if let Some(secret) = &source.secret {
            add("secret", &secret.name, &secret.items, secret.optional);
        }
        if let Some(map) = &source.config_map {
            add("configMap", &map.name, &map.items, map.optional);
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_has_a_controller_and_needs_each_key_that_a_volume_does() {
        let items = |key| json!([{"key": key, "path": "file"}]);
        let volumes = json!([
            {"name": "a", "configMap": {"name": "settings", "items": items("colour")}},
            {"name": "b", "secret": {"secretName": "token", "items": items("key")}},
        ]);
        let pod = json!({"metadata": {"name": "app-1"}, "spec": {"containers": [{"name": "app"}], "volumes": volumes}});
        let probe: Pod = serde_json::from_value(probe_for(&serde_json::from_value(pod).unwrap(), "app")).unwrap();
        assert_eq!(probe.controller().unwrap().name, "app-1");
        let variables = probe.container("app").unwrap().env.iter().flatten().map(|variable| &variable.value_from);
        let expected = json!([
            {"configMapKeyRef": {"name": "settings", "key": "colour"}},
            {"secretKeyRef": {"name": "token", "key": "key"}},
            {"configMapKeyRef": {"name": ABSENT_CONFIG_MAP, "key": "none"}},
        ]);
        assert_eq!(json!(Vec::from_iter(variables)), expected);
    }
}
