//! One pass over the pods: what each node really has left, and where the old pods run.

use std::{collections::BTreeMap, ops::ControlFlow};

use super::{
    groups, labels,
    pod_affinity::{self, Identity, matching_keys},
    spread,
    survey::{Subject, Survey},
};
use crate::{
    api::{Pod, controller},
    cluster::{Kind, Lookups},
    workload::{Workload, requests},
};

/// What runs on one site. The lists go by index of the survey's needs, and are empty until a pod is added.
#[derive(Clone, Default)]
pub struct Load {
    /// Reserved by other workloads.
    others: Vec<i64>,
    /// For each of the subject's hard spreads, the pods of other workloads that it counts.
    counted: Vec<i64>,
    pub own: i64,
    own_total: Vec<i64>,
    own_least: Vec<i64>,
    pub own_port_clash: bool,
    pub port_taken: bool,
    /// Other pods' anti-affinity, or the new pod's affinity or anti-affinity to them, rules the node out.
    pub shunned: bool,
}

impl Load {
    pub fn others(&self, need: usize) -> i64 {
        self.others.get(need).copied().unwrap_or(0)
    }

    pub fn counted(&self, spread: usize) -> i64 {
        self.counted.get(spread).copied().unwrap_or(0)
    }

    /// What the workload's own pods reserve together, and the least that one of them does.
    pub fn own_use(&self, need: usize) -> Option<(i64, i64)> {
        self.own_total.get(need).copied().zip(self.own_least.get(need).copied())
    }
}

/// For each topology key, which sites are marked.
type Marks = BTreeMap<String, Vec<bool>>;

pub struct Occupancy {
    /// By index of the survey's sites.
    pub loads: Vec<Load>,
    /// Where an old pod keeps new pods out of its domain.
    pub own_repelling: Marks,
    /// The workload's pods that a quota counts, unscheduled and terminating ones included.
    pub own_pods: i64,
}

impl Occupancy {
    pub fn take(subject: &Subject, workload: &Workload, survey: &Survey, lookups: &Lookups) -> Option<Self> {
        let sites = survey.sites.len();
        let mut this = Self { loads: vec![Load::default(); sites], own_repelling: Marks::new(), own_pods: 0 };
        let (mut repelling, mut attracting) = (Marks::new(), Marks::new());
        let new = &subject.new;
        lookups.list(Kind::Pod, |cluster| {
            cluster.pods(&mut |pod| {
                let own = is_own(pod, workload);
                let terminating = pod.metadata.deletion_timestamp.is_some();
                this.own_pods += i64::from(own && !pod.is_finished());
                // Others' terminating pods hold their room, as they do for the scheduler. The workload's own are
                // what an earlier step of its rollout is freeing.
                let holds_room = !(pod.is_finished() || pod.spec.node_name.is_empty() || (own && terminating));
                let site = survey.position(&pod.spec.node_name).filter(|_| holds_room);
                let Some((site, load)) = site.and_then(|at| Some((at, this.loads.get_mut(at)?))) else {
                    return ControlFlow::Continue(());
                };
                let it = Identity { namespace: &pod.metadata.namespace, labels: &pod.metadata.labels };
                let amounts = survey.needs.iter().map(|need| requests::request(&pod.spec, need.resource));
                if own {
                    load.own += 1;
                    load.own_port_clash |= new.ports.clash_with(&pod.spec);
                    merge(&mut load.own_total, amounts.clone(), i64::saturating_add);
                    merge(&mut load.own_least, amounts, i64::min);
                } else {
                    load.port_taken |= new.ports.clash_with(&pod.spec);
                    merge(&mut load.others, amounts, i64::saturating_add);
                    let counts = subject
                        .spreads(true)
                        .map(|rule| i64::from(!terminating && spread::counts(rule, new.identity(), it)));
                    merge(&mut load.counted, counts, i64::saturating_add);
                }
                if new.is_scheduled() {
                    let theirs = matching_keys(&pod.spec.affinity.pod_anti.required, it, new.identity());
                    let marks = if own { &mut this.own_repelling } else { &mut repelling };
                    theirs
                        .chain(matching_keys(new.anti_affinity(), new.identity(), it))
                        .for_each(|key| mark(marks, key, site, sites));
                }
                if new.affinity().iter().all(|term| pod_affinity::matches(term, new.identity(), it)) {
                    new.affinity().iter().for_each(|term| mark(&mut attracting, &term.topology_key, site, sites));
                }
                ControlFlow::Continue(())
            })
        })?;
        this.shun(&repelling, true, survey, lookups);
        // With no pod to be near yet, affinity is left unmodelled: that pod may be created a moment later.
        this.shun(&attracting, false, survey, lookups);
        Some(this)
    }

    /// Rules out the domains that hold a marked site, or those that hold none.
    fn shun(&mut self, marks: &Marks, when_marked: bool, survey: &Survey, lookups: &Lookups) {
        for (key, marked) in marks {
            let domains = survey.domains(key, lookups);
            for group in groups(domains.iter().copied()) {
                let is_marked =
                    |at: &usize| marked.get(*at) == Some(&true) && domains.get(*at).is_some_and(Option::is_some);
                if group.iter().any(is_marked) == when_marked {
                    for at in group {
                        self.loads.get_mut(at).into_iter().for_each(|load| load.shunned = true);
                    }
                }
            }
        }
    }
}

/// Whether the pod is the Deployment's. Another controller's pod may carry the same labels.
fn is_own(pod: &Pod, workload: &Workload) -> bool {
    let is_revision = |name: &str| {
        let hash = name.strip_prefix(&*workload.metadata.name).and_then(|rest| rest.strip_prefix('-'));
        hash.is_some_and(|hash| !hash.contains('-'))
    };
    pod.metadata.namespace == workload.metadata.namespace
        && !labels::is_empty(&workload.selector)
        && labels::selects(&workload.selector, &pod.metadata.labels)
        && controller(&pod.metadata.owners).is_none_or(|owner| owner.kind == "ReplicaSet" && is_revision(&owner.name))
}

fn merge(totals: &mut Vec<i64>, amounts: impl Iterator<Item = i64>, combine: fn(i64, i64) -> i64) {
    if totals.is_empty() {
        totals.extend(amounts);
    } else {
        totals.iter_mut().zip(amounts).for_each(|(total, amount)| *total = combine(*total, amount));
    }
}

fn mark(marks: &mut Marks, key: &str, site: usize, sites: usize) {
    /// Each key can cost a pass over the nodes, and any tenant can make up keys.
    const MOST_KEYS: usize = 16;
    if !marks.contains_key(key) && marks.len() < MOST_KEYS {
        marks.insert(key.into(), vec![false; sites]);
    }
    marks.get_mut(key).and_then(|marked| marked.get_mut(site)).into_iter().for_each(|marked| *marked = true);
}
