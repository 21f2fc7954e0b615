//! Webhooks for pods: a stand-in for a sidecar injector, and the means to steer a pod to a node or keep it off one.

use std::{
    collections::HashMap,
    net::TcpListener,
    sync::{Arc, Mutex},
};

use anyhow::Result;
use axum::{Json, Router, extract::State, routing::post};
use axum_server::{
    accept::NoDelayAcceptor,
    tls_rustls::{RustlsAcceptor, RustlsConfig},
};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tokio::{runtime::Runtime, task::spawn_blocking};

use super::rival::Rival;
use crate::{objects::merged, plane::Plane};

/// The label of the namespaces that it sees.
pub const LABEL: &str = "pod-hook";
/// And of those whose pods' bindings it sees too.
pub const BINDING_LABEL: &str = "binding-hook";

/// What is done to the pods that a controller creates in one namespace.
#[derive(Default)]
pub struct Orders {
    /// The next pods go to these nodes. The scheduler still places them, as it must to allocate their devices.
    pub pins: Vec<String>,
    pub sidecar_millicpus: i64,
    pub rival: Option<Arc<Rival>>,
}

type Shared = Arc<Mutex<HashMap<String, Orders>>>;

pub struct PodHook {
    orders: Shared,
    _runtime: Runtime,
}

impl PodHook {
    pub fn start(plane: &Plane) -> Result<Self> {
        let (orders, listener) = (Shared::default(), TcpListener::bind("127.0.0.1:0")?);
        listener.set_nonblocking(true)?;
        let url = format!("https://{}", listener.local_addr()?);
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let [certificate, key] = ["tls.crt", "tls.key"].map(|name| plane.credentials.file(name));
        let tls = RustlsAcceptor::new(runtime.block_on(RustlsConfig::from_pem_file(certificate, key))?);
        let routes = Router::new().route("/pods", post(admit)).route("/pods/binding", post(bind));
        let routes = routes.with_state(Arc::clone(&orders)).into_make_service();
        runtime.spawn(async {
            axum_server::from_tcp(listener)?.acceptor(tls.acceptor(NoDelayAcceptor)).serve(routes).await
        });
        let authority = BASE64_STANDARD.encode(&plane.credentials.authority);
        let webhook = |resource: &str, label: &str, object_labels: Value| {
            json!({
                "name": format!("{label}.rollout-guard.test"),
                "admissionReviewVersions": ["v1"],
                "sideEffects": "NoneOnDryRun",
                "timeoutSeconds": 30,
                "clientConfig": {"url": format!("{url}/{resource}"), "caBundle": authority},
                "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": [resource], "operations": ["CREATE"]}],
                "namespaceSelector": {"matchLabels": {label: "on"}},
                "objectSelector": {"matchLabels": object_labels},
            })
        };
        plane.api.create(&json!({
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": "MutatingWebhookConfiguration",
            "metadata": {"name": LABEL},
            "webhooks": [webhook("pods", LABEL, json!({"app": "app"})), webhook("pods/binding", BINDING_LABEL, json!({}))],
        }))?;
        Ok(Self { orders, _runtime: runtime })
    }

    pub fn order(&self, namespace: &str, orders: Orders) {
        self.orders.lock().unwrap().insert(namespace.into(), orders);
    }
}

async fn admit(State(orders): State<Shared>, Json(mut review): Json<Value>) -> Json<Value> {
    let request = review["request"].take();
    let mut pod = request["object"].clone();
    if let Some(orders) = orders.lock().unwrap().get_mut(request["namespace"].as_str().unwrap_or_default()) {
        if let Some(node) = orders.pins.pop() {
            let term = json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]});
            let required = json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}});
            pod = merged(pod, json!({"spec": {"affinity": {"nodeAffinity": required}}}));
        }
        if let Some(containers) = pod["spec"]["containers"].as_array_mut().filter(|_| orders.sidecar_millicpus > 0) {
            let cpu = json!({"cpu": format!("{}m", orders.sidecar_millicpus)});
            containers.push(json!({"name": "proxy", "image": "proxy", "resources": {"requests": cpu, "limits": cpu}}));
        }
    }
    let patch = BASE64_STANDARD.encode(json_patch::diff(&request["object"], &pod).to_string());
    review["response"] = json!({"uid": request["uid"], "allowed": true, "patchType": "JSONPatch", "patch": patch});
    Json(review)
}

/// The scheduler tries again after a refusal.
async fn bind(State(orders): State<Shared>, Json(mut review): Json<Value>) -> Json<Value> {
    let request = review["request"].take();
    let rival =
        orders.lock().unwrap().get(request["namespace"].as_str().unwrap_or_default()).and_then(|it| it.rival.clone());
    let node = request["object"]["target"]["name"].as_str().unwrap_or_default().to_owned();
    let must_wait = spawn_blocking(move || rival.map_or(Ok(false), |rival| rival.goes_first(&node))).await;
    review["response"] = json!({"uid": request["uid"], "allowed": matches!(must_wait, Ok(Ok(false)))});
    Json(review)
}
