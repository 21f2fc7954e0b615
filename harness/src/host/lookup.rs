//! The `kubernetes` host calls, with Kubewarden's grants and error texts.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::{Value, json};

/// The variants and fields have the names that replay files use.
#[derive(Clone, Debug, Deserialize, PartialEq)]
pub enum Lookup {
    #[serde(rename = "KubernetesListResourceAll")]
    List(List),
    #[serde(rename = "KubernetesGetResource")]
    Get(Get),
    #[serde(rename = "KubernetesCanI")]
    CanI(CanI),
}

#[derive(Clone, Debug, Deserialize, PartialEq, Eq, Hash)]
pub struct List {
    pub api_version: String,
    pub kind: String,
    pub label_selector: Option<String>,
    pub field_selector: Option<String>,
    pub field_masks: Option<BTreeSet<String>>,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Eq, Hash)]
pub struct Get {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub namespace: Option<String>,
    pub disable_cache: bool,
    pub field_masks: Option<BTreeSet<String>>,
}

#[derive(Clone, Debug, Deserialize, PartialEq)]
pub struct CanI {
    #[serde(alias = "subject_access_review")]
    pub request: Review,
    pub disable_cache: bool,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Eq, Hash)]
pub struct Review {
    pub user: String,
    pub groups: Option<Vec<String>>,
    pub resource_attributes: Attributes,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Eq, Hash)]
pub struct Attributes {
    pub verb: String,
    pub resource: String,
    pub group: Option<String>,
    pub namespace: Option<String>,
    pub name: Option<String>,
}

/// Where lookups are answered.
pub trait Backend: Send + Sync {
    fn answer(&self, lookup: &Lookup) -> Result<Vec<u8>, String>;
}

#[derive(Clone, Debug, Deserialize, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct Grant {
    pub api_version: String,
    pub kind: String,
}

/// Nothing is granted by default.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Grants {
    pub host_capabilities: Vec<String>,
    pub context_aware_resources: Vec<Grant>,
}

pub fn answer(
    grants: &Grants,
    backend: &dyn Backend,
    namespace: &str,
    operation: &str,
    payload: &[u8],
) -> Result<Vec<u8>, String> {
    let denied =
        |what: String| format!("Policy has not been granted access to {what}. The violation has been reported.");
    let capability = format!("{namespace}/{operation}");
    if !grants
        .host_capabilities
        .iter()
        .any(|granted| ["*", &format!("{namespace}/*"), &capability].contains(&&**granted))
    {
        return Err(denied(format!("the '{capability}' host capability")));
    }
    let lookup = match &*capability {
        "kubernetes/list_resources_all" => serde_json::from_slice(payload).map(Lookup::List),
        "kubernetes/get_resource" => serde_json::from_slice(payload).map(Lookup::Get),
        "kubernetes/can_i" => serde_json::from_slice(payload).map(Lookup::CanI),
        _ => return Err(format!("the development host does not implement {capability}")),
    };
    let lookup = lookup.map_err(|error| error.to_string())?;
    if let Lookup::List(List { api_version, kind, .. }) | Lookup::Get(Get { api_version, kind, .. }) = &lookup
        && !grants.context_aware_resources.contains(&Grant { api_version: api_version.clone(), kind: kind.clone() })
    {
        return Err(denied(format!("Kubernetes {api_version}/{kind} resources")));
    }
    backend.answer(&lookup).map_err(|error| format!("Callback evaluation failure: {error}"))
}

impl List {
    /// The reply that holds `items`, each already JSON.
    pub fn reply<'i>(&self, items: impl Iterator<Item = &'i str>) -> Vec<u8> {
        let (version, kind) = (json!(self.api_version), Value::from(format!("{}List", self.kind)));
        let items = items.collect::<Vec<_>>().join(",");
        format!(r#"{{"apiVersion":{version},"kind":{kind},"metadata":{{}},"items":[{items}]}}"#).into_bytes()
    }
}

impl Get {
    pub fn not_found(&self) -> String {
        format!(
            "Cannot find {}/{} named '{}' inside of namespace '{:?}'",
            self.api_version, self.kind, self.name, self.namespace
        )
    }
}
