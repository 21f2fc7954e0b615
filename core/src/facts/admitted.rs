//! Looks up what makes a template into the pod that will really run.

use super::{
    devices,
    lookups::{Lookups, MOST_GETS},
};
use crate::{
    api::{
        CSI_NODE, Claim, CsiNode, LIMIT_RANGE, LimitRange, NAMESPACE, Namespace, PRIORITY_CLASS, PersistentVolume,
        PriorityClass, RUNTIME_CLASS, VOLUME,
    },
    capacity::{limits::volumes, rollout::Rollout},
    json::Pairs,
    known::{Known, Missing},
    predicates::disks::{self, Disk},
    workload::{PodInfo, strangers},
};

/// `annotations` are the new and the old template's. `claims` are the namespace's.
pub fn admit<'a>(
    written: &Rollout<'a>,
    annotations: [&Pairs; 2],
    claims: &[Claim],
    lookups: &Lookups<'a>,
) -> Rollout<'a> {
    let mut rollout = written.clone();
    let (name, missing) = (written.new.namespace, &mut rollout.missing);
    let namespace = lookups.get::<Namespace>(NAMESPACE, None, name).noting(missing).flatten();
    let ranges = lookups.list::<LimitRange>(LIMIT_RANGE, Some(name)).noting(missing);
    let classes = lookups.list::<PriorityClass>(PRIORITY_CLASS, None);
    *missing = missing.take().or(classes.failure());
    for (pod, annotations) in [&mut rollout.new, &mut rollout.old].into_iter().zip(annotations) {
        if let Some(ranges) = &ranges {
            pod.apply_limit_ranges(ranges);
        }
        match &classes {
            Known::Yes(classes) => pod.apply_priority(classes),
            // It may outrank any other pod.
            Known::Failed(_) => pod.spec.priority = i32::MAX,
            Known::Disabled => {}
        }
        if !pod.spec.runtime_class.is_empty() {
            match lookups.get(RUNTIME_CLASS, None, &pod.spec.runtime_class).noting(missing) {
                Some(class) => pod.apply_runtime_class(class),
                None => pod.perhaps.any_toleration = true,
            }
        }
        pod.apply_extended_resource_tolerations();
        if let Some(namespace) = &namespace {
            pod.apply_namespace(namespace);
            *missing = missing.take().or(strangers::in_namespace(namespace));
        }
        let labels = pod.labels.clone();
        let of_namespace = namespace.iter().flat_map(|it| [&it.metadata.labels, &it.metadata.annotations]);
        pod.expect_sidecar(&[annotations, &labels].into_iter().chain(of_namespace).collect::<Vec<_>>());
        reach_volumes(pod, claims, lookups, missing);
    }
    if !rollout.new.disks.is_empty() {
        // Without them, any node that has other disks is in doubt.
        rollout.new.attach_limits = disks::limits(&lookups.list::<CsiNode>(CSI_NODE, None).yes().unwrap_or_default());
    }
    if lookups.is_enabled(VOLUME) {
        rollout.unmade_volume = volumes::unmade(&rollout.new.spec, claims).map(String::from);
    }
    if !rollout.new.spec.resource_claims.is_empty() {
        rollout.devices = devices::count(&rollout, lookups).noting(&mut rollout.missing);
    }
    rollout
}

fn reach_volumes<'a>(pod: &mut PodInfo<'a>, claims: &[Claim], lookups: &Lookups<'a>, missing: &mut Option<Missing>) {
    let mounted = pod.spec.volumes.iter().filter_map(|volume| volume.claim.as_ref());
    let bound = mounted.filter_map(|source| claims.iter().find(|claim| claim.metadata.name == source.name));
    for (count, claim) in bound.filter(|claim| !claim.spec.volume_name.is_empty()).enumerate() {
        if count == MOST_GETS {
            missing.get_or_insert(Missing::TooManyVolumes);
            return;
        }
        let volume = lookups.get::<PersistentVolume>(VOLUME, None, &claim.spec.volume_name).noting(missing).flatten();
        pod.disks.extend(volume.as_ref().and_then(Disk::of));
        pod.reach.extend(volume.and_then(|volume| volume.spec.affinity.required));
    }
}
