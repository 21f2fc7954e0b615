//! The ways out, as commands.

use rollout_guard_core::counted;
use rollout_guard_diagnosis::objects::ObjectExt;
use serde_json::json;

use super::{
    explanation::{Action, Way},
    managers::{Edit, RESCUER},
    subject::Subject,
};
use crate::shell::word;

pub const UNTRIED: &str = "No new pod has run yet. If it turns out to be broken, run explain again.";

impl Subject<'_> {
    pub fn kubectl(&self) -> String {
        self.context.connection.kubectl(Some(self.rollout.namespace()))
    }

    pub fn target(&self) -> String {
        word(&format!("deployment/{}", self.rollout.name()))
    }

    /// The Deployment controller stops no Ready pod that would leave fewer than this.
    fn fewest_ready(&self, unavailable: i64) -> Option<i64> {
        Some(self.rollout.fewest_ready(unavailable))
    }

    /// `surge` is `None` to leave `maxSurge` as it is.
    pub fn change_strategy(&self, surge: Option<i64>, unavailable: i64, is_backing_off: bool) -> Way {
        let mut fields = json!({"maxUnavailable": unavailable});
        if let Some(surge) = surge {
            fields["maxSurge"] = surge.into();
        }
        let (patch, place) = (json!({"spec": {"strategy": {"rollingUpdate": fields}}}), self.managers.rescuers_place());
        let patching = format!("{} patch {}", self.kubectl(), self.target());
        let manager = place.map(|_| format!(" --field-manager={RESCUER}")).unwrap_or_default();
        let summary = match surge.filter(|_| unavailable <= self.pace.unavailable) {
            Some(surge) => format!("ask for no more than {} at a time", counted(surge, "extra pod")),
            None if unavailable >= self.rollout.replicas() => "stop every old pod first".into(),
            None => format!("let {} stop first", counted(unavailable, "old pod")),
        };
        let commands = vec![format!("{patching}{manager} -p {}", word(&patch.to_string()))];
        let mut way = Way::new(Action::ChangeStrategy, summary, commands, self.fewest_ready(unavailable));
        if let Some(wake) = self.wake().filter(|_| is_backing_off) {
            way.commands.push(wake);
            way.notes.push("The patch of the ReplicaSet stops no pod. It ends a wait of up to 1,000 s. If that returns, run explain again.".into());
        }
        if let Some(place) = place {
            way.commands.extend(self.release(place));
            way.notes.push(
                "The last two give up ownership of the fields, or the next server-side apply, as by Helm 4, \
                 would fail with a conflict."
                    .into(),
            );
        }
        if surge == Some(0) {
            way.notes.push("While maxSurge is 0, a manifest that names only maxUnavailable: 0 is invalid.".into());
        }
        if self.rollout.pods().new_ready == Some(0) {
            way.notes.push(UNTRIED.into());
        }
        self.managers.protect(way, Edit::Strategy, self.context.connection)
    }

    /// Takes [`RESCUER`] off the list of field managers. A patch can name it only by its place, which it has to reach first.
    fn release(&self, place: usize) -> [String; 2] {
        let (kubectl, target, path) = (self.kubectl(), self.target(), format!("/metadata/managedFields/{place}"));
        let is_there = format!("jsonpath={{.metadata.managedFields[{place}].manager}}={RESCUER}");
        let patch = json!([{"op": "test", "path": format!("{path}/manager"), "value": RESCUER}, {"op": "remove", "path": path}]);
        [
            format!("{kubectl} wait {target} --for={}", word(&is_there)),
            format!("{kubectl} patch {target} --type=json -p {}", word(&patch.to_string())),
        ]
    }

    /// A ReplicaSet forgets its failures once it has all the pods that it wants. The Deployment then raises it again.
    ///
    /// The API server copies the count itself. One that was read a moment earlier could stop a pod that has just started.
    fn wake(&self) -> Option<String> {
        let set = word(&format!("replicaset/{}", self.rollout.new_set.as_ref()?.name()));
        let patch = r#"[{"op":"copy","from":"/status/replicas","path":"/spec/replicas"}]"#;
        Some(format!("{} patch {set} --type=json -p {}", self.kubectl(), word(patch)))
    }

    pub fn retry(&self) -> Option<Way> {
        let (summary, cost) = ("have the ReplicaSet try again now", self.fewest_ready(self.pace.unavailable));
        Some(Way::new(Action::Retry, summary, vec![self.wake()?], cost))
    }

    /// `then` is what it takes beyond those nodes.
    pub fn uncordon(&self, nodes: &[String], then: Option<Way>) -> Way {
        let names: Vec<String> = nodes.iter().map(|node| word(&format!("node/{node}"))).collect();
        let summary = format!("uncordon {}", counted(nodes.len(), "node"));
        let mut way = match then {
            Some(way) => Way { summary: format!("{summary}, and {}", way.summary), ..way },
            None => Way::new(Action::Uncordon, summary, Vec::new(), self.fewest_ready(self.pace.unavailable)),
        };
        let kubectl = self.context.connection.kubectl(None);
        way.commands.splice(..0, names.iter().map(|name| format!("{kubectl} uncordon {name}")));
        way.notes.insert(0, "First make sure that the work for which they were cordoned is over.".into());
        way
    }

    pub fn delete(&self, pod: &str, by_force: bool) -> Way {
        let force = if by_force { " --force --grace-period=0" } else { "" };
        let command = format!("{} delete {}{force}", self.kubectl(), word(&format!("pod/{pod}")));
        let cost = self.fewest_ready(self.pace.unavailable);
        let mut way = Way::new(Action::DeletePod, "delete that pod", vec![command], cost);
        way.notes
            .extend(by_force.then(|| "First make sure that its node is off, or it runs on beside the new.".into()));
        way
    }

    pub fn resume(&self) -> Way {
        let command = format!("{} rollout resume {}", self.kubectl(), self.target());
        let way = Way::new(Action::Resume, "resume it", vec![command], self.fewest_ready(self.pace.unavailable));
        self.managers.protect(way, Edit::Pause, self.context.connection)
    }

    /// Unlike a change to `Recreate`, this applies under every tool.
    pub fn stop_all_for_good(&self) -> String {
        format!("put maxSurge: 0, maxUnavailable: 100% in {}", self.managers.source())
    }
}
