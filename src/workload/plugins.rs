//! What Kubernetes' own admission plugins do to a pod.

use super::{
    PodInfo,
    pod_info::Refusal,
    requests::{self, PODS},
};
use crate::{
    api::{LimitRange, LimitRangeItem, Namespace, PriorityClass, Quantity, RuntimeClass, Toleration},
    json::{Pairs, Text},
};

const NODE_SELECTOR: &str = "scheduler.alpha.kubernetes.io/node-selector";

impl<'a> PodInfo<'a> {
    /// LimitRanger. `ranges` are the namespace's.
    pub fn apply_limit_ranges(&mut self, ranges: &[LimitRange<'a>]) {
        let items = || ranges.iter().flat_map(|range| range.spec.items.iter().map(move |item| (range, item)));
        for container in self.spec.containers.iter_mut().chain(&mut self.spec.init_containers) {
            let resources = &mut container.resources;
            // The API server has done this before any plugin runs.
            fill(&mut resources.requests, &resources.limits);
            for (_, item) in items().filter(|(_, item)| item.kind == "Container") {
                // A stored LimitRange has these fallbacks filled in; one in a manifest does not.
                [&item.default_limit, &item.max].into_iter().for_each(|from| fill(&mut resources.limits, from));
                for from in [&item.default_request, &item.default_limit, &item.max, &item.min] {
                    fill(&mut resources.requests, from);
                }
            }
        }
        let refusal = items().find_map(|(range, item)| {
            let (resource, amount, bound) = self.breach(item)?;
            Some(Refusal::OutOfRange {
                range: range.metadata.name.to_string(),
                resource: resource.into(),
                amount,
                bound,
            })
        });
        self.refusal = self.refusal.take().or(refusal);
    }

    /// A resource, an amount of it, and the bound of `item` that this is past.
    fn breach<'i>(&self, item: &'i LimitRangeItem) -> Option<(&'i str, i64, i64)> {
        let mut names = item.min.iter().chain(item.max.iter()).chain(item.default_limit.iter()).map(|(name, _)| name);
        names.find_map(|name| {
            let amount = |set: &Pairs<Quantity>| set.get(name).map(|it| it.of(name));
            let check = |request: i64, limit: Option<i64>| {
                let highest = request.max(limit.unwrap_or(0));
                let too_low = amount(&item.min).filter(|min| request < *min).map(|min| (name, request, min));
                let too_high = amount(&item.max).filter(|max| highest > *max).map(|max| (name, highest, max));
                // A default limit below the author's request makes the pod invalid.
                too_low.or(too_high).or(limit.filter(|limit| request > *limit).map(|limit| (name, request, limit)))
            };
            match &*item.kind {
                "Pod" if name != PODS => {
                    let limit = requests::limit(&self.spec, name);
                    let request = requests::request(&self.spec, name);
                    check(request, Some(limit.max(request)))
                }
                "Container" => self.spec.all_containers().find_map(|container| {
                    check(amount(&container.resources.requests).unwrap_or(0), amount(&container.resources.limits))
                }),
                _ => None,
            }
        })
    }

    /// RuntimeClass admission. `None` is a class that does not exist.
    pub fn apply_runtime_class(&mut self, class: Option<RuntimeClass<'a>>) {
        let Some(class) = class else {
            self.refusal =
                Some(Refusal::NoSuchClass { kind: "RuntimeClass", name: self.spec.runtime_class.to_string() });
            return;
        };
        self.spec.overhead = class.overhead.fixed;
        self.spec.node_selector.0.extend(class.scheduling.node_selector.0);
        self.spec.tolerations.extend(class.scheduling.tolerations);
    }

    /// Priority admission. Of several default classes the lowest counts.
    pub fn apply_priority(&mut self, classes: &[PriorityClass<'a>]) {
        let name = self.spec.priority_class.clone();
        let is_it =
            |class: &&PriorityClass| if name.is_empty() { class.is_default } else { class.metadata.name == name };
        if let Some(class) = classes.iter().filter(is_it).min_by_key(|class| (class.value, &class.metadata.name)) {
            self.spec.priority_class = class.metadata.name.clone();
            (self.spec.priority, self.spec.preemption) = (class.value, class.preemption.clone());
        } else if name.starts_with("system-") {
            // Every cluster has these, whether or not a saved list does.
            self.spec.priority = 2_000_000_000;
        } else if !name.is_empty() {
            self.refusal = Some(Refusal::NoSuchClass { kind: "PriorityClass", name: name.to_string() });
        }
    }

    /// PodNodeSelector, which may be off.
    pub fn apply_namespace(&mut self, namespace: &Namespace<'a>) {
        self.namespace_labels = Some(namespace.metadata.labels.clone());
        let pairs = namespace.metadata.annotations.text(NODE_SELECTOR).unwrap_or_default().split(',');
        let owned = |text: &str| Text::from(text.trim_ascii().to_owned());
        let pairs = pairs.filter_map(|pair| pair.split_once('=')).map(|(key, value)| (owned(key), owned(value)));
        self.perhaps.node_selector.0.extend(pairs);
    }

    /// ExtendedResourceToleration, which may be off.
    pub fn apply_extended_resource_tolerations(&mut self) {
        let toleration = |name: &str| Toleration {
            key: name.to_owned().into(),
            operator: "Exists".into(),
            effect: "NoSchedule".into(),
            value: Text::default(),
        };
        let tolerations: Vec<_> =
            self.resources().into_iter().filter(|name| name.contains('/')).map(toleration).collect();
        self.perhaps.tolerations.extend(tolerations);
    }
}

fn fill<'a>(amounts: &mut Pairs<'a, Quantity>, defaults: &Pairs<'a, Quantity>) {
    for (name, amount) in &defaults.0 {
        if amounts.get(name).is_none() {
            amounts.0.push((name.clone(), *amount));
        }
    }
}
