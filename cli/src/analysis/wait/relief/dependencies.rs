//! What the new pods need, and is about to be there. Kubelets and ReplicaSets try again only after a back-off.

use anyhow::Result;
use k8s_openapi::api::core::v1::Pod;
use rollout_guard_core::POD;
use rollout_guard_diagnosis::{
    Cause, Code, Fault, FaultKind, container_fault,
    messages::{api_server::Refusal, registry::PullError},
    objects::{DeploymentExt, ObjectExt, PodExt, seconds},
};
use serde_json::Value;

use super::search::{Search, is_batch};
use crate::source::{
    live::{Filter, Live},
    object::{created, name, text},
};

/// A kubelet looks for a missing object again within this many seconds.
pub const RETRY: u64 = 20;
/// In the first minute of a failing pull, a kubelet's next try is at most this many seconds away.
const PULL_BACK_OFF: i64 = 50;
/// What was made so many seconds after the new pods is taken to be of the same deploy.
const TOGETHER: std::ops::Range<i64> = -300..60;
/// The kinds of which an operator makes a Secret, with the field that names it if that is not their own name.
const MAKERS: [(&str, &str, &str); 4] = [
    ("cert-manager.io/v1", "certificates", "/spec/secretName"),
    ("external-secrets.io/v1", "externalsecrets", "/spec/target/name"),
    ("external-secrets.io/v1beta1", "externalsecrets", "/spec/target/name"),
    ("bitnami.com/v1alpha1", "sealedsecrets", "/spec/template/metadata/name"),
];

impl Search<'_> {
    /// An object that was reported missing, and exists by now or is being made.
    pub fn late_object(&self) -> Result<Option<String>> {
        let spec = self.rollout.deployment.template().and_then(|template| template.spec.as_ref());
        let class = spec.and_then(|spec| spec.priority_class_name.as_ref());
        let (path, plural, wanted) = match (&self.diagnosis.cause, class) {
            (Cause::Refused(Refusal::Missing(object)), _)
            | (Cause::PodFault(Fault { kind: FaultKind::MissingConfig(Some(object)), .. }), _) => {
                (Live::path("v1", Some(self.rollout.namespace()), object.resource)?, object.resource, &object.name)
            }
            (Cause::Refused(Refusal::NoPriorityClass), Some(class)) => {
                (Live::path("scheduling.k8s.io/v1", None, "priorityclasses")?, "priorityclasses", class)
            }
            _ => return Ok(None),
        };
        let exists = Live::if_allowed(self.live.exists(&path, wanted))?;
        if exists.is_none() {
            self.context.source.note_unseen(plural);
        }
        Ok(match exists {
            Some(true) => Some(format!("{wanted} exists now")),
            None if self.seen_for.as_secs() < RETRY => Some(format!("{wanted} may exist now")),
            _ if plural == "secrets" => self.maker_of(wanted)?.map(|maker| format!("{maker} may be making {wanted}")),
            _ => None,
        })
    }

    /// Credentials that came within the patience show only at the kubelet's next try.
    pub fn next_pull(&self) -> Result<Option<String>> {
        let is_denied =
            self.diagnosis.fault().is_some_and(|fault| fault.kind == FaultKind::ImagePull(PullError::Denied));
        let may_be_untried = self.is_younger_than(self.context.policy.settings.patience() + PULL_BACK_OFF);
        Ok((is_denied && may_be_untried).then(|| "the kubelet will try again".into()))
    }

    fn maker_of(&self, secret: &str) -> Result<Option<String>> {
        for (version, plural, field) in MAKERS {
            let listed = self.live.all(version, Some(self.rollout.namespace()), plural, Filter::default());
            let makers = match Live::if_allowed(listed) {
                Err(error) if Live::is_not_found(&error) => None,
                makers => makers?,
            };
            let makes_it = |maker: &Value| {
                maker.pointer(field).map_or(name(maker), text) == secret && self.is_of_same_deploy(created(maker))
            };
            if let Some(maker) = makers.into_iter().flatten().find(makes_it) {
                return Ok(Some(format!("{plural}/{}", name(&maker))));
            }
        }
        let is_running_job = |pod: &Pod| is_batch(pod) && matches!(pod.phase(), "Pending" | "Running");
        Ok(working_pod(&self.other_pods()?, is_running_job))
    }

    /// Many programs crash until their database is up or migrated, and then wait out one more back-off.
    pub fn starting_pod(&self) -> Result<Option<String>> {
        if self.diagnosis.code() != Code::CrashLoop {
            return Ok(None);
        }
        // It may need what an old pod held until a moment ago, such as a licence seat.
        if let Some(pod) = self.rollout.new_pods.iter().find(|pod| pod.is_ready()) {
            return Ok(Some(format!("pod {} of the same revision is Ready", pod.name())));
        }
        let awaited = awaited_pod(self.rollout.unready(), &self.other_pods()?);
        Ok(awaited.map(|pod| format!("it may have been waiting for {pod}")))
    }

    /// The other workloads' pods of the same deploy.
    fn other_pods(&self) -> Result<Vec<Pod>> {
        let own = self.rollout.places();
        let pods = self.context.source.list::<Pod>(POD, self.rollout.namespace(), Filter::default())?;
        let is_other = |pod: &Pod| own.iter().all(|(name, _)| *name != pod.name());
        Ok(pods.into_iter().flatten().filter(|pod| is_other(pod) && self.is_of_same_deploy(pod.created())).collect())
    }

    fn is_of_same_deploy(&self, created: Option<i64>) -> bool {
        let first = self.rollout.new_pods.iter().filter_map(|pod| pod.created()).min();
        first.zip(created).is_some_and(|(first, created)| TOGETHER.contains(&(created - first)))
    }
}

/// Names one of `pods` that is not broken, and passes `test`.
fn working_pod(pods: &[Pod], test: impl Fn(&Pod) -> bool) -> Option<String> {
    pods.iter().rfind(|pod| container_fault(pod).is_none() && test(pod)).map(|pod| format!("pod {}", pod.name()))
}

/// One of the `others` that is still starting, or that a crashing pod has not tried since it became Ready. The crashing
/// pod may be one of the `others` too, which our `own` wait for in turn.
fn awaited_pod<'p>(own: impl Iterator<Item = &'p Pod>, others: &'p [Pod]) -> Option<String> {
    let is_crashing =
        |pod: &&Pod| container_fault(pod).is_some_and(|fault| matches!(fault.kind, FaultKind::CrashLoop(_)));
    let last_try = own.chain(others.iter().filter(is_crashing)).filter_map(last_run).min();
    working_pod(others, |pod| {
        let has_changed_since = last_try.is_some() && pod.transition("Ready") >= last_try;
        match pod.phase() {
            "Succeeded" => has_changed_since,
            "Pending" | "Running" if pod.is_ready() => has_changed_since || is_batch(pod),
            "Pending" | "Running" => pod.main_statuses().iter().all(|status| status.restart_count == 0),
            _ => false,
        }
    })
}

fn last_run(pod: &Pod) -> Option<i64> {
    let states = pod.statuses().flat_map(|status| [&status.state, &status.last_state]).flatten();
    // A container that could not be started has 1970 as its start.
    states.filter_map(|state| seconds(&state.terminated.as_ref()?.started_at)).filter(|started| *started > 0).max()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn pod(name: &str, status: Value) -> Pod {
        serde_json::from_value(json!({"metadata": {"name": name}, "status": status})).unwrap()
    }

    fn crashed(name: &str, started: &str) -> Pod {
        let (state, last) =
            (json!({"waiting": {"reason": "CrashLoopBackOff"}}), json!({"terminated": {"startedAt": started}}));
        pod(
            name,
            json!({"phase": "Running", "containerStatuses": [{"restartCount": 3, "state": state, "lastState": last}]}),
        )
    }

    #[test]
    fn a_crashing_pod_waits_for_one_that_starts_or_that_not_every_crashing_pod_has_tried() {
        let [before, between, after] = [10, 20, 30].map(|second| format!("2026-01-01T00:00:{second}Z"));
        let ready = json!({"type": "Ready", "status": "True", "lastTransitionTime": between});
        let database = || pod("database", json!({"phase": "Running", "conditions": [ready]}));
        for (name, last_run, others, is_awaited) in [
            ("it has not tried since", &*before, vec![database()], true),
            ("it has", &after, vec![database()], false),
            ("its API has not", &after, vec![database(), crashed("api", &before)], true),
            ("its API has", &after, vec![database(), crashed("api", &after)], false),
            ("the database has no node yet", &after, vec![pod("database", json!({"phase": "Pending"}))], true),
            ("it could not even start", "1970-01-01T00:00:00Z", vec![database()], false),
        ] {
            let awaited = awaited_pod([&crashed("web", last_run)].into_iter(), &others);
            assert_eq!(awaited.as_deref(), is_awaited.then_some("pod database"), "{name}");
        }
    }
}
