//! The objects to explain from: a live cluster's, read as they are needed, or a saved one's.

use std::{
    cell::{OnceCell, RefCell},
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
    sync::Arc,
};

use anyhow::{Result, bail, ensure};
use k8s_openapi::jiff::Timestamp;
use parking_lot::{RwLock, RwLockReadGuard};
use rollout_guard_core::{NODE, POD, Store};
use serde_json::Value;

use super::{
    cluster,
    live::{Filter, Live},
    object::{controller, items, name, namespace, text, time},
    rollout::{Clock, Rollout, is_finished},
};

const SAVE: &str =
    "kubectl get nodes,pods,pvc,resourcequota,deployments,replicasets,events -A -o yaml --show-managed-fields";

pub struct Source {
    origin: Origin,
    /// `None` for all.
    namespace: Option<String>,
    /// What room depends on. It can be large, and most causes do not need it.
    surroundings: OnceCell<Arc<RwLock<Surroundings>>>,
    /// Watches keep the surroundings current.
    is_watched: bool,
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
            is_watched: false,
            unseen: RefCell::default(),
        }
    }

    pub fn of_watched(live: Live, surroundings: &Arc<RwLock<Surroundings>>) -> Self {
        Self { surroundings: Arc::clone(surroundings).into(), is_watched: true, ..Self::of_live(live, None) }
    }

    pub fn of_files(files: &[PathBuf], wanted: Option<String>) -> Result<Self> {
        let (mut latest, mut objects) = (0, BTreeMap::<_, Vec<_>>::new());
        let cluster = cluster::saved(files, &mut |_, object| {
            latest = latest.max(latest_time(object));
            let kind = text(&object["kind"]);
            let is_in_scope = wanted.as_deref().is_none_or(|it| it == namespace(object));
            if is_in_scope && ["Deployment", "ReplicaSet", "Pod", "Event"].contains(&kind) {
                objects.entry((kind.to_owned(), namespace(object).to_owned())).or_default().push(object.clone());
            }
        })?;
        let lacks = Vec::from_iter([NODE, POD].into_iter().filter(|kind| !cluster.knows(kind)).map(|it| it.plural));
        let unseen = RefCell::new(lacks.iter().map(|it| (*it).to_owned()).collect());
        let surroundings = Arc::new(RwLock::new(Surroundings { cluster, lacks })).into();
        Ok(Self { origin: Origin::Saved(objects, latest), namespace: wanted, surroundings, is_watched: false, unseen })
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
                None => ensure!(self.live().is_some(), "--cluster holds no Deployment{place}; save it with `{SAVE}`"),
            }
        }
        Ok(found)
    }

    pub fn rollout(&self, deployment: Value) -> Result<Rollout> {
        let clock = match &self.origin {
            Origin::Saved(_, latest) => Clock { now: *latest, is_exact: false },
            Origin::Live(_) => Clock { now: Timestamp::now().as_second(), is_exact: true },
        };
        if is_finished(&deployment) {
            return Ok(Rollout::new(deployment, Vec::new(), None, clock));
        }
        let labels = deployment["spec"]["selector"]["matchLabels"].as_object().into_iter().flatten();
        let labels = labels.map(|(key, value)| format!("{key}={}", text(value))).collect::<Vec<_>>().join(",");
        let (place, filter) = (namespace(&deployment), Filter { labels: Some(&labels), fields: None });
        let is_of = |object: &Value, kind: &str, owner: &Value| {
            let uid = &owner["metadata"]["uid"];
            controller(object).is_some_and(|it| it["kind"] == kind && it["name"] == name(owner) && it["uid"] == *uid)
        };
        let sets = self.list(("apps/v1", "ReplicaSet"), place, filter, &|it| is_of(it, "Deployment", &deployment))?;
        let is_own = |pod: &Value| sets.iter().flatten().any(|set| is_of(pod, "ReplicaSet", set));
        let pods = self.list(("v1", "Pod"), place, filter, &is_own)?.filter(|_| sets.is_some());
        Ok(Rollout::new(deployment, sets.unwrap_or_default(), pods, clock))
    }

    /// Whether its pods are no longer where they were. What was read in between then does not add up with them.
    pub fn has_moved(&self, rollout: &Rollout) -> Result<bool> {
        Ok(self.live().is_some()
            && !self.is_watched
            && self.rollout(rollout.deployment.clone())?.places() != rollout.places())
    }

    /// The message of the latest warning about `pod`, among those with one of `reasons`.
    pub fn warning(&self, pod: &Value, reasons: &[&str]) -> Result<Option<String>> {
        let fields = format!("involvedObject.kind=Pod,involvedObject.name={}", name(pod));
        let is_wanted =
            |it: &Value| it["involvedObject"]["name"] == name(pod) && reasons.contains(&text(&it["reason"]));
        let filter = Filter { fields: Some(&fields), labels: None };
        let events = self.list(("v1", "Event"), namespace(pod), filter, &is_wanted)?.unwrap_or_default();
        Ok(events.iter().max_by_key(|it| latest_time(it)).map(|it| text(&it["message"]).to_owned()))
    }

    /// `None` if the kind cannot be seen.
    fn list(
        &self,
        (api_version, kind): (&str, &str),
        place: &str,
        filter: Filter,
        is_wanted: &dyn Fn(&Value) -> bool,
    ) -> Result<Option<Vec<Value>>> {
        let plural = kind.to_lowercase() + "s";
        let found = match &self.origin {
            Origin::Live(live) => Live::if_allowed(live.all(api_version, Some(place), &plural, filter))?
                .map(|all| all.into_iter().filter(is_wanted).collect()),
            Origin::Saved(objects, _) => objects.keys().any(|(other, _)| other == kind).then(|| {
                let all = objects.get(&(kind.into(), place.into())).into_iter().flatten();
                all.filter(|it| is_wanted(it)).cloned().collect()
            }),
        };
        self.unseen.borrow_mut().extend(found.is_none().then_some(plural));
        Ok(found)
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

    /// What was needed, and could not be read.
    pub fn unseen(&self) -> Vec<String> {
        self.unseen.borrow().iter().cloned().collect()
    }
}

/// The last moment at which the object is known to have been written.
fn latest_time(object: &Value) -> i64 {
    let conditions = items(&object["status"]["conditions"]).iter();
    let times = conditions.flat_map(|it| [&it["lastHeartbeatTime"], &it["lastUpdateTime"], &it["lastTransitionTime"]]);
    let own = [&object["metadata"]["creationTimestamp"], &object["lastTimestamp"], &object["eventTime"]];
    times.chain(own).filter_map(time).max().unwrap_or(0)
}
