//! The status that a real kubelet gives a pod, in its own words.

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use crate::api;

/// What a pod's first container is doing. Any others serve, once the pod has a sandbox.
#[derive(Clone, Copy)]
pub enum Doing<'d> {
    Serving,
    /// It runs and is not Ready, after so many restarts.
    Starting(u32),
    Crashing(u32),
    /// With the reason and the message.
    Waiting(&'d str, &'d str),
}

/// The pod waits for a volume or for its network, so none of its containers has been made.
pub const CREATING: Doing = Doing::Waiting("ContainerCreating", "");

/// The message of `ImagePullBackOff`, where the registry has no such tag.
pub fn pull_back_off(image: &str) -> String {
    format!(
        "Back-off pulling image \"{image}\": ErrImagePull: rpc error: code = NotFound desc = failed to pull and unpack \
         image \"{image}\": failed to resolve reference \"{image}\": {image}: not found"
    )
}

/// The status of `pod`, which its kubelet took on at the time `since`.
pub fn status(pod: &Value, doing: Doing, since: &Value) -> Value {
    let now = &json!(format!("{:.0}", Timestamp::now()));
    let has_sandbox = !matches!(doing, Doing::Waiting("ContainerCreating", _));
    let is_ready = matches!(doing, Doing::Serving);
    let others = if has_sandbox { Doing::Serving } else { doing };
    let containers = pod["spec"]["containers"].as_array().into_iter().flatten();
    let doings = std::iter::once(doing).chain(std::iter::repeat(others));
    let statuses: Vec<Value> =
        containers.zip(doings).map(|(container, doing)| container_status(pod, container, doing, since, now)).collect();

    let condition = |kind: &str, holds: bool, time: &Value| json!({"type": kind, "status": if holds { "True" } else { "False" }, "lastTransitionTime": time});
    let unready = statuses.iter().filter(|status| status["ready"] == false);
    let unready = Vec::from_iter(unready.filter_map(|status| status["name"].as_str())).join(" ");
    let readiness = |kind: &str| {
        let mut readiness = condition(kind, is_ready, if is_ready { now } else { since });
        if !is_ready {
            readiness["reason"] = "ContainersNotReady".into();
            readiness["message"] = format!("containers with unready status: [{unready}]").into();
        }
        readiness
    };
    json!({
        "phase": if matches!(doing, Doing::Waiting(..)) { "Pending" } else { "Running" },
        "startTime": since,
        "conditions": [
            condition("PodReadyToStartContainers", has_sandbox, since),
            condition("Initialized", true, since),
            readiness("Ready"),
            readiness("ContainersReady"),
            condition("PodScheduled", true, since),
        ],
        "containerStatuses": statuses,
    })
}

fn container_status(pod: &Value, container: &Value, doing: Doing, since: &Value, now: &Value) -> Value {
    let running = json!({"running": {"startedAt": since}});
    let (state, restarts) = match doing {
        Doing::Serving => (running, 0),
        Doing::Starting(restarts) => (running, restarts),
        Doing::Crashing(restarts) => {
            let message = crash_back_off(pod, container, restarts);
            (json!({"waiting": {"reason": "CrashLoopBackOff", "message": message}}), restarts)
        }
        Doing::Waiting(reason, "") => (json!({"waiting": {"reason": reason}}), 0),
        Doing::Waiting(reason, message) => (json!({"waiting": {"reason": reason, "message": message}}), 0),
    };
    let crash = json!({"terminated": {"exitCode": 1, "reason": "Error", "startedAt": now, "finishedAt": now}});
    json!({
        "name": container["name"],
        "image": container["image"],
        "ready": matches!(doing, Doing::Serving),
        "started": state["running"].is_object(),
        "restartCount": restarts,
        "state": state,
        "lastState": (restarts > 0).then_some(crash),
    })
}

/// The kubelet waits 10 s after the first restart, and twice as long after each further one, up to five minutes.
fn crash_back_off(pod: &Value, container: &Value, restarts: u32) -> String {
    let wait = match (10 << restarts.saturating_sub(1).min(5)).min(300) {
        seconds @ ..60 => format!("{seconds}s"),
        seconds => format!("{}m{}s", seconds / 60, seconds % 60),
    };
    let (namespace, name) = api::key(pod);
    let [container, uid] = [&container["name"], &pod["metadata"]["uid"]].map(|text| text.as_str().unwrap_or_default());
    format!("back-off {wait} restarting failed container={container} pod={name}_{namespace}({uid})")
}

/// The expected values are what a kubelet of Kubernetes 1.34.3 wrote, with containerd 1.6.
#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_failure_has_the_phase_the_conditions_and_the_state_of_a_real_one() {
        let metadata = json!({"name": "crash", "namespace": "default", "uid": "0717c064"});
        let pod = json!({"metadata": metadata, "spec": {"containers": [{"name": "app", "image": "app:9"}]}});
        let since = json!("2027-01-02T11:57:45Z");
        let waiting = |reason: &str, message: &str| json!({"waiting": {"reason": reason, "message": message}});
        let crashed = "back-off 20s restarting failed container=app pod=crash_default(0717c064)";
        let not_pulled = concat!(
            r#"Back-off pulling image "app:9": ErrImagePull: rpc error: code = NotFound desc = "#,
            r#"failed to pull and unpack image "app:9": failed to resolve reference "app:9": app:9: not found"#,
        );
        let back_off = pull_back_off("app:9");
        for (doing, phase, has_sandbox, state) in [
            (Doing::Crashing(2), "Running", "True", waiting("CrashLoopBackOff", crashed)),
            (Doing::Waiting("ImagePullBackOff", &back_off), "Pending", "True", waiting("ImagePullBackOff", not_pulled)),
            (Doing::Starting(0), "Running", "True", json!({"running": {"startedAt": since}})),
            (CREATING, "Pending", "False", json!({"waiting": {"reason": "ContainerCreating"}})),
        ] {
            let status = status(&pod, doing, &since);
            let conditions = status["conditions"].as_array().unwrap();
            let condition = |kind: &str| conditions.iter().find(|condition| condition["type"] == kind).unwrap();
            assert_eq!(status["phase"], phase);
            assert_eq!(status["containerStatuses"][0]["state"], state);
            assert_eq!(status["containerStatuses"][0]["started"], state["running"].is_object());
            assert_eq!(condition("PodReadyToStartContainers")["status"], has_sandbox);
            for unready in ["Ready", "ContainersReady"].map(condition) {
                assert_eq!(unready["status"], "False");
                assert_eq!(unready["reason"], "ContainersNotReady");
                assert_eq!(unready["message"], "containers with unready status: [app]");
            }
        }
    }
}
