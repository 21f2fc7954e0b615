//! What the new pods need, and is about to be there. Kubelets and ReplicaSets try again only after a back-off.

use anyhow::Result;
use k8s_openapi::api::core::v1::Pod;
use rollout_guard_core::POD;
use rollout_guard_diagnosis::{
    Cause, Code, Fault, FaultKind, container_fault,
    messages::api_server::Refusal,
    objects::{DeploymentExt, ObjectExt, PodExt, seconds},
};
use serde_json::Value;

use super::search::{Search, is_batch};
use crate::source::{
    live::{Filter, Live},
    object::{created, name, text},
};

/// A kubelet looks for a missing object again within this many seconds.
const RETRY: i64 = 20;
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
            None if self.is_younger_than(RETRY) => Some(format!("{wanted} may exist now")),
            _ if plural == "secrets" => self.maker_of(wanted)?.map(|maker| format!("{maker} may be making {wanted}")),
            _ => None,
        })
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
        self.other_pod(|pod| is_batch(pod) && matches!(pod.phase(), "Pending" | "Running"))
    }

    /// Many programs crash until their database is up or migrated, and then wait out one more back-off.
    pub fn starting_pod(&self) -> Result<Option<String>> {
        if self.diagnosis.code() != Code::CrashLoop {
            return Ok(None);
        }
        let last_run = |pod: &Pod| {
            let states = pod.statuses().flat_map(|status| [&status.state, &status.last_state]).flatten();
            // A container that could not be started has 1970 as its start.
            states
                .filter_map(|state| seconds(&state.terminated.as_ref()?.started_at))
                .filter(|started| *started > 0)
                .max()
        };
        let last_try = self.rollout.unready().filter_map(last_run).min();
        let may_be_awaited = |pod: &Pod| {
            let has_changed_since = last_try.is_some() && pod.transition("Ready") >= last_try;
            match pod.phase() {
                "Succeeded" => has_changed_since,
                "Pending" | "Running" if pod.is_ready() => has_changed_since || is_batch(pod),
                "Pending" | "Running" => {
                    pod.node().is_some() && pod.main_statuses().iter().all(|status| status.restart_count == 0)
                }
                _ => false,
            }
        };
        Ok(self.other_pod(may_be_awaited)?.map(|pod| format!("it may have been waiting for {pod}")))
    }

    /// Another workload's pod of the same deploy that is not broken, and passes `test`.
    fn other_pod(&self, test: impl Fn(&Pod) -> bool) -> Result<Option<String>> {
        let own = self.rollout.places();
        let pods = self.context.source.list::<Pod>(POD, self.rollout.namespace(), Filter::default())?;
        let found = pods.into_iter().flatten().rfind(|pod| {
            let is_other = own.iter().all(|(name, _)| *name != pod.name());
            is_other && self.is_of_same_deploy(pod.created()) && container_fault(pod).is_none() && test(pod)
        });
        Ok(found.map(|pod| format!("pod {}", pod.name())))
    }

    fn is_of_same_deploy(&self, created: Option<i64>) -> bool {
        let first = self.rollout.new_pods.iter().filter_map(|pod| pod.created()).min();
        first.zip(created).is_some_and(|(first, created)| TOGETHER.contains(&(created - first)))
    }
}
