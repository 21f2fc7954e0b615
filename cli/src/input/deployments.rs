//! The Deployments among a file's objects.

use rollout_guard::offline::{BadField, Manifest};
use serde_json::Value;
use yamlpath::{Component, Route};

use super::{Document, Fault, Found, Problem, Source, documents};

const APPS_KINDS: [&str; 5] = ["ControllerRevision", "DaemonSet", "Deployment", "ReplicaSet", "StatefulSet"];

pub struct Deployment {
    pub namespace: String,
    pub name: String,
    pub json: String,
    /// `None` for one from a live cluster.
    pub place: Option<Place>,
}

pub struct Place {
    pub file: String,
    pub line: usize,
    pub document: Document,
    pub items: Vec<usize>,
}

impl Deployment {
    pub fn new(object: &Value, default_namespace: &str, place: Option<Place>) -> Self {
        let text = |key: &str| object["metadata"][key].as_str().filter(|text| !text.is_empty());
        let name = text("name").or(text("generateName")).unwrap_or("<unnamed>").into();
        Self { namespace: text("namespace").unwrap_or(default_namespace).into(), name, json: object.to_string(), place }
    }

    pub fn manifest(&self) -> Result<Manifest<'_>, BadField> {
        Manifest::read(&self.json, &self.namespace)
    }

    pub fn problem(&self, cause: &str) -> Problem {
        let file = self.place.as_ref().map_or("the cluster", |place| &place.file).into();
        Problem { file, line: self.place.as_ref().map(|place| place.line), cause: format!("{self}: {cause}") }
    }
}

impl std::fmt::Display for Deployment {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

impl Place {
    /// The way from the top of the document to the Deployment.
    pub fn route(&self) -> Vec<Component<'static>> {
        self.items.iter().flat_map(|index| ["items".into(), (*index).into()]).collect()
    }

    /// The line of the field at `path`, or of the nearest one above it that is there.
    fn line_of(&self, path: &str, text: &str) -> Option<usize> {
        // Finding it takes a second parse of the whole document.
        let text = text.get(self.document.range.clone()).filter(|text| text.len() < 256 << 10)?;
        let document = yamlpath::Document::new(text).ok()?;
        let mut route = self.route();
        let steps = path.split(['.', '[', ']']).filter(|step| !step.is_empty());
        route.extend(steps.map(|step| step.parse::<usize>().map_or_else(|_| step.to_owned().into(), Component::from)));
        let found =
            std::iter::successors(Some(Route::from(route)), Route::parent).take_while(|route| !route.is_empty());
        let row =
            found.filter_map(|route| Some(document.query_key_only(&route).ok()?.location.point_span.0.0)).next()?;
        Some(self.document.first_line + row)
    }
}

/// The readable Deployments of `source`, and what is wrong with it.
pub fn deployments_in(source: &Source, default_namespace: &str) -> (Vec<Deployment>, Vec<Problem>) {
    let (mut deployments, mut problems) = (Vec::new(), Vec::new());
    let faults = documents(&source.text, &mut |document, Found { line, route, value }| {
        let mut refuse = |cause: String| problems.push(Fault { line, cause }.in_file(&source.name));
        match (value["kind"].as_str(), value["apiVersion"].as_str().unwrap_or_default()) {
            (Some("Deployment"), "apps/v1") => {
                let place = Place { file: source.name.clone(), line, document: document.clone(), items: route };
                let deployment = Deployment::new(&value, default_namespace, Some(place));
                match deployment.manifest().err() {
                    None => deployments.push(deployment),
                    Some(bad) => {
                        let found = deployment.place.as_ref().and_then(|place| place.line_of(&bad.path, &source.text));
                        problems.push(Problem { line: found.or(Some(line)), ..deployment.problem(&bad.message) });
                    }
                }
            }
            // A custom resource's group has a dot.
            (Some("Deployment"), version) if !version.contains('.') => {
                refuse(format!("a Deployment needs apiVersion apps/v1, not {version:.40?}"));
            }
            // Most likely a mistyped Deployment, which must not pass as a file with none.
            (Some(kind), "apps/v1") if !APPS_KINDS.contains(&kind.trim_end_matches("List")) => {
                refuse(format!("apps/v1 has no kind {kind:.40?}; did you mean Deployment?"));
            }
            (None, _) if !source.by_chance => refuse("this is not a Kubernetes object: it has no kind".into()),
            _ => {}
        }
    });
    problems.extend(faults.into_iter().map(|fault| fault.in_file(&source.name)));
    problems.sort_by_key(|problem| problem.line);
    (deployments, problems)
}
