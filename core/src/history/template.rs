//! Whether an update changes the pod template, apart from what the policy has added to it.

use std::hash::Hasher;

use serde_json::Value;

use super::{ANNOTATION, Additions, Authorship, Delay, Record, SpreadKey};
use crate::{
    json::{self, value_at},
    workload::Workload,
};

pub const CONSTRAINTS: &[&str] = &["spec", "template", "spec", "topologySpreadConstraints"];

pub enum TemplateChange {
    /// The template is the stored one. This much of its delay is still the policy's, as the manifest may have it by now.
    None(Delay),
    /// It would be, with the policy's stored additions put back.
    OnlyOurs,
    /// The author is starting a rollout, unless a later webhook makes the stored template of this one again.
    Rollout {
        /// The policy's additions that are in the incoming template.
        ours: Additions,
        stored: Template,
        incoming: Template,
    },
}

/// What a template holds in the places where the policy writes.
#[derive(Clone, PartialEq)]
pub struct Overlay {
    /// All of them, the author's too, as their order matters.
    pub constraints: Vec<Value>,
    pub delay: Delay,
}

impl Overlay {
    /// `delay` is the policy's in `workload`.
    pub fn of(workload: &Workload, delay: &Delay) -> Self {
        Self { constraints: constraints_of(workload), delay: delay.clone() }
    }
}

pub fn constraints_of(workload: &Workload) -> Vec<Value> {
    if workload.pod.spreads.is_empty() {
        return Vec::new();
    }
    value_at(workload.json, CONSTRAINTS).and_then(|list| serde_json::from_str(list).ok()).unwrap_or_default()
}

/// Whether the constraint is in one of these places.
pub fn is_among(constraint: &Value, places: &[SpreadKey]) -> bool {
    SpreadKey::of(constraint).is_some_and(|it| places.contains(&it))
}

impl TemplateChange {
    /// `claimed` is the incoming object's record, if that is not the stored one.
    pub fn between(write: &Authorship, record: &Record, claimed: &Record) -> Self {
        let [old_text, new_text] =
            [write.old, write.new].map(|it| value_at(it.json, &["spec", "template"]).unwrap_or_default());
        if old_text == new_text {
            return Self::unchanged(write, &record.delay);
        }
        let (old_list, new_list) = (constraints_of(write.old), constraints_of(write.new));
        let is_stored_ours = |it: &Value| is_among(it, &record.spread) && old_list.contains(it);
        let is_ours = |it: &Value| is_stored_ours(it) || is_among(it, &claimed.spread);
        let stored_delay = record.delay.within(&write.new.pod);
        let stored = Template::of(old_text, &old_list, &is_stored_ours, &record.delay);
        let mut incoming = Template::of(new_text, &new_list, &is_stored_ours, &stored_delay);
        if stored.0 == incoming.0 {
            let has_ours =
                old_list == new_list && stored_delay == record.delay && !stored_delay.is_disturbed_in(&write.new.pod);
            return if has_ours { Self::unchanged(write, &record.delay) } else { Self::OnlyOurs };
        }
        let mut spread = Vec::new();
        for placed in new_list.iter().filter(|it| is_ours(it)).filter_map(SpreadKey::of) {
            spread.extend(Some(placed).filter(|placed| !spread.contains(placed) && !write.wrote_constraint(placed)));
        }
        let delay = match write.new.annotation(ANNOTATION) {
            // A client that replaces the whole object sends nothing but the manifest.
            None => Delay::default(),
            Some(_) if claimed.delay.is_empty() => write.unwritten(&stored_delay),
            Some(_) => write.unwritten(&claimed.delay),
        };
        if delay != stored_delay {
            incoming = Template::of(new_text, &new_list, &is_stored_ours, &delay);
        }
        Self::Rollout { ours: Additions { spread, delay }, stored, incoming }
    }

    /// A manifest that names only the grace period may name another, which an earlier admission has replaced with ours.
    fn unchanged(write: &Authorship, delay: &Delay) -> Self {
        let rest = write.unwritten(delay);
        Self::None(if rest.containers == delay.containers { delay.clone() } else { rest })
    }

    pub fn starts_rollout(&self) -> bool {
        matches!(self, Self::Rollout { .. })
    }
}

/// A template without the policy's stored constraints and its delay, and without the nulls that some clients and
/// versions write.
pub struct Template(Value);

impl Template {
    fn of(text: &str, constraints: &[Value], is_ours: &dyn Fn(&Value) -> bool, delay: &Delay) -> Self {
        // What is nested too deeply to parse is compared as text.
        let mut template = serde_json::from_str(text).unwrap_or_else(|_| Value::from(text));
        set_constraints(&mut template, constraints.iter().filter(|it| !is_ours(it)).cloned().collect());
        each_member(&mut template, &|_, value| !value.is_null());
        template.get_mut("spec").into_iter().for_each(|pod| delay.remove_from(pod));
        Self(template)
    }

    /// Of the template with `delay`.
    pub fn fingerprint(&self, delay: &Delay) -> String {
        fingerprint(self.delayed(delay))
    }

    fn delayed(&self, delay: &Delay) -> Value {
        let mut template = self.0.clone();
        template.get_mut("spec").into_iter().for_each(|pod| delay.add_to(pod));
        template
    }

    /// With `overlay`, and with no registry in an image's name, as mirrors change that.
    pub fn with(&self, overlay: &Overlay) -> Value {
        let mut template = self.delayed(&overlay.delay);
        set_constraints(&mut template, overlay.constraints.clone());
        each_member(&mut template, &|key, value| {
            if let Some(name) = value.as_str().filter(|_| key == "image").and_then(|it| it.rsplit('/').next()) {
                *value = name.strip_suffix(":latest").unwrap_or(name).into();
            }
            true
        });
        template
    }
}

fn set_constraints(template: &mut Value, constraints: Vec<Value>) {
    if let Some(spec) = template.get_mut("spec").and_then(Value::as_object_mut) {
        spec.insert("topologySpreadConstraints".into(), constraints.into());
    }
}

/// Goes over the members of all objects within `value`, and drops those that `keep` does not.
fn each_member(value: &mut Value, keep: &dyn Fn(&str, &mut Value) -> bool) {
    match value {
        Value::Object(members) => {
            members.retain(|key, member| keep(key, member));
            members.values_mut().for_each(|member| each_member(member, keep));
        }
        Value::Array(items) => items.iter_mut().for_each(|item| each_member(item, keep)),
        _ => {}
    }
}

/// FNV-1a over compact JSON with sorted keys. Records hold these, so the method cannot change.
pub fn fingerprint(mut template: Value) -> String {
    template.sort_all_objects();
    let mut hasher = fnv::FnvHasher::default();
    hasher.write(json::text(&template).as_bytes());
    format!("{:016x}", hasher.finish())
}
