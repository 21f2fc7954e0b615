//! Which resources are accelerators, and which only look like it.

use super::{Workload, requests};
use crate::{finding::shown, pattern::any_matches, settings::Gpu};

/// Devices that a node advertises, so that they can be counted.
const DEVICES: &[&str] = &[
    "nvidia.com/gpu",
    "nvidia.com/gpu.shared",
    "nvidia.com/mig-*",
    "amd.com/gpu",
    "amd.com/*px_nps*",
    "gpu.intel.com/i915",
    "gpu.intel.com/xe",
    "habana.ai/gaudi",
    "aws.amazon.com/neuron*",
    "google.com/tpu",
    "huawei.com/Ascend*",
    "huawei.com/npu-core",
    "cambricon.com/mlu*",
    "cambricon.com/vmlu",
    "hygon.com/dcu*",
    "hygon.com/hcunum",
    "metax-tech.com/gpu",
    "metax-tech.com/sgpu",
    "enflame.com/gcu",
    "enflame.com/drs-gcu",
    "kunlunxin.com/xpu",
    "kunlunxin.com/vxpu",
    "mthreads.com/gpu",
    "mthreads.com/vgpu",
    "iluvatar.ai/*-vgpu",
    "iluvatar.com/gpu",
    "birentech.com/gpu",
    "vastaitech.com/va",
    "volcano.sh/gpu-number",
    "volcano.sh/vgpu-number",
    "koordinator.sh/gpu",
    "koordinator.sh/gpu-core",
    "koordinator.sh/gpu-memory*",
    "koordinator.sh/gpu-shared",
    "aliyun.com/gpu-mem",
    "furiosa.ai/rngd",
    "c600.graphcore.ai/ipu",
];

/// Devices, or slices of one, that DRA or a scheduler extension hands out. Nodes need not advertise them.
const SLICES: &[&str] = &[
    "nvidia.com/gpumem*",
    "nvidia.com/gpucores",
    "amd.com/gpumem",
    "amd.com/gpucores",
    "huawei.com/Ascend*-memory",
    "cambricon.com/mlu.smlu.*",
    "hygon.com/*cumem",
    "hygon.com/*cucores",
    "metax-tech.com/vcore",
    "metax-tech.com/vmemory",
    "enflame.com/gcu-memory",
    "enflame.com/gcu-core",
    "kunlunxin.com/vxpu-memory",
    "mthreads.com/sgpu-*",
    "volcano.sh/gpu-memory",
    "volcano.sh/vgpu-memory",
    "volcano.sh/vgpu-cores",
    "deviceclass.resource.kubernetes.io/*",
];

/// Extended resources that never run out, or that are only bookkeeping.
const PLENTIFUL: &[&str] = &[
    "devices.kubevirt.io/kvm",
    "devices.kubevirt.io/tun",
    "devices.kubevirt.io/vhost-net",
    "gpu.intel.com/*_monitoring",
    "nvidia.com/priority",
    "aliyun.com/gpu-count",
];

/// Pod annotations with which Run:ai and KAI hand out part of a GPU.
const FRACTION_ANNOTATIONS: [&str; 2] = ["gpu-fraction", "gpu-memory"];

/// What [`accelerator`] calls a device that comes through `resourceClaims`.
pub const DRA_DEVICE: &str = "DRA device";

/// The annotation with which the pod asks for part of a GPU.
pub fn fraction(workload: &Workload) -> Option<&'static str> {
    FRACTION_ANNOTATIONS.into_iter().find(|name| workload.template.annotations.get(name).is_some())
}

pub fn is_slice(resource: &str) -> bool {
    resource.contains('/') && any_matches(SLICES, resource)
}

/// Whether `resource` is an extended resource that one pod can keep from another.
pub fn is_scarce(resource: &str) -> bool {
    resource.contains('/') && !any_matches(PLENTIFUL, resource)
}

/// Whether the default scheduler's count of `resource` on a node means anything.
pub fn is_countable(resource: &str) -> bool {
    !is_slice(resource) && resource != "nvidia.com/priority"
}

/// GPUs passed through to a VM go by their model, such as `nvidia.com/GA106_RTX_A2000_12GB`.
fn is_passthrough(resource: &str) -> bool {
    resource.strip_prefix("nvidia.com/").is_some_and(|model| model.starts_with(|c: char| c.is_ascii_uppercase()))
}

/// What makes the pod an accelerator workload, if anything does, in words for a message.
pub fn accelerator(workload: &Workload, settings: &Gpu) -> Option<String> {
    let pod = &workload.pod;
    let counts = |name: &&str| {
        let known = name.contains('/') && (any_matches(DEVICES, name) || is_slice(name) || is_passthrough(name));
        (known || any_matches(&settings.extra_resources, name)) && !any_matches(&settings.ignore_resources, name)
    };
    let claim = (settings.resource_claims && !pod.resource_claims.is_empty()).then(|| DRA_DEVICE.into());
    let fraction = fraction(workload).filter(|name| !any_matches(&settings.ignore_resources, name)).map(String::from);
    requests::named(pod)
        .into_iter()
        .filter(|name| requests::request(pod, name) > 0)
        .find(counts)
        .map(|name| shown(name).to_string())
        .or(claim)
        .or(fraction)
}
