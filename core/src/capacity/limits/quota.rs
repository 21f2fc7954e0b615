//! ResourceQuota.

use crate::{
    api::{EphemeralSpec, Pod, Quantity, Quota, Resources},
    capacity::{
        arithmetic::room::{PLENTY, Room},
        blocker::Obstacle,
        rollout::Rollout,
    },
    json::{Pairs, TextSet},
    known::Side,
    predicates::{labels, pod_affinity},
    workload::{
        Addition, PodInfo, Refusal,
        requests::{self, PODS},
    },
};

/// What follows a class's name in an entry for its DRA devices, and for its volume claims.
const DEVICES: &str = ".deviceclass.resource.k8s.io/devices";
const STORAGE_CLASS: &str = ".storageclass.storage.k8s.io/";

/// One entry of one quota that the new pod counts against.
pub struct Allowance<'q> {
    quota: &'q str,
    entry: &'q str,
    hard: i64,
    /// What is left for the workload.
    budget: i64,
    new: i64,
    old: i64,
}

/// The workload's pods that its quotas count already.
#[derive(Clone, Copy)]
pub struct Charged {
    pub pods: i64,
    /// They could not be listed, so webhooks may have added to them unseen.
    pub unseen: bool,
}

/// The other workloads' pods that will have left the quotas by the rollout's horizon.
#[derive(Clone, Copy)]
pub enum Ending<'p> {
    Pods(&'p [Pod<'p>]),
    /// The pods could not be listed, so any of them may be a Job's.
    Unknown,
}

impl Ending<'_> {
    /// The most that they give back of a quota's entry.
    fn given_back(self, entry: &str) -> i64 {
        let Self::Pods(pods) = self else { return i64::MAX };
        let charge = if entry.starts_with("limits.") { requests::limit } else { requests::request };
        pods.iter().map(|pod| charge(&pod.spec, resource(entry))).fold(0, i64::saturating_add)
    }
}

/// The entries that bind the new pod. `quotas` are the namespace's.
pub fn allowances<'q>(
    quotas: &'q [Quota],
    rollout: &Rollout,
    own: Charged,
    ending: Ending,
    side: Side,
) -> Vec<Allowance<'q>> {
    let mut found = Vec::new();
    for quota in quotas.iter().filter(|quota| covers(quota, &rollout.new, side)) {
        for (entry, hard) in limits(quota).iter() {
            let [new, old] = charges(rollout, entry, side);
            if new == 0 {
                continue;
            }
            let hard = hard.of(resource(entry));
            let used = quota.status.used.get(entry).map_or(0, |used| used.of(resource(entry)));
            let old = if covers(quota, &rollout.old, side) { old } else { 0 };
            // No pod of the workload can be charged more than an equal share of all that is in use.
            let over = used.checked_div(own.pods).filter(|_| own.unseen && old > 0 && resource(entry) != PODS);
            let over =
                over.map_or(0, |share| if side == Side::AtLeast { (share - old).max(0) } else { (share - old).min(0) });
            let (new, old) = (new.saturating_add(over).max(0), old + over);
            let used_by_others = (used - own.pods.saturating_mul(old)).max(0);
            let budget = (hard - (used_by_others - ending.given_back(entry)).max(0)).max(0);
            found.push(Allowance { quota: &quota.metadata.name, entry, hard, budget, new, old });
        }
    }
    found
}

/// A quota on CPU or memory refuses a pod unless every container says how much it wants, or the pod as a whole does.
pub fn refusal(quotas: &[Quota], pod: &PodInfo) -> Option<Refusal> {
    let whole = &pod.spec.resources;
    if !pod.has_defaults || !whole.requests.is_empty() || !whole.limits.is_empty() {
        return None;
    }
    let unstated = |quota: &Quota, entry: &str| {
        let (resource, is_limit) = (resource(entry), entry.starts_with("limits."));
        let lacks = |it: &Resources| if is_limit { &it.limits } else { &it.requests }.get(resource).is_none();
        // The running pods may show that a webhook fills it in.
        let is_added =
            |it: &Addition| it.resource == resource && if is_limit { it.limit } else { it.request }.at_most > 0;
        let is_refused = matches!(resource, "cpu" | "memory")
            && pod.spec.all_containers().any(|it| lacks(&it.resources))
            && !pod.added.iter().any(is_added);
        let (name, field) = (&quota.metadata.name, if is_limit { "limit" } else { "request" });
        is_refused.then(|| Refusal::Unstated {
            kind: "quota",
            name: name.to_string(),
            resource: resource.into(),
            field,
        })
    };
    let mut covering = quotas.iter().filter(|quota| covers(quota, pod, Side::AtMost));
    covering.find_map(|quota| limits(quota).iter().find_map(|(entry, _)| unstated(quota, entry)))
}

impl Allowance<'_> {
    pub fn room(&self, replicas: i64) -> Room {
        let old = self.budget.checked_div(self.old).unwrap_or(PLENTY).min(replicas);
        Room::of(old, &|gone| (self.budget - (old - gone) * self.old).checked_div(self.new).unwrap_or(PLENTY))
    }

    pub fn obstacle(&self, replicas: i64) -> Obstacle {
        let with_all = |each: i64| (self.hard - self.budget).saturating_add(replicas.saturating_mul(each));
        Obstacle::Quota {
            name: self.quota.into(),
            entry: self.entry.into(),
            resource: resource(self.entry).into(),
            hard: self.hard,
            taken: with_all(self.old),
            need: self.new,
            enough: with_all(self.old.max(self.new)).saturating_add(self.new),
        }
    }
}

/// Admission enforces the status, which the controller copies from the spec.
pub fn limits<'q, 'a>(quota: &'q Quota<'a>) -> &'q Pairs<'a, Quantity> {
    if quota.status.hard.is_empty() { &quota.spec.hard } else { &quota.status.hard }
}

fn resource(entry: &str) -> &str {
    ["requests.", "limits.", "count/"].iter().find_map(|prefix| entry.strip_prefix(prefix)).unwrap_or(entry)
}

/// What a new pod and an old one each add to a quota's entry.
fn charges(rollout: &Rollout, entry: &str, side: Side) -> [i64; 2] {
    match rollout.devices.as_ref().filter(|it| entry.strip_suffix(DEVICES) == Some(&it.class)) {
        Some(devices) => [devices.new, devices.old],
        None => [&rollout.new, &rollout.old]
            .map(|pod| charge_for_claims(pod, entry, side).unwrap_or_else(|| charge_for_resources(pod, entry, side))),
    }
}

/// `None` unless the entry is about the claims that are made for each pod.
fn charge_for_claims(pod: &PodInfo, entry: &str, side: Side) -> Option<i64> {
    let (class, entry) = entry.split_once(STORAGE_CLASS).unwrap_or(("", entry));
    // A claim that names no class gets the default, which may be this one.
    let is_of_class = |it: &&EphemeralSpec| {
        class.is_empty() || it.class.as_ref().map_or(side == Side::AtLeast, |name| *name == class)
    };
    let volumes =
        pod.spec.volumes.iter().filter_map(|it| Some(&it.ephemeral.as_ref()?.template.spec)).filter(is_of_class);
    let size = |it: &EphemeralSpec| it.resources.requests.get("storage").map_or(0, |size| size.of("storage"));
    Some(match entry {
        "persistentvolumeclaims" | "count/persistentvolumeclaims" => volumes.count() as i64,
        "requests.storage" => volumes.map(size).fold(0, i64::saturating_add),
        "count/resourceclaims.resource.k8s.io" => {
            pod.spec.resource_claims.iter().filter(|claim| claim.shared_claim.is_none()).count() as i64
        }
        _ => return None,
    })
}

fn charge_for_resources(pod: &PodInfo, entry: &str, side: Side) -> i64 {
    match entry.strip_prefix("limits.") {
        Some(name) if !name.contains('/') => pod.limit(name, side),
        // An extended resource has a quota only under `requests.`.
        None if entry.starts_with("requests.") || !resource(entry).contains('/') => pod.request(resource(entry), side),
        _ => 0,
    }
}

fn covers(quota: &Quota, pod: &PodInfo, side: Side) -> bool {
    let best_effort =
        |side| ["cpu", "memory"].iter().all(|name| pod.request(name, side) == 0 && pod.limit(name, side) == 0);
    let in_scope = |scope: &str, operator: &str, values: &TextSet| match scope {
        // A Deployment's pods cannot have `activeDeadlineSeconds`.
        "NotTerminating" => true,
        "BestEffort" => best_effort(if side == Side::AtLeast { Side::AtMost } else { Side::AtLeast }),
        "NotBestEffort" => !best_effort(side),
        "PriorityClass" => {
            labels::compare(operator, values, Some(&*pod.spec.priority_class).filter(|it| !it.is_empty()))
        }
        "CrossNamespacePodAffinity" => [&pod.spec.affinity.pod, &pod.spec.affinity.pod_anti].iter().any(|it| {
            it.required.iter().chain(it.preferred.iter().map(|weighted| &weighted.term)).any(pod_affinity::reaches_out)
        }),
        _ => false,
    };
    quota.spec.scopes.iter().all(|scope| in_scope(scope, "Exists", &TextSet::default()))
        && quota.spec.scope_selector.expressions.iter().all(|it| in_scope(&it.scope, &it.operator, &it.values))
}
