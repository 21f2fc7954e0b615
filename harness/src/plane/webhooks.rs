//! Mutating webhooks that a test answers itself.

use std::net::TcpListener;

use anyhow::Result;
use axum::{Json, Router, routing::post};
use axum_server::{
    accept::NoDelayAcceptor,
    tls_rustls::{RustlsAcceptor, RustlsConfig},
};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use super::Plane;
use crate::objects::merged;

/// Serves until it is dropped.
pub struct Webhooks {
    _runtime: Runtime,
}

impl Webhooks {
    /// Each of `hooks` is a namespace label, a resource, which is also its route, and a patch of its configuration.
    /// The API server calls configurations in the order of their names.
    pub fn start(plane: &Plane, name: &str, routes: Router, hooks: &[(&str, &str, Value)]) -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        listener.set_nonblocking(true)?;
        let url = format!("https://{}", listener.local_addr()?);
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let [certificate, key] = ["tls.crt", "tls.key"].map(|name| plane.credentials.file(name));
        let tls = RustlsAcceptor::new(runtime.block_on(RustlsConfig::from_pem_file(certificate, key))?);
        runtime.spawn(async {
            let server = axum_server::from_tcp(listener)?.acceptor(tls.acceptor(NoDelayAcceptor));
            server.serve(routes.into_make_service()).await
        });
        let authority = BASE64_STANDARD.encode(&plane.credentials.authority);
        let webhook = |(label, resource, patch): &(&str, &str, Value)| {
            let operations = if *resource == "deployments" { json!(["CREATE", "UPDATE"]) } else { json!(["CREATE"]) };
            let usual = json!({
                "name": format!("{label}.rollout-guard.test"),
                "admissionReviewVersions": ["v1"],
                "sideEffects": "NoneOnDryRun",
                "timeoutSeconds": 30,
                "clientConfig": {"url": format!("{url}/{resource}"), "caBundle": authority},
                "rules": [{"apiGroups": ["*"], "apiVersions": ["v1"], "resources": [resource], "operations": operations}],
                "namespaceSelector": {"matchLabels": {*label: "on"}},
            });
            merged(usual, patch.clone())
        };
        plane.api.create(&json!({
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": "MutatingWebhookConfiguration",
            "metadata": {"name": name},
            "webhooks": Vec::from_iter(hooks.iter().map(webhook)),
        }))?;
        Ok(Self { _runtime: runtime })
    }

    /// After every policy, it moves the image to a mirror and adds a pull secret, in namespaces labelled `mirror`.
    pub fn mirror(plane: &Plane) -> Result<Self> {
        let rewrite = async |Json(review): Json<Value>| {
            let secret = json!({"spec": {"template": {"spec": {"imagePullSecrets": [{"name": "mirror"}]}}}});
            let mut object = merged(review["request"]["object"].clone(), secret);
            let image = &mut object["spec"]["template"]["spec"]["containers"][0]["image"];
            *image = image.as_str().and_then(|it| it.rsplit('/').next()).map(|it| format!("mirror.test/{it}")).into();
            allow(review, &object)
        };
        let routes = Router::new().route("/deployments", post(rewrite));
        Self::start(plane, "zz-mirror", routes, &[("mirror", "deployments", json!({}))])
    }

    /// It gives every write this strategy, in namespaces labelled `stubborn`.
    pub fn stubborn(plane: &Plane, strategy: Value) -> Result<Self> {
        let rewrite = async move |Json(review): Json<Value>| {
            let object = merged(review["request"]["object"].clone(), json!({"spec": {"strategy": strategy}}));
            allow(review, &object)
        };
        let routes = Router::new().route("/deployments", post(rewrite));
        Self::start(plane, "zz-stubborn", routes, &[("stubborn", "deployments", json!({}))])
    }
}

/// The answer that turns the reviewed object into `object`.
pub fn allow(mut review: Value, object: &Value) -> Json<Value> {
    let request = review["request"].take();
    let patch = BASE64_STANDARD.encode(json_patch::diff(&request["object"], object).to_string());
    review["response"] = json!({"uid": request["uid"], "allowed": true, "patchType": "JSONPatch", "patch": patch});
    Json(review)
}
