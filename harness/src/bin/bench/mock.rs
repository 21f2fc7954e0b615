//! A stand-in for the API server of a large cluster. Only the first list of each kind reaches it.

use std::{collections::BTreeMap, net::TcpListener};

use anyhow::Result;
use axum::{
    Router,
    body::Bytes,
    extract::RawQuery,
    http::StatusCode,
    routing::{get, post},
};
use harness::{api, host::Grants, project};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::cluster::Cluster;

pub struct Mock {
    pub url: String,
    _runtime: Runtime,
}

impl Mock {
    pub fn start(cluster: Cluster) -> Result<Self> {
        let allowed = json!({"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "metadata": {}, "spec": {}, "status": {"allowed": true}});
        let reviews = post(async move |_: Bytes| allowed.to_string());
        let mut routes = Router::new().route("/apis/authorization.k8s.io/v1/subjectaccessreviews", reviews);
        let mut discovery: BTreeMap<String, Vec<Value>> = BTreeMap::new();
        let grants: Grants = serde_json::from_value(project::object(&project::path("metadata.yml"))?)?;
        for grant in grants.context_aware_resources.into_iter().filter(|it| cluster.serves(&it.kind)) {
            let (path, kind) = (api::collection(&grant.api_version, &grant.kind, None), grant.kind);
            let resource = json!({"name": api::plural(&kind), "singularName": "", "kind": kind, "namespaced": kind == "Pod", "verbs": ["list"]});
            discovery.entry(grant.api_version).or_default().push(resource);
            routes = routes.route(&format!("{path}/{{name}}"), get(Cluster::get(&kind)?.to_string()));
            let list = async move |RawQuery(query): RawQuery| match query.is_some_and(|it| it.contains("watch=true")) {
                true => std::future::pending().await,
                false => cluster.list(&kind, &|object| object.to_string()),
            };
            routes = routes.route(&path, get(list));
        }
        for (version, resources) in discovery {
            let path = format!("/{}/{version}", if version.contains('/') { "apis" } else { "api" });
            let list = json!({"kind": "APIResourceList", "groupVersion": version, "resources": resources});
            routes = routes.route(&path, get(list.to_string()));
        }
        let routes = routes.fallback(async || (StatusCode::NOT_FOUND, "404 page not found\n"));
        let listener = TcpListener::bind("127.0.0.1:0")?;
        listener.set_nonblocking(true)?;
        let (url, runtime) = (format!("http://{}", listener.local_addr()?), Runtime::new()?);
        runtime.spawn(async { axum::serve(tokio::net::TcpListener::from_std(listener)?, routes).await });
        Ok(Self { url, _runtime: runtime })
    }
}
