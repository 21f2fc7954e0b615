//! What the LimitRanger plugin does to a pod: it fills in defaults, and refuses what is out of range.

use super::{
    PodInfo, Refusal,
    requests::{self, PODS},
};
use crate::{
    api::{LimitRange, LimitRangeItem, Quantity, Resources},
    json::Pairs,
};

impl<'a> PodInfo<'a> {
    /// `ranges` are all of the namespace's.
    pub fn apply_limit_ranges(&mut self, ranges: &[LimitRange<'a>]) {
        let items = || ranges.iter().flat_map(|range| range.spec.items.iter().map(move |item| (range, item)));
        // The API server has done this too: a limit on the whole pod is its request, unless a container has one.
        for (name, limit) in self.spec.resources.limits.0.clone() {
            let names_it = |it: &Resources| it.requests.get(&name).or(it.limits.get(&name)).is_some();
            let is_named = self.spec.all_containers().any(|it| names_it(&it.resources));
            if !is_named && self.spec.resources.requests.get(&name).is_none() {
                self.spec.resources.requests.0.push((name, limit));
            }
        }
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
        self.has_defaults = true;
        let refusal = items().find_map(|(range, item)| self.breach(&range.metadata.name, item));
        self.refusal = self.refusal.take().or(refusal);
    }

    fn breach(&self, range: &str, item: &LimitRangeItem) -> Option<Refusal> {
        let sets = [&item.min, &item.max, &item.default_limit, &item.max_ratio];
        sets.into_iter().flat_map(Pairs::iter).find_map(|(name, _)| match &*item.kind {
            "Pod" if name != PODS => {
                let (request, limit) = (requests::request(&self.spec, name), requests::limit(&self.spec, name));
                // Containers that have no limit add only to the request.
                check(range, item, name, request, (limit > 0).then_some(limit.max(request)))
            }
            "Container" => self.spec.all_containers().find_map(|container| {
                let amount = |set: &Pairs<Quantity>| set.get(name).map(|it| it.of(name));
                let resources = &container.resources;
                check(range, item, name, amount(&resources.requests).unwrap_or(0), amount(&resources.limits))
            }),
            _ => None,
        })
    }
}

/// Why `item` refuses a container or a pod for what it asks of `resource`.
fn check(range: &str, item: &LimitRangeItem, resource: &str, request: i64, limit: Option<i64>) -> Option<Refusal> {
    let [min, max] = [&item.min, &item.max].map(|set| set.get(resource).map(|it| it.of(resource)));
    let ratio = item.max_ratio.get(resource).map(|it| it.thousandths());
    let out_of_range =
        |amount, bound| Refusal::OutOfRange { range: range.into(), resource: resource.into(), amount, bound };
    let unstated =
        |field| Refusal::Unstated { kind: "LimitRange", name: range.into(), resource: resource.into(), field };
    let highest = request.max(limit.unwrap_or(0));
    Some(match (min, max, ratio, limit) {
        (Some(min), ..) if request < min => out_of_range(request, min),
        (_, Some(max), ..) if highest > max => out_of_range(highest, max),
        // A default limit below the author's request makes the pod invalid.
        (.., Some(limit)) if request > limit => out_of_range(request, limit),
        (_, Some(_), _, None) | (.., Some(_), None | Some(0)) => unstated("limit"),
        (.., Some(_), _) if request == 0 => unstated("request"),
        (.., Some(ratio), Some(limit)) => {
            let most = i64::try_from(i128::from(request) * i128::from(ratio) / 1000).ok().filter(|it| limit > *it)?;
            Refusal::OverRatio { range: range.into(), resource: resource.into(), request, limit, most }
        }
        _ => return None,
    })
}

fn fill<'a>(amounts: &mut Pairs<'a, Quantity>, defaults: &Pairs<'a, Quantity>) {
    for (name, amount) in &defaults.0 {
        if amounts.get(name).is_none() {
            amounts.0.push((name.clone(), *amount));
        }
    }
}
