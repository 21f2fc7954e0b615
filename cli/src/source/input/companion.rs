//! Claims, quotas, autoscalers and the like among the manifests. They will be in the cluster by the time the Deployments are.

use std::path::{Path, PathBuf};

use anyhow::Result;
use rollout_guard_core::{AUTOSCALER, BUDGET, CLAIM, Kind, LIMIT_RANGE, QUOTA, SERVICE, STATEFUL_SET, Store};
use serde_json::{Value, json};

use super::Setting;

const KINDS: [Kind; 7] = [AUTOSCALER, CLAIM, QUOTA, LIMIT_RANGE, SERVICE, BUDGET, STATEFUL_SET];

/// Turns KEDA's ScaledObject into the HorizontalPodAutoscaler that KEDA will make of it. One that is paused at a count
/// holds that count, and one that is only paused holds none.
fn autoscaler_of(object: &Value) -> Option<Value> {
    let (spec, metadata) = (&object["spec"], &object["metadata"]);
    (object["kind"] == "ScaledObject" && object["apiVersion"].as_str()?.starts_with("keda.sh/")).then_some(())?;
    let pause = |key: &str| metadata["annotations"][format!("autoscaling.keda.sh/{key}")].as_str();
    let held = pause("paused-replicas").and_then(|count| count.parse::<i64>().ok());
    (held.is_some() || pause("paused") != Some("true")).then_some(())?;
    let own_name = spec["advanced"]["horizontalPodAutoscalerConfig"]["name"].as_str().map(String::from);
    let name = own_name.or_else(|| Some(format!("keda-hpa-{}", metadata["name"].as_str()?)))?;
    let mut target = json!({"kind": "Deployment"});
    json_patch::merge(&mut target, &spec["scaleTargetRef"]);
    let [least, most] =
        [("minReplicaCount", 1), ("maxReplicaCount", 100)].map(|(key, or)| held.or(spec[key].as_i64()).unwrap_or(or));
    Some(json!({
        "apiVersion": AUTOSCALER.api_version,
        "kind": AUTOSCALER.name,
        "metadata": {"name": name, "namespace": metadata["namespace"]},
        "spec": {"scaleTargetRef": target, "minReplicas": least, "maxReplicas": most},
    }))
}

pub struct Companion {
    pub kind: Kind,
    pub namespace: String,
    pub name: String,
    json: String,
    pub home: PathBuf,
    /// It is only for the Deployments from this folder, whose namespace may be another in the end. A base that
    /// other overlays share must not get one overlay's autoscaler either.
    pub scope: Option<PathBuf>,
}

impl Companion {
    /// `None` for an object of another kind. The error says why one does not count.
    pub fn of(object: Value, setting: Setting) -> Result<Option<Self>, String> {
        let mut object = autoscaler_of(&object).unwrap_or(object);
        let kind = KINDS.into_iter().find(|kind| kind.has(&object) && object["apiVersion"].is_string());
        let (Some(kind), Some(name)) = (kind, object["metadata"]["name"].as_str().map(String::from)) else {
            return Ok(None);
        };
        // A whole claim has access modes, so this is a patch.
        if kind == CLAIM && object["spec"]["accessModes"].is_null() {
            return Ok(None);
        }
        // Beside a kustomization that does not list it, it is not applied.
        if kind == AUTOSCALER && setting.is_near_kustomization && setting.listed_by.is_none() {
            return Ok(None);
        }
        let own = object["metadata"]["namespace"].as_str().filter(|it| !it.is_empty());
        let scope = setting.listed_by.filter(|_| own.is_none() || kind == AUTOSCALER).map(Path::to_owned);
        let namespace = setting.imposed.or(own).unwrap_or(setting.namespace).to_owned();
        object["metadata"]["namespace"] = namespace.as_str().into();
        let json = object.to_string();
        Store::default().apply(kind, &object.to_string()).map_err(|bad| format!("{} {name}: {bad}", kind.name))?;
        Ok(Some(Self { kind, namespace, name, json, home: setting.home.into(), scope }))
    }

    /// Whether it is written for certain Deployments, rather than for its whole namespace.
    pub fn has_target(&self) -> bool {
        [AUTOSCALER, SERVICE, BUDGET].contains(&self.kind)
    }

    /// How much of its path it shares with `home`.
    pub fn nearness(&self, home: &Path) -> usize {
        self.home.iter().zip(home).take_while(|(own, other)| own == other).count()
    }

    /// The cluster's object of the same name once this one is applied. What is in use stays in use.
    pub fn applied_to(&self, stored: Option<&str>) -> Result<String> {
        let Some(stored) = stored else { return Ok(self.json.clone()) };
        let (mut object, written): (Value, Value) = (serde_json::from_str(stored)?, serde_json::from_str(&self.json)?);
        if let Some(spec) =
            written["spec"].as_object().filter(|_| object["spec"].is_object() || object["spec"].is_null())
        {
            // Only a claim's spec has parts that the cluster filled in.
            if self.kind != CLAIM {
                object["spec"] = Value::Null;
            }
            spec.iter().for_each(|(key, value)| object["spec"][key] = value.clone());
            // A quota's status repeats the limits that it had.
            object.get_mut("status").and_then(Value::as_object_mut).map(|status| status.remove("hard"));
        }
        Ok(object.to_string())
    }
}
