//! What the new pods need, and is about to be there. Kubelets and ReplicaSets try again only after a back-off.

use anyhow::Result;
use rollout_guard_core::POD;
use serde_json::Value;

use super::{BATCH, Search};
use crate::{
    analysis::explain::{explanation::Code, faults},
    source::{
        live::{Filter, Live},
        object::{condition, controller, created, items, name, text, time},
        rollout::{is_ready, node},
    },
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

fn is_batch(pod: &Value) -> bool {
    controller(pod).is_some_and(|it| BATCH.contains(&text(&it["kind"])))
}

impl Search<'_> {
    pub fn late_object(&self) -> Result<Option<String>> {
        let (place, details) = (Some(self.namespace()), &self.cause.details);
        let class = text(&self.rollout.deployment["spec"]["template"]["spec"]["priorityClassName"]);
        let (path, plural, wanted) = match details.iter().find_map(|it| faults::missing(it)) {
            Some((plural, wanted)) => (Live::path("v1", place, plural)?, plural, wanted),
            None if details.iter().any(|it| it.contains("no PriorityClass")) && !class.is_empty() => {
                ("/apis/scheduling.k8s.io/v1/priorityclasses".into(), "priorityclasses", class)
            }
            None => return Ok(None),
        };
        let exists = Live::if_allowed(self.live.exists(&path, wanted))?;
        self.context.source.note_unseen(plural, exists.is_none());
        Ok(match exists {
            Some(true) => Some(format!("{wanted} exists now")),
            None if self.seconds < RETRY => Some(format!("{wanted} may exist now")),
            _ if plural == "secrets" => self.maker_of(wanted)?.map(|maker| format!("{maker} may be making {wanted}")),
            _ => None,
        })
    }

    fn maker_of(&self, secret: &str) -> Result<Option<String>> {
        for (version, plural, field) in MAKERS {
            let all = match Live::if_allowed(self.live.all(version, Some(self.namespace()), plural, Filter::default()))
            {
                Err(error) if Live::is_not_found(&error) => None,
                all => all?,
            };
            let makes = |it: &Value| it.pointer(field).map_or(name(it), text) == secret && self.came_with_it(it);
            if let Some(maker) = all.into_iter().flatten().find(makes) {
                return Ok(Some(format!("{plural}/{}", name(&maker))));
            }
        }
        self.other_pod(&|pod| is_batch(pod) && matches!(text(&pod["status"]["phase"]), "Pending" | "Running"))
    }

    /// Many programs crash until their database is up or migrated, and then wait out one more back-off.
    pub fn starting_pod(&self) -> Result<Option<String>> {
        let runs = |pod: &Value| {
            let states = faults::statuses(pod).flat_map(|it| [&it["state"], &it["lastState"]]);
            states.filter_map(|it| time(&it["terminated"]["startedAt"])).max()
        };
        let last_try = self.rollout.new_pods.iter().filter(|pod| !is_ready(pod)).filter_map(runs).min();
        let is_news = |pod: &Value| {
            let since = time(&condition(pod, "Ready")["lastTransitionTime"]);
            let is_fresh = last_try.is_some() && since >= last_try;
            match text(&pod["status"]["phase"]) {
                "Succeeded" => is_fresh,
                "Pending" | "Running" if is_ready(pod) => is_fresh || is_batch(pod),
                "Pending" | "Running" => {
                    node(pod).is_some()
                        && items(&pod["status"]["containerStatuses"]).iter().all(|it| it["restartCount"] == 0)
                }
                _ => false,
            }
        };
        let found = (self.cause.code == Code::CrashLoop).then(|| self.other_pod(&is_news)).transpose()?.flatten();
        Ok(found.map(|pod| format!("it may have been waiting for {pod}")))
    }

    /// One of the same deploy that is not broken.
    fn other_pod(&self, test: &dyn Fn(&Value) -> bool) -> Result<Option<String>> {
        let (own, mut found) = (self.rollout.places(), None);
        self.context.source.each(POD, self.namespace(), Filter::default(), &mut |pod| {
            let is_other = own.iter().all(|(it, _)| *it != name(pod));
            if is_other && self.came_with_it(pod) && faults::of_pod(pod).is_none() && test(pod) {
                found = Some(format!("pod {}", name(pod)));
            }
        })?;
        Ok(found)
    }

    fn came_with_it(&self, other: &Value) -> bool {
        let first = self.rollout.new_pods.iter().filter_map(created).min();
        first.zip(created(other)).is_some_and(|(own, its)| TOGETHER.contains(&(its - own)))
    }
}
