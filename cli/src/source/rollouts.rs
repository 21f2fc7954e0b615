//! The objects to explain from: a live cluster's, read as they are needed, or a saved one's.

use std::{
    cell::{OnceCell, RefCell},
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
    rc::Rc,
    sync::Arc,
};

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::{
    api::{
        apps::v1::{Deployment, ReplicaSet},
        core::v1::{Event, Node, Pod},
    },
    jiff::Timestamp,
};
use rollout_guard_core::{DEPLOYMENT, EVENT, Kind, NODE, POD, REPLICA_SET, SERVICE, Store, WEBHOOK_CONFIGURATIONS};
use rollout_guard_diagnosis::{Clock, NodeState, Rollout, objects::ObjectExt};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{
    cluster::{self, SNAPSHOT},
    events::Events,
    live::{Filter, Live},
    object::{items, latest_time, name, namespace, text, typed},
};

/// Objects, by the name of the owner that controls them.
type ByOwner<K> = BTreeMap<String, Vec<Arc<K>>>;

/// One reading of a cluster. What it has read once, it does not read again.
pub struct Source {
    origin: Origin,
    /// `None` for all namespaces.
    namespace: Option<String>,
    surroundings: OnceCell<Surroundings>,
    /// The namespaces whose Events are listed whole, as many of their objects are asked about, once they have been.
    events: RefCell<BTreeMap<String, Option<Rc<Events>>>>,
    nodes: RefCell<BTreeMap<String, Option<NodeState>>>,
    unseen: RefCell<BTreeSet<String>>,
}

enum Origin {
    Live(Box<Live>),
    Saved {
        /// By kind and namespace. A kind that has no entry was not saved.
        objects: BTreeMap<(String, String), Vec<Value>>,
        /// The latest time that any object mentions.
        latest: i64,
    },
}

/// What room depends on. It can be large, and most causes do not need it.
pub struct Surroundings {
    pub store: Store,
    /// The kinds that decide most about room, and of which some objects are not known.
    pub lacks: Vec<&'static str>,
}

impl Source {
    fn new(origin: Origin, namespace: Option<String>) -> Self {
        Self {
            origin,
            namespace,
            surroundings: OnceCell::new(),
            events: RefCell::default(),
            nodes: RefCell::default(),
            unseen: RefCell::default(),
        }
    }

    /// `namespace` is `None` for all.
    pub fn of_live(live: Live, namespace: Option<String>) -> Self {
        Self::new(Origin::Live(Box::new(live)), namespace)
    }

    /// `wanted` is the namespace, or `None` for all.
    pub fn of_files(files: &[PathBuf], wanted: Option<String>) -> Result<Self> {
        let mut latest = 0;
        let mut objects = BTreeMap::<_, Vec<_>>::new();
        let mut nodes = BTreeMap::new();
        let store = cluster::saved(files, &mut |_, object| {
            latest = latest.max(latest_time(object));
            let kind = text(&object["kind"]);
            let is_one_of = |kinds: &[Kind]| kinds.iter().any(|kind| kind.has(object));
            let is_in_scope = wanted.as_deref().is_none_or(|wanted| wanted == namespace(object));
            if kind == SNAPSHOT {
                for listed in items(&object["listed"]) {
                    objects.entry((text(listed).to_owned(), String::new())).or_default();
                }
            } else if NODE.has(object) {
                nodes.insert(name(object).to_owned(), typed::<Node>(object).ok().as_ref().map(NodeState::from));
            } else if is_one_of(&WEBHOOK_CONFIGURATIONS) {
                objects.entry((kind.to_owned(), String::new())).or_default().push(object.clone());
            } else if is_in_scope && is_one_of(&[DEPLOYMENT, REPLICA_SET, POD, EVENT, SERVICE]) {
                objects.entry((kind.to_owned(), namespace(object).to_owned())).or_default().push(object.clone());
            }
        })?;
        let lacks = Vec::from_iter([NODE, POD].into_iter().filter(|kind| !store.knows(kind)).map(|kind| kind.plural));
        Ok(Self {
            unseen: RefCell::new(lacks.iter().map(|plural| (*plural).to_owned()).collect()),
            surroundings: Surroundings { store, lacks }.into(),
            nodes: nodes.into(),
            ..Self::new(Origin::Saved { objects, latest }, wanted)
        })
    }

    pub fn live(&self) -> Option<&Live> {
        if let Origin::Live(live) = &self.origin { Some(live) } else { None }
    }

    /// The Deployment named `wanted`, or all. It is an error if there is no such name or namespace.
    pub fn deployments(&self, wanted: Option<&str>) -> Result<Vec<Deployment>> {
        let scope = self.namespace.as_deref();
        let found: Vec<Deployment> = match (&self.origin, wanted) {
            (Origin::Live(live), Some(wanted)) => Vec::from_iter(live.get_typed(DEPLOYMENT, scope, wanted)?),
            (Origin::Live(live), None) => live.all_typed(DEPLOYMENT, scope, Filter::default())?,
            (Origin::Saved { objects, .. }, _) => {
                let all = objects.iter().filter(|((kind, _), _)| kind == DEPLOYMENT.name).flat_map(|(_, list)| list);
                let named = all.filter(|object| wanted.is_none_or(|wanted| name(object) == wanted));
                named.map(typed).collect::<Result<_>>()?
            }
        };
        if found.is_empty() {
            self.live().zip(scope).map(|(live, scope)| live.require_namespace(scope)).transpose()?;
            let place = scope.map(|scope| format!(" in namespace {scope:?}")).unwrap_or_default();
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

    /// Makes two lists for each namespace, however many Deployments it has. If a rollout lacks room, they are made
    /// again after the nodes and the other pods have been read, which adds up only if the rollout has stood still.
    pub fn rollouts(&self, deployments: Vec<Deployment>) -> Result<Vec<Rollout>> {
        let mut deployments = Vec::from_iter(deployments.into_iter().map(Arc::new));
        deployments.sort_by(|one, other| one.namespace_name().cmp(other.namespace_name()));
        let read = || -> Result<Vec<Rollout>> {
            let mut rollouts = Vec::new();
            for neighbours in deployments.chunk_by(|one, other| one.namespace_name() == other.namespace_name()) {
                rollouts.extend(self.rollouts_of_one_namespace(neighbours)?);
            }
            Ok(rollouts)
        };
        let mut rollouts = read()?;
        if self.surroundings.get().is_none() && rollouts.iter().any(Rollout::may_lack_room) {
            self.surroundings()?;
            for (rollout, again) in rollouts.iter_mut().zip(read()?) {
                rollout.has_moved = rollout.places() != again.places();
            }
        }
        Ok(rollouts)
    }

    fn rollouts_of_one_namespace(&self, deployments: &[Arc<Deployment>]) -> Result<Vec<Rollout>> {
        let clock = match &self.origin {
            Origin::Saved { latest, .. } => Clock { now: *latest, is_exact: false },
            Origin::Live(_) => Clock { now: Timestamp::now().as_second(), is_exact: true },
        };
        let [first, others @ ..] = deployments else { return Ok(Vec::new()) };
        let place = first.namespace_name();
        let selector = first.spec.iter().flat_map(|spec| &spec.selector.match_labels).flatten();
        let selector = Vec::from_iter(selector.map(|(key, value)| format!("{key}={value}"))).join(",");
        let filter = Filter { labels: others.is_empty().then_some(&selector), fields: None };
        if !others.is_empty() {
            self.events.borrow_mut().entry(place.into()).or_default();
        }
        let sets = self.list::<ReplicaSet>(REPLICA_SET, place, filter)?.map(|sets| by_owner(sets, deployments));
        let pods = self.list::<Pod>(POD, place, filter)?;
        let mut pods = pods.zip(sets.as_ref()).map(|(pods, sets)| by_owner(pods, sets.values().flatten()));
        let mut sets = sets.unwrap_or_default();
        let rollout = |deployment: &Arc<Deployment>| {
            let sets = sets.remove(deployment.name()).unwrap_or_default();
            let pods =
                pods.as_mut().map(|all| sets.iter().filter_map(|set| all.remove(set.name())).flatten().collect());
            Rollout::new(Arc::clone(deployment), sets, pods, clock)
        };
        Ok(deployments.iter().map(rollout).collect())
    }

    /// The objects of a kind in one namespace, or `None` if the kind cannot be seen.
    pub fn list<K: DeserializeOwned>(&self, kind: Kind, namespace: &str, filter: Filter) -> Result<Option<Vec<K>>> {
        let mut objects = Vec::new();
        let is_seen = self.each(kind, namespace, filter, &mut |object| objects.push(typed(object)))?;
        is_seen.then(|| objects.into_iter().collect()).transpose()
    }

    /// Returns whether the kind can be seen. `namespace` is empty for a cluster-scoped kind. A saved cluster heeds no filter.
    pub fn each(&self, kind: Kind, namespace: &str, filter: Filter, see: &mut dyn FnMut(&Value)) -> Result<bool> {
        let is_seen = match &self.origin {
            Origin::Live(live) => {
                let path = Live::path(kind.api_version, Some(namespace).filter(|name| !name.is_empty()), kind.plural)?;
                Live::if_allowed(live.list_matching(&path, kind.plural, filter, &mut |object| see(&object)))?.is_some()
            }
            Origin::Saved { objects, .. } => {
                objects.get(&(kind.name.into(), namespace.into())).into_iter().flatten().for_each(see);
                let first = objects.range((kind.name.into(), String::new())..).next();
                first.is_some_and(|((saved, _), _)| saved == kind.name)
            }
        };
        if !is_seen {
            self.note_unseen(kind.plural);
        }
        Ok(is_seen)
    }

    /// The Events about one object, the oldest first.
    pub fn events_about(&self, object: &impl ObjectExt) -> Result<Vec<Event>> {
        let namespace = object.namespace_name();
        if self.events.borrow().contains_key(namespace) {
            return Ok(self.all_events(namespace)?.about(object.name()));
        }
        let filter = Filter { fields: Some(&format!("involvedObject.name={}", object.name())), labels: None };
        Ok(Events::new(self.list(EVENT, namespace, filter)?.unwrap_or_default()).about(object.name()))
    }

    /// The Events about each pod that a ReplicaSet has or had.
    pub fn events_of_pods(&self, set: &ReplicaSet) -> Result<Vec<Vec<Event>>> {
        Ok(self.all_events(set.namespace_name())?.about_each(&format!("{}-", set.name())))
    }

    fn all_events(&self, namespace: &str) -> Result<Rc<Events>> {
        if let Some(Some(events)) = self.events.borrow().get(namespace) {
            return Ok(Rc::clone(events));
        }
        let events = Rc::new(Events::new(self.list(EVENT, namespace, Filter::default())?.unwrap_or_default()));
        self.events.borrow_mut().insert(namespace.into(), Some(Rc::clone(&events)));
        Ok(events)
    }

    /// `None` if the node does not exist or may not be read.
    pub fn node_state(&self, name: &str) -> Result<Option<NodeState>> {
        if let Some(known) = self.nodes.borrow().get(name) {
            return Ok(known.clone());
        }
        let Some(live) = self.live() else { return Ok(None) };
        let node = Live::if_allowed(live.get_typed::<Node>(NODE, None, name))?;
        if node.is_none() {
            self.note_unseen(NODE.plural);
        }
        let state = node.flatten().as_ref().map(NodeState::from);
        self.nodes.borrow_mut().insert(name.into(), state.clone());
        Ok(state)
    }

    pub fn surroundings(&self) -> Result<&Surroundings> {
        if let Some(known) = self.surroundings.get() {
            return Ok(known);
        }
        let live = self.live().context("the saved cluster was not read")?;
        let (store, hidden) = cluster::live(live, cluster::room_kinds(), self.namespace.as_deref())?;
        for kind in &hidden {
            let elsewhere = if store.knows(kind) { " of other namespaces" } else { "" };
            self.note_unseen(&format!("{}{elsewhere}", kind.plural));
        }
        let lacks = hidden.iter().filter(|kind| [NODE, POD].contains(kind)).map(|kind| kind.plural).collect();
        Ok(self.surroundings.get_or_init(|| Surroundings { store, lacks }))
    }

    pub fn note_unseen(&self, what: &str) {
        self.unseen.borrow_mut().insert(what.into());
    }

    /// What was needed, and could not be read.
    pub fn unseen(&self) -> Vec<String> {
        self.unseen.borrow().iter().cloned().collect()
    }
}

/// Sorts `objects` by which of `owners` controls each, and drops the rest.
fn by_owner<'o, K: ObjectExt, O: ObjectExt + 'o>(
    objects: Vec<K>,
    owners: impl IntoIterator<Item = &'o Arc<O>>,
) -> ByOwner<K> {
    let uid = |owner: &'o Arc<O>| owner.metadata().uid.as_deref().unwrap_or_default();
    let uids: BTreeMap<_, _> = owners.into_iter().map(|owner| (owner.name(), uid(owner))).collect();
    let mut sorted = ByOwner::new();
    for object in objects {
        let owner = object.controller().filter(|owner| owner.kind == O::KIND);
        if let Some(owner) = owner.filter(|owner| uids.get(&*owner.name) == Some(&&*owner.uid)) {
            sorted.entry(owner.name.clone()).or_default().push(Arc::new(object));
        }
    }
    sorted
}
