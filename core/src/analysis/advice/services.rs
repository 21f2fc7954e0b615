//! The Services that send a Deployment's pods requests.

use super::advise;
use crate::{
    analysis::Manifest,
    api::{SERVICE, Service},
    cluster::Snapshot,
    finding::{Code, Finding, shown},
    workload::strategy::Strategy,
};

impl Manifest<'_> {
    /// Those that send its Ready pods requests. A scrape that fails is no loss.
    pub(super) fn services<'c>(&self, cluster: &'c Snapshot) -> impl Iterator<Item = Service<'c>> {
        let labels = &self.0.template.labels;
        let may_select = |json: &str| labels.iter().any(|(_, value)| json.contains(&**value));
        self.around::<Service>(cluster, SERVICE, may_select).filter(|Service { metadata, spec }| {
            (!spec.selector.is_empty() && labels.include(&spec.selector))
                && (spec.kind != "ExternalName" && !spec.publishes_unready && !metadata.name.ends_with("metrics"))
                && spec.ports.iter().any(|port| !["metrics", "profiling"].iter().any(|it| port.name.contains(it)))
        })
    }

    /// A Service that selects one version sends nothing to the other's pods, which the rollout counts as available.
    /// A label in the Deployment's own selector cannot change, and so is no such version.
    pub(super) fn service_of_one_version(&self, cluster: &Snapshot) -> Option<Finding> {
        let selector = &self.0.selector;
        let can_change = |key: &str| names_a_version(key) && selector.labels.get(key).is_none();
        let has_such_label = self.0.template.labels.iter().any(|(key, _)| can_change(key));
        if !has_such_label || self.0.strategy.resolved() == Strategy::Recreate {
            return None;
        }
        self.services(cluster).find_map(|service| {
            let (key, _) = service.spec.selector.iter().find(|(key, _)| can_change(key))?;
            let (name, key) = (shown(&service.metadata.name), shown(key));
            let problem = format!(
                "Service {name} selects the label {key}, so while a rollout changes that, the pods of one version get no requests"
            );
            Some(advise(Code::ServiceSelectsVersion, problem, format!("remove {key} from the Service's selector")))
        })
    }
}

/// Whether a label's value is likely to change from one release to the next. That of `helm.sh/chart` holds the chart's
/// version.
fn names_a_version(key: &str) -> bool {
    let name = key.rsplit('/').next().unwrap_or(key).to_ascii_lowercase();
    let mut words = name.split(['-', '_', '.']);
    name.ends_with("version")
        || words.any(|word| ["version", "revision", "commit", "sha", "tag", "build", "chart"].contains(&word))
}
