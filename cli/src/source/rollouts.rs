//! The objects to explain from: a live cluster's, read as they are needed, or a saved one's.

use std::{
    cell::{OnceCell, RefCell},
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
    sync::Arc,
};

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::jiff::Timestamp;
use parking_lot::{RwLock, RwLockReadGuard};
use rollout_guard_core::{DEPLOYMENT, Kind, NODE, POD, Store};
use serde_json::Value;

use super::{
    cluster::{self, REPLICA_SET, SNAPSHOT, WEBHOOK_CONFIGURATIONS},
    live::{Filter, Live},
    object::{controller, items, latest_time, name, namespace, text},
    rollout::{Clock, Rollout},
};

/// Objects, by the name of their owner or of what they are about.
pub type ByName = BTreeMap<String, Vec<Value>>;

pub struct Source {
    origin: Origin,
    /// `None` for all.
    namespace: Option<String>,
    /// What room depends on. It can be large, and most causes do not need it.
    surroundings: OnceCell<Arc<RwLock<Surroundings>>>,
    /// The Events of each namespace that several rollouts were read from, once they are needed.
    pub(super) events: RefCell<BTreeMap<String, OnceCell<ByName>>>,
    unseen: RefCell<BTreeSet<String>>,
}

enum Origin {
    Live(Box<Live>),
    /// By kind and namespace; with the latest time that any object mentions.
    Saved(BTreeMap<(String, String), Vec<Value>>, i64),
}

#[derive(Default)]
pub struct Surroundings {
    pub cluster: Store,
    /// The kinds that decide most about room, and of which some objects are not known.
    pub lacks: Vec<&'static str>,
}

impl Source {
    /// `namespace` is `None` for all.
    pub fn of_live(live: Live, namespace: Option<String>) -> Self {
        Self {
            origin: Origin::Live(Box::new(live)),
            namespace,
            surroundings: OnceCell::new(),
            events: RefCell::default(),
            unseen: RefCell::default(),
        }
    }

    pub fn of_watched(live: Live, surroundings: &Arc<RwLock<Surroundings>>) -> Self {
        Self { surroundings: Arc::clone(surroundings).into(), ..Self::of_live(live, None) }
    }

    pub fn of_files(files: &[PathBuf], wanted: Option<String>) -> Result<Self> {
        let (mut latest, mut objects) = (0, BTreeMap::<_, Vec<_>>::new());
        let cluster = cluster::saved(files, &mut |_, object| {
            latest = latest.max(latest_time(object));
            let kind = text(&object["kind"]);
            for listed in items(&object["listed"]).iter().filter(|_| kind == SNAPSHOT) {
                objects.entry((text(listed).to_owned(), String::new())).or_default();
            }
            let is_in_scope = wanted.as_deref().is_none_or(|it| it == namespace(object));
            if WEBHOOK_CONFIGURATIONS.iter().any(|configuration| configuration.name == kind) {
                objects.entry((kind.to_owned(), String::new())).or_default().push(object.clone());
            } else if is_in_scope && ["Deployment", "ReplicaSet", "Pod", "Event", "Service"].contains(&kind) {
                objects.entry((kind.to_owned(), namespace(object).to_owned())).or_default().push(object.clone());
            }
        })?;
        let lacks = Vec::from_iter([NODE, POD].into_iter().filter(|kind| !cluster.knows(kind)).map(|it| it.plural));
        let unseen = RefCell::new(lacks.iter().map(|it| (*it).to_owned()).collect());
        let surroundings = Arc::new(RwLock::new(Surroundings { cluster, lacks })).into();
        Ok(Self {
            origin: Origin::Saved(objects, latest),
            namespace: wanted,
            surroundings,
            events: RefCell::default(),
            unseen,
        })
    }

    pub fn live(&self) -> Option<&Live> {
        if let Origin::Live(live) = &self.origin { Some(live) } else { None }
    }

    /// The one named `wanted`, or all. That there is no such name or namespace is an error.
    pub fn deployments(&self, wanted: Option<&str>) -> Result<Vec<Value>> {
        let scope = self.namespace.as_deref();
        let found: Vec<Value> = match (&self.origin, wanted) {
            (Origin::Live(live), Some(wanted)) => {
                Vec::from_iter(live.get(&Live::path("apps/v1", scope, "deployments")?, wanted)?)
            }
            (Origin::Live(live), None) => live.all("apps/v1", scope, "deployments", Filter::default())?,
            (Origin::Saved(objects, _), _) => {
                let all = objects.iter().filter(|((kind, _), _)| kind == "Deployment").flat_map(|(_, list)| list);
                all.filter(|it| wanted.is_none_or(|wanted| name(it) == wanted)).cloned().collect()
            }
        };
        if found.is_empty() {
            self.live().zip(scope).map(|(live, scope)| live.require_namespace(scope)).transpose()?;
            let place = scope.map(|it| format!(" in namespace {it:?}")).unwrap_or_default();
            match wanted {
                Some(wanted) => bail!("there is no Deployment {wanted:?}{place}"),
                None => ensure!(
                    self.live().is_some(),
                    "--cluster holds no Deployment{place}; save it with `rollout-guard snapshot`"
                ),
            }
        }
        Ok(found)
    }

    /// Those of one namespace.
    pub fn neighbours(&self, place: &str) -> Result<Vec<Value>> {
        let mut all = Vec::new();
        self.each(DEPLOYMENT, place, Filter::default(), &mut |it| all.push(it.clone()))?;
        Ok(all)
    }

    pub fn rollout(&self, deployment: Value) -> Result<Rollout> {
        self.of_one_namespace(&[deployment])?.pop().context("it has no rollout")
    }

    /// With two lists for each namespace, however many it has. Those that lack room are read again once the nodes and
    /// other pods have been, which adds up only if they have stood still.
    pub fn rollouts(&self, mut deployments: Vec<Value>) -> Result<Vec<Rollout>> {
        deployments.sort_by(|a, b| namespace(a).cmp(namespace(b)));
        let read = || -> Result<Vec<Rollout>> {
            let groups = deployments.chunk_by(|a, b| namespace(a) == namespace(b)).map(|it| self.of_one_namespace(it));
            Ok(groups.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
        };
        let mut rollouts = read()?;
        if self.live().is_some() && self.surroundings.get().is_none() && rollouts.iter().any(Rollout::may_lack_room) {
            drop(self.surroundings()?);
            rollouts.iter_mut().zip(read()?).for_each(|(it, again)| it.has_moved = it.places() != again.places());
        }
        Ok(rollouts)
    }

    fn of_one_namespace(&self, deployments: &[Value]) -> Result<Vec<Rollout>> {
        let clock = match &self.origin {
            Origin::Saved(_, latest) => Clock { now: *latest, is_exact: false },
            Origin::Live(_) => Clock { now: Timestamp::now().as_second(), is_exact: true },
        };
        let [first, others @ ..] = deployments else { return Ok(Vec::new()) };
        let labels = first["spec"]["selector"]["matchLabels"].as_object().into_iter().flatten();
        let labels = labels.map(|(key, value)| format!("{key}={}", text(value))).collect::<Vec<_>>().join(",");
        let (place, filter) = (namespace(first), Filter { labels: others.is_empty().then_some(&labels), fields: None });
        if !others.is_empty() {
            self.events.borrow_mut().entry(place.into()).or_default();
        }
        let owned = |kind, owner_kind: &str, owners: &mut dyn Iterator<Item = &Value>| -> Result<Option<ByName>> {
            let uids: BTreeMap<_, _> = owners.map(|it| (name(it), &it["metadata"]["uid"])).collect();
            let is_wanted = |it: &&Value| it["kind"] == owner_kind && uids.get(text(&it["name"])) == Some(&&it["uid"]);
            let mut found = ByName::new();
            let is_seen = self.each(kind, place, filter, &mut |object| {
                if let Some(owner) = controller(object).filter(is_wanted) {
                    found.entry(text(&owner["name"]).into()).or_default().push(object.clone());
                }
            })?;
            Ok(is_seen.then_some(found))
        };
        let sets = owned(REPLICA_SET, DEPLOYMENT.name, &mut deployments.iter())?;
        let pods = owned(POD, REPLICA_SET.name, &mut sets.iter().flat_map(ByName::values).flatten())?;
        let (mut pods, mut sets) = (pods.filter(|_| sets.is_some()), sets.unwrap_or_default());
        let rollout = |deployment: &Value| {
            let sets = sets.remove(name(deployment)).unwrap_or_default();
            let pods = pods.as_mut().map(|all| sets.iter().filter_map(|set| all.remove(name(set))).flatten().collect());
            Rollout::new(deployment.clone(), sets, pods, clock)
        };
        Ok(deployments.iter().map(rollout).collect())
    }

    /// `place` is empty for a cluster-scoped kind. Returns whether the kind can be seen. A saved cluster heeds no filter.
    pub fn each(&self, kind: Kind, place: &str, filter: Filter, see: &mut dyn FnMut(&Value)) -> Result<bool> {
        let is_seen = match &self.origin {
            Origin::Live(live) => {
                let path = Live::path(kind.api_version, Some(place).filter(|place| !place.is_empty()), kind.plural)?;
                Live::if_allowed(live.list_matching(&path, kind.plural, filter, &mut |it| see(&it)))?.is_some()
            }
            Origin::Saved(objects, _) => {
                objects.get(&(kind.name.into(), place.into())).into_iter().flatten().for_each(see);
                objects.range((kind.name.into(), String::new())..).next().is_some_and(|((it, _), _)| it == kind.name)
            }
        };
        self.note_unseen(kind.plural, !is_seen);
        Ok(is_seen)
    }

    pub fn note_unseen(&self, what: &str, is_unseen: bool) {
        self.unseen.borrow_mut().extend(is_unseen.then(|| what.into()));
    }

    pub fn surroundings(&self) -> Result<RwLockReadGuard<'_, Surroundings>> {
        let live = match (self.surroundings.get(), self.live()) {
            (Some(known), _) => return Ok(known.read()),
            (None, Some(live)) => live,
            (None, None) => bail!("the saved cluster was not read"),
        };
        let (cluster, hidden) = cluster::live(live, cluster::room_kinds(), self.namespace.as_deref())?;
        let elsewhere = |kind| if cluster.knows(kind) { " of other namespaces" } else { "" };
        self.unseen.borrow_mut().extend(hidden.iter().map(|kind| format!("{}{}", kind.plural, elsewhere(kind))));
        let lacks = hidden.iter().filter(|kind| [NODE, POD].contains(kind)).map(|it| it.plural).collect();
        Ok(self.surroundings.get_or_init(|| Arc::new(Surroundings { cluster, lacks }.into())).read())
    }

    /// Runs `ask` as if these pods, each a namespace and a name, had gone.
    pub fn without<T>(&self, pods: &[(String, String)], ask: impl FnOnce() -> T) -> T {
        let Some(shared) = self.surroundings.get() else { return ask() };
        let take = |(place, name): &(String, String)| {
            let store = &mut shared.write().cluster;
            let json = store.object(POD, place, name)?.to_owned();
            store.delete(POD, place, name);
            let mut pod: Value = json.parse().ok()?;
            pod["metadata"]["name"] = name.as_str().into();
            Some(pod.to_string())
        };
        let (taken, answer) = (Vec::from_iter(pods.iter().filter_map(take)), ask());
        taken.iter().for_each(|pod| drop(shared.write().cluster.apply(POD, pod)));
        answer
    }

    /// What was needed, and could not be read.
    pub fn unseen(&self) -> Vec<String> {
        self.unseen.borrow().iter().cloned().collect()
    }
}
