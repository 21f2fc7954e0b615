//! Lookups answered from a fixed set of objects.

use serde_json::{Value, json};

use super::{
    Backend, Lookup,
    masks::{masked, masked_item},
};

/// A cluster in which the policy server may read everything. Selectors are ignored.
pub struct Fixed(pub Vec<Value>);

impl Backend for Fixed {
    fn answer(&self, lookup: &Lookup) -> Result<Vec<u8>, String> {
        match lookup {
            Lookup::CanI(_) => Ok(br#"{"allowed":true}"#.into()),
            Lookup::List(list) => {
                let objects = self.0.iter().filter(|object| object["kind"] == *list.kind);
                let items: Vec<String> =
                    objects.map(|object| masked_item(object.clone(), list.field_masks.as_ref())).collect();
                Ok(list.reply(items.iter().map(String::as_str)))
            }
            Lookup::Get(get) if get.kind == "ClusterRole" => {
                Ok(json!({"rules": [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]}).to_string().into())
            }
            Lookup::Get(get) => {
                let wanted = (get.namespace.clone().unwrap_or_default(), get.name.clone());
                let object =
                    self.0.iter().find(|object| object["kind"] == *get.kind && crate::api::key(object) == wanted);
                object
                    .map(|object| masked(object.clone(), get.field_masks.as_ref()).into())
                    .ok_or_else(|| get.not_found())
            }
        }
    }
}
