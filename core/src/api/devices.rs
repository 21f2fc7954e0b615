//! Dynamic resource allocation: who asks for devices, which there are, and which are taken.

use serde::de::IgnoredAny;
use serde_json::Value;

use super::{Descriptor, GET, GET_AND_LIST, Kind, LIST, Taint};
use crate::json::{Pairs, Text, view};

const fn kind(
    name: &'static str,
    plural: &'static str,
    verbs: &'static [&'static str],
    masks: &'static [&'static str],
) -> Descriptor {
    Descriptor { optional: true, ..Descriptor::new("resource.k8s.io/v1", name, plural, verbs, masks) }
}

pub const CLAIM_TEMPLATE: Kind = &Descriptor {
    namespaced: true,
    ..kind(
        "ResourceClaimTemplate",
        "resourceclaimtemplates",
        GET,
        &["metadata.name", "metadata.namespace", "spec.spec"],
    )
};
/// The claims that hold devices.
pub const RESOURCE_CLAIM: Kind = &Descriptor {
    namespaced: true,
    ..kind("ResourceClaim", "resourceclaims", LIST, &["status.allocation.devices.results"])
};
pub const RESOURCE_SLICE: Kind = &kind("ResourceSlice", "resourceslices", LIST, &["spec"]);
pub const DEVICE_CLASS: Kind = &kind(
    "DeviceClass",
    "deviceclasses",
    GET_AND_LIST,
    &["metadata.name", "spec.extendedResourceName", "spec.selectors"],
);
/// In this version from Kubernetes 1.37. Before that the feature is off by default.
pub const TAINT_RULE: Kind = &kind("DeviceTaintRule", "devicetaintrules", LIST, &["spec"]);

view! {
    struct ClaimTemplate<'a> {
        "spec" spec: ClaimTemplateSpec<'a>,
    }

    struct ClaimTemplateSpec<'a> {
        "spec" claim: ResourceClaimSpec<'a>,
    }

    struct ResourceClaimSpec<'a> {
        "devices" devices: DeviceClaim<'a>,
    }

    struct DeviceClaim<'a> {
        "requests" requests: Vec<DeviceRequest<'a>>,
        "constraints" constraints: Vec<IgnoredAny>,
    }

    struct DeviceRequest<'a> {
        "exactly" exactly: Option<ExactRequest<'a>>,
    }

    struct ExactRequest<'a> {
        "deviceClassName" class: Text<'a>,
        "count" count: Option<i64>,
        "allocationMode" mode: Text<'a>,
        "adminAccess" admin_access: bool,
        "selectors" selectors: Vec<IgnoredAny>,
        "capacity" capacity: Option<IgnoredAny>,
    }

    struct ResourceClaim<'a> {
        "status" status: ResourceClaimStatus<'a>,
    }

    struct ResourceClaimStatus<'a> {
        "allocation" allocation: Allocation<'a>,
    }

    struct Allocation<'a> {
        "devices" devices: AllocatedDevices<'a>,
    }

    struct AllocatedDevices<'a> {
        "results" results: Vec<AllocatedDevice<'a>>,
    }

    struct AllocatedDevice<'a> {
        "driver" driver: Text<'a>,
        "pool" pool: Text<'a>,
        "device" name: Text<'a>,
        "adminAccess" admin_access: bool,
    }

    struct ResourceSlice<'a> {
        "spec" spec: SliceSpec<'a>,
    }

    struct SliceSpec<'a> {
        "driver" driver: Text<'a>,
        "nodeName" node_name: Text<'a>,
        "pool" pool: DevicePool<'a>,
        "devices" devices: Vec<Device<'a>>,
    }

    struct DevicePool<'a> {
        "name" name: Text<'a>,
        "generation" generation: i64,
        "resourceSliceCount" slices: i64,
    }

    struct Device<'a> {
        "name" name: Text<'a>,
        "attributes" attributes: Pairs<'a, Value>,
        "consumesCounters" counters: Vec<IgnoredAny>,
        "taints" taints: Vec<IgnoredAny>,
        "allowMultipleAllocations" shared: bool,
    }

    struct DeviceClass<'a> {
        "spec" spec: DeviceClassSpec<'a>,
    }

    struct DeviceClassSpec<'a> {
        "selectors" selectors: Vec<DeviceSelector<'a>>,
        "extendedResourceName" resource: Text<'a>,
    }

    struct DeviceSelector<'a> {
        "cel" cel: Cel<'a>,
    }

    struct Cel<'a> {
        "expression" expression: Text<'a>,
    }

    struct DeviceTaintRule<'a> {
        "spec" spec: TaintRuleSpec<'a>,
    }

    struct TaintRuleSpec<'a> {
        "deviceSelector" selector: Option<Pairs<'a>>,
        "taint" taint: Taint<'a>,
    }
}

impl DeviceTaintRule<'_> {
    /// With no selector it taints no device, and with an empty one all.
    pub fn taints(&self, driver: &str, pool: &str, device: &str) -> bool {
        let names = [("driver", driver), ("pool", pool), ("device", device)];
        let selects = |it: &Pairs| names.iter().all(|(key, name)| it.text(key).is_none_or(|wanted| wanted == *name));
        self.spec.taint.effect != "None" && self.spec.selector.as_ref().is_some_and(selects)
    }
}
