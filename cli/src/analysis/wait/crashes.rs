//! New pods that are Ready for a while and then crash. One look cannot tell those from pods that are slow to start.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{ContainerStatus, Pod};
use rollout_guard_diagnosis::{
    Rollout,
    objects::{ObjectExt, PodExt},
};

/// Counts, over the looks at one revision, the crashes of pods that had been Ready.
#[derive(Default)]
pub struct Crashes {
    /// How often the containers of each watched pod had ended when it was last seen Ready.
    ends_when_ready: BTreeMap<String, i64>,
    /// How often each pod has crashed since.
    counts: BTreeMap<String, usize>,
}

/// How often the containers that should keep running have ended.
fn ends(pod: &Pod) -> i64 {
    let sidecars = pod.init_statuses().iter().filter(|status| pod.is_sidecar(&status.name));
    let of_container = |status: &ContainerStatus| {
        let is_running = status.state.as_ref().is_some_and(|state| state.running.is_some());
        i64::from(status.restart_count) + i64::from(!is_running)
    };
    sidecars.chain(pod.main_statuses()).map(of_container).sum()
}

impl Crashes {
    /// Takes one look. A pod is watched for the first `window` seconds of each time that it is Ready.
    pub fn observe(&mut self, rollout: &Rollout, window: i64) {
        for pod in &rollout.new_pods {
            if self.ends_when_ready.get(pod.name()).is_some_and(|before| ends(pod) > *before) {
                *self.counts.entry(pod.name().into()).or_default() += 1;
                self.ends_when_ready.remove(pod.name());
            }
            if pod.is_ready() && (window == 0 || rollout.has_lasted(pod.transition("Ready"), window)) {
                self.ends_when_ready.remove(pod.name());
            } else if pod.is_ready() {
                self.ends_when_ready.insert(pod.name().into(), ends(pod));
            }
        }
    }

    /// A pod that has crashed more than `allowed` times.
    pub fn pod_beyond(&self, allowed: usize) -> Option<&str> {
        self.counts.iter().find(|(_, count)| **count > allowed).map(|(pod, _)| &**pod)
    }
}
