//! The policy's shutdown delay in a pod template: a `preStop` sleep, and a grace period that is longer by as much.

use serde_json::{Map, Value, json};

use crate::{
    api::{Container, DEFAULT_GRACE, Hook, PodSpec},
    json::{Edit, value_at},
    workload::Workload,
};

pub const CONTAINERS: &[&str] = &["spec", "template", "spec", "containers"];
pub const GRACE: &[&str] = &["spec", "template", "spec", GRACE_KEY];
const GRACE_KEY: &str = "terminationGracePeriodSeconds";

/// The default is no delay.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Delay {
    /// The names of the containers that have the policy's sleep.
    pub containers: Vec<String>,
    /// Those of them that have a `lifecycle` of their author's. Even an empty one makes another template than none.
    pub with_lifecycle: Vec<String>,
    pub seconds: i64,
    /// The grace period that the policy set in place of the API server's default.
    pub grace: Option<i64>,
}

impl Delay {
    pub fn is_empty(&self) -> bool {
        self.containers.is_empty() && self.grace.is_none()
    }

    /// As much of it as `pod` has, or had before an old client emptied the hook.
    pub fn within(&self, pod: &PodSpec) -> Self {
        let sleeps = |name: &str| {
            let mut named = pod.containers.iter().filter(|container| container.name == name);
            named.any(|container| container.sleep() == Some(self.seconds) || container.has_empty_hook())
        };
        self.keeping(&sleeps, &|grace| pod.grace == Some(grace))
    }

    /// With only those containers, and only that grace period, that the two tests accept.
    pub fn keeping(&self, container: &dyn Fn(&str) -> bool, grace: &dyn Fn(i64) -> bool) -> Self {
        let containers = Vec::from_iter(self.containers.iter().filter(|name| container(name)).cloned());
        let with_lifecycle = self.with_lifecycle.iter().filter(|name| containers.contains(name)).cloned().collect();
        let grace = self.grace.filter(|seconds| grace(*seconds));
        let kept = Self { containers, with_lifecycle, seconds: self.seconds, grace };
        if kept.is_empty() { Self::default() } else { kept }
    }

    pub fn covers(&self, container: &Container) -> bool {
        self.containers.iter().any(|name| container.name == name.as_str())
    }

    /// Whether the container would have a `lifecycle` without this delay.
    pub fn leaves_lifecycle(&self, container: &Container) -> bool {
        let is_authors = || self.with_lifecycle.iter().any(|name| container.name == name.as_str());
        container.lifecycle.is_some() && (!self.covers(container) || is_authors())
    }

    /// Whether a client has put a handler beside one of its sleeps in `pod`, or has emptied one of its hooks.
    pub fn is_disturbed_in(&self, pod: &PodSpec) -> bool {
        let has_other_handler = |container: &Container| container.pre_stop().is_some_and(Hook::has_other_handler);
        let mut covered = pod.containers.iter().filter(|container| self.covers(container));
        covered.any(|container| container.has_empty_hook() || has_other_handler(container))
    }

    /// Adds it to a pod spec. A container that has a `preStop` hook keeps that.
    pub fn add_to(&self, pod: &mut Value) {
        for container in self.containers_in(pod) {
            let lifecycle = container.entry("lifecycle").or_insert(Value::Null);
            if lifecycle.is_null() {
                *lifecycle = Map::new().into();
            }
            if let Some(hooks) =
                lifecycle.as_object_mut().filter(|hooks| hooks.get("preStop").is_none_or(Value::is_null))
            {
                hooks.insert("preStop".into(), json!({"sleep": {"seconds": self.seconds}}));
            }
        }
        if let Some((pod, grace)) = pod.as_object_mut().zip(self.grace) {
            pod.insert(GRACE_KEY.into(), grace.into());
        }
    }

    /// Takes it out of a pod spec that has it. A client that merges puts an author's new handler beside the policy's
    /// sleep, so only the sleep goes, with whatever it leaves empty.
    pub fn remove_from(&self, pod: &mut Value) {
        for container in self.containers_in(pod) {
            remove(container, &["lifecycle", "preStop", "sleep"]);
            if container.get("name").is_some_and(|name| self.with_lifecycle.iter().any(|kept| name == kept)) {
                container.entry("lifecycle").or_insert(Map::new().into());
            }
        }
        if let Some(pod) = pod.as_object_mut().filter(|_| self.grace.is_some()) {
            pod.insert(GRACE_KEY.into(), DEFAULT_GRACE.into());
        }
    }

    /// The edits that put `wanted` in its place in `workload`, which has it.
    pub fn edits(&self, wanted: &Self, workload: &Workload) -> Vec<Edit> {
        if self == wanted && !self.is_disturbed_in(&workload.pod) {
            return Vec::new();
        }
        let written = value_at(workload.json, CONTAINERS).and_then(|list| serde_json::from_str::<Value>(list).ok());
        let Some(written) = written else { return Vec::new() };
        let mut pod = json!({"containers": written, GRACE_KEY: workload.pod.grace});
        let before = pod.clone();
        self.remove_from(&mut pod);
        wanted.add_to(&mut pod);
        let edit = |path: &'static [&'static str]| {
            let key = *path.last()?;
            (pod.get(key) != before.get(key)).then(|| Edit { path, value: pod.get(key).cloned() })
        };
        [CONTAINERS, GRACE].into_iter().filter_map(edit).collect()
    }

    fn containers_in<'p>(&self, pod: &'p mut Value) -> impl Iterator<Item = &'p mut Map<String, Value>> {
        let all = pod.get_mut("containers").and_then(Value::as_array_mut).into_iter().flatten();
        all.filter_map(Value::as_object_mut).filter(|container| {
            container.get("name").is_some_and(|name| self.containers.iter().any(|covered| name == covered))
        })
    }
}

/// Removes the member at `path`, and each object on the way that has nothing else.
fn remove(object: &mut Map<String, Value>, path: &[&str]) {
    let Some((key, rest)) = path.split_first() else { return };
    if !rest.is_empty() {
        let Some(inner) = object.get_mut(*key).and_then(Value::as_object_mut) else { return };
        remove(inner, rest);
        if !inner.is_empty() {
            return;
        }
    }
    object.remove(*key);
}
