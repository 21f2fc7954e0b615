//! What an edit of a base would do to the overlays that build on it.

use std::path::Path;

use serde_json::{Value, json};

use super::{
    Kustomizations,
    kustomize::{Kustomization, Patch, list},
    merge::patched,
};
use crate::source::input::short_path;

/// Of the ways from one base up through its overlays, so many steps are followed.
const MOST_STEPS: usize = 10_000;
const SPREADS: &str = "/spec/template/spec/topologySpreadConstraints";

/// Says what is wrong with the second Deployment that was not with the first.
pub type Compare<'c> = &'c dyn Fn(&Value, &Value) -> Option<String>;

/// A Deployment on its way through the overlays, without the edit and with it.
#[derive(Clone)]
struct Pair {
    before: Value,
    after: Value,
    /// All that it has been called; a patch may use any of them.
    names: Vec<String>,
}

impl Kustomizations {
    /// Why the Deployment in `file` must not go from `before` to `after`, if some overlay is the reason.
    pub fn clash(&self, file: &Path, before: &Value, after: &Value, compare: Compare) -> Option<String> {
        self.users_of(file).next()?;
        let names = vec![before["metadata"]["name"].as_str().unwrap_or_default().to_owned()];
        let mut pending = vec![(vec![file], Pair { before: before.clone(), after: after.clone(), names })];
        for _ in 0..MOST_STEPS {
            let (way, pair) = pending.pop()?;
            for user in self.users_of(way.last()?).filter(|user| !way.contains(user)) {
                let (mut pair, mut way) = (pair.clone(), way.clone());
                if let Err(clash) = self.apply(user, &mut pair, &mut way, compare) {
                    return Some(clash);
                }
                pending.push((way, pair));
            }
        }
        Some(format!("its overlays are past the limit of {MOST_STEPS} steps"))
    }

    /// Puts `pair` through the kustomization in `folder`, and adds that to the `way`.
    fn apply<'k>(
        &'k self,
        folder: &'k Path,
        pair: &mut Pair,
        way: &mut Vec<&'k Path>,
        compare: Compare,
    ) -> Result<(), String> {
        let Some(kustomization) = self.get(folder) else { return Ok(()) };
        way.push(folder);
        let length = way.len();
        for component in &kustomization.components {
            if !way.contains(&&**component) {
                self.apply(component, pair, way, compare)?;
                way.truncate(length);
            }
        }
        let overlay = short_path(&kustomization.file).display();
        pair.transform(kustomization, compare)
            .map_err(|why| format!("it would clash with the overlay {overlay}: {why}"))
    }
}

fn deletes_autoscaler(Patch { target, body }: &Patch) -> bool {
    let kind = target["kind"].as_str().or(body["kind"].as_str());
    body["$patch"] == "delete" && matches!(kind, Some("HorizontalPodAutoscaler" | "ScaledObject"))
}

fn label(deployment: &mut Value, labels: &Value, to_selectors: bool) {
    json_patch::merge(deployment, &json!({"spec": {"template": {"metadata": {"labels": labels}}}}));
    let spreads = deployment.pointer_mut(SPREADS).and_then(Value::as_array_mut).filter(|_| to_selectors);
    let selectors = spreads.into_iter().flatten().filter_map(|it| it.pointer_mut("/labelSelector/matchLabels"));
    selectors.for_each(|selector| json_patch::merge(selector, labels));
}

impl Pair {
    fn transform(&mut self, kustomization: &Kustomization, compare: Compare) -> Result<(), String> {
        let check = |pair: &Self| compare(&pair.before, &pair.after).map_or(Ok(()), Err);
        let loses_count = self.before["spec"].get("replicas").is_some() && self.after["spec"].get("replicas").is_none();
        if loses_count && kustomization.patches.iter().any(deletes_autoscaler) {
            return Err("it deletes an autoscaler, and would be left with 1 replica".into());
        }
        for patch in &kustomization.patches {
            let is_sure = self.is_target_of(patch);
            let Some(before) = is_sure.and_then(|_| patched(&self.before, &patch.body)) else { continue };
            let after = patched(&self.after, &patch.body).ok_or("its JSON patch would no longer apply")?;
            // One that may be for another Deployment must not hide what the patches so far have done.
            if is_sure == Some(false) {
                check(self)?;
                compare(&before, &after).map_or(Ok(()), Err)?;
            } else {
                (self.before, self.after) = (before, after);
            }
        }
        let named = |entry: &&Value| self.names.iter().any(|name| entry["name"] == **name);
        let count = list(&kustomization.written["replicas"]).find(named).map(|entry| &entry["count"]);
        let namespace = kustomization.written.get("namespace");
        for (section, key, value) in [("spec", "replicas", count), ("metadata", "namespace", namespace)] {
            for deployment in [&mut self.before, &mut self.after] {
                if let Some((members, value)) = deployment[section].as_object_mut().zip(value) {
                    members.insert(key.into(), value.clone());
                }
            }
        }
        for (labels, to_selectors) in kustomization.labels.iter().filter(|(labels, _)| labels.is_object()) {
            [&mut self.before, &mut self.after].into_iter().for_each(|it| label(it, labels, *to_selectors));
        }
        let replacements = kustomization.written["replacements"].to_string();
        if replacements.contains("template.metadata.labels")
            && self.before.pointer(SPREADS) != self.after.pointer(SPREADS)
        {
            return Err("its replacements change the labels that a spread would select by".into());
        }
        for field in ["replicas", "strategy", "template.spec.topologySpreadConstraints"] {
            let at = format!("/spec/{}", field.replace('.', "/"));
            if replacements.contains(&format!("spec.{field}")) && self.before.pointer(&at) != self.after.pointer(&at) {
                return Err(format!("its replacements use spec.{field}"));
            }
        }
        let name = self.names.last().map_or("", String::as_str);
        self.names.push(format!("{}{name}{}", kustomization.text("namePrefix"), kustomization.text("nameSuffix")));
        check(self)
    }

    /// `None` if the patch is for something else; otherwise whether that is sure, as it is not with a selector.
    fn is_target_of(&self, Patch { target, body }: &Patch) -> Option<bool> {
        let (kind, name) = match target.is_object() {
            true => (target["kind"].as_str(), target["name"].as_str()),
            false => (Some(body["kind"].as_str()?), Some(body["metadata"]["name"].as_str()?)),
        };
        let is_pattern =
            |text: &str| target.is_object() && text.contains(['*', '+', '?', '[', '(', '|', '^', '$', '\\']);
        let is_own = |name: &str| self.names.iter().any(|own| own == name) || self.before["metadata"]["name"] == name;
        let may_match = kind.is_none_or(|kind| kind == "Deployment" || is_pattern(kind))
            && name.is_none_or(|name| is_own(name) || is_pattern(name));
        let has_selector = ["labelSelector", "annotationSelector"].iter().any(|key| target.get(key).is_some());
        may_match.then(|| !has_selector && !kind.into_iter().chain(name).any(is_pattern))
    }
}
