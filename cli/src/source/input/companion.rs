//! Claims, quotas, autoscalers and the like among the manifests. They will be in the cluster by the time the Deployments are.

use std::path::{Path, PathBuf};

use anyhow::Result;
use rollout_guard_core::{AUTOSCALER, CLAIM, Kind, LIMIT_RANGE, QUOTA, Store};
use serde_json::Value;

use super::Setting;

const KINDS: [Kind; 4] = [AUTOSCALER, CLAIM, QUOTA, LIMIT_RANGE];

pub struct Companion {
    pub kind: Kind,
    pub namespace: String,
    pub name: String,
    json: String,
    pub home: PathBuf,
    /// It is only for the Deployments from this folder, whose namespace may be another in the end.
    pub scope: Option<PathBuf>,
}

impl Companion {
    /// `None` for an object of another kind. The error says why one does not count.
    pub fn of(mut object: Value, setting: Setting) -> Result<Option<Self>, String> {
        let kind = KINDS.into_iter().find(|kind| kind.has(&object) && object["apiVersion"].is_string());
        let (Some(kind), Some(name)) = (kind, object["metadata"]["name"].as_str().map(String::from)) else {
            return Ok(None);
        };
        // A whole claim has access modes, so this is a patch.
        if kind == CLAIM && object["spec"]["accessModes"].is_null() {
            return Ok(None);
        }
        let own = object["metadata"]["namespace"].as_str().filter(|it| !it.is_empty());
        let scope = setting.listed_by.filter(|_| own.is_none()).map(Path::to_owned);
        let namespace = own.unwrap_or(setting.namespace).to_owned();
        object["metadata"]["namespace"] = namespace.as_str().into();
        let json = object.to_string();
        Store::default().apply(kind, &object.to_string()).map_err(|bad| format!("{} {name}: {bad}", kind.name))?;
        Ok(Some(Self { kind, namespace, name, json, home: setting.home.into(), scope }))
    }

    /// The cluster's object of the same name once this one is applied. What is in use stays in use.
    pub fn applied_to(&self, stored: Option<&str>) -> Result<String> {
        let Some(stored) = stored else { return Ok(self.json.clone()) };
        let (mut object, written): (Value, Value) = (serde_json::from_str(stored)?, serde_json::from_str(&self.json)?);
        if let Some(spec) =
            written["spec"].as_object().filter(|_| object["spec"].is_object() || object["spec"].is_null())
        {
            spec.iter().for_each(|(key, value)| object["spec"][key] = value.clone());
            // A quota's status repeats the limits that it had.
            object.get_mut("status").and_then(Value::as_object_mut).map(|status| status.remove("hard"));
        }
        Ok(object.to_string())
    }
}
