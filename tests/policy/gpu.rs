use crate::support::*;

fn adaptive(count: usize) -> World {
    gpus(count).lookups(&ALL_LOOKUPS).adaptive()
}

fn dra(replicas: i64) -> Value {
    app(replicas).pod(json!({"resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": "one"}]}))
}

#[wasm_bindgen_test(unsupported = test)]
fn accelerators_are_told_from_look_alikes() {
    let is_accelerator =
        |name: &str, amount| nodes(0).lookups(&[]).create(&app(1).needs(name, amount)).strategy() == "Recreate";
    let accelerators = "nvidia.com/gpu nvidia.com/gpu.shared nvidia.com/mig-1g.5gb nvidia.com/GA106_RTX_A2000_12GB \
        nvidia.com/gpumem amd.com/gpu amd.com/cpx_nps4 gpu.intel.com/i915 habana.ai/gaudi aws.amazon.com/neuroncore \
        google.com/tpu huawei.com/Ascend910B volcano.sh/vgpu-number iluvatar.ai/BI-V150-vgpu aliyun.com/gpu-mem";
    for name in accelerators.split_whitespace() {
        assert!(is_accelerator(name, "1") && !is_accelerator(name, "0"), "{name}");
    }
    let others = "nvidia.com/hostdev nvidia.com/mlnxnics nvidia.com/priority rdma/hca vpc.amazonaws.com/efa \
        gpu.intel.com/i915_monitoring aliyun.com/gpu-count devices.kubevirt.io/kvm hugepages-2Mi koordinator.sh/rdma";
    for name in others.split_whitespace() {
        assert!(!is_accelerator(name, "1"), "{name}");
    }
}

#[wasm_bindgen_test(unsupported = test)]
#[rustfmt::skip]
fn recreate_frees_the_device() {
    let in_init = app(1).pod(json!({"initContainers": [{"resources": {"limits": {GPU: 1}}}]}));
    let fraction = app(1).spec(json!({"template": {"metadata": {"annotations": {"gpu-fraction": "0.5"}}}}));
    let set = |gpu: Value| gpus(2).each_has("example.com/fpga", "1").set(json!({"gpu": gpu}));
    check_strategies([
        ("one replica", gpus(1), gpu(1), "Recreate", "nvidia.com/gpu"),
        ("several replicas all go down", gpus(3), gpu(3), "Recreate", "Adaptive"),
        ("in an init container", gpus(1), in_init, "Recreate", ""),
        ("a Run:ai fraction", gpus(1), fraction, "Recreate", "gpu-fraction"),
        ("a DRA claim", gpus(1), dra(1), "Recreate", "DRA device"),
        ("a DRA claim that is no accelerator", set(json!({"resourceClaims": false})), dra(1), "25%/0", ""),
        ("an extra resource", set(json!({"extraResources": ["example.com/*"]})), app(1).needs("example.com/fpga", "1"), "Recreate", ""),
        ("an ignored one is still exclusive", set(json!({"ignoreResources": [GPU]})), gpu(1), "25%/25%", "add Pod"),
        ("the author's maxUnavailable frees a device", gpus(3), gpu(3).strategy(rolling(1, 1)), "1/1", ""),
        ("one that resolves to zero does not", gpus(3), gpu(3).strategy(rolling(1, "30%")), "Recreate", ""),
        ("the default's one of four is no choice", gpus(4), gpu(4), "Recreate", ""),
        ("the author's stop-first", gpus(1), gpu(1).strategy(rolling(0, "25%")), "0/25%", ""),
        ("too few devices only warns", gpus(1), gpu(3), "Recreate", "can hold 1 of 3"),
        ("so does a pool at zero", gpus(0), gpu(1), "Recreate", "[gpu-shortage]"),
        ("with the rule off, surge is not forced instead", set(json!({"mode": false})), gpu(1), "25%/25%", ""),
    ]);
    assert_eq!(gpus(3).create(&gpu(3)).spread(), "");
}

#[wasm_bindgen_test(unsupported = test)]
#[rustfmt::skip]
fn adaptive_surges_only_where_that_is_known_to_fit() {
    let tenant = |patch: Value| [merged(other_pod(&gpu(1), 1), patch)];
    let annotated = gpu(3).annotated("rollout-guard/gpu-strategy", "Adaptive");
    check_strategies([
        ("a free device", adaptive(4), gpu(3), "25%/0", ""),
        ("a free device for a single replica", adaptive(2), gpu(1), "25%/0", ""),
        ("none free", adaptive(3), gpu(3), "0/1", "free 1 nvidia.com/gpu on one node"),
        ("none free for a single replica", adaptive(1), gpu(1), "Recreate", ""),
        ("a tenant has the spare", adaptive(2).with(tenant(json!({}))), gpu(1), "Recreate", ""),
        ("it is about to give that back", adaptive(2).with(tenant(json!({"metadata": {"deletionTimestamp": "x"}}))), gpu(1), "25%/25%", "terminating"),
        ("it has finished", adaptive(2).with(tenant(json!({"status": {"phase": "Succeeded"}}))), gpu(1), "25%/0", ""),
        ("the spare's node lacks the CPU", adaptive(3).node(2, allocatable("cpu", "1")), gpu(2).needs("cpu", "2"), "0/1", ""),
        ("a quota leaves none", adaptive(4).with([quota("requests.nvidia.com/gpu", "3", "0")]), gpu(3), "0/1", "quota team"),
        ("the author's surge overruns a quota", adaptive(4).with([quota("pods", "3", "0")]), gpu(3).strategy(rolling(1, 1)), "0/1", ""),
        ("a volume for one node", adaptive(2).with([claim("ReadWriteOnce")]), gpu(1).claim(), "Recreate", ""),
        ("without the Pod lookup", gpus(9), annotated.clone(), "25%/25%", "add Pod to cluster.lookups"),
        ("DRA devices that are not looked up", adaptive(9), dra(2), "25%/25%", "add ResourceSlice"),
        ("an autoscaler adds one", adaptive(0).set(json!({"cluster": {"elastic": true}})), gpu(1), "25%/0", ""),
        ("overrides are off", gpus(3).set(json!({"allowOverrides": false})), annotated, "Recreate", "allowOverrides"),
    ]);
}
