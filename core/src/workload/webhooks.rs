//! What webhooks add to a pod: the difference between the running pods and their template, carried over to the next.

use super::{PodInfo, pod_info::Addition, requests};
use crate::{
    api::{NodeSelector, Pod, PodSpec, Port, Toleration},
    json::{Pairs, Text},
    known::{Bounds, Side},
    predicates::{labels, ports},
};

const MOST_TOLERATIONS: usize = 32;
const MOST_PORTS: usize = 32;

/// What the running pods have that their template does not.
pub struct Difference<'a> {
    added: Vec<Addition>,
    node_selector: Pairs<'a>,
    node_affinity: Option<NodeSelector<'a>>,
    tolerations: Vec<Toleration<'a>>,
    ports: Vec<Port<'a>>,
    priority: Option<i32>,
    scheduler: Option<Text<'a>>,
    /// One that the template lacks. Pods are listed without the rest of a constraint.
    pub has_hard_spread: bool,
    /// The pods are known to be of that template. If not, a difference may be the author's own doing.
    is_sure: bool,
    has_sidecar: bool,
}

impl<'a> Difference<'a> {
    /// `None` if there is no pod.
    pub fn between(template: &PodInfo<'a>, pods: &[&Pod<'a>], is_sure: bool) -> Option<Self> {
        let spec = &template.spec;
        let mut names: Vec<&str> = Vec::new();
        pods.iter()
            .flat_map(|pod| requests::mentioned(&pod.spec))
            .for_each(|name| requests::add_name(&mut names, name));
        let spread = |name: &str, amount: fn(&PodSpec, &str) -> i64| {
            let written = amount(spec, name);
            let extras = || pods.iter().map(|pod| amount(&pod.spec, name).saturating_sub(written));
            let (most, least) = (extras().max().unwrap_or(0), extras().min().unwrap_or(0));
            // Pods that are smaller than their template may only be older than a LimitRange.
            Bounds { at_least: most.max(0), at_most: if is_sure { least } else { 0 } }
        };
        let addition = |name: &str| Addition {
            resource: name.into(),
            request: spread(name, requests::request),
            limit: spread(name, requests::limit),
        };
        // Only what all of them have, so that the order of the list does not show.
        let first = &pods.first()?.spec;
        let mut node_selector = first.node_selector.clone();
        node_selector.0.retain(|(key, value)| {
            spec.node_selector.get(key).is_none()
                && pods.iter().all(|pod| pod.spec.node_selector.get(key) == Some(value))
        });
        let mut tolerations = first.tolerations.clone();
        let has = |list: &[Toleration], it: &Toleration| {
            list.iter().any(|other| (&other.key, &other.value, &other.effect) == (&it.key, &it.value, &it.effect))
        };
        // Plugins and webhooks append theirs.
        tolerations.drain(..tolerations.len().saturating_sub(MOST_TOLERATIONS));
        tolerations.retain(|it| !has(&spec.tolerations, it) && pods.iter().all(|pod| has(&pod.spec.tolerations, it)));
        let size = |pod: &PodSpec| pod.affinity.node.required.as_ref().map_or(0, requirements);
        let is_narrowed = pods.iter().any(|pod| size(&pod.spec) > size(spec));
        let agree = !is_narrowed || pods.iter().all(|pod| has_same_affinity(&pod.spec, first));
        // Where each pod gets its own, as for a share of spot nodes, no node is sure to suit the next.
        let shared = first.affinity.node.required.clone().filter(|_| agree);
        let mut node_affinity = is_narrowed.then(|| shared.unwrap_or_default());
        node_affinity.iter_mut().flat_map(|it| &mut it.terms).for_each(|term| term.fields.clear());
        let all_have = |is_alike: &dyn Fn(&PodSpec) -> bool| pods.iter().all(|pod| is_alike(&pod.spec));
        let bound = first.all_containers().flat_map(|it| &it.ports).filter(|it| it.host_port > 0).take(MOST_PORTS);
        let is_added =
            |it: &&Port| !ports::binds(spec, it.host_port) && all_have(&|pod| ports::binds(pod, it.host_port));
        let ports = bound.filter(is_added).cloned().collect();
        let hard = |pod: &PodSpec| pod.spreads.iter().filter(|it| it.when_unsatisfiable == "DoNotSchedule").count();
        let is_rescheduled = first.has_custom_scheduler() && !spec.has_custom_scheduler();
        Some(Self {
            ports,
            // Pods with none may only be older than a default class.
            priority: Some(first.priority).filter(|it| *it != 0 && all_have(&|pod| pod.priority == *it)),
            scheduler: (is_rescheduled && all_have(&|pod| pod.scheduler_name == first.scheduler_name))
                .then(|| first.scheduler_name.clone()),
            has_hard_spread: is_sure && template.is_scheduled() && all_have(&|pod| hard(pod) > hard(spec)),
            added: names.into_iter().map(addition).collect(),
            node_selector,
            node_affinity,
            tolerations,
            is_sure: is_sure && agree,
            has_sidecar: pods.iter().all(|pod| pod.spec.all_containers().count() > spec.all_containers().count()),
        })
    }
}

/// Those on labels. One on a node's name is about one pod, not about its workload.
fn requirements(selector: &NodeSelector) -> usize {
    selector.terms.iter().map(|term| term.expressions.len()).sum()
}

fn has_same_affinity(one: &PodSpec, other: &PodSpec) -> bool {
    let [one, other] = [one, other].map(|pod| pod.affinity.node.required.as_ref().map_or(&[][..], |it| &it.terms));
    one.len() == other.len() && one.iter().zip(other).all(|(a, b)| labels::are_same(&a.expressions, &b.expressions))
}

impl<'a> PodInfo<'a> {
    /// Takes over what was done to the pods of `template`.
    pub fn learn(&mut self, difference: &Difference<'a>, template: &Self) {
        let Difference { added, node_selector, node_affinity, tolerations, is_sure, has_sidecar, .. } = difference;
        self.added.clone_from(added);
        // The running pods show only the sidecar that their own template asked for.
        let asks_for_another = self.sidecar != template.sidecar;
        if asks_for_another || !has_sidecar {
            self.allow_for_sidecar();
        }
        // Without a sidecar, something rewrote the requests, and may not do the same to others.
        let is_changed = |name: &str| requests::request(&self.spec, name) != requests::request(&template.spec, name);
        for it in self.added.iter_mut().filter(|it| asks_for_another || (!has_sidecar && is_changed(&it.resource))) {
            (it.request.at_most, it.limit.at_most) = (it.request.at_most.min(0), it.limit.at_most.min(0));
        }
        if !is_sure {
            self.perhaps.node_selector.0.extend(node_selector.0.iter().cloned());
            self.perhaps.node_affinity.clone_from(node_affinity);
            self.perhaps.tolerations.extend(tolerations.iter().cloned());
            return;
        }
        // The running pods show whether the plugins are on.
        let asked_before = |it: &Toleration| template.request(&it.key, Side::AtLeast) > 0;
        self.perhaps.tolerations.retain(|it| !asked_before(it));
        self.perhaps.any_toleration &= self.spec.runtime_class != template.spec.runtime_class;
        self.spec.containers.iter_mut().take(1).for_each(|it| it.ports.extend(difference.ports.iter().cloned()));
        if let Some(priority) = difference.priority.filter(|_| self.spec.priority_class == template.spec.priority_class)
        {
            self.spec.priority = priority;
        }
        if let Some(name) = difference.scheduler.as_ref().filter(|_| !self.spec.has_custom_scheduler()) {
            self.spec.scheduler_name = name.clone();
        }
        // A namespace's selector that the pods lack may be newer than they are, so it stays in doubt.
        self.spec.node_selector.0.splice(..0, node_selector.0.iter().cloned());
        self.spec.tolerations.extend(tolerations.iter().cloned());
        match &self.spec.affinity.node.required {
            None if template.spec.affinity.node.required.is_none() => {
                self.spec.affinity.node.required.clone_from(node_affinity);
            }
            _ => self.perhaps.node_affinity.clone_from(node_affinity),
        }
    }
}
