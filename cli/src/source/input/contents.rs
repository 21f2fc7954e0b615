//! What a file holds that the command has a use for.

use std::path::Path;

use serde_json::Value;

use super::{Companion, Deployment, Fault, Found, Place, Problem, Source, documents, documents::MOST_FAULTS};

const APPS_KINDS: [&str; 5] = ["ControllerRevision", "DaemonSet", "Deployment", "ReplicaSet", "StatefulSet"];

#[derive(Default)]
pub struct Contents {
    pub deployments: Vec<Deployment>,
    pub companions: Vec<Companion>,
    pub problems: Vec<Problem>,
    /// What was passed over, and why.
    pub skipped: Vec<Problem>,
}

/// What surrounds a file.
#[derive(Clone, Copy)]
pub struct Setting<'s> {
    /// Of objects that name none.
    pub namespace: &'s str,
    /// The one that a kustomization gives them, whatever they name.
    pub imposed: Option<&'s str>,
    /// See [`Place::home`].
    pub home: &'s Path,
    /// The folder of a kustomization that has the file among its resources.
    pub listed_by: Option<&'s Path>,
    /// Whether it lies in or under a kustomization's folder.
    pub is_near_kustomization: bool,
}

/// Whether `value` is meant as a Kubernetes object. A chart's values may well have a `kind`, and even an `apiVersion`.
pub fn is_manifest(value: &Value) -> bool {
    let has = |key: &str| value.get(key).is_some();
    value["kind"].is_string()
        && if has("apiVersion") { has("metadata") || has("spec") } else { value["spec"].get("template").is_some() }
}

/// Whether a Deployment lacks what the API server requires, or holds what only a patch may.
fn is_partial(value: &Value) -> bool {
    fn has_directive(value: &Value) -> bool {
        let is_directive = |key: &str| matches!(key, "$patch" | "$retainKeys") || key.starts_with("$setElementOrder/");
        match value {
            Value::Object(members) => members.iter().any(|(key, it)| is_directive(key) || has_directive(it)),
            Value::Array(items) => items.iter().any(has_directive),
            _ => false,
        }
    }
    let containers = value["spec"]["template"]["spec"]["containers"].as_array();
    value["spec"]["selector"].is_null() || containers.is_none_or(Vec::is_empty) || has_directive(value)
}

/// For a file that cannot be read: it has that word outside a comment, or leaves a kind to a template.
pub fn may_hold_a_deployment(text: &str) -> bool {
    text.to_ascii_lowercase().split(['\n', '\r']).filter(|line| !line.trim_start().starts_with('#')).any(|line| {
        let kind = line.split_once("kind").map_or("", |(_, rest)| rest.trim_start_matches([':', ' ', '"', '\'']));
        line.contains("deployment") || kind.starts_with(['{', '$', '<'])
    })
}

/// The note for a broken file that holds none.
pub fn harmless(problem: Problem) -> Problem {
    Problem { cause: "it is a template or is broken, and holds no Deployment".into(), ..problem }
}

impl Contents {
    pub fn of(source: &Source, setting: Setting) -> Self {
        let mut contents = Self::default();
        let faults = documents(&source.text, &mut |document, Found { line, route, mut value }| {
            let at_line = |cause: String| Fault { line, cause }.in_file(&source.name);
            let cause = match (value["kind"].as_str(), value["apiVersion"].as_str().unwrap_or_default()) {
                _ if source.by_chance && !is_manifest(&value) => return,
                (Some("Deployment"), version) if !version.contains('.') && setting.is_for_kustomize(&value) => {
                    return contents.skipped.push(at_line("only a part of a Deployment, for Kustomize".into()));
                }
                (Some("Deployment"), "apps/v1") => {
                    let place = Place {
                        file: source.name.clone(),
                        line,
                        document: document.clone(),
                        items: route,
                        home: setting.home.into(),
                        is_on_disk: source.path.is_some(),
                        source: None,
                        rendered_from: None,
                    };
                    let is_fragment = setting.listed_by.is_none() && is_partial(&value);
                    let written_namespace = setting.impose(&mut value);
                    let deployment = Deployment::new(&value, setting.imposed.unwrap_or(setting.namespace), Some(place));
                    return contents.add(Deployment { is_fragment, written_namespace, ..deployment }, source);
                }
                // A custom resource's group has a dot.
                (Some("Deployment"), version) if !version.contains('.') => {
                    format!("a Deployment needs apiVersion apps/v1, not {version:.40?}")
                }
                // Most likely a mistyped Deployment, which must not pass as a file with none.
                (Some(kind), "apps/v1") if !APPS_KINDS.contains(&kind.trim_end_matches("List")) => {
                    format!("apps/v1 has no kind {kind:.40?}; did you mean Deployment?")
                }
                (None, _) => "this is not a Kubernetes object: it has no kind".into(),
                _ => {
                    return match Companion::of(value, setting) {
                        Ok(companion) => contents.companions.extend(companion),
                        Err(cause) => contents.skipped.push(at_line(cause)),
                    };
                }
            };
            if contents.problems.len() <= MOST_FAULTS {
                contents.problems.push(at_line(cause));
            }
        });
        contents.problems.extend(faults.into_iter().map(|fault| fault.in_file(&source.name)));
        contents.problems.sort_by_key(|problem| problem.line);
        contents.problems.truncate(MOST_FAULTS + 1);
        if let Some(last) = contents.problems.get_mut(MOST_FAULTS) {
            last.cause = format!("it has more errors than the limit of {MOST_FAULTS}; the rest are not listed");
        }
        if source.by_chance && !contents.problems.is_empty() && !may_hold_a_deployment(&source.text) {
            contents.skipped.extend(std::mem::take(&mut contents.problems).into_iter().next().map(harmless));
        }
        contents
    }

    pub fn failed(problem: Problem) -> Self {
        Self { problems: vec![problem], ..Self::default() }
    }

    pub fn skipping(reason: Problem) -> Self {
        Self { skipped: vec![reason], ..Self::default() }
    }

    fn add(&mut self, deployment: Deployment, source: &Source) {
        match deployment.manifest().err() {
            None => self.deployments.push(deployment),
            Some(bad) if self.problems.len() <= MOST_FAULTS => {
                let problem = deployment.problem(&bad.to_string());
                let line = deployment.place.and_then(|place| place.line_of(&bad.path, &source.text));
                self.problems.push(Problem { line: line.or(problem.line), ..problem });
            }
            Some(_) => {}
        }
    }
}

impl Setting<'_> {
    /// Replaces a namespace that the object names. Gives the one that it would have had.
    fn impose(self, object: &mut Value) -> Option<String> {
        let imposed = self.imposed?;
        let named = object.pointer_mut("/metadata/namespace").map(|it| std::mem::replace(it, imposed.into()));
        Some(named.as_ref().and_then(Value::as_str).filter(|it| !it.is_empty()).unwrap_or(self.namespace).into())
    }

    /// A base may leave its pod to the overlays, and a patch may lie about unused.
    fn is_for_kustomize(self, deployment: &Value) -> bool {
        match self.listed_by {
            Some(_) => deployment["spec"]["template"]["spec"].is_null(),
            None => self.is_near_kustomization && is_partial(deployment),
        }
    }
}

impl FromIterator<Self> for Contents {
    fn from_iter<I: IntoIterator<Item = Self>>(parts: I) -> Self {
        let mut all = Self::default();
        for Self { deployments, companions, problems, skipped } in parts {
            all.deployments.extend(deployments);
            all.companions.extend(companions);
            all.problems.extend(problems);
            all.skipped.extend(skipped);
        }
        all
    }
}
