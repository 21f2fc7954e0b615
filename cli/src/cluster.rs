//! The cluster to judge against: saved, live or none.

use std::{collections::BTreeMap, path::PathBuf};

use anyhow::{Result, anyhow, ensure};
use rollout_guard::offline::{self, Resource, Snapshot};
use serde_json::Value;

use crate::{
    arguments::{Rendering, Sources},
    input::{self, Contents, Deployment, Problem, Source, documents},
    live::{Filter, Live},
    repository::Repository,
    terminal::say,
};

/// One kind's objects by namespace and name: where each came from, and its pruned JSON.
type OfKind = BTreeMap<String, (String, String)>;
/// For each kind that is known.
type Objects = BTreeMap<&'static str, OfKind>;

/// The kinds that a snapshot holds.
pub fn resources() -> impl Iterator<Item = Resource> {
    offline::resources().filter(|it| it.kind != "Deployment")
}

pub struct Cluster {
    objects: Objects,
    live: Option<Live>,
    /// Of manifests that name none.
    pub namespace: String,
}

impl Cluster {
    pub fn load(sources: &Sources) -> Result<Self> {
        let live = sources.live.then(|| Live::connect(&sources.connection())).transpose()?;
        let namespace = sources.namespace.as_deref().or(live.as_ref().map(Live::namespace)).unwrap_or("default").into();
        let mut objects = Objects::new();
        if let Some(live) = &live {
            for resource in resources() {
                match read_live(live, resource, None) {
                    Err(error) if resource.kind != "Node" && Live::is_forbidden(&error) => {
                        let plural = resource.plural;
                        say(&format!("warning: you may not list {plural} in all namespaces, so they count as unknown"));
                    }
                    found => drop(objects.insert(resource.kind, found?)),
                }
            }
        } else if !sources.cluster.is_empty() {
            objects = read_saved(sources)?;
        }
        Ok(Self { objects, live, namespace })
    }

    /// As much of `live` as the user may list, and the kinds of which that is not all. Of those it has what is in
    /// `namespace`, if that much is allowed.
    pub fn as_far_as_allowed(live: &Live, namespace: Option<&str>) -> Result<(Self, Vec<Resource>)> {
        let (mut objects, mut hidden) = (Objects::new(), Vec::new());
        for resource in resources() {
            let mut found = Live::if_allowed(read_live(live, resource, None))?;
            if found.is_none() {
                if resource.namespaced && resource.only_name.is_none() && namespace.is_some() {
                    found = Live::if_allowed(read_live(live, resource, namespace))?;
                }
                // Of these two, those of other namespaces matter too.
                let is_whole = found.is_some() && !matches!(resource.kind, "Pod" | "ResourceClaim");
                hidden.extend((!is_whole).then_some(resource));
            }
            objects.extend(found.map(|found| (resource.kind, found)));
        }
        Ok((Self { objects, live: None, namespace: "default".into() }, hidden))
    }

    /// The cluster in `files`. `see` gets each of their objects, whole.
    pub fn saved(files: &[PathBuf], see: &mut dyn FnMut(&Value)) -> Result<Self> {
        let mut objects = Objects::new();
        for source in input::sources(files) {
            add_saved(&source?, &mut objects, see)?;
        }
        Ok(Self { objects, live: None, namespace: "default".into() })
    }

    pub fn snapshot(&self) -> Result<Snapshot<'_>> {
        let mut snapshot = Snapshot::default();
        for (kind, objects) in &self.objects {
            snapshot.add(kind, objects.values().map(|(_, json)| &**json)).map_err(|(index, bad)| {
                let (name, origin) =
                    objects.iter().nth(index).map(|(name, (origin, _))| (&**name, &**origin)).unwrap_or_default();
                anyhow!("{origin}: {kind} {}: {}", name.trim_start_matches('/'), bad.message)
            })?;
        }
        Ok(snapshot)
    }

    /// The known objects of `kind`, as JSON.
    pub fn objects(&self, kind: &str) -> Option<impl Iterator<Item = &str>> {
        Some(self.objects.get(kind)?.values().map(|(_, json)| &**json))
    }

    pub fn object(&self, kind: &str, namespace: &str, name: &str) -> Option<&str> {
        Some(&self.objects.get(kind)?.get(&format!("{namespace}/{name}"))?.1)
    }

    /// By namespace and name. From now on `kind` counts as known.
    pub fn objects_mut(&mut self, kind: &'static str) -> &mut OfKind {
        self.objects.entry(kind).or_default()
    }

    pub fn deployments(&self, sources: &Sources) -> Result<(Vec<Deployment>, Vec<Problem>)> {
        self.contents(sources, &Rendering::default()).map(|it| (it.deployments, it.problems))
    }

    /// What the given paths hold, or with `--live` and no path, the Deployments in the cluster.
    pub fn contents(&self, sources: &Sources, rendering: &Rendering) -> Result<Contents> {
        let Some(live) = self.live.as_ref().filter(|_| sources.paths.is_empty()) else {
            return Ok(Repository::survey(sources).contents(&self.namespace, rendering));
        };
        let mut deployments = Vec::new();
        let scope = sources.namespace.as_deref().map(Live::namespace_path).transpose()?.unwrap_or_default();
        live.list(&format!("/apis/apps/v1{scope}/deployments"), "deployments", &mut |mut object| {
            (object["apiVersion"], object["kind"]) = ("apps/v1".into(), "Deployment".into());
            deployments.push(Deployment::new(&object, &self.namespace, None));
        })?;
        if let Some(namespace) = sources.namespace.as_deref().filter(|_| deployments.is_empty()) {
            live.require_namespace(namespace)?;
        }
        Ok(Contents { deployments, ..Contents::default() })
    }
}

/// `--cluster` takes all the words that follow it. Gives those that are plainly manifests back to `PATH`.
pub fn reclaim_paths(sources: &mut Sources) {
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
    if sources.paths.is_empty() && !sources.cluster.is_empty() {
        sources.paths = sources.cluster.extract_if(1.., is_manifest).collect();
    }
}

fn entry(kind: &str, mut object: Value, origin: String) -> (String, (String, String)) {
    let text = |key: &str| object["metadata"][key].as_str().unwrap_or_default();
    // An object without a name is still one of its own.
    let key = format!("{}/{}", text("namespace"), if text("name").is_empty() { &origin } else { text("name") });
    Snapshot::prune(kind, &mut object);
    (key, (origin, object.to_string()))
}

fn read_live(live: &Live, resource: Resource, namespace: Option<&str>) -> Result<OfKind> {
    let Resource { kind, api_version, plural, field_selector, .. } = resource;
    let (path, mut found) = (Live::path(api_version, namespace, plural)?, OfKind::new());
    let filter = Filter { fields: field_selector, labels: None };
    match live.list_matching(&path, plural, filter, &mut |it| found.extend([entry(kind, it, "the cluster".into())])) {
        Err(error) if !(resource.optional && Live::is_not_found(&error)) => Err(error),
        _ => Ok(found),
    }
}

fn is_of(object: &Value, resource: &Resource) -> bool {
    object["kind"] == resource.kind
        && object["apiVersion"].as_str().is_none_or(|version| version == resource.api_version)
        && resource.only_name.is_none_or(|name| object["metadata"]["name"] == name)
}

fn read_saved(sources: &Sources) -> Result<Objects> {
    let mut objects = Objects::new();
    for source in input::sources(&sources.cluster) {
        let source = source?;
        let mut count = 0;
        add_saved(&source, &mut objects, &mut |object| count += usize::from(object["kind"] == "Deployment"))?;
        ensure!(
            count == 0 || !sources.paths.is_empty(),
            "{} holds Deployments but was read as part of --cluster; give PATH before that option",
            source.name
        );
    }
    ensure!(
        objects.contains_key("Node"),
        "--cluster holds no Node; save it with `kubectl get nodes,pods,pvc,resourcequota -A -o yaml`"
    );
    Ok(objects)
}

fn add_saved(source: &Source, objects: &mut Objects, see: &mut dyn FnMut(&Value)) -> Result<()> {
    let faults = documents(&source.text, &mut |_, found| {
        see(&found.value);
        if let Some(Resource { kind, .. }) = resources().find(|resource| is_of(&found.value, resource)) {
            let (key, object) = entry(kind, found.value, format!("{}:{}", source.name, found.line));
            objects.entry(kind).or_default().insert(key, object);
        }
    });
    faults.into_iter().next().map_or(Ok(()), |fault| Err(fault.in_file(&source.name).into()))
}
