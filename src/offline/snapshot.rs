//! A cluster's objects, read once and asked about many times.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::Value;

use super::{BadField, label_index};
use crate::{
    api::{self, DEPLOYMENT, HOSTNAME_LABEL, KINDS, Kind, NODE, Node, ObjectName, POD, ZONE_LABEL},
    capacity::pod_index::{Listed, PodIndex},
    cluster::{Cluster, Found, Visit},
    json::{self, Cursor, Text, Unreadable, value_at},
    predicates::taints,
};

/// The objects of one cluster. A kind that was never added is unknown, not empty.
#[derive(Default)]
pub struct Snapshot<'a> {
    known: Vec<Kind>,
    nodes: Vec<Node<'a>>,
    pods: Arc<PodIndex<'a>>,
    /// The other kinds' JSON, by kind, namespace and name.
    others: BTreeMap<&'static str, BTreeMap<String, Vec<Named<'a>>>>,
}

type Named<'a> = (Text<'a>, &'a str);

/// A kind that the policy can look up, and what that takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Resource {
    /// As in `cluster.lookups`.
    pub kind: &'static str,
    /// Such as `apps/v1`.
    pub api_version: &'static str,
    /// As in a URL, and in RBAC.
    pub plural: &'static str,
    /// Whether its objects are in namespaces.
    pub namespaced: bool,
    /// The verbs that the policy server needs.
    pub verbs: &'static [&'static str],
    /// The one name that is ever read, where there is only one.
    pub only_name: Option<&'static str>,
    /// What keeps a list to the objects that are read.
    pub field_selector: Option<&'static str>,
    /// A cluster need not serve it, and then has none.
    pub optional: bool,
}

/// Every kind that `cluster.lookups` can name. A [`Snapshot`] holds all but `Deployment`.
pub fn resources() -> impl Iterator<Item = Resource> {
    KINDS.into_iter().map(|kind| Resource {
        kind: kind.name,
        api_version: kind.api_version,
        plural: kind.plural,
        namespaced: kind.namespaced,
        verbs: kind.verbs,
        only_name: kind.only_name,
        field_selector: kind.field_selector,
        optional: kind.optional,
    })
}

fn kind_named(name: &str) -> Option<Kind> {
    KINDS.into_iter().find(|kind| kind.name == name && *kind != DEPLOYMENT)
}

impl<'a> Snapshot<'a> {
    /// The core kinds that a snapshot holds all objects of, each with its plural. [`resources`] has the others too.
    pub fn kinds() -> impl Iterator<Item = (&'static str, &'static str)> {
        resources().filter(|it| it.api_version == "v1" && it.only_name.is_none()).map(|it| (it.kind, it.plural))
    }

    /// Drops the fields of an object of `kind` that the policy never asks for, such as a pod's environment.
    pub fn prune(kind: &str, object: &mut Value) {
        keep(object, kind_named(kind).map_or(&[], |kind| kind.masks));
    }

    /// Adds objects of `kind`, each as JSON. An error comes with the index of the object.
    pub fn add(&mut self, kind: &str, objects: impl Iterator<Item = &'a str>) -> Result<(), (usize, BadField)> {
        let Some(kind) = kind_named(kind) else { return Ok(()) };
        self.known.push(kind);
        if kind == POD {
            return self.add_pods(objects);
        }
        for (index, object) in objects.enumerate() {
            self.add_one(kind, object).map_err(|error| (index, error.into()))?;
        }
        if kind == NODE {
            compact(&mut self.nodes);
        }
        Ok(())
    }

    fn add_pods(&mut self, objects: impl Iterator<Item = &'a str>) -> Result<(), (usize, BadField)> {
        let (mut pods, mut labels) = (self.pods.all().to_vec(), label_index::Builder::default());
        pods.iter().for_each(|listed| labels.add(&listed.read().unwrap_or_default()));
        for (index, object) in objects.enumerate() {
            let pod = json::read(object).map_err(|error| (index, error.into()))?;
            pods.extend(Listed::skim(&mut Cursor::new(object)).inspect(|_| labels.add(&pod)));
        }
        let mut pods = PodIndex::new(pods);
        pods.shortlist = Some(Box::new(labels.finish()));
        self.pods = Arc::new(pods);
        Ok(())
    }

    fn add_one(&mut self, kind: Kind, object: &'a str) -> Result<(), Unreadable> {
        if kind == NODE {
            self.nodes.push(json::read(object)?);
            return Ok(());
        }
        check(kind, object)?;
        let ObjectName { name, namespace } = json::read(value_at(object, &["metadata"]).unwrap_or("{}"))?;
        self.others.entry(kind.name).or_default().entry(namespace.to_string()).or_default().push((name, object));
        Ok(())
    }

    pub(super) fn kinds_among(&self, kinds: &[Kind]) -> Vec<Kind> {
        kinds.iter().copied().filter(|kind| self.known.contains(kind)).collect()
    }

    fn objects(&self, kind: Kind, namespace: Option<&str>) -> Vec<&Named<'a>> {
        let all = self.others.get(kind.name);
        match namespace {
            Some(namespace) => all.and_then(|all| all.get(namespace)).into_iter().flatten().collect(),
            None => all.into_iter().flat_map(BTreeMap::values).flatten().collect(),
        }
    }
}

/// Reads the object now, so that a bad field is named here rather than taken for a failed lookup later.
fn check(kind: Kind, object: &str) -> Result<(), Unreadable> {
    match kind.name {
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
        _ => json::read::<api::DeviceClass>(object).map(drop),
    }
}

/// Arranges nodes so that a pass over them touches little memory, which is what its time depends on.
fn compact<'a>(nodes: &mut [Node<'a>]) {
    let mut texts = BTreeMap::new();
    let mut share = |text: &mut Text<'a>| *text = texts.entry(text.clone()).or_insert_with(|| text.clone()).clone();
    for Node { metadata, status, .. } in nodes {
        status.conditions.retain(|condition| taints::taint_for(condition).is_some());
        status.allocatable.0.iter_mut().for_each(|(resource, _)| share(resource));
        metadata.labels.0.iter_mut().flat_map(|(key, value)| [key, value]).for_each(&mut share);
        // Labels are searched from the end.
        metadata.labels.0.sort_by_key(|(key, _)| *key == HOSTNAME_LABEL || *key == ZONE_LABEL);
    }
}

fn keep(value: &mut Value, paths: &[&str]) {
    if let Some(items) = value.as_array_mut() {
        items.iter_mut().for_each(|item| keep(item, paths));
    } else if let Some(members) = value.as_object_mut() {
        members.retain(|key, _| paths.iter().any(|path| path.split('.').next() == Some(key)));
        for (key, member) in members.iter_mut().filter(|(key, _)| !paths.contains(&key.as_str())) {
            let split = paths.iter().filter_map(|path| path.split_once('.'));
            keep(member, &split.filter(|(head, _)| head == key).map(|(_, rest)| rest).collect::<Vec<_>>());
        }
    }
}

impl Cluster for Snapshot<'_> {
    fn list(&self, kind: Kind, namespace: Option<&str>) -> Found<Vec<&str>> {
        Ok(self.objects(kind, namespace).into_iter().map(|(_, object)| *object).collect())
    }

    fn get(&self, kind: Kind, namespace: Option<&str>, name: &str) -> Found<Option<&str>> {
        let objects = self.others.get(kind.name).and_then(|all| all.get(namespace.unwrap_or_default()));
        Ok(objects.into_iter().flatten().find(|(other, _)| *other == name).map(|(_, object)| *object))
    }

    fn nodes<'c>(&'c self, visit: Visit<'_, 'c>) -> Found<usize> {
        let _ = self.nodes.iter().try_for_each(visit);
        Ok(0)
    }

    fn has_more_nodes_than(&self, count: usize) -> Found<bool> {
        Ok(self.nodes.len() > count)
    }

    fn pods(&self) -> Found<Arc<PodIndex<'_>>> {
        Ok(Arc::clone(&self.pods))
    }

    fn is_at_hand(&self) -> bool {
        true
    }
}
