//! An admission webhook that takes policy-server's configuration file.

use std::{
    collections::{BTreeMap, HashMap},
    net::SocketAddr,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use axum::{Json, Router, extract, http::StatusCode, routing::post};
use axum_server::{
    accept::NoDelayAcceptor,
    tls_rustls::{RustlsAcceptor, RustlsConfig},
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Backend, Grants, Module, Policy};
use crate::{objects::merged, project};

/// As in policy-server, further requests wait, and their time limit starts only with their turn.
const WORKERS: usize = 4;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    module: String,
    policy_mode: Option<String>,
    #[serde(default)]
    allowed_to_mutate: bool,
    timeout_eval_seconds: Option<u64>,
    settings: Option<Value>,
    #[serde(flatten)]
    grants: Grants,
}

pub struct Served {
    policy: Policy,
    only_monitors: bool,
}

type Policies = BTreeMap<String, Served>;

pub fn load(file: &Path, backend: &Arc<dyn Backend>) -> Result<Policies> {
    let mut modules: HashMap<String, Module> = HashMap::new();
    let mut policies = Policies::new();
    for (id, entry) in serde_json::from_value::<BTreeMap<String, Entry>>(project::object(file)?)? {
        if !modules.contains_key(&entry.module) {
            let path = entry.module.strip_prefix("file://").context("only file:// modules are supported")?;
            modules.insert(entry.module.clone(), Module::load(path.as_ref())?);
        }
        let module = modules[&entry.module].clone();
        ensure!(module.metadata.is_some(), "{id}: the module is not annotated");
        let settings = entry.settings.unwrap_or_else(|| json!({}));
        module.check_settings(&settings).context(id.clone())?;
        let policy = Policy {
            id: id.clone(),
            module,
            settings,
            grants: entry.grants,
            backend: Arc::clone(backend),
            may_mutate: entry.allowed_to_mutate,
            timeout_seconds: entry.timeout_eval_seconds.or(Some(2)),
        };
        policies.insert(id, Served { policy, only_monitors: entry.policy_mode.as_deref() == Some("monitor") });
    }
    Ok(policies)
}

/// Serves `POST /validate/ID` and `/audit/ID` until the process ends. `tls` is the certificate and its key.
pub fn serve(address: SocketAddr, tls: Option<(PathBuf, PathBuf)>, policies: Policies) -> Result<()> {
    ensure!(address.ip().is_loopback(), "the development host listens on loopback only");
    let routes = Router::new().route("/{purpose}/{id}", post(validate));
    let routes = routes.with_state(Arc::new(policies)).into_make_service();
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().max_blocking_threads(WORKERS).build()?;
    runtime.block_on(async {
        let server = axum_server::bind(address);
        match tls {
            Some((certificate, key)) => {
                let tls = RustlsAcceptor::new(RustlsConfig::from_pem_file(certificate, key).await?);
                // The default of 10 s drops some of a hundred callers on a busy machine.
                let tls = tls.handshake_timeout(Duration::from_secs(90));
                server.acceptor(tls.acceptor(NoDelayAcceptor)).serve(routes).await
            }
            None => server.acceptor(NoDelayAcceptor).serve(routes).await,
        }
    })?;
    Ok(())
}

async fn validate(
    extract::State(policies): extract::State<Arc<Policies>>,
    extract::Path((purpose, id)): extract::Path<(String, String)>,
    Json(review): Json<Value>,
) -> Result<Json<Value>, StatusCode> {
    let admit = move || {
        let Served { policy, only_monitors } = policies.get(&id)?;
        match &*purpose {
            // An audit gets the verdict as it is, whatever the mode.
            "audit" => Some(Policy { may_mutate: true, ..policy.clone() }.admit(&review)),
            "validate" if *only_monitors => {
                let silenced = json!({"allowed": true, "status": null, "patch": null, "patchType": null});
                Some(merged(policy.admit(&review), silenced))
            }
            "validate" => Some(policy.admit(&review)),
            _ => None,
        }
    };
    let response = tokio::task::spawn_blocking(admit).await.map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
    let response = response.ok_or(StatusCode::NOT_FOUND)?;
    Ok(Json(json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})))
}
