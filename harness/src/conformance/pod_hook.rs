//! Webhooks for pods: stand-ins for a sidecar injector, a queue and a quota, and the means to steer a pod to a node or keep it off one.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use anyhow::Result;
use axum::{Json, Router, extract::State, routing::post};
use serde_json::{Value, json};
use tokio::task::spawn_blocking;

use super::{queue::HiddenQuota, rival::Rival};
use crate::{
    objects::merged,
    plane::{
        Plane,
        webhooks::{self, Webhooks},
    },
};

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
    pub is_gated: bool,
    pub rival: Option<Arc<Rival>>,
    pub quota: Option<Arc<HiddenQuota>>,
}

type Shared = Arc<Mutex<HashMap<String, Orders>>>;

pub struct PodHook {
    orders: Shared,
    _server: Webhooks,
}

impl PodHook {
    pub fn start(plane: &Plane) -> Result<Self> {
        let orders = Shared::default();
        let routes = Router::new().route("/pods", post(admit)).route("/pods/binding", post(bind));
        let of_app = json!({"objectSelector": {"matchLabels": {"app": "app"}}});
        let hooks = [(LABEL, "pods", of_app), (BINDING_LABEL, "pods/binding", json!({}))];
        let server = Webhooks::start(plane, LABEL, routes.with_state(Arc::clone(&orders)), &hooks)?;
        Ok(Self { orders, _server: server })
    }

    pub fn order(&self, namespace: &str, orders: Orders) {
        self.orders.lock().unwrap().insert(namespace.into(), orders);
    }
}

async fn admit(State(orders): State<Shared>, Json(review): Json<Value>) -> Json<Value> {
    let request = &review["request"];
    let mut pod = request["object"].clone();
    let quota =
        orders.lock().unwrap().get(request["namespace"].as_str().unwrap_or_default()).and_then(|it| it.quota.clone());
    if let Some(quota) = quota
        && !matches!(spawn_blocking(move || quota.admits()).await, Ok(Ok(true)))
    {
        let response =
            json!({"uid": request["uid"], "allowed": false, "status": {"message": "the tenant is over its budget"}});
        return Json(merged(review, json!({"request": null, "response": response})));
    }
    if let Some(orders) = orders.lock().unwrap().get_mut(request["namespace"].as_str().unwrap_or_default()) {
        if let Some(node) = orders.pins.pop() {
            let term = json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]});
            let required = json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}});
            pod = merged(pod, json!({"spec": {"affinity": {"nodeAffinity": required}}}));
        }
        if orders.is_gated {
            pod["spec"]["schedulingGates"] = json!([{"name": "kueue.x-k8s.io/admission"}]);
        }
        if let Some(containers) = pod["spec"]["containers"].as_array_mut().filter(|_| orders.sidecar_millicpus > 0) {
            let cpu = json!({"cpu": format!("{}m", orders.sidecar_millicpus)});
            containers.push(json!({"name": "proxy", "image": "proxy", "resources": {"requests": cpu, "limits": cpu}}));
        }
    }
    webhooks::allow(review, &pod)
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
