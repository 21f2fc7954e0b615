//! A stand-in for an API server with many nodes and pods. Only the first request of each kind reaches it.

use std::net::TcpListener;

use anyhow::Result;
use axum::{
    Router,
    body::Bytes,
    extract::RawQuery,
    routing::{get, post},
};
use serde_json::json;
use tokio::runtime::Runtime;

use crate::fixtures;

pub struct Mock {
    pub url: String,
    _runtime: Runtime,
}

pub fn list(kind: &str, items: impl Iterator<Item = String>) -> String {
    let items = items.collect::<Vec<_>>().join(",");
    format!(r#"{{"apiVersion":"v1","kind":"{kind}List","metadata":{{"resourceVersion":"1"}},"items":[{items}]}}"#)
}

impl Mock {
    pub fn start(nodes: usize, pods: usize) -> Result<Self> {
        let serve = |list: String| {
            let list = Bytes::from(list);
            get(async move |RawQuery(query): RawQuery| match query.is_some_and(|query| query.contains("watch=true")) {
                true => std::future::pending().await,
                false => list,
            })
        };
        let resource = |(name, kind)| json!({"name": name, "singularName": "", "kind": kind, "namespaced": kind == "Pod", "verbs": ["list"]});
        let discovery = json!({"kind": "APIResourceList", "groupVersion": "v1", "resources": ([("nodes", "Node"), ("pods", "Pod")].map(resource))});
        let allowed = json!({"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "metadata": {}, "spec": {}, "status": {"allowed": true}});
        let routes = Router::new()
            .route("/api/v1", get(discovery.to_string()))
            .route(
                "/apis/authorization.k8s.io/v1/subjectaccessreviews",
                post(async move |_: Bytes| allowed.to_string()),
            )
            .route("/api/v1/nodes", serve(list("Node", fixtures::nodes(&fixtures::node().to_string(), nodes))))
            .route("/api/v1/pods", serve(list("Pod", fixtures::pods(&fixtures::pod().to_string(), pods))));
        let listener = TcpListener::bind("127.0.0.1:0")?;
        listener.set_nonblocking(true)?;
        let (url, runtime) = (format!("http://{}", listener.local_addr()?), Runtime::new()?);
        runtime.spawn(async { axum::serve(tokio::net::TcpListener::from_std(listener)?, routes).await });
        Ok(Self { url, _runtime: runtime })
    }
}
