//! Whether a write applies a manifest, and what that manifest says of the replica count.

use super::{LAST_APPLIED, Record};
use crate::{json::value_at, workload::Workload};

/// Parts of the names of field managers that write whole manifests.
const DEPLOY_TOOLS: [&str; 5] = ["apply", "replace", "helm", "argocd", "kustomize"];
/// The field managers of a person's own changes, whatever else those touch.
const BY_HAND: [&str; 2] = ["kubectl-edit", "kubectl-patch"];
/// The controller sets an `auto` count under this name.
const OWN_MANAGER: &str = "rollout-guard";
const TEMPLATE: &[&str] = &["spec", "template"];

/// The field manager that set the stored count, if that is one which scales and writes no manifest.
pub fn scaled_by(stored: &Workload) -> Option<String> {
    let scaler = stored.field_managers().into_iter().find(|manager| {
        let owns = |key| manager.fields.is_some_and(|fields| value_at(fields.get(), &["f:spec", key]).is_some());
        owns("f:replicas") && !owns("f:template") && manager.name != OWN_MANAGER
    });
    scaler.map(|manager| manager.name.to_string())
}

/// What a manifest says of `spec.replicas`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ManifestCount {
    Named(i32),
    Omitted,
    /// The count is 1, which is also what the API server fills in, and nothing shows who wrote it.
    OneOrOmitted,
}

impl ManifestCount {
    /// `None` if the write is an edit of the stored object, as a downscaler or a person makes, and no manifest.
    pub fn of_write(new: &Workload, old: Option<&Workload>, manager: &str) -> Option<Self> {
        let applies = |keys: &[&str]| new.appliers(keys).iter().any(|applier| applier.name == manager);
        if !manager.is_empty() && applies(&["f:spec", "f:template"]) {
            return Some(if applies(&["f:spec", "f:replicas"]) { Self::Named(new.replicas) } else { Self::Omitted });
        }
        let is_deploy_tool = DEPLOY_TOOLS.iter().any(|tool| manager.contains(tool));
        // Any other client shows that it writes a manifest by changing the template and the count at once.
        let changes_both = |old: &Workload| {
            old.replicas != new.replicas && value_at(old.json, TEMPLATE) != value_at(new.json, TEMPLATE)
        };
        if BY_HAND.contains(&manager) || !(is_deploy_tool || old.is_some_and(changes_both)) {
            return None;
        }
        Some(match Self::last_applied(new) {
            Some(Self::Named(count)) if count == new.replicas => Self::Named(count),
            Some(Self::Omitted) => Self::Omitted,
            _ if new.replicas == 1 => Self::OneOrOmitted,
            _ => Self::Named(new.replicas),
        })
    }

    /// That of the manifest which was last applied to `stored`, if anything tells.
    pub fn of_stored(stored: &Workload, record: &Record) -> Option<Self> {
        let noted = record.count.map(|note| note.manifest.map_or(Self::Omitted, Self::Named));
        noted.or_else(|| Self::last_applied(stored))
    }

    /// That of the manifest which a client-side apply has left in its annotation.
    pub fn last_applied(workload: &Workload) -> Option<Self> {
        let count = value_at(workload.annotation(LAST_APPLIED)?, &["spec", "replicas"]);
        Some(count.and_then(|count| count.parse().ok()).map_or(Self::Omitted, Self::Named))
    }

    /// The count that the manifest asks for, if it may ask for one.
    pub fn value(self) -> Option<i32> {
        match self {
            Self::Named(count) => Some(count),
            Self::OneOrOmitted => Some(1),
            Self::Omitted => None,
        }
    }
}
