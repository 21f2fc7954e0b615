//! The tools that write a Deployment, and what keeps them from undoing a command.

use anyhow::Result;
use k8s_openapi::{api::apps::v1::Deployment, apimachinery::pkg::apis::meta::v1::ManagedFieldsEntry};
use rollout_guard_diagnosis::objects::{ObjectExt, items, seconds, text};
use serde_json::{Value, json};

use super::explanation::Way;
use crate::{
    shell::word,
    source::{
        connection::Connection,
        live::Live,
        object::{self, is_name},
        release::Release,
        rollouts::Source,
    },
};

/// The field manager of a rescue that is released again. The API server lists updates by time and then by name, and
/// this name comes before `kube-controller-manager`, whose update of the status follows.
pub const RESCUER: &str = "explain-rescue";
/// A parent Kustomization removes the fields that kubectl sets under any of its own names.
const FLUX_KEEPS: &str = "--field-manager=flux-client-side-apply";
const SKIP: &str = "argocd.argoproj.io/skip-reconcile";

/// What a command changes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Edit {
    Strategy,
    Pause,
    Template,
}

pub struct Managers<'d> {
    deployment: &'d Deployment,
    tools: Vec<Tool<'d>>,
    generator: Generator,
}

/// What makes an Argo CD Application. An ApplicationSet strips each annotation that it is not told to preserve.
enum Generator {
    Unknown,
    None,
    Set(Value),
}

enum Tool<'d> {
    /// `None` where the object does not say which Application.
    Argo(Option<Named<'d>>),
    /// With the kind, and its resource.
    Flux(&'static str, &'static str, Named<'d>),
    Helm(Named<'d>),
    /// The kind and name of the owner.
    Operator(&'d str, &'d str),
}

#[derive(Clone, Copy)]
struct Named<'d> {
    namespace: &'d str,
    name: &'d str,
}

/// Anyone who can write the Deployment can write these names, so only real ones go into a command.
fn named<'d>(namespace: &'d str, name: &'d str) -> Option<Named<'d>> {
    (is_name(namespace) && is_name(name)).then_some(Named { namespace, name })
}

impl<'d> Managers<'d> {
    pub fn of(deployment: &'d Deployment) -> Self {
        let label = |key: &str| deployment.label(key).unwrap_or_default();
        let annotation = |key: &str| deployment.annotation(key).unwrap_or_default();
        let mut this = Self { deployment, tools: Vec::new(), generator: Generator::Unknown };

        let tracked = annotation("argocd.argoproj.io/tracking-id").split(':').next().unwrap_or_default();
        let is_argos = this.entries().iter().any(|entry| text(&entry.manager).starts_with("argocd"));
        let by_label = if is_argos { label("app.kubernetes.io/instance") } else { "" };
        let app = [tracked, label("argocd.argoproj.io/instance"), by_label].into_iter().find(|name| !name.is_empty());
        if is_argos || app.is_some() {
            let app = app.map(|app| app.split_once('_').unwrap_or(("argocd", app)));
            this.tools.push(Tool::Argo(app.and_then(|(namespace, name)| named(namespace, name))));
        }
        for (kind, resource, group) in [
            ("Kustomization", "kustomizations.kustomize.toolkit.fluxcd.io", "kustomize.toolkit.fluxcd.io"),
            ("HelmRelease", "helmreleases.helm.toolkit.fluxcd.io", "helm.toolkit.fluxcd.io"),
        ] {
            let found = named(label(&format!("{group}/namespace")), label(&format!("{group}/name")));
            this.tools.extend(found.map(|object| Tool::Flux(kind, resource, object)));
        }
        let home = Some(annotation("meta.helm.sh/release-namespace")).filter(|name| !name.is_empty());
        let release = named(home.unwrap_or(deployment.namespace_name()), annotation("meta.helm.sh/release-name"));
        let release = release.filter(|_| this.tools.is_empty());
        this.tools.extend(release.map(Tool::Helm));
        this.tools.extend(deployment.controller().map(|owner| Tool::Operator(&owner.kind, &owner.name)));
        this
    }

    fn entries(&self) -> &'d [ManagedFieldsEntry] {
        items(&self.deployment.metadata.managed_fields)
    }

    /// The entries of server-side applies.
    fn appliers(&self) -> impl Iterator<Item = &'d ManagedFieldsEntry> {
        self.entries().iter().filter(|entry| text(&entry.operation) == "Apply")
    }

    fn is_applied_server_side(&self) -> bool {
        self.appliers().next().is_some()
    }

    pub fn names(&self) -> Vec<String> {
        self.tools.iter().map(Tool::name).collect()
    }

    /// Where a lasting change goes.
    pub fn source(&self) -> String {
        match self.tools.last() {
            Some(Tool::Argo(_) | Tool::Flux(..)) => "Git".into(),
            Some(Tool::Helm(_)) => "the chart or its values".into(),
            Some(Tool::Operator(kind, name)) => format!("{kind} {name}"),
            None => "the manifest".into(),
        }
    }

    /// Where a later apply could conflict with [`RESCUER`], its place among the field managers once the Deployment controller has
    /// answered the rescue.
    ///
    /// Writing under the applier's own name would not do: an update and an apply are two managers, whatever their names.
    pub fn rescuers_place(&self) -> Option<usize> {
        let forces = self.tools.iter().any(|tool| matches!(tool, Tool::Argo(_) | Tool::Flux(..) | Tool::Operator(..)));
        if forces || !self.is_applied_server_side() {
            return None;
        }
        // An entry that loses its last field to the rescue goes.
        let stays = |entry: &&ManagedFieldsEntry| !owns_only_rescued_fields(fields(entry));
        let is_later = |entry: &ManagedFieldsEntry| {
            text(&entry.manager) == "kube-controller-manager" && text(&entry.subresource) == "status"
        };
        let earlier =
            self.entries().iter().filter(|entry| !is_later(entry) && text(&entry.manager) != RESCUER).filter(stays);
        Some(earlier.count())
    }

    /// The Helm release that it belongs to, unless another tool is over that.
    pub fn release(&self) -> Option<Release<'d>> {
        let [Tool::Helm(Named { namespace, name })] = self.tools[..] else { return None };
        Some(Release { namespace, name })
    }

    /// Whether Helm wrote the template last.
    pub fn is_template_helms(&self) -> bool {
        let writers = self.entries().iter().filter(|entry| fields(entry)["f:spec"]["f:template"].is_object());
        writers.max_by_key(|entry| seconds(&entry.time)).is_none_or(|entry| text(&entry.manager) == "helm")
    }

    /// Finds out whether an ApplicationSet is over the Application.
    pub fn look_up(&mut self, source: &Source) -> Result<()> {
        let (Some(Tool::Argo(Some(app))), Some(live)) = (self.tools.first(), source.live()) else { return Ok(()) };
        let get = |plural: &str, name: &str| -> Result<Option<Value>> {
            let Ok(path) = Live::path("argoproj.io/v1alpha1", Some(app.namespace), plural) else { return Ok(None) };
            Ok(Live::if_allowed(live.get(&path, name))?.flatten())
        };
        let Some(application) = get("applications", app.name)? else { return Ok(()) };
        let owner = object::controller(&application)
            .filter(|owner| owner["kind"] == "ApplicationSet")
            .map(|owner| object::text(&owner["name"]));
        self.generator = match owner.map(|name| get("applicationsets", name)).transpose()? {
            None => Generator::None,
            Some(None) => Generator::Unknown,
            Some(Some(set)) => Generator::Set(set),
        };
        Ok(())
    }

    /// Whether what was last applied names the field. Where nothing tells, it may.
    fn may_name(&self, edit: Edit) -> bool {
        let last = self.deployment.annotation("kubectl.kubernetes.io/last-applied-configuration").unwrap_or_default();
        let applied = serde_json::from_str::<Value>(last).ok();
        let path: &[&str] = match edit {
            Edit::Strategy => &["spec", "strategy", "rollingUpdate"],
            Edit::Pause => &["spec", "paused"],
            Edit::Template => return true,
        };
        let has = |value: &Value, prefix: &str| {
            path.iter().fold(value, |parent, key| &parent[format!("{prefix}{key}")]) != &Value::Null
        };
        match applied {
            None if !self.is_applied_server_side() => true,
            _ => applied.is_some_and(|last| has(&last, "")) || self.appliers().any(|entry| has(fields(entry), "f:")),
        }
    }

    /// Adds to `way` what keeps each tool from undoing it.
    pub fn protect(&self, mut way: Way, edit: Edit, connection: &Connection) -> Way {
        for tool in &self.tools {
            let name = tool.name();
            let mut hold = |owner: &Named, verb: &str, resource: &str, [on, off]: [&str; 2]| {
                let start = format!("{} {verb} {resource}/{}", connection.kubectl(Some(owner.namespace)), owner.name);
                way.commands.insert(0, format!("{start} {on}"));
                way.afterwards.push(format!("{start} {off}"));
            };
            let note = match tool {
                Tool::Argo(_) | Tool::Helm(_) if !self.may_name(edit) => {
                    format!("{name} does not set this field, and will leave it alone.")
                }
                Tool::Argo(Some(app)) => {
                    // Without the refresh, Argo CD would not look again before its next poll.
                    let off = format!("{SKIP}- argocd.argoproj.io/refresh=normal --overwrite");
                    hold(app, "annotate", "applications.argoproj.io", [&format!("{SKIP}=true --overwrite"), &off]);
                    self.preserve(&mut way, app, connection);
                    format!(
                        "Self-heal would undo this within seconds, so {name} is paused first. It is taken to be in \
                         namespace {}.",
                        app.namespace
                    )
                }
                Tool::Argo(None) => "Argo CD's self-heal would undo this within seconds: turn it off first.".into(),
                Tool::Flux(_, resource, owner) => {
                    let patch = |on| format!("{FLUX_KEEPS} {}", merge_patch(&json!({"suspend": on})));
                    hold(owner, "patch", resource, [&patch(Some(true)), &patch(None)]);
                    format!("{name} may undo this at its next interval, so it is suspended first.")
                }
                Tool::Helm(_) if edit == Edit::Strategy && !self.entries().is_empty() => {
                    format!("The next upgrade or rollback of {name} brings the chart's values back.")
                }
                Tool::Helm(_) => format!("The next upgrade of {name} undoes this; Helm 4 may need --force-conflicts."),
                Tool::Operator(..) => {
                    format!(
                        "The operator of {name} may undo this. If so, make the change there, or pause the operator."
                    )
                }
            };
            way.notes.push(note);
        }
        if self.tools.is_empty() && edit != Edit::Strategy && self.is_applied_server_side() {
            way.notes.push("The next server-side apply may need --force-conflicts.".into());
        }
        way
    }

    fn preserve(&self, way: &mut Way, app: &Named, connection: &Connection) {
        let set = match &self.generator {
            Generator::None => return,
            Generator::Unknown => {
                let note = format!(
                    "If an ApplicationSet makes the Application, first add {SKIP} to its spec.preservedFields.annotations."
                );
                return way.notes.push(note);
            }
            Generator::Set(set) => set,
        };
        let kept = object::items(&set["spec"]["preservedFields"]["annotations"]);
        if !kept.contains(&SKIP.into()) {
            let target = word(&format!("applicationsets.argoproj.io/{}", object::name(set)));
            let patch = merge_patch(&json!({"preservedFields": {"annotations": ([kept, &[SKIP.into()]].concat())}}));
            way.commands.insert(0, format!("{} patch {target} {patch}", connection.kubectl(Some(app.namespace))));
            way.notes.push("The first command keeps the ApplicationSet from stripping that annotation.".into());
        }
    }
}

/// The fields that a manager owns.
fn fields(entry: &ManagedFieldsEntry) -> &Value {
    entry.fields_v1.as_ref().map_or(&Value::Null, |fields| &fields.0)
}

fn merge_patch(spec: &Value) -> String {
    format!("--type=merge -p {}", word(&json!({"spec": spec}).to_string()))
}

/// Whether a manager's fields are only what every rescue sets.
fn owns_only_rescued_fields(fields: &Value) -> bool {
    *fields == json!({"f:spec": {"f:strategy": {"f:rollingUpdate": {"f:maxUnavailable": {}}}}})
}

impl Tool<'_> {
    fn name(&self) -> String {
        match self {
            Self::Argo(Some(app)) => format!("Argo CD Application {}", app.name),
            Self::Argo(None) => "Argo CD".into(),
            Self::Flux(kind, _, owner) => format!("Flux {kind} {}/{}", owner.namespace, owner.name),
            Self::Helm(release) => format!("Helm release {}", release.name),
            Self::Operator(kind, name) => format!("{kind} {name}"),
        }
    }
}
