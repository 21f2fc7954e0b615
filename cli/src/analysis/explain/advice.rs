//! What to do about each cause, short of going back to an earlier revision.

use anyhow::Result;
use rollout_guard_core::{POD, QUOTA};
use rollout_guard_diagnosis::{
    Cause, Diagnosis, Ending, Fault, FaultKind, Lingering, NeededStrategy, NodeState, Room, StoppingOldPods,
    messages::{api_server::Refusal, kubelet::Kill, registry::PullError, scheduler::Verdict},
    objects::{ObjectExt, PodExt},
};

use super::{
    explanation::{Advice, Way},
    nodes,
    subject::Subject,
};
use crate::shell::word;

fn way_out(way: Option<Way>) -> Advice {
    Advice { way_out: way, ..Advice::default() }
}

fn lasting_fix(fix: impl Into<String>) -> Advice {
    Advice { lasting_fix: vec![fix.into()], ..Advice::default() }
}

impl Subject<'_> {
    pub fn advise(&self, diagnosis: &Diagnosis) -> Result<Advice> {
        let room = diagnosis.room.as_ref();
        let mut advice = match &diagnosis.cause {
            Cause::Progressing(_) => Advice::default(),
            Cause::SlowStart(fault) => Advice { inspect: self.inspect(fault), ..Advice::default() },
            Cause::BroughtBack => lasting_fix("correct that fault; the next revision rolls out as usual"),
            Cause::Paused => way_out(Some(self.resume())),
            Cause::Refused(Refusal::TooManyReplicaSets) => {
                lasting_fix("delete old ReplicaSets, or have an administrator raise the quota")
            }
            Cause::Refused(_) => {
                lasting_fix("change the template to what that rule allows, or ask the rule's administrator")
            }
            Cause::PodFault(fault) => self.mend(fault, diagnosis.stopping_old_pods)?,
            Cause::NoRoom(needed) | Cause::Quota(Some(needed)) => {
                room.map(|room| self.make_room(needed, room)).unwrap_or_default()
            }
            Cause::Quota(None) | Cause::Unschedulable if room.is_some() && self.rollout.sees_pods => {
                lasting_fix("correct what the message names")
            }
            Cause::Quota(None) | Cause::Unschedulable => Advice::default(),
            Cause::ReplicaSetBackOff => way_out(self.retry()),
            Cause::SchedulerBackOff { pod } => {
                way_out(Some(Way { summary: "replace the Pending pod".into(), ..self.delete(pod, false) }))
            }
            Cause::VolumeHeldByOldPods(needed) => Advice {
                way_out: Some(self.adopt(needed, None)),
                ..lasting_fix(format!("{}, or use ReadWriteMany", self.stop_all_for_good()))
            },
            Cause::VolumeHeldByOthers { remedy } => lasting_fix(remedy),
            Cause::NodesOut { cordoned, then } => {
                let uncordon = || self.uncordon(cordoned, then.as_ref().map(|needed| self.adopt(needed, room)));
                let way_out = (!cordoned.is_empty()).then(uncordon);
                Advice { way_out, ..lasting_fix("bring those nodes back, or add others") }
            }
            Cause::DoesNotFit => {
                room.and_then(|room| room.remainder.remedy.as_ref()).map(lasting_fix).unwrap_or_default()
            }
            Cause::OldPodLingers { pod, why } => match why {
                Lingering::Finalizer => lasting_fix("have the finalizer's controller release it"),
                Lingering::NeverDeleted => way_out(Some(self.delete(pod, false))),
                Lingering::NodeSilent => Advice {
                    way_out: Some(self.delete(pod, true)),
                    ..lasting_fix("repair that node, or delete it from the cluster")
                },
            },
            Cause::Unknown => {
                Advice { inspect: vec![format!("{} describe {}", self.kubectl(), self.target())], ..Advice::default() }
            }
        };
        if let Some(room) = room.filter(|room| room.verdict.is_some() && diagnosis.cause != Cause::BroughtBack) {
            (advice.nodes, advice.other_nodes) = nodes::table(self.rollout, &room.remainder.nodes);
        }
        Ok(advice)
    }

    /// The commands that set the needed strategy.
    fn adopt(&self, needed: &NeededStrategy, room: Option<&Room>) -> Way {
        let is_over_quota = room.is_some_and(|room| room.is_over_quota);
        Way { doubt: needed.doubt.clone(), ..self.change_strategy(needed.surge, needed.unavailable, is_over_quota) }
    }

    fn make_room(&self, needed: &NeededStrategy, room: &Room) -> Advice {
        let mut way = self.adopt(needed, Some(room));
        if room.verdict.as_ref().is_some_and(Verdict::is_repelled) {
            way.notes
                .push("On Kubernetes 1.34 each step may take 5 minutes. Run explain again to shorten that.".into());
        }
        let plan = &room.remainder;
        let mut lasting_fix = Vec::from_iter(plan.remedy.clone());
        if plan.remedy.is_some() || plan.problem.is_empty() {
            let surge = needed.surge.map(|pods| format!("maxSurge: {pods}, ")).unwrap_or_default();
            let or = if lasting_fix.is_empty() { "" } else { "or " };
            let source = self.managers.source();
            lasting_fix.push(format!("{or}put {surge}maxUnavailable: {} in {source}", needed.unavailable));
        }
        // The policy may have tightened the strategy only because it lacks the lookup that shows this blocker.
        let kind = if room.is_over_quota { QUOTA } else { POD };
        if self.question.manifest.is_tightened() && !self.question.settings.lookups().contains(&kind) {
            let kind = kind.name;
            lasting_fix
                .push(format!("an administrator can add {kind} to the policy's cluster.lookups, so that it sees this"));
        }
        Advice { way_out: Some(way), lasting_fix, ..Advice::default() }
    }

    fn mend(&self, fault: &Fault, stopping: StoppingOldPods) -> Result<Advice> {
        let mut advice = Advice { inspect: self.inspect(fault), ..lasting_fix(fix_of_fault(fault, stopping)) };
        match fault.kind {
            FaultKind::NodeDown => {
                let summary = "delete that pod, so that it is replaced now".into();
                advice.way_out = Some(Way { summary, ..self.delete(&fault.pod, false) });
            }
            FaultKind::ImagePull(PullError::WrongPlatform) => {
                let selector = self.selector_of_another_platform(fault)?;
                advice
                    .lasting_fix
                    .push(format!("or keep the pods off such nodes, as with nodeSelector: {{{selector}}}"));
            }
            _ => {}
        }
        Ok(advice)
    }

    /// The node label that selects a platform on which the workload runs, or else the most common one that the faulty
    /// pod's node is not.
    fn selector_of_another_platform(&self, fault: &Fault) -> Result<String> {
        let rollout = self.rollout;
        let platform = |node: Option<&str>| -> Result<Option<(String, String)>> {
            let state = node.map(|node| self.question.cluster.node(node)).transpose()?.flatten();
            Ok(state.and_then(|NodeState { os, architecture, .. }| os.zip(architecture)))
        };
        let wrong = platform(rollout.unready().find(|pod| pod.name() == fault.pod).and_then(PodExt::node))?;
        let serving = rollout.new_pods.iter().chain(&rollout.old_pods).find(|pod| pod.is_ready());
        let working = platform(serving.and_then(|pod| pod.node()))?.filter(|working| Some(working) != wrong.as_ref());
        let (wrong_os, wrong_architecture) = wrong.unwrap_or_default();
        let common = if wrong_os == "linux" && wrong_architecture == "amd64" { "arm64" } else { "amd64" };
        let (os, architecture) = working.unwrap_or(("linux".into(), common.into()));
        let labels = [("os", os, wrong_os), ("arch", architecture, wrong_architecture)];
        let differing = labels.iter().filter(|(_, wanted, wrong)| wanted != wrong);
        Ok(Vec::from_iter(differing.map(|(key, wanted, _)| format!("kubernetes.io/{key}: {wanted}"))).join(", "))
    }

    /// The commands that show more of a fault. Only a container that has run has a log.
    fn inspect(&self, fault: &Fault) -> Vec<String> {
        let (kubectl, pod) = (self.kubectl(), word(&format!("pod/{}", fault.pod)));
        let which_run = match fault.kind {
            FaultKind::CrashLoop(_) => Some(" --previous"),
            FaultKind::Unready | FaultKind::UnreadyAtDeadline | FaultKind::NotStarting => Some(""),
            _ => None,
        };
        let log = fault.container.as_deref().zip(which_run);
        let log = log.map(|(container, run)| format!("{kubectl} logs {pod} -c {}{run}", word(container)));
        log.into_iter().chain([format!("{kubectl} describe {pod}")]).collect()
    }
}

fn fix_of_fault(fault: &Fault, stopping: StoppingOldPods) -> &'static str {
    match &fault.kind {
        FaultKind::ImagePull(PullError::WrongPlatform) => "build the image for that node's platform too",
        FaultKind::ImagePull(PullError::UnusableName) => {
            "give the image's full name, with its registry, or correct its pull policy"
        }
        FaultKind::ImagePull(PullError::Other) => {
            "correct what the runtime's message names, on the node or at the registry"
        }
        FaultKind::SlowPull => "raise progressDeadlineSeconds, or make the image smaller",
        FaultKind::NodeDown => "repair that node, or delete it from the cluster",
        FaultKind::VolumeNotProvisioned => "correct what the claim's events show, or its storage class",
        FaultKind::ImagePull(_) | FaultKind::PullRetrying => {
            "correct the image's name and tag, or the pod's imagePullSecrets"
        }
        FaultKind::MissingConfig(_) | FaultKind::CreateError => "create what the pod refers to, or correct its spec",
        FaultKind::StartError => "correct the container's command, or what else the runtime's message names",
        FaultKind::CrashLoop(Ending::OutOfMemory) => "raise the container's memory limit, or have it use less",
        FaultKind::CrashLoop(Ending::Killed(Kill::LivenessProbe)) => {
            "correct the probe or what it checks; give a slow starter a startupProbe"
        }
        FaultKind::CrashLoop(Ending::Killed(Kill::StartupProbe)) => {
            "correct the probe or what it checks, or raise its failureThreshold"
        }
        FaultKind::CrashLoop(Ending::Killed(Kill::PostStartHook)) => "correct the postStart hook",
        FaultKind::CrashLoop(Ending::Exit | Ending::CommandNotRun) => "correct what the container's log shows",
        FaultKind::Unready | FaultKind::UnreadyAtDeadline => {
            "correct the probe or what it checks; give a slow starter a startupProbe"
        }
        FaultKind::PodUnready => "check the pod's readiness gates, and its node",
        FaultKind::NotStarting if fault.container.is_some() => {
            "correct what that step waits for, or raise progressDeadlineSeconds"
        }
        FaultKind::NotStarting | FaultKind::MultiAttach => "correct what the pod's events show",
        FaultKind::Rejected if stopping == StoppingOldPods::CannotHelp => {
            "take what the message names out of the pod, or have an administrator allow it on the nodes"
        }
        FaultKind::Rejected => "make room for what the message names, or let an old pod stop first",
        FaultKind::Gated => "have the gate's controller release the pod, or remove the gate",
    }
}
