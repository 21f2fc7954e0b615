//! A manifest as the update that it will be of the cluster's Deployment.

use super::{Manifest, advice::advise};
use crate::{
    api::DEPLOYMENT,
    cluster::Snapshot,
    finding::{Code, Finding},
    history::{LAST_APPLIED, Record},
    json::value_at,
    planner,
    workload::Workload,
};

/// Whether its last apply named that field of the spec. `None` where nothing tells.
pub(super) fn last_apply_names(stored: &Workload, field: &str) -> Option<bool> {
    let by_client = stored.annotation(LAST_APPLIED).map(|it| value_at(it, &["spec", field]).is_some());
    let names = |keys: &[&str]| !stored.appliers(keys).is_empty();
    by_client.max(names(&[]).then(|| names(&["f:spec", &format!("f:{field}")])))
}

impl Manifest<'_> {
    /// The Deployment that it will update. One that has a status is that itself.
    pub(super) fn stored<'c>(&self, cluster: &'c Snapshot) -> Option<Workload<'c>> {
        let metadata = Some(&self.0.metadata).filter(|_| !self.0.has_status())?;
        let json = cluster.store.text(DEPLOYMENT, &metadata.namespace, &metadata.name)?;
        Workload::read(json, "").ok().filter(|it| planner::over_limit(it).is_none())
    }

    /// The same, if an apply will leave `field` as it is there, because neither this one nor the last names it.
    pub(super) fn keeping<'c>(&self, field: &str, cluster: &'c Snapshot) -> Option<Workload<'c>> {
        if value_at(self.0.json, &["spec", field]).is_some() {
            return None;
        }
        self.stored(cluster).filter(|stored| last_apply_names(stored, field) == Some(false))
    }

    /// With the count and the strategy that it will have, if either is another. A strategy of the policy's is left out.
    pub(super) fn as_applied(&self, cluster: &Snapshot) -> Option<Manifest<'_>> {
        let kept = self.keeping("strategy", cluster).filter(|stored| Record::of(stored).strategy.is_none());
        let Some(stored) = kept else { return self.scaled(cluster) };
        Some(Manifest(Workload { strategy: stored.strategy, ..self.at(self.count(cluster))?.0 }))
    }

    /// A server-side apply keeps the `rollingUpdate` that the API server filled in, which that then refuses beside
    /// `Recreate`. `findings` are those that its author is about to follow, and `kubectl` starts a command for it.
    pub fn patch_first(&self, cluster: &Snapshot, findings: &[Finding], kubectl: &str) -> Option<Finding> {
        let (stored, is_advised) = (self.stored(cluster), findings.iter().any(|it| it.fix.contains("Recreate")));
        let unless = match stored.as_ref().or(Some(&self.0).filter(|it| it.has_status())) {
            Some(it) if !it.strategy.recreate && (is_advised || self.0.strategy.recreate) => "",
            None if is_advised && !self.0.strategy.recreate && !cluster.store.knows(DEPLOYMENT) => {
                "if it runs already, "
            }
            _ => return None,
        };
        let problem = format!("{unless}Helm 4 and server-side apply cannot change it to Recreate");
        let patch = r#"{"spec":{"strategy":{"type":"Recreate","rollingUpdate":null}}}"#;
        Some(advise(Code::RecreateNeedsPatch, problem, format!("first run, once: {kubectl} -p '{patch}'")))
    }
}
