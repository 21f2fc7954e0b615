//! Whether a webhook that runs after the policy may turn the incoming template into the stored one.
//!
//! The API server notes who owns each field before it calls any webhook. So what a webhook filled in has no owner.

use serde_json::Value;

use crate::{
    json::{self, Cursor, members, value_at},
    workload::Workload,
};

/// The API server fills these in before any webhook can, so a webhook has to replace them.
const DEFAULTS: [(&str, &str); 4] = [
    ("dnsPolicy", r#""ClusterFirst""#),
    ("imagePullPolicy", r#""IfNotPresent""#),
    ("schedulerName", r#""default-scheduler""#),
    ("terminationGracePeriodSeconds", "30"),
];

/// `stored` is the template of `old`.
pub fn may_restore(incoming: &Value, stored: &Value, old: &Workload) -> bool {
    let managers = old.field_managers();
    let owners: Vec<&str> =
        managers.iter().filter_map(|it| value_at(it.fields?.get(), &["f:spec", "f:template"])).collect();
    may_become("", incoming, stored, &owners)
}

/// `owners` has what each field manager owns within the value.
fn may_become(key: &str, incoming: &Value, stored: &Value, owners: &[&str]) -> bool {
    match (incoming, stored) {
        _ if incoming == stored => true,
        (Value::Object(incoming), Value::Object(stored)) => {
            incoming.keys().all(|key| stored.contains_key(key))
                && stored.iter().all(|(key, stored)| {
                    let owners = within(owners, &|name| name.strip_prefix("f:") == Some(key));
                    incoming.get(key).map_or(owners.is_empty(), |incoming| may_become(key, incoming, stored, &owners))
                })
        }
        (Value::Array(incoming), Value::Array(stored)) => {
            let mut incoming = incoming.iter().peekable();
            let is_explained = |stored: &Value| {
                let owners = within(owners, &|name| names_item(name, stored));
                incoming.next_if(|it| may_become(key, it, stored, &owners)).is_some() || owners.is_empty()
            };
            stored.iter().all(is_explained) && incoming.next().is_none()
        }
        (Value::String(name), Value::String(pinned)) if key == "image" => {
            pinned.split_once('@').is_some_and(|(unpinned, _)| unpinned == name)
        }
        _ => DEFAULTS.contains(&(key, &json::text(incoming))),
    }
}

fn within<'o>(owners: &[&'o str], is_it: &dyn Fn(&str) -> bool) -> Vec<&'o str> {
    let mut found = Vec::new();
    for fields in owners {
        members(&mut Cursor::new(fields), &mut |name, value| {
            found.extend(is_it(name).then(|| value.skip()).flatten());
            Some(())
        });
    }
    found
}

/// An item of a list is owned under a name such as `k:{"name":"app"}`.
fn names_item(name: &str, item: &Value) -> bool {
    let keys = name.strip_prefix("k:").and_then(|keys| serde_json::from_str::<Value>(keys).ok());
    keys.as_ref().and_then(Value::as_object).is_some_and(|keys| keys.iter().all(|(key, it)| item.get(key) == Some(it)))
}
