//! The cluster as each Deployment will find it, once the manifests around it have been applied.

use std::{collections::BTreeMap, path::Path};

use anyhow::Result;
use rollout_guard_core::{Kind, Snapshot, Store};

use super::input::{Companion, Deployment};

/// With what it will be in the cluster, as JSON.
type Applied = (Companion, String);

pub struct Surroundings<'d> {
    store: Store,
    /// Where the Deployments of each namespace and name are from.
    homes: BTreeMap<(&'d str, &'d str), Vec<&'d Path>>,
    /// By namespace and kind, and then by name. Two overlays may each have one of a name.
    companions: BTreeMap<(String, &'static str), BTreeMap<String, Vec<Applied>>>,
}

impl<'d> Surroundings<'d> {
    pub fn new(
        mut store: Store,
        companions: Vec<Companion>,
        deployments: impl Iterator<Item = &'d Deployment>,
    ) -> Result<Self> {
        let mut homes: BTreeMap<_, Vec<_>> = BTreeMap::new();
        deployments.for_each(|it| homes.entry((&*it.namespace, &*it.name)).or_default().push(home_of(it)));
        let mut all: BTreeMap<_, BTreeMap<_, Vec<_>>> = BTreeMap::new();
        for it in companions {
            store.know(it.kind);
            let json = it.applied_to(store.object(it.kind, &it.namespace, &it.name).as_deref())?;
            all.entry((it.namespace.clone(), it.kind.name))
                .or_default()
                .entry(it.name.clone())
                .or_default()
                .push((it, json));
        }
        Ok(Self { store, homes, companions: all })
    }

    pub fn of<T>(&self, deployment: &Deployment, judge: impl FnOnce(&Snapshot) -> T) -> T {
        self.with(deployment, &|_| true, judge)
    }

    /// With only the manifests of its own folder, which are sure to be applied wherever it is.
    pub fn beside<T>(&self, deployment: &Deployment, judge: impl FnOnce(&Snapshot) -> T) -> T {
        self.with(deployment, &|it| it.home.parent() == home_of(deployment).parent(), judge)
    }

    fn with<T>(
        &self,
        deployment: &Deployment,
        counts: &dyn Fn(&Companion) -> bool,
        judge: impl FnOnce(&Snapshot) -> T,
    ) -> T {
        let (home, key) = (home_of(deployment), (&*deployment.namespace, &*deployment.name));
        let rivals = self.homes.get(&key).map_or(&[][..], |it| it);
        let is_anothers = |it: &Companion| {
            it.has_target() && rivals.iter().any(|rival| *rival != home && it.nearness(rival) > it.nearness(home))
        };
        let applied = |kind: Kind| {
            let by_name = self.companions.get(&(deployment.namespace.clone(), kind.name)).into_iter().flatten();
            let nearest = by_name.filter_map(|(_, namesakes)| nearest(namesakes, home));
            nearest.filter(|(it, _)| counts(it) && !is_anothers(it)).map(|(it, json)| (&*it.name, &**json)).collect()
        };
        judge(&Snapshot { store: &self.store, applied: &applied })
    }
}

fn home_of(deployment: &Deployment) -> &Path {
    deployment.place.as_ref().map_or(Path::new(""), |place| &place.home)
}

/// Of those that are for a Deployment from `home`, the one that shares most of its path; and of equals the last.
fn nearest<'c>(namesakes: &'c [Applied], home: &Path) -> Option<&'c Applied> {
    let in_scope = namesakes.iter().filter(|(it, _)| it.scope.as_ref().is_none_or(|scope| home.starts_with(scope)));
    in_scope.max_by_key(|(it, _)| it.nearness(home))
}
