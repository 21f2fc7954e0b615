//! What webhooks add to a pod: the difference between the running pods and their template, carried over to the next.

use super::{PodInfo, pod_info::Addition, requests};
use crate::{
    api::{NodeSelector, Pod, PodSpec, Toleration},
    json::Pairs,
    known::{Bounds, Side},
    predicates::labels,
};

/// The request and the limit that a sidecar is allowed for until one has been seen. The common meshes need less.
const UNSEEN_SIDECAR: [(&str, i64, i64); 2] = [("cpu", 1000, 2000), ("memory", 1 << 30, 1 << 30)];

const MOST_TOLERATIONS: usize = 32;

/// What the running pods have that their template does not.
pub struct Difference<'a> {
    added: Vec<Addition>,
    node_selector: Pairs<'a>,
    node_affinity: Option<NodeSelector<'a>>,
    tolerations: Vec<Toleration<'a>>,
    /// The pods are known to be of that template. If not, a difference may be the author's own doing.
    is_sure: bool,
    /// The pods were listed with their selectors and tolerations, so what they lack was not added.
    is_whole: bool,
    has_sidecar: bool,
}

impl<'a> Difference<'a> {
    /// `None` if there is no pod.
    pub fn between(template: &PodInfo<'a>, pods: &[&Pod<'a>], is_sure: bool, is_whole: bool) -> Option<Self> {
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
        Some(Self {
            added: names.into_iter().map(addition).collect(),
            node_selector,
            node_affinity,
            tolerations,
            is_sure: is_sure && agree,
            is_whole,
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
        let Difference { added, node_selector, node_affinity, tolerations, is_sure, is_whole, has_sidecar } =
            difference;
        let allowed_for = std::mem::replace(&mut self.added, added.clone());
        if !allowed_for.is_empty() && !has_sidecar {
            self.allow_for_sidecar();
        }
        // Without a sidecar, something rewrote the requests, and may not do the same to others.
        let is_changed = |name: &str| requests::request(&self.spec, name) != requests::request(&template.spec, name);
        for it in self.added.iter_mut().filter(|it| !has_sidecar && is_changed(&it.resource)) {
            (it.request.at_most, it.limit.at_most) = (it.request.at_most.min(0), it.limit.at_most.min(0));
        }
        if !is_sure {
            self.perhaps.node_selector.0.extend(node_selector.0.iter().cloned());
            self.perhaps.node_affinity.clone_from(node_affinity);
            self.perhaps.tolerations.extend(tolerations.iter().cloned());
            return;
        }
        if *is_whole {
            // The running pods show whether the plugins are on.
            let asked_before = |it: &Toleration| template.request(&it.key, Side::AtLeast) > 0;
            self.perhaps.tolerations.retain(|it| !asked_before(it));
            self.perhaps.any_toleration &= self.spec.runtime_class != template.spec.runtime_class;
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

    /// Where the pod or its namespace asks a mesh or the like for a sidecar, leaves room for one.
    pub fn expect_sidecar(&mut self, marks: &[&Pairs]) {
        let is_about_it = |key: &str| key.contains("inject") || key == "istio.io/rev" || key == "dapr.io/enabled";
        // The pod's own word comes first, and wins.
        let word = |marks: &&Pairs| {
            let asked = marks.iter().filter(|(key, _)| is_about_it(key));
            asked.map(|(_, value)| !matches!(&**value, "false" | "disabled")).max()
        };
        if marks.iter().find_map(word) == Some(true) {
            self.allow_for_sidecar();
        }
    }

    fn allow_for_sidecar(&mut self) {
        for (resource, request, limit) in UNSEEN_SIDECAR {
            if !self.added.iter().any(|it| it.resource == resource) {
                self.added.push(Addition {
                    resource: resource.into(),
                    request: Bounds::default(),
                    limit: Bounds::default(),
                });
            }
            for it in self.added.iter_mut().filter(|it| it.resource == resource) {
                it.request.at_least = it.request.at_least.saturating_add(request);
                it.limit.at_least = it.limit.at_least.saturating_add(limit);
            }
        }
    }
}
