//! The descriptors and the views, against Kubernetes' own types. Karpenter's are not among those.

use k8s_openapi::{
    Resource,
    api::{
        apps::v1 as apps,
        autoscaling::v2 as autoscaling,
        core::v1 as core,
        node::v1 as node,
        rbac::v1 as rbac,
        resource::{v1 as dra, v1beta2 as beta_dra},
        scheduling::v1 as scheduling,
        storage::v1 as storage,
    },
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use wasm_bindgen_test::wasm_bindgen_test;

use super::*;
use crate::json::Paths;

/// The types skip a key that they do not know, and refuse nonsense under one that they do.
fn is_field<R: DeserializeOwned>(path: &str) -> bool {
    let keys: Vec<&str> = path.split('.').collect();
    // Each level is an object or a list of objects: try every combination.
    (0..1_u32 << (keys.len() - 1)).any(|lists| {
        let reads = |leaf: Value| {
            let wrap = |inner, (level, key): (usize, &&str)| match level > 0 && lists >> (level - 1) & 1 == 1 {
                true => json!([{*key: inner}]),
                false => json!({*key: inner}),
            };
            serde_json::from_value::<R>(keys.iter().enumerate().rev().fold(leaf, wrap)).is_ok()
        };
        // `fieldsV1` takes any JSON.
        reads(Value::Null) && (!reads(json!([[[1.5]]])) || path.ends_with("fieldsV1"))
    })
}

fn check<R: Resource + DeserializeOwned, View: Paths>(kind: Kind) {
    assert_eq!((kind.api_version, kind.name, kind.plural), (R::API_VERSION, R::KIND, R::URL_PATH_SEGMENT));
    assert_eq!(kind.namespaced, std::any::type_name::<R::Scope>().contains("Namespace"), "{kind:?}");
    for path in kind.masks.iter().map(|mask| (*mask).to_owned()).chain(View::paths()) {
        assert!(is_field::<R>(&path), "{kind:?} has no field {path}");
    }
}

#[wasm_bindgen_test(unsupported = test)]
fn every_name_mask_and_key_is_kubernetes_own() {
    assert!(!is_field::<core::Node>("spec.taints.keys") && !is_field::<core::Node>("specs.taints"));
    check::<core::Node, Node>(NODE);
    check::<apps::Deployment, Deployment>(DEPLOYMENT);
    check::<core::Pod, Pod>(POD);
    check::<core::PersistentVolumeClaim, Claim>(CLAIM);
    check::<core::ResourceQuota, Quota>(QUOTA);
    check::<core::LimitRange, LimitRange>(LIMIT_RANGE);
    check::<node::RuntimeClass, RuntimeClass>(RUNTIME_CLASS);
    check::<core::Namespace, Namespace>(NAMESPACE);
    check::<scheduling::PriorityClass, PriorityClass>(PRIORITY_CLASS);
    check::<core::PersistentVolume, PersistentVolume>(VOLUME);
    check::<core::ConfigMap, ConfigMap>(CONFIG_MAP);
    check::<dra::ResourceClaimTemplate, ClaimTemplate>(CLAIM_TEMPLATE);
    check::<dra::ResourceClaim, ResourceClaim>(RESOURCE_CLAIM);
    check::<dra::ResourceSlice, ResourceSlice>(RESOURCE_SLICE);
    check::<dra::DeviceClass, DeviceClass>(DEVICE_CLASS);
    // These types are of 1.36, where it is still in beta.
    const BETA_RULE: Kind = &Descriptor { api_version: "resource.k8s.io/v1beta2", ..*TAINT_RULE };
    check::<beta_dra::DeviceTaintRule, DeviceTaintRule>(BETA_RULE);
    check::<storage::CSINode, CsiNode>(CSI_NODE);
    check::<autoscaling::HorizontalPodAutoscaler, Autoscaler>(AUTOSCALER);
    check::<core::Service, Service>(SERVICE);
    check::<k8s_openapi::api::policy::v1::PodDisruptionBudget, Budget>(BUDGET);
    check::<k8s_openapi::api::admissionregistration::v1::ValidatingAdmissionPolicy, Value>(ADMISSION_POLICY);
    check::<rbac::ClusterRole, ClusterRole>(CLUSTER_ROLE);
}

#[wasm_bindgen_test(unsupported = test)]
fn the_quick_reader_and_the_parser_agree_on_a_view() {
    let values = [
        r#"{"nodeName": "a\u002d\"b", "nodeName": "last", "other": [{"x": "}"}], "priority": -3 }"#,
        r#"{"nodeSelector": {"a": "b"}, "nodeSelector": null, "hostNetwork": true, "containers": null}"#,
        r#"{"containers": [ {"resources": {"limits": {"cpu": 1.5, "memory": "1Gi", "x": null}}} , {} ]}"#,
        r#"{"containers": [null]}"#,
        r#"{"containers": {}}"#,
        r#"{"overhead": {"cpu": "much"}}"#,
        r#"{"priority": "high"}"#,
        r#"{"nodeName": 7}"#,
        r#"{"containers": [{"name": "cut"#,
        "[]",
    ];
    for (at, text) in values.into_iter().enumerate() {
        let quick = crate::json::Cursor::new(text).view::<super::PodSpec>();
        assert_eq!(quick.is_some(), at < 3, "{text}");
        assert_eq!(format!("{quick:?}"), format!("{:?}", serde_json::from_str::<super::PodSpec>(text).ok()));
    }
}
