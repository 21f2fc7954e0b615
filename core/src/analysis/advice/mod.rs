//! Other ways than its strategy in which a Deployment loses capacity. The policy says nothing of these.

mod autoscaling;
mod budgets;
mod drains;
mod probes;
mod services;
mod single_replica;

use serde::Deserialize;

use super::Manifest;
use crate::{
    api::Kind,
    cluster::{Cluster, Snapshot},
    finding::{Code, Finding, Outcome},
    json,
    settings::Settings,
};

pub(super) fn advise(code: Code, problem: String, fix: impl Into<String>) -> Finding {
    Finding { outcome: Outcome::Advised, ..Finding::note(code, problem, fix) }
}

impl Manifest<'_> {
    /// `others` are the other Deployments of its namespace, as JSON.
    pub fn advice(
        &self,
        settings: &Settings,
        cluster: &Snapshot,
        others: &mut dyn Iterator<Item = &str>,
    ) -> Vec<Finding> {
        if self.0.replicas == 0 {
            return Vec::new();
        }
        let mut findings = self.of_probes(cluster);
        findings.extend(self.service_of_one_version(cluster));
        findings.extend(self.replicas_beside_autoscaler(cluster));
        findings.extend(self.replicas_beside_other_scaler(cluster));
        findings.extend(self.needless_outage(settings, cluster));
        findings.extend(self.stuck_in_range(settings, cluster));
        findings.extend(self.in_a_drain(settings, cluster, self.blocked_drain(cluster, others)));
        findings
    }

    /// The objects of its namespace. Only those whose text `may_matter` are read, as there can be thousands.
    pub(super) fn around<'c, T: Deserialize<'c>>(
        &self,
        cluster: &'c Snapshot,
        kind: Kind,
        may_matter: impl Fn(&str) -> bool,
    ) -> impl Iterator<Item = T> {
        let all = cluster.list(kind, Some(&self.0.metadata.namespace)).unwrap_or_default();
        all.into_iter().filter(move |it| may_matter(it)).filter_map(|it| json::read(it).ok())
    }
}
