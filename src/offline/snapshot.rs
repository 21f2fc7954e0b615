//! A cluster's objects, read once and asked about many times.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::BadField;
use crate::{
    api::{Claim, HOSTNAME_LABEL, Node, Pod, Quota, ZONE_LABEL},
    cluster::{Cluster, Kind, Listed, Visit},
    json::{self, Text},
    scheduling::taints,
};

/// The objects of one cluster. A kind that was never added is unknown, not empty.
#[derive(Default)]
pub struct Snapshot<'a> {
    nodes: Option<Vec<Node<'a>>>,
    pods: Option<Vec<Pod<'a>>>,
    claims: Option<Vec<Claim<'a>>>,
    quotas: Option<Vec<Quota<'a>>>,
}

fn kind_named(name: &str) -> Option<Kind> {
    Kind::ALL.into_iter().find(|kind| kind.name() == name && *kind != Kind::Deployment)
}

impl<'a> Snapshot<'a> {
    /// The core kinds that a snapshot holds, each with its plural.
    pub fn kinds() -> impl Iterator<Item = (&'static str, &'static str)> {
        Kind::ALL.into_iter().filter(|kind| *kind != Kind::Deployment).map(|kind| (kind.name(), kind.names().plural))
    }

    /// Drops the fields of an object of `kind` that the policy never asks for, such as a pod's environment.
    pub fn prune(kind: &str, object: &mut Value) {
        keep(object, kind_named(kind).map(Kind::field_masks).unwrap_or_default());
    }

    /// Adds objects of `kind`, each as JSON. An error comes with the index of the object.
    pub fn add(&mut self, kind: &str, objects: impl Iterator<Item = &'a str>) -> Result<(), (usize, BadField)> {
        match kind_named(kind) {
            Some(Kind::Node) => extend(&mut self.nodes, objects).map(|()| compact(self.nodes.get_or_insert_default())),
            Some(Kind::Pod) => extend(&mut self.pods, objects),
            Some(Kind::Claim) => extend(&mut self.claims, objects),
            Some(Kind::Quota) => extend(&mut self.quotas, objects),
            Some(Kind::Deployment) | None => Ok(()),
        }
    }

    pub(super) fn kinds_among(&self, kinds: &[Kind]) -> Vec<Kind> {
        let is_known = |kind: &Kind| match kind {
            Kind::Node => self.nodes.is_some(),
            Kind::Pod => self.pods.is_some(),
            Kind::Claim => self.claims.is_some(),
            Kind::Quota => self.quotas.is_some(),
            Kind::Deployment => false,
        };
        kinds.iter().copied().filter(is_known).collect()
    }
}

fn extend<'a, T: Deserialize<'a>>(
    list: &mut Option<Vec<T>>,
    objects: impl Iterator<Item = &'a str>,
) -> Result<(), (usize, BadField)> {
    let list = list.get_or_insert_default();
    for (index, object) in objects.enumerate() {
        list.push(json::read(object).map_err(|error| (index, error.into()))?);
    }
    Ok(())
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

fn each<T>(list: Option<&Vec<T>>, visit: Visit<T>) -> Listed {
    let _ = list.into_iter().flatten().try_for_each(visit);
    Ok(0)
}

impl Cluster for Snapshot<'_> {
    fn nodes<'c>(&'c self, visit: Visit<Node<'c>>) -> Listed {
        each(self.nodes.as_ref(), visit)
    }

    fn pods<'c>(&'c self, visit: Visit<Pod<'c>>) -> Listed {
        each(self.pods.as_ref(), visit)
    }

    fn claims<'c>(&'c self, visit: Visit<Claim<'c>>) -> Listed {
        each(self.claims.as_ref(), visit)
    }

    fn quotas<'c>(&'c self, visit: Visit<Quota<'c>>) -> Listed {
        each(self.quotas.as_ref(), visit)
    }
}
