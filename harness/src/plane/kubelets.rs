//! Stands in for every node's kubelet, and keeps count of what happens in each namespace.

pub(super) mod status;

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::{Arc, Mutex, mpsc},
    thread,
    time::{Duration, Instant},
};

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use super::process::eventually;
use crate::api::{self, Api, Event};
use status::{CREATING, Doing, pull_back_off, status};

/// How long a pod takes to start or stop: long enough for the controller to act first, as it does in real life.
const DELAY: Duration = Duration::from_millis(300);

/// A pod with this annotation is neither started nor finished, as if its node were dead.
pub const UNATTENDED: &str = "kubelet.test/unattended";

/// The kubelets do not even watch a pod or a Deployment with this label, of which there can then be very many.
pub const SCENERY: &str = "kubelet.test/scenery";

/// This annotation of a pod names the node that its ReadWriteOnce volume is attached to. It starts on no other.
pub const VOLUME_NODE: &str = "kubelet.test/volume-node";

/// A pod with one of these images never becomes Ready, and has the status that a kubelet would give it.
pub const ABSENT_IMAGE: &str = "app:absent";
pub const CRASHING_IMAGE: &str = "app:crashing";
/// Its probe has been failing since long ago, so that no test has to wait for that.
pub const UNREADY_IMAGE: &str = "app:unready";

/// One namespace. Only pods that a controller other than a Job owns are counted.
#[derive(Clone, Default)]
pub struct Activity {
    pub pods: BTreeMap<String, PodState>,
    pub fewest_ready: usize,
    pub last_change: Option<Instant>,
    /// The generation of each Deployment whose rollout is complete.
    pub complete: HashMap<String, i64>,
    /// The length of the outages that have ended.
    past_downtime: Duration,
    down_since: Option<Instant>,
}

#[derive(Clone, PartialEq, Eq)]
pub struct PodState {
    pub node: Option<String>,
    pub ready: bool,
    terminating: bool,
}

impl Activity {
    pub fn ready(&self) -> usize {
        self.pods.values().filter(|pod| pod.ready).count()
    }

    pub fn is_calm(&self) -> bool {
        self.pods.values().all(|pod| pod.ready)
    }

    /// The time with no Ready pod, since [`Self::start_counting`].
    pub fn downtime(&self) -> Duration {
        self.past_downtime + self.down_since.map_or(Duration::ZERO, |since| since.elapsed())
    }

    /// Forgets the fewest Ready pods and the downtime so far.
    pub fn start_counting(&mut self) {
        self.fewest_ready = self.ready();
        self.past_downtime = Duration::ZERO;
        self.down_since = (self.ready() == 0).then(Instant::now);
    }

    fn count_change(&mut self) {
        let ready = self.ready();
        self.fewest_ready = self.fewest_ready.min(ready);
        self.past_downtime = self.downtime();
        self.down_since = (ready == 0).then(Instant::now);
        self.last_change = Some(Instant::now());
    }
}

struct Chore {
    due: Instant,
    path: String,
    /// The status to give the pod, or `None` to finish it.
    status: Option<Value>,
}

pub struct Kubelets {
    namespaces: Mutex<HashMap<String, Activity>>,
    chores: mpsc::Sender<Chore>,
}

impl Kubelets {
    pub fn start(api: &Api) -> Arc<Self> {
        let (chores, queue) = mpsc::channel::<Chore>();
        let queue = Arc::new(Mutex::new(queue));
        for _ in 0..12 {
            let (api, queue) = (api.clone(), Arc::clone(&queue));
            let next = move || queue.lock().unwrap().recv().ok();
            thread::spawn(move || std::iter::from_fn(next).for_each(|chore| chore.run(&api)));
        }
        let this = Arc::new(Self { namespaces: Mutex::default(), chores });
        let watched = |path| format!("{path}?labelSelector=!{SCENERY}");
        api.watch(&watched("/api/v1/pods"), &this, |this, event| {
            if let Event::Listed(pods) = &event {
                this.forget_all_but(pods);
            }
            each(event, |pod, deleted| this.see_pod(pod, deleted))
        });
        api.watch(&watched("/apis/apps/v1/deployments"), &this, |this, event| {
            each(event, |it, _| this.see_deployment(it))
        });
        this
    }

    pub fn with<T>(&self, namespace: &str, read: impl FnOnce(&mut Activity) -> T) -> T {
        read(self.namespaces.lock().unwrap().entry(namespace.into()).or_default())
    }

    /// Forgets the pods that were deleted while the watch was down.
    fn forget_all_but(&self, pods: &[Value]) {
        let listed: HashSet<_> = pods.iter().map(api::key).collect();
        for (namespace, activity) in self.namespaces.lock().unwrap().iter_mut() {
            if activity.pods.extract_if(.., |name, _| !listed.contains(&(namespace.clone(), name.clone()))).count() > 0
            {
                activity.count_change();
            }
        }
    }

    fn see_pod(&self, pod: &Value, deleted: bool) {
        let (namespace, name) = api::key(pod);
        let is_known = || self.with(&namespace, |activity| activity.pods.contains_key(&name));
        if pod["metadata"].get("ownerReferences").is_none() && !is_known() {
            return;
        }
        let terminating = pod["metadata"].get("deletionTimestamp").is_some();
        let node = pod["spec"]["nodeName"].as_str().map(String::from);
        let is_unattended = pod["metadata"]["annotations"].get(UNATTENDED).is_some();
        let mut conditions = pod["status"]["conditions"].as_array().into_iter().flatten();
        let is_failing = conditions.any(|it| it["type"] == "Ready" && it["status"] == "False");
        let ready = pod["status"]["phase"] == "Running" && !is_failing && !terminating;
        let state = PodState { node, ready, terminating };
        let is_news = if pod["metadata"]["ownerReferences"][0]["kind"] == "Job" {
            terminating || (pod["status"]["phase"] == "Pending" && pod["status"]["containerStatuses"].is_null())
        } else {
            self.with(&namespace, |activity| {
                let before = if deleted {
                    activity.pods.remove(&name)
                } else {
                    activity.pods.insert(name.clone(), state.clone())
                };
                let has_changed = deleted || before.as_ref() != Some(&state);
                if has_changed {
                    activity.count_change();
                }
                has_changed
            })
        };
        if !is_news || deleted || state.node.is_none() || ready || is_unattended {
            return;
        }
        let path = format!("/api/v1/namespaces/{namespace}/pods/{name}");
        let runs_hook = terminating
            && pod["status"]["phase"] == "Running"
            && pod["status"]["containerStatuses"][0]["state"]["waiting"].is_null();
        let delay = if runs_hook { shutdown_delay(&pod["spec"]) } else { Duration::ZERO };
        self.schedule(
            delay,
            Chore { due: Instant::now() + DELAY, path, status: (!terminating).then(|| first_status(pod)) },
        );
    }

    /// The workers take chores in order, so a chore that must wait longer than the others joins the queue later.
    fn schedule(&self, delay: Duration, chore: Chore) {
        if delay.is_zero() {
            let _ = self.chores.send(chore);
            return;
        }
        let chores = self.chores.clone();
        thread::spawn(move || {
            thread::sleep(delay);
            let _ = chores.send(chore);
        });
    }

    fn see_deployment(&self, deployment: &Value) {
        let (namespace, name) = api::key(deployment);
        let (status, generation) = (&deployment["status"], &deployment["metadata"]["generation"]);
        let is_all = |field: &&str| status[field].as_i64().unwrap_or(0) == deployment["spec"]["replicas"];
        let complete = status["observedGeneration"] == *generation
            && ["replicas", "updatedReplicas", "availableReplicas"].iter().all(is_all);
        self.with(&namespace, |activity| {
            activity.complete.insert(name, generation.as_i64().filter(|_| complete).unwrap_or(0))
        });
    }
}

/// How long the `preStop` sleeps in a pod's spec keep it running. They run side by side, until the grace period ends.
pub fn shutdown_delay(spec: &Value) -> Duration {
    let containers = ["containers", "initContainers"].into_iter().filter_map(|list| spec[list].as_array()).flatten();
    let sleeps = containers.filter_map(|container| container["lifecycle"]["preStop"]["sleep"]["seconds"].as_u64());
    let grace_period = spec["terminationGracePeriodSeconds"].as_u64().unwrap_or(30);
    Duration::from_secs(sleeps.max().unwrap_or(0).min(grace_period))
}

/// The status of a pod once its kubelet has tried to start it. A healthy pod gets only what the control plane reads,
/// because the large runs start thousands.
fn first_status(pod: &Value) -> Value {
    let now = &json!(format!("{:.0}", Timestamp::now()));
    if pod["metadata"]["annotations"].get(VOLUME_NODE).is_some_and(|node| *node != pod["spec"]["nodeName"]) {
        return status(pod, CREATING, now);
    }
    match pod["spec"]["containers"][0]["image"].as_str() {
        Some(ABSENT_IMAGE) => status(pod, Doing::Waiting("ImagePullBackOff", &pull_back_off(ABSENT_IMAGE)), now),
        Some(CRASHING_IMAGE) => status(pod, Doing::Crashing(3), now),
        Some(UNREADY_IMAGE) => status(pod, Doing::Starting(0), &json!("2020-01-01T00:00:00Z")),
        _ => json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}),
    }
}

fn each(event: Event, see: impl Fn(&Value, bool)) {
    match event {
        Event::Listed(objects) => objects.iter().for_each(|object| see(object, false)),
        Event::Changed(object) => see(&object, false),
        Event::Deleted(object) => see(&object, true),
    }
}

impl Chore {
    /// The pod may be gone by now, which is no error.
    fn run(self, api: &Api) {
        thread::sleep(self.due.saturating_duration_since(Instant::now()));
        // The API server may be restarting.
        eventually(Duration::from_secs(60), || {
            let result = match &self.status {
                None => api.send("DELETE", &format!("{}?gracePeriodSeconds=0", self.path), None),
                Some(status) => api.patch(&format!("{}/status", self.path), &json!({"status": status})),
            };
            result.err().is_none_or(|error| error.downcast_ref::<api::Refused>().is_some_and(|it| it.code < 429))
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_sleep_keeps_a_pod_until_its_grace_period_ends() {
        let sleeping = |seconds: u64| json!({"lifecycle": {"preStop": {"sleep": {"seconds": seconds}}}});
        for (spec, seconds) in [
            (json!({"containers": [{}]}), 0),
            (json!({"containers": [sleeping(2), sleeping(5)]}), 5),
            (json!({"containers": [sleeping(5)], "terminationGracePeriodSeconds": 3}), 3),
        ] {
            assert_eq!(shutdown_delay(&spec), Duration::from_secs(seconds), "{spec}");
        }
    }
}
