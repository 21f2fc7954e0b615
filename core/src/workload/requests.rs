//! A pod's effective requests and limits.

use crate::api::{Pod, PodSpec, Quantity, Resources};

pub const PODS: &str = "pods";
pub const MOST_RESOURCES: usize = 32;

/// What the scheduler reserves of `resource` for the pod. Every pod takes one of `pods`.
pub fn request(pod: &PodSpec, resource: &str) -> i64 {
    if resource == PODS {
        return 1;
    }
    // On a Pod, though not in a template, a limit stands in for a missing request.
    let containers = total(pod, resource, |set| set.requests.get(resource).or(set.limits.get(resource)).copied());
    let pod_level = |amount: Option<&Quantity>| amount.filter(|_| has_pod_level(resource)).map(|it| it.of(resource));
    let amount = pod_level(pod.resources.requests.get(resource))
        .or(containers)
        .or(pod_level(pod.resources.limits.get(resource)));
    amount.unwrap_or(0).saturating_add(overhead(pod, resource))
}

/// While a pod is being resized, the scheduler reserves the larger of what it asks for and what it has.
/// If the kubelet has found the resize infeasible, it reserves only the latter.
pub fn reserve_for_resize<'a>(pod: &mut Pod<'a>) {
    let Pod { spec, status, .. } = pod;
    let is_infeasible = status.conditions.iter().any(|it| it.reason == "Infeasible");
    let reserve = |asked: &mut Resources<'a>, has: &Resources<'a>| {
        for (name, held) in &has.requests.0 {
            if is_infeasible || asked.requests.get(name).is_none_or(|it| it.of(name) < held.of(name)) {
                asked.requests.0.push((name.clone(), *held));
            }
        }
    };
    for status in status.containers.iter().chain(&status.init_containers) {
        let mut containers = spec.containers.iter_mut().chain(&mut spec.init_containers);
        containers
            .find(|it| it.name == status.name)
            .into_iter()
            .for_each(|it| reserve(&mut it.resources, &status.resources));
    }
    if !spec.resources.requests.is_empty() {
        reserve(&mut spec.resources, &status.resources);
    }
}

/// The pod's limit of `resource`, as a quota counts it.
pub fn limit(pod: &PodSpec, resource: &str) -> i64 {
    let pod_level = pod.resources.limits.get(resource).filter(|_| has_pod_level(resource));
    let amount = pod_level.map(|it| it.of(resource)).or(total(pod, resource, |set| set.limits.get(resource).copied()));
    amount.map_or(0, |amount| amount.saturating_add(overhead(pod, resource)))
}

/// Every resource that the pod names, in any container. Names repeat.
pub fn mentioned<'p>(pod: &'p PodSpec) -> impl Iterator<Item = &'p str> {
    let containers = pod.all_containers().map(|container| &container.resources);
    let sets = containers.chain([&pod.resources]).flat_map(|set| [&set.requests, &set.limits]);
    sets.chain([&pod.overhead]).flat_map(|amounts| amounts.iter().map(|(name, _)| name))
}

/// The same, sorted and each once. A pod past the limit still comes here for a scale-down, which must be quick.
pub fn named<'p>(pod: &'p PodSpec) -> Vec<&'p str> {
    let mut names = Vec::new();
    mentioned(pod).for_each(|name| add_name(&mut names, name));
    names
}

pub fn add_name<'n>(names: &mut Vec<&'n str>, name: &'n str) {
    if let Err(at) = names.binary_search(&name) {
        names.insert(at, name);
        names.truncate(MOST_RESOURCES + 1);
    }
}

fn has_pod_level(resource: &str) -> bool {
    matches!(resource, "cpu" | "memory") || resource.starts_with("hugepages-")
}

fn overhead(pod: &PodSpec, resource: &str) -> i64 {
    pod.overhead.get(resource).map_or(0, |amount| amount.of(resource))
}

/// The most that the containers need at one time, or `None` if none of them names the resource.
///
/// App containers run beside all sidecars, and each plain init container beside the sidecars listed before it.
fn total(pod: &PodSpec, resource: &str, pick: impl Fn(&Resources) -> Option<Quantity>) -> Option<i64> {
    let (mut running, mut init_peak, mut named) = (0_i64, 0, false);
    let init = pod.init_containers.iter().map(|container| (container, container.is_sidecar()));
    for (container, stays) in init.chain(pod.containers.iter().map(|container| (container, true))) {
        let Some(amount) = pick(&container.resources) else { continue };
        named = true;
        let with_it = running.saturating_add(amount.of(resource));
        if stays {
            running = with_it;
        } else {
            init_peak = init_peak.max(with_it);
        }
    }
    named.then_some(running.max(init_peak))
}
