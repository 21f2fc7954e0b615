//! Whether an update changes the pod template, apart from the policy's own constraints.

use std::hash::Hasher;

use serde_json::Value;

use super::{Authorship, Record, SpreadKey};
use crate::{json::value_at, workload::Workload};

pub const CONSTRAINTS: &[&str] = &["spec", "template", "spec", "topologySpreadConstraints"];

pub enum TemplateChange {
    /// The template is the stored one.
    None,
    /// It would be, with this list of constraints put back.
    OnlyOurs { stored: Vec<Value> },
    /// The author is starting a rollout.
    Rollout {
        /// The policy's constraints that are in the incoming template.
        ours: Vec<SpreadKey>,
        /// They are those of an earlier revision, as after `rollout undo`.
        from_earlier: bool,
        /// The fingerprints of the stored and the incoming template, without the policy's constraints.
        stored: String,
        incoming: String,
    },
}

pub fn constraints_of(workload: &Workload) -> Vec<Value> {
    if workload.pod.spreads.is_empty() {
        return Vec::new();
    }
    value_at(workload.json, CONSTRAINTS).and_then(|list| serde_json::from_str(list).ok()).unwrap_or_default()
}

impl TemplateChange {
    /// `claimed` is the incoming object's record, if that is not the stored one.
    pub fn between(write: &Authorship, record: &Record, claimed: &Record) -> Self {
        let [old_text, new_text] =
            [write.old, write.new].map(|it| value_at(it.json, &["spec", "template"]).unwrap_or_default());
        if old_text == new_text {
            return Self::None;
        }
        let (stored, incoming) = (constraints_of(write.old), constraints_of(write.new));
        let listed = |record: &Record, constraint: &Value| {
            SpreadKey::of(constraint).is_some_and(|it| record.spread.contains(&it))
        };
        let is_stored_ours = |constraint: &Value| listed(record, constraint) && stored.contains(constraint);
        let [old, new] =
            [(old_text, &stored), (new_text, &incoming)].map(|(text, list)| without(text, list, is_stored_ours));
        if old == new {
            return if stored == incoming { Self::None } else { Self::OnlyOurs { stored } };
        }
        let mut ours = Vec::new();
        for placed in incoming.iter().filter(|it| is_stored_ours(it) || listed(claimed, it)).filter_map(SpreadKey::of) {
            ours.extend(Some(placed).filter(|placed| !ours.contains(placed)));
        }
        ours.retain(|placed| !write.wrote_constraint(placed));
        Self::Rollout {
            ours,
            from_earlier: incoming.iter().any(|it| listed(claimed, it) && !is_stored_ours(it)),
            stored: fingerprint(&old),
            incoming: fingerprint(&new),
        }
    }

    pub fn starts_rollout(&self) -> bool {
        matches!(self, Self::Rollout { .. })
    }
}

/// The template with only the author's constraints, and without the nulls that some clients and versions write.
fn without(template: &str, constraints: &[Value], is_ours: impl Fn(&Value) -> bool) -> Value {
    // What is nested too deeply to parse is compared as text.
    let mut template = serde_json::from_str(template).unwrap_or_else(|_| Value::from(template));
    if let Some(spec) = template.get_mut("spec").and_then(Value::as_object_mut) {
        let authors = constraints.iter().filter(|it| !is_ours(it)).cloned().collect();
        spec.insert("topologySpreadConstraints".into(), authors);
    }
    drop_nulls(&mut template);
    template
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(members) => {
            members.retain(|_, member| !member.is_null());
            members.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

/// FNV-1a over compact JSON with sorted keys. Records hold these, so the method cannot change.
fn fingerprint(template: &Value) -> String {
    let mut sorted = template.clone();
    sorted.sort_all_objects();
    let mut hasher = fnv::FnvHasher::default();
    hasher.write(sorted.to_string().as_bytes());
    format!("{:016x}", hasher.finish())
}
