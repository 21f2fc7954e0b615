//! Claims, quotas and the like among the manifests. They will be in the cluster by the time the Deployments are.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    path::{Path, PathBuf},
};

use anyhow::Result;
use rayon::prelude::*;
use rollout_guard::offline::Snapshot;
use serde_json::Value;

use crate::{
    cluster::Cluster,
    input::{Deployment, Setting},
};

/// Of the core group, and namespaced. Each counts if the snapshot has a place for it.
const KINDS: [&str; 3] = ["PersistentVolumeClaim", "ResourceQuota", "LimitRange"];

pub struct Companion {
    kind: &'static str,
    namespace: String,
    name: String,
    /// Pruned.
    json: String,
    home: PathBuf,
    /// It is only for the Deployments from this folder, whose namespace may be another in the end.
    pub scope: Option<PathBuf>,
}

impl Companion {
    /// `None` for an object of another kind. The error says why one does not count.
    pub fn of(mut object: Value, setting: Setting) -> Result<Option<Self>, String> {
        let mut kinds = Snapshot::kinds().map(|(kind, _)| kind).filter(|kind| KINDS.contains(kind));
        let kind = kinds.find(|kind| object["kind"] == *kind && object["apiVersion"] == "v1");
        let (Some(kind), Some(name)) = (kind, object["metadata"]["name"].as_str().map(String::from)) else {
            return Ok(None);
        };
        // A whole claim has access modes, so this is a patch.
        if kind == "PersistentVolumeClaim" && object["spec"]["accessModes"].is_null() {
            return Ok(None);
        }
        let own = object["metadata"]["namespace"].as_str().filter(|it| !it.is_empty());
        let scope = setting.listed_by.filter(|_| own.is_none()).map(Path::to_owned);
        let namespace = own.unwrap_or(setting.namespace).to_owned();
        object["metadata"]["namespace"] = namespace.as_str().into();
        Snapshot::prune(kind, &mut object);
        let json = object.to_string();
        let readable = Snapshot::default().add(kind, std::iter::once(&*json));
        readable.map_err(|(_, bad)| format!("{kind} {name}: {}", bad.message))?;
        Ok(Some(Self { kind, namespace, name, json, home: setting.home.into(), scope }))
    }

    /// The cluster's object of the same name once this one is applied. What is in use stays in use.
    fn applied_to(&self, stored: Option<&str>) -> Result<String> {
        let Some(stored) = stored else { return Ok(self.json.clone()) };
        let (mut object, written): (Value, Value) = (serde_json::from_str(stored)?, serde_json::from_str(&self.json)?);
        if let Some(spec) =
            written["spec"].as_object().filter(|_| object["spec"].is_object() || object["spec"].is_null())
        {
            spec.iter().for_each(|(key, value)| object["spec"][key] = value.clone());
            // A quota's status repeats the limits that it had.
            object.get_mut("status").and_then(Value::as_object_mut).map(|status| status.remove("hard"));
        }
        Ok(object.to_string())
    }
}

/// Calls `judge` with the index of each Deployment and the cluster as it will be for that one. The results are in order.
pub fn judge_all<T: Send>(
    cluster: &mut Cluster,
    companions: &[Companion],
    deployments: &[&Deployment],
    judge: impl Fn(usize, &Snapshot) -> T + Sync,
) -> Result<Vec<T>> {
    let mut results = Vec::new();
    for Round { members, companions } in rounds(companions, deployments) {
        let judge_members = |cluster: &Cluster| {
            let snapshot = cluster.snapshot()?;
            Ok(members.par_iter().map(|index| (*index, judge(*index, &snapshot))).collect::<Vec<_>>())
        };
        results.extend(with(cluster, &companions, judge_members)?);
    }
    results.sort_by_key(|(index, _)| *index);
    Ok(results.into_iter().map(|(_, result)| result).collect())
}

/// Calls `work` while `cluster` holds `companions`.
fn with<T>(cluster: &mut Cluster, companions: &[&Companion], work: impl FnOnce(&Cluster) -> Result<T>) -> Result<T> {
    let mut displaced = Vec::new();
    for it in companions {
        let (objects, key) = (cluster.objects_mut(it.kind), format!("{}/{}", it.namespace, it.name));
        let json = it.applied_to(objects.get(&key).map(|(_, json)| &**json))?;
        displaced.push((it.kind, objects.insert(key.clone(), (it.home.display().to_string(), json)), key));
    }
    let result = work(cluster);
    for (kind, stored, key) in displaced {
        match stored {
            Some(stored) => cluster.objects_mut(kind).insert(key, stored),
            None => cluster.objects_mut(kind).remove(&key),
        };
    }
    result
}

/// Deployments, by index, that can share one snapshot, and what goes into it.
#[derive(Default)]
struct Round<'c> {
    members: Vec<usize>,
    companions: Vec<&'c Companion>,
}

/// One round does, unless Deployments of one namespace have different companions, as those of two overlays may.
fn rounds<'c>(companions: &'c [Companion], deployments: &[&Deployment]) -> Vec<Round<'c>> {
    let mut namespaces: HashMap<&str, Namespace> = HashMap::new();
    companions.iter().for_each(|it| namespaces.entry(&it.namespace).or_default().add(it));
    let mut rounds = vec![Round::default()];
    for (index, deployment) in deployments.iter().enumerate() {
        let home = deployment.place.as_ref().map_or(Path::new(""), |place| &place.home);
        let namespace = namespaces.entry(&deployment.namespace).or_default();
        let round = namespace.round_for(home, |round, chosen| {
            rounds.resize_with(rounds.len().max(round + 1), Round::default);
            rounds[round].companions.extend(chosen);
        });
        rounds[round].members.push(index);
    }
    rounds
}

#[derive(Default)]
struct Namespace<'c> {
    by_name: BTreeMap<(&'c str, &'c str), Vec<&'c Companion>>,
    /// Whether what counts depends on where a Deployment is from.
    is_divided: bool,
    rounds_by_home: HashMap<PathBuf, usize>,
    rounds_by_content: HashMap<BTreeSet<(&'c str, &'c str)>, usize>,
}

impl<'c> Namespace<'c> {
    fn add(&mut self, companion: &'c Companion) {
        let namesakes = self.by_name.entry((companion.kind, &companion.name)).or_default();
        self.is_divided |= companion.scope.is_some() || !namesakes.is_empty();
        namesakes.push(companion);
    }

    /// The round of a Deployment from `home`. The first time that a round is given, `fill` gets its companions.
    fn round_for(&mut self, home: &Path, fill: impl FnOnce(usize, Vec<&'c Companion>)) -> usize {
        let home = if self.is_divided { home } else { Path::new("") };
        if let Some(round) = self.rounds_by_home.get(home) {
            return *round;
        }
        let chosen: Vec<_> = self.by_name.values().filter_map(|namesakes| nearest(namesakes, home)).collect();
        let next = self.rounds_by_content.len();
        let round =
            *self.rounds_by_content.entry(chosen.iter().map(|it| (it.kind, &*it.json)).collect()).or_insert(next);
        if round == next {
            fill(round, chosen);
        }
        self.rounds_by_home.insert(home.into(), round);
        round
    }
}

/// Of those that are for a Deployment from `home`, the one that shares most of its path; and of equals the last.
fn nearest<'c>(namesakes: &[&'c Companion], home: &Path) -> Option<&'c Companion> {
    let in_scope = namesakes.iter().filter(|it| it.scope.as_ref().is_none_or(|scope| home.starts_with(scope)));
    in_scope.max_by_key(|it| it.home.iter().zip(home).take_while(|(own, other)| own == other).count()).copied()
}
