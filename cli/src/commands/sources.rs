//! Opens what the options of `check`, `fix` and `replay` name.

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use rollout_guard_core::{DEPLOYMENT, NODE, POD, Store};
use serde_json::Value;

use crate::{
    arguments::Sources,
    source::{
        cluster,
        connection::Connection,
        input::{Contents, Deployment, Source, documents},
        live::Live,
        policy::Policy,
        repository::{Rendering, Repository},
    },
    terminal::say,
};

pub struct Opened {
    pub policy: Policy,
    pub store: Store,
    /// Of manifests that name none.
    pub namespace: String,
    live: Option<Live>,
}

impl Sources {
    pub fn connection(&self) -> Connection {
        Connection { kubeconfig: self.kubeconfig.clone(), context: self.context.clone() }
    }

    pub fn open(&self) -> Result<Opened> {
        let live = self.live.then(|| Live::connect(&self.connection())).transpose()?;
        let policy = Policy::load(live.as_ref().filter(|_| self.installed), self.settings.as_deref())?;
        let namespace: String =
            self.namespace.as_deref().or(live.as_ref().map(Live::namespace)).unwrap_or("default").into();
        let Some(live) = live else { return Ok(Opened { policy, store: self.saved()?, namespace, live }) };
        // They could be taken for the installed policy's.
        say(&format!("settings: {}", policy.origin));
        let (mut store, hidden) = cluster::live(&live, cluster::kinds(), None)?;
        ensure!(store.knows(NODE), "cannot list nodes: it is forbidden to you; leave out --live, or pass --cluster");
        for kind in hidden {
            if kind == DEPLOYMENT
                && Live::if_allowed(cluster::list(&live, kind, Some(&namespace), &mut store))?.is_some()
            {
                continue;
            }
            store.hide(kind);
            say(&format!("warning: you may not list {} in all namespaces, so they count as unknown", kind.plural));
        }
        Ok(Opened { policy, store, namespace, live: Some(live) })
    }

    fn saved(&self) -> Result<Store> {
        if self.cluster.is_empty() {
            let mut store = Store::default();
            [NODE, POD].into_iter().for_each(|kind| store.hide(kind));
            return Ok(store);
        }
        let mut mistaken = None;
        let is_manifest = |object: &Value| object["kind"] == "Deployment" && !cluster::is_stored(object);
        let mut see = |file: &str, object: &Value| _ = is_manifest(object).then(|| mistaken = Some(file.to_owned()));
        let store = cluster::saved(&self.cluster, &mut see)?;
        if let Some(file) = mistaken.filter(|_| self.paths.is_empty()) {
            bail!("{file} holds Deployments but was read as part of --cluster; give PATH before that option");
        }
        ensure!(store.knows(NODE), "--cluster holds no Node; save it with `rollout-guard snapshot`");
        Ok(store)
    }

    /// `--cluster` takes all the words that follow it. Gives those that are plainly manifests back to `PATH`.
    pub fn reclaim_paths(&mut self) {
        let is_manifest = |path: &mut PathBuf| {
            let mut kinds = Vec::new();
            if let Some(source) =
                path.is_file().then(|| Source::read(path).ok()).flatten().filter(|it| it.text.contains("Deployment"))
            {
                documents(&source.text, &mut |_, mut found| kinds.extend(found.value.get_mut("kind").map(Value::take)));
            }
            path.is_dir()
                || path.as_os_str() == "-"
                || (kinds.contains(&"Deployment".into()) && !kinds.contains(&"Node".into()))
        };
        if self.paths.is_empty() && !self.cluster.is_empty() {
            self.paths = self.cluster.extract_if(1.., is_manifest).collect();
        }
    }
}

impl Opened {
    /// What the given paths hold, or with `--live` and no path, the Deployments in the cluster.
    pub fn contents(&self, sources: &Sources, rendering: Option<Rendering>) -> Result<Contents> {
        let Some(live) = self.live.as_ref().filter(|_| sources.paths.is_empty()) else {
            return Ok(Repository::scan(&sources.paths, &sources.exclude).contents(&self.namespace, rendering));
        };
        let (mut deployments, scope) = (Vec::new(), sources.namespace.as_deref());
        live.list(&Live::path("apps/v1", scope, "deployments")?, "deployments", &mut |mut object| {
            (object["apiVersion"], object["kind"]) = ("apps/v1".into(), "Deployment".into());
            deployments.push(Deployment::new(&object, &self.namespace, None));
        })?;
        scope.filter(|_| deployments.is_empty()).map(|it| live.require_namespace(it)).transpose()?;
        Ok(Contents { deployments, ..Contents::default() })
    }
}
