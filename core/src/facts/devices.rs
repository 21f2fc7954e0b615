//! Looks up DRA devices.

use super::lookups::{Lookups, MOST_GETS};
use crate::{
    api::{CLAIM_TEMPLATE, ClaimTemplate, DEVICE_CLASS, DeviceClass, RESOURCE_CLAIM, RESOURCE_SLICE, TAINT_RULE},
    capacity::{
        autoscaling::scale_up::ScaleUp,
        limits::devices,
        nodes::scan::NodeScan,
        rollout::{Devices, Rollout, Stock},
    },
    known::{Known, Missing},
    predicates::Id,
    workload::PodInfo,
};

fn uncounted<T>(why: &'static str) -> Known<T> {
    Known::Failed(Missing::UncountedDevice(why))
}

/// Of a pod that claims devices.
pub fn count(rollout: &Rollout, lookups: &Lookups) -> Known<Devices> {
    templates(&rollout.new, lookups).and_then(|new| {
        let (class, count) = match devices::demand(&new) {
            Ok(demand) => demand,
            Err(why) => return Known::Failed(why),
        };
        let old = templates(&rollout.old, lookups).yes().unwrap_or_default();
        let old = devices::demand(&old).ok().filter(|(other, _)| *other == class).map_or(0, |(_, count)| count);
        lookups.get(DEVICE_CLASS, None, class).and_then(|found| match found {
            Some(found) => stock(&found, lookups).map(|nodes| Devices { class: class.into(), new: count, old, nodes }),
            None => uncounted("their DeviceClass does not exist"),
        })
    })
}

/// A DeviceClass can supply an extended resource on the nodes that do not list it.
pub fn behind_extended_resources(scan: &NodeScan, lookups: &Lookups, scale_up: &mut ScaleUp) {
    let (unlisted, mut why) = (scan.unlisted_resources(), None);
    let classes = (!unlisted.is_empty()).then(|| lookups.list::<DeviceClass>(DEVICE_CLASS, None).noting(&mut why));
    for class in classes.flatten().iter().flatten().filter(|it| unlisted.contains(&&*it.spec.resource)) {
        let has_devices = stock(class, lookups).yes().is_none_or(|nodes| !nodes.is_empty());
        why = why.or(has_devices.then_some(Missing::UncountedDevice("DRA supplies them on some nodes")));
    }
    why.into_iter().for_each(|why| scale_up.add_unknown(why));
}

fn stock(class: &DeviceClass, lookups: &Lookups) -> Known<Vec<(Id, Stock)>> {
    lookups.list(RESOURCE_SLICE, None).and_then(|slices| {
        lookups.list(RESOURCE_CLAIM, None).and_then(|claims| {
            let rules = lookups.list(TAINT_RULE, None);
            let counted = match rules.failure() {
                Some(why) => Err(why),
                None => devices::stock(class, &slices, &claims, &rules.yes().unwrap_or_default()),
            };
            counted.map_or_else(Known::Failed, Known::Yes)
        })
    })
}

fn templates<'a>(pod: &PodInfo, lookups: &Lookups<'a>) -> Known<Vec<ClaimTemplate<'a>>> {
    let mut templates = Vec::new();
    for claim in &pod.spec.resource_claims {
        match lookups.get(CLAIM_TEMPLATE, Some(pod.namespace), &claim.template) {
            Known::Yes(_) if claim.shared_claim.is_some() => return uncounted("its replicas share a claim"),
            Known::Yes(_) if templates.len() == MOST_GETS => return uncounted("it has too many claims"),
            Known::Yes(Some(template)) => templates.push(template),
            other => return other.and_then(|_| uncounted("a ResourceClaimTemplate does not exist")),
        }
    }
    Known::Yes(templates)
}
