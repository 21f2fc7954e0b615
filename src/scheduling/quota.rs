//! ResourceQuota.

use std::ops::ControlFlow;

use super::{
    blocker::Blocker,
    labels,
    room::{PLENTY, Room},
};
use crate::{
    api::{PodSpec, Quantity, Quota},
    cluster::{Kind, Lookups},
    finding::shown,
    json::TextSet,
    workload::{Shape, requests},
};

/// One entry of one quota that the new pod counts against.
pub struct Allowance {
    quota: String,
    entry: String,
    hard: i64,
    used: i64,
    new: i64,
    old: i64,
}

/// The entries that bind the new pod, in a fixed order.
pub fn allowances(new: &Shape, old: &Shape, lookups: &Lookups) -> Option<Vec<Allowance>> {
    let mut found: Vec<Allowance> = Vec::new();
    lookups.list(Kind::Quota, |cluster| {
        cluster.quotas(&mut |quota| {
            if quota.metadata.namespace != new.namespace || !covers(quota, new.pod) {
                return ControlFlow::Continue(());
            }
            // Admission enforces the status, which the controller copies from the spec.
            let limits = if quota.status.hard.0.is_empty() { &quota.spec.hard } else { &quota.status.hard };
            for (entry, hard) in limits.iter().filter(|(entry, _)| charge(new.pod, entry) > 0) {
                let name = &*quota.metadata.name;
                let allowance = Allowance {
                    quota: name.into(),
                    entry: entry.into(),
                    hard: hard.of(resource(entry)),
                    used: quota.status.used.get(entry).map_or(0, |used| used.of(resource(entry))),
                    new: charge(new.pod, entry),
                    old: if covers(quota, old.pod) { charge(old.pod, entry) } else { 0 },
                };
                found.insert(found.partition_point(|it| (&*it.quota, &*it.entry) < (name, entry)), allowance);
            }
            ControlFlow::Continue(())
        })
    })?;
    Some(found)
}

impl Allowance {
    /// What is left for the workload, given that `own_pods` of its pods are in the quota's count already.
    fn budget(&self, own_pods: i64) -> i64 {
        (self.hard - (self.used - own_pods.saturating_mul(self.old)).max(0)).max(0)
    }

    pub fn room(&self, own_pods: i64, replicas: i64) -> Room {
        let budget = self.budget(own_pods);
        let old = budget.checked_div(self.old).unwrap_or(PLENTY).min(replicas);
        Room::of(old, |gone| (budget - (old - gone) * self.old).checked_div(self.new).unwrap_or(PLENTY))
    }

    pub fn blocker(&self, own_pods: i64, replicas: i64) -> Blocker {
        let amount = |amount| Quantity::display(resource(&self.entry), amount);
        let taken = (self.hard - self.budget(own_pods)).saturating_add(replicas.saturating_mul(self.old));
        let (name, entry) = (format!("quota {}", shown(&self.quota)), shown(&self.entry));
        let problem = format!(
            "{name} allows {} {entry}, {} will be in use, and a pod needs {}",
            amount(self.hard),
            amount(taken),
            amount(self.new)
        );
        let all_new = (self.hard - self.budget(own_pods)).saturating_add(replicas.saturating_mul(self.new));
        let enough = taken.max(all_new).saturating_add(self.new);
        Blocker::new(name, problem, format!("raise the quota's {entry} to {}", amount(enough)))
    }
}

fn resource(entry: &str) -> &str {
    ["requests.", "limits.", "count/"].iter().find_map(|prefix| entry.strip_prefix(prefix)).unwrap_or(entry)
}

/// What one pod adds to a quota's entry.
fn charge(pod: &PodSpec, entry: &str) -> i64 {
    match entry.strip_prefix("limits.") {
        Some(name) if !name.contains('/') => requests::limit(pod, name),
        // An extended resource has a quota only under `requests.`.
        None if entry.starts_with("requests.") || !resource(entry).contains('/') => {
            requests::request(pod, resource(entry))
        }
        _ => 0,
    }
}

fn covers(quota: &Quota, pod: &PodSpec) -> bool {
    let best_effort =
        || ["cpu", "memory"].iter().all(|name| requests::request(pod, name) == 0 && requests::limit(pod, name) == 0);
    let in_scope = |scope: &str, operator: &str, values: &TextSet| match scope {
        // A Deployment's pods cannot have `activeDeadlineSeconds`.
        "NotTerminating" => true,
        "BestEffort" => best_effort(),
        "NotBestEffort" => !best_effort(),
        "PriorityClass" => {
            labels::compare(operator, values, Some(&*pod.priority_class).filter(|class| !class.is_empty()))
        }
        "CrossNamespacePodAffinity" => {
            let mut terms = pod.affinity.pod.required.iter().chain(&pod.affinity.pod_anti.required);
            terms.any(|term| !term.namespaces.is_empty() || term.namespace_selector.is_some())
        }
        _ => false,
    };
    quota.spec.scopes.iter().all(|scope| in_scope(scope, "Exists", &TextSet::default()))
        && quota.spec.scope_selector.expressions.iter().all(|it| in_scope(&it.scope, &it.operator, &it.values))
}
