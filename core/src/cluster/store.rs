//! A cluster's objects in memory. They come and go one by one, so that a watch can keep them current.

use std::{borrow::Cow, collections::BTreeMap, sync::Arc};

use super::{Cluster, Effort, Fetch, Found, Visit, pod_store::PodStore};
use crate::{
    api::{self, CONFIG_MAP, FIRST_MINOR_WITH_SLEEP, HOSTNAME_LABEL, Kind, NODE, NODE_POOL, Node, POD, ZONE_LABEL},
    capacity::pods::index::{PodIndex, PodText},
    json::{self, Cursor, Unreadable},
    predicates::{id, taints},
};

self_cell::self_cell!(
    struct StoredNode {
        owner: Arc<str>,
        #[covariant]
        dependent: Node,
    }
);

/// The objects of one cluster. A kind that it was never told of is not looked up.
#[derive(Default)]
pub struct Store {
    /// All objects but the pods, as JSON by kind, namespace and name.
    objects: BTreeMap<&'static str, BTreeMap<String, BTreeMap<String, Arc<str>>>>,
    nodes: BTreeMap<String, StoredNode>,
    pods: PodStore,
    hidden: Vec<Kind>,
    /// The minor version of Kubernetes that the API server has at least.
    least_minor: Option<u32>,
}

impl Store {
    /// From now on it has all objects of `kind`, though there may be none.
    pub fn know(&mut self, kind: Kind) {
        self.objects.entry(kind.name).or_default();
    }

    /// Whether it has all objects of `kind`.
    pub fn knows(&self, kind: Kind) -> bool {
        self.objects.contains_key(kind.name)
    }

    /// The cluster may have objects of `kind` that it cannot be told of. No change is then made on the strength of them.
    pub fn hide(&mut self, kind: Kind) {
        self.hidden.push(kind);
    }

    /// The kinds that were hidden.
    pub fn hidden(&self) -> &[Kind] {
        &self.hidden
    }

    /// Notes a kubelet's version, such as `v1.34.3`. No kubelet is newer than its API server.
    pub fn note_kubelet_version(&mut self, version: &str) {
        let minor = version.strip_prefix("v1.").and_then(|rest| rest.split('.').next()?.parse().ok());
        self.least_minor = self.least_minor.max(minor);
    }

    /// Whether the cluster is new enough for a `preStop` sleep. `None` if no node has shown its version.
    pub fn accepts_sleep(&self) -> Option<bool> {
        self.least_minor.map(|minor| minor >= FIRST_MINOR_WITH_SLEEP)
    }

    /// Adds an object, or replaces the one of that name. Only the fields that the planner reads are kept. Returns
    /// whether any of those has changed.
    pub fn apply(&mut self, kind: Kind, json: &str) -> Result<bool, Unreadable> {
        let part =
            |key| Cursor::at(json, &["metadata", key]).and_then(|mut it| it.text()).unwrap_or_default().to_string();
        let (namespace, name, mut text) =
            (if kind.namespaced { part("namespace") } else { String::new() }, part("name"), String::new());
        keep(&mut Cursor::new(json), kind.masks, &mut text).ok_or_else(|| Unreadable::new("", "it is not JSON"))?;
        if kind == POD {
            self.know(POD);
            return self.pods.apply(&namespace, &name, &text);
        }
        let text: Arc<str> = text.into();
        if self.text(kind, &namespace, &name) == Some(&text) {
            return Ok(false);
        }
        self.delete(kind, &namespace, &name);
        if kind == NODE {
            self.nodes.insert(name.clone(), StoredNode::try_new(Arc::clone(&text), |text| read_node(text))?);
        } else {
            check(kind, &text)?;
        }
        self.objects.entry(kind.name).or_default().entry(namespace).or_default().insert(name, text);
        Ok(true)
    }

    /// `namespace` is empty for a cluster-scoped kind.
    pub fn delete(&mut self, kind: Kind, namespace: &str, name: &str) {
        if let Some(objects) = self.objects.get_mut(kind.name).and_then(|all| all.get_mut(namespace)) {
            objects.remove(name);
        }
        if kind == NODE {
            self.nodes.remove(name);
        } else if kind == POD {
            self.pods.delete(namespace, name);
        }
    }

    /// Deletes the objects of `kind` whose namespace and name `keeps` refuses.
    pub fn retain(&mut self, kind: Kind, keeps: impl Fn(&str, &str) -> bool) {
        let namespaces = self.objects.get(kind.name).into_iter().flatten();
        let others =
            namespaces.flat_map(|(namespace, objects)| objects.keys().map(move |name| (&**namespace, &**name)));
        let all = others.chain((kind == POD).then(|| self.pods.names()).into_iter().flatten());
        let gone = all.filter(|(namespace, name)| !keeps(namespace, name));
        for (namespace, name) in Vec::from_iter(gone.map(|(namespace, name)| (namespace.to_owned(), name.to_owned()))) {
            self.delete(kind, &namespace, &name);
        }
    }

    /// The JSON of each object in one namespace, or in all.
    pub fn objects(&self, kind: Kind, namespace: Option<&str>) -> Vec<Cow<'_, str>> {
        if kind != POD {
            return self.texts(kind, namespace).map(|(_, text)| text.into()).collect();
        }
        let pods = self.pods.names().filter(|(own, _)| namespace.is_none_or(|wanted| wanted == *own));
        pods.filter_map(|(namespace, name)| self.object(POD, namespace, name)).collect()
    }

    /// The JSON of one object.
    pub fn object(&self, kind: Kind, namespace: &str, name: &str) -> Option<Cow<'_, str>> {
        match kind == POD {
            true => self.pods.json(namespace, name).map(Cow::Owned),
            false => self.text(kind, namespace, name).map(Cow::Borrowed),
        }
    }

    /// The names of the pods in a namespace that start with `prefix`.
    pub fn pod_names_from<'s>(&'s self, namespace: &str, prefix: &'s str) -> impl Iterator<Item = &'s str> + use<'s> {
        self.pods.names_from(namespace, prefix)
    }

    /// The name and the JSON of each object in one namespace, or in all. Pods have no text of their own to lend.
    pub(crate) fn texts(&self, kind: Kind, namespace: Option<&str>) -> impl Iterator<Item = (&str, &str)> {
        let all = self.objects.get(kind.name);
        let one = all.zip(namespace).and_then(|(all, namespace)| all.get(namespace));
        let each = all.filter(|_| namespace.is_none()).into_iter().flat_map(BTreeMap::values);
        each.chain(one).flatten().map(|(name, text)| (&**name, &**text))
    }

    /// The JSON of one object that is no pod.
    pub(crate) fn text(&self, kind: Kind, namespace: &str, name: &str) -> Option<&str> {
        Some(self.objects.get(kind.name)?.get(namespace)?.get(name)?)
    }
}

/// A store as one Deployment will find it.
pub struct Snapshot<'s> {
    /// What is there now.
    pub store: &'s Store,
    /// The objects of a kind that will be applied to the Deployment's namespace first, as JSON by name.
    pub applied: &'s dyn Fn(Kind) -> BTreeMap<&'s str, &'s str>,
}

impl<'s> Snapshot<'s> {
    /// With nothing applied first.
    pub fn of(store: &'s Store) -> Self {
        Self { store, applied: &|_| BTreeMap::new() }
    }

    /// Those of `kinds` that it can answer for.
    pub(crate) fn fetch(&self, kinds: &[Kind], max_nodes_for_pods: usize) -> Fetch {
        // Looking for an autoscaler takes a pass over all nodes.
        let is_idle = |kind| [NODE_POOL, CONFIG_MAP].contains(&kind) && self.store.texts(kind, None).next().is_none();
        let kinds = kinds.iter().copied().filter(|kind| self.store.knows(kind) && !is_idle(kind)).collect();
        Fetch { kinds, hidden: Vec::new(), max_nodes_for_pods, effort: Effort::Most }
    }
}

impl Cluster for Snapshot<'_> {
    fn list(&self, kind: Kind, namespace: Option<&str>) -> Found<Vec<&str>> {
        let applied = (self.applied)(kind);
        let others = self.store.texts(kind, namespace).filter(|(name, _)| !applied.contains_key(name));
        Ok(others.map(|(_, object)| object).chain(applied.values().copied()).collect())
    }

    fn get(&self, kind: Kind, namespace: Option<&str>, name: &str) -> Found<Option<&str>> {
        Ok(self.store.text(kind, namespace.unwrap_or_default(), name))
    }

    fn nodes<'c>(&'c self, visit: Visit<'_, 'c>) -> Found<usize> {
        let _ = self.store.nodes.values().map(StoredNode::borrow_dependent).try_for_each(visit);
        Ok(0)
    }

    fn has_more_nodes_than(&self, count: usize) -> Found<bool> {
        Ok(self.store.nodes.len() > count)
    }

    /// Where that is not known, the command still reports the delay. `fix` asks the store before it writes one.
    fn accepts_sleep(&self) -> Found<bool> {
        Ok(self.store.accepts_sleep().unwrap_or(true))
    }

    fn pending_pods(&self) -> Found<Vec<PodText<'_>>> {
        Ok(self.store.pods.on_node(id("")))
    }

    fn pods(&self) -> Found<&dyn PodIndex> {
        Ok(&self.store.pods)
    }
}

/// Reads the object now, so that a bad field is named here rather than taken for a failed lookup later.
fn check(kind: Kind, object: &str) -> Result<(), Unreadable> {
    match kind.name {
        "HorizontalPodAutoscaler" => json::read::<api::Autoscaler>(object).map(drop),
        "Deployment" | "MutatingWebhookConfiguration" | "ValidatingWebhookConfiguration" => Ok(()),
        "StatefulSet" => json::read::<api::Deployment>(object).map(drop),
        "Service" => json::read::<api::Service>(object).map(drop),
        "PodDisruptionBudget" => json::read::<api::Budget>(object).map(drop),
        "PersistentVolumeClaim" => json::read::<api::Claim>(object).map(drop),
        "ResourceQuota" => json::read::<api::Quota>(object).map(drop),
        "LimitRange" => json::read::<api::LimitRange>(object).map(drop),
        "RuntimeClass" => json::read::<api::RuntimeClass>(object).map(drop),
        "Namespace" => json::read::<api::Namespace>(object).map(drop),
        "PriorityClass" => json::read::<api::PriorityClass>(object).map(drop),
        "PersistentVolume" => json::read::<api::PersistentVolume>(object).map(drop),
        "NodePool" => json::read::<api::NodePool>(object).map(drop),
        "ConfigMap" => json::read::<api::ConfigMap>(object).map(drop),
        "ResourceClaimTemplate" => json::read::<api::ClaimTemplate>(object).map(drop),
        "ResourceClaim" => json::read::<api::ResourceClaim>(object).map(drop),
        "ResourceSlice" => json::read::<api::ResourceSlice>(object).map(drop),
        "CSINode" => json::read::<api::CsiNode>(object).map(drop),
        "DeviceTaintRule" => json::read::<api::DeviceTaintRule>(object).map(drop),
        _ => json::read::<api::DeviceClass>(object).map(drop),
    }
}

/// Arranges the node so that a pass over all of them touches little memory, which is what its time depends on.
fn read_node(text: &str) -> Result<Node<'_>, Unreadable> {
    let mut node: Node = json::read(text)?;
    node.status.conditions.retain(|condition| taints::taint_for(condition).is_some());
    // Labels are searched from the end.
    node.metadata.labels.0.sort_by_key(|(key, _)| *key == HOSTNAME_LABEL || *key == ZONE_LABEL);
    Ok(node)
}

/// Copies the value at the cursor, with only the fields under `paths`. That is far quicker than through a tree.
fn keep(cursor: &mut Cursor, paths: &[&str], out: &mut String) -> Option<()> {
    let separate = |out: &mut String| out.extend((!out.ends_with(['[', '{'])).then_some(','));
    if cursor.eat(b'[') {
        out.push('[');
        while !cursor.eat(b']') {
            separate(out);
            keep(cursor, paths, out)?;
            cursor.eat(b',');
        }
        out.push(']');
    } else if cursor.eat(b'{') {
        out.push('{');
        while let Some(key) = cursor.key()? {
            let below: Vec<&str> =
                paths.iter().filter_map(|path| path.strip_prefix(&*key)?.strip_prefix('.')).collect();
            let is_whole = paths.contains(&&*key);
            if is_whole || !below.is_empty() {
                separate(out);
                out.extend(["\"", &key, "\":"]);
            }
            match (is_whole, &below[..]) {
                (true, _) => out.push_str(cursor.skip()?),
                (false, []) => drop(cursor.skip()?),
                (false, below) => keep(cursor, below, out)?,
            }
        }
        out.push('}');
    } else {
        out.push_str(cursor.skip()?);
    }
    Some(())
}
