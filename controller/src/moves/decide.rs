//! The next steps of one Deployment's moves. [`Situation::decide`] is pure: it is given the caches and the time.

use std::time::Duration;

use k8s_openapi::{
    api::apps::v1::{Deployment, ReplicaSet},
    jiff::Timestamp,
};
use rollout_guard_core::{Drainer, Manifest, Move, Phase, Placement, Policy, Settings, Sign, Snapshot};
use rollout_guard_diagnosis::{
    Question, StoppingOldPods, diagnose,
    objects::{DeploymentExt, ObjectExt, PodExt, ReplicaSetExt},
};

use crate::{
    cache::{Cache, Member},
    key::Key,
};

/// Every drainer tries an eviction again within this many seconds, several times over.
const EVICTION_RETRY: i64 = 30;
/// For this many seconds a replacement may find no node, as the scheduler may be waiting for the cordon's taint.
const SCHEDULING: i64 = 10;
/// How soon to look again while a deadline runs, and while a pod waits for room to appear.
const WHILE_MOVING: Duration = Duration::from_secs(1);
const WHILE_DECLINED: Duration = Duration::from_secs(15);

const GOES_AHEAD: &str = "its eviction goes ahead as it would without rollout-guard";

/// All that a decision reads.
pub struct Situation<'s> {
    pub policy: &'s Policy,
    pub cache: &'s Cache,
    pub key: &'s Key,
    pub uid: Option<&'s str>,
    /// The Deployment, if the rule covers it.
    pub json: Option<&'s str>,
    /// When this process started. It does not know how long a node had been calm before that.
    pub started: i64,
    /// When a leader first had today's settings.
    pub enforcing_since: i64,
}

#[derive(Default)]
pub struct Decision {
    pub steps: Vec<Step>,
    /// How soon to decide again if nothing changes.
    pub requeue: Option<Duration>,
}

pub enum Step {
    Mark(Box<MarkChange>),
    Evict { pod: String },
}

/// A change of one pod's mark, which may take the pod out of its ReplicaSet or hand it back.
pub struct MarkChange {
    pub pod: String,
    pub version: Option<String>,
    pub set: Option<Box<ReplicaSet>>,
    pub before: Option<Move>,
    pub after: Option<Move>,
    /// Whether a pod that serves is handed back, so that its replacement has to go.
    pub leaves_a_surplus: bool,
    /// The reason in words.
    pub note: String,
}

struct Decider<'d> {
    situation: &'d Situation<'d>,
    settings: &'d Settings,
    sets: &'d [ReplicaSet],
    members: &'d [Member],
    now: i64,
    steps: Vec<Step>,
}

/// A Deployment that the rule covers.
struct Covered<'c> {
    manifest: Manifest<'c>,
    deployment: Deployment,
}

impl Situation<'_> {
    pub fn decide(&self, now: i64) -> Decision {
        let (sets, members) = &self.cache.members(self.key, self.uid);
        let settings = &self.policy.settings;
        let mut decider = Decider { situation: self, settings, sets, members, now, steps: Vec::new() };
        let covered = self.covered();
        for member in members {
            match &member.mark {
                // Another installation may cover the Deployment that this one does not.
                Some(mark) if covered.is_none() && mark.by != decider.identity() => {}
                Some(mark) if mark.phase.is_detached() => decider.follow(member, mark, covered.as_ref()),
                // The mark of a failed move to mend the spread stays, so that the move is not tried again.
                Some(mark) if covered.is_none() || (member.drain.sign.is_none() && mark.crowding.is_none()) => {
                    decider.unmark(member, "its node is no longer being drained");
                }
                _ => {}
            }
        }
        if let Some(covered) = &covered {
            decider.begin_drains(covered);
            decider.mend_spread(covered);
        }

        let phases = || members.iter().filter_map(|member| Some(member.mark.as_ref()?.phase));
        let requeue =
            if !decider.steps.is_empty() || phases().any(|phase| phase.is_detached() || phase.holds_eviction()) {
                Some(WHILE_MOVING)
            } else if phases().any(|phase| phase == Phase::Declined) {
                Some(WHILE_DECLINED)
            } else {
                let wait = covered.and(settings.rebalance_after());
                wait.map(|seconds| Duration::from_secs(seconds.unsigned_abs()) / 2)
            };
        Decision { steps: decider.steps, requeue }
    }

    fn covered(&self) -> Option<Covered<'_>> {
        let json = self.json?;
        let manifest = Manifest::read(json, &self.key.namespace).ok()?;
        let is_covered =
            manifest.has_its_pods_moved(&self.policy.settings) && self.policy.sees(&manifest, &self.cache.cluster);
        is_covered.then_some(Covered { manifest, deployment: serde_json::from_str(json).ok()? })
    }
}

impl Member {
    fn is_detached(&self) -> bool {
        self.mark.as_ref().is_some_and(|mark| mark.phase.is_detached())
    }

    fn is_in(&self, phase: Phase) -> bool {
        self.mark.as_ref().is_some_and(|mark| mark.phase == phase)
    }

    fn node(&self) -> &str {
        self.pod.node().unwrap_or_default()
    }
}

impl<'d> Decider<'d> {
    /// Takes the move of a detached pod one step further.
    fn follow(&mut self, member: &Member, mark: &Move, covered: Option<&Covered>) {
        let sign = member.drain.sign;
        let Some(set) = self.set_of(member) else {
            // No ReplicaSet is left to hand the pod back to, and none would have kept it.
            return match mark.phase {
                Phase::Replaced => self.steps.push(Step::Evict { pod: member.pod.name().into() }),
                _ => self.advance(member, mark, Phase::Replaced, "its ReplicaSet has been deleted"),
            };
        };
        let Some(covered) = covered else {
            return self.unmark(member, "the drain rule no longer covers it, so it is back in its ReplicaSet");
        };
        let is_set_emptied = set.replicas() == 0;
        let promised = mark.serving.min(covered.deployment.replicas());
        let is_needed =
            member.pod.is_ready() && self.available(covered) + (self.unreplaced().count() as i64) < promised;
        if let Some(why) = covered.manifest.never_moves(None) {
            return self.unmark(member, &format!("{why}, so it is back in its ReplicaSet"));
        } else if mark.phase == Phase::Replaced && is_needed && self.now + EVICTION_RETRY < mark.until {
            // Near the deadline the pod stays released, or a replacement that flaps would hold the drain for ever.
            return self.advance(member, mark, Phase::Replacing, "its replacement is no longer available");
        } else if is_set_emptied && member.pod.is_ready() && self.available(covered) < promised {
            // The pod stays detached and serves, since a ReplicaSet that a rollout has scaled to 0 would delete it.
            return;
        } else if is_set_emptied || member.pod.has_ended() {
            return self.unmark(member, "it needs no replacement any more, so it is back in its ReplicaSet");
        } else if sign.is_none() && mark.crowding.is_none() {
            return self.unmark(member, "its node is no longer being drained, so it is back in its ReplicaSet");
        }
        // Once the node is being drained, a move that began for the spread serves the drain.
        let crowding = mark.crowding.filter(|_| sign.is_none());
        let is_late = self.now >= mark.until;
        match mark.phase {
            Phase::Replaced if is_late && crowding.is_some() => {
                self.advance(member, mark, Phase::Failed, "its eviction was refused, so it stays");
            }
            Phase::Replaced if is_late => {
                let note = "nothing evicted it, so it stays and its replacement goes; uncordon the node before a drain";
                self.advance(member, mark, Phase::Unclaimed, note);
            }
            Phase::Replaced if crowding.is_some() && is_needed => {}
            Phase::Replaced if crowding.is_some() => self.steps.push(Step::Evict { pod: member.pod.name().into() }),
            Phase::Replaced if self.now - mark.changed < EVICTION_RETRY => {}
            Phase::Replaced => {
                // kubectl cordons all the nodes that it is given, and then drains one at a time.
                let waits_elsewhere = |other: &Member| other.is_in(Phase::Waiting) && other.node() != member.node();
                if self.members.iter().any(waits_elsewhere) {
                    let note = "nothing evicted it, so a pod on another node goes first";
                    self.advance(member, mark, Phase::Waiting, note);
                } else if self.holds_room_of_rollout(set, covered) {
                    let note = "nothing evicted it, and a rollout has no room, so it stays and its replacement goes";
                    self.advance(member, mark, Phase::Unclaimed, note);
                }
            }
            _ if self.available(covered) + self.behind(member) >= promised => {
                let now_crowding = || self.placement(covered).map(|placement| placement.crowding());
                if crowding.is_some_and(|before| now_crowding().is_none_or(|after| after >= before)) {
                    self.advance(member, mark, Phase::Failed, "its replacement is no better placed, so it stays");
                } else {
                    let mark = Move { until: mark.until.max(self.now + EVICTION_RETRY), ..mark.clone() };
                    self.advance(member, &mark, Phase::Replaced, "its replacement is available, so it can be evicted");
                }
            }
            _ if is_late && (mark.phase == Phase::Overdue || crowding.is_some()) => {
                let note = "its replacement did not become available in time, so it is back in its ReplicaSet";
                self.advance(member, mark, Phase::Failed, note);
            }
            _ if is_late => {
                let note = format!("its replacement is not available after {} s; {GOES_AHEAD}", self.now - mark.began);
                self.advance(member, &Move { until: self.now + EVICTION_RETRY, ..mark.clone() }, Phase::Overdue, &note);
            }
            _ => {
                let lacks_node = self.now - mark.began >= SCHEDULING && self.unscheduled(set) > self.behind(member);
                if let Some(why) = lacks_node.then(|| self.obstacle(member, covered)).flatten() {
                    self.advance(member, mark, Phase::Failed, &format!("{why}; {GOES_AHEAD}"));
                }
            }
        }
    }

    /// Gives each serving pod on a node that is being drained its answer: it moves, it waits, or it cannot be moved.
    fn begin_drains(&mut self, covered: &Covered) {
        let asking = self.members.iter().filter_map(|member| Some((member, self.drain_to_answer(member)?)));
        let mut asking = Vec::from_iter(asking);
        // A node that has lost a pod to an eviction is surely being drained. Then the longest wait goes first.
        asking.sort_by_key(|(member, _)| {
            let waits_since = member.mark.as_ref().filter(|mark| mark.phase == Phase::Waiting).map(|mark| mark.changed);
            (member.drain.last_eviction.is_none(), waits_since.unwrap_or(self.now), member.node())
        });
        let mut slots = self.free_slots(covered);
        for (member, sign) in asking {
            let waiting = member.mark.as_ref().filter(|mark| mark.phase == Phase::Waiting);
            let deadline = sign.deadline(self.now, self.settings.drain_timeout());
            let mark = self.new_mark(member, waiting.map_or(deadline, |mark| mark.until.min(deadline)));
            let place = format!("node {} is {}", member.node(), sign.drainer.words());
            let obstacle = match self.now >= mark.until {
                true => Some("the time for a move has run out".into()),
                // The room may be there once the pods that are being moved have gone.
                false if slots <= 0 && self.members.iter().any(Member::is_detached) => None,
                false => self.obstacle(member, covered),
            };
            match obstacle {
                Some(why) if waiting.is_some() && self.now >= mark.until => {
                    self.advance(member, &mark, Phase::Failed, &format!("{place}, but {why}; {GOES_AHEAD}"));
                }
                Some(_)
                    if member
                        .mark
                        .as_ref()
                        .is_some_and(|old| old.phase == Phase::Declined && !old.ended_before(sign)) => {}
                Some(why) => self.advance(member, &mark, Phase::Declined, &format!("{place}, but {why}; {GOES_AHEAD}")),
                None if slots > 0 && member.pod.is_ready() => {
                    slots -= 1;
                    let mark = Move { vouched: sign.drainer == Drainer::ClusterAutoscaler, ..mark };
                    self.advance(member, &mark, Phase::Replacing, &format!("{place}, so a replacement starts first"));
                }
                None if waiting.is_some() => {}
                None => self.advance(member, &mark, Phase::Waiting, &format!("{place}, and maxSurge is used up")),
            }
        }
    }

    /// The sign on the pod's node, unless the pod does not serve, or has had its move under that sign.
    fn drain_to_answer(&self, member: &Member) -> Option<Sign> {
        let sign = member.drain.sign?;
        let is_open = match &member.mark {
            Some(mark) if mark.phase == Phase::Waiting => return Some(sign),
            Some(mark) if mark.phase == Phase::Unclaimed && member.drain.last_eviction > Some(mark.changed) => true,
            Some(mark) => mark.phase == Phase::Declined || mark.ended_before(sign),
            None => true,
        };
        (is_open && member.pod.is_ready()).then_some(sign)
    }

    /// Moves one pod out of the fullest domain, while nothing else is happening to the Deployment.
    fn mend_spread(&mut self, covered: &Covered) {
        let Some(settle) = self.settings.rebalance_after() else { return };
        let is_busy = |member: &Member| member.is_detached() || member.drain.sign.is_some() || !member.pod.is_ready();
        let is_quiet = self.steps.is_empty()
            && covered.deployment.is_finished()
            && !covered.deployment.is_paused()
            && self.attached().count() as i64 == covered.deployment.replicas()
            && !self.members.iter().any(is_busy);
        let Some(placement) = is_quiet.then(|| self.placement(covered)).flatten() else { return };
        let Some(member) = self.attached().max_by_key(|member| placement.beside(member.node())) else { return };
        // Only a node that has come back is a reason to move a pod, so that an install or an upgrade restarts none.
        // After a failure, it must have come back since then.
        let failed = self.members.iter().filter_map(|member| member.mark.as_ref()).map(|mark| mark.changed).max();
        let Situation { cache, started, enforcing_since, .. } = *self.situation;
        let news_after = failed.unwrap_or(0).max(enforcing_since);
        let is_settled = |node: &str| {
            cache.calm_since(node).is_some_and(|since| self.now - since.max(started) >= settle && since > news_after)
        };
        let hash = self.set_of(member).map_or("", ReplicaSet::hash);
        if covered.manifest.can_even_out(&placement, &is_settled, hash, self.settings, &Snapshot::of(&cache.cluster)) {
            let mark = self.new_mark(member, self.now + self.settings.drain_timeout());
            let note = format!("the spread is broken, so a replacement starts away from node {}", member.node());
            self.advance(member, &Move { crowding: Some(placement.crowding()), ..mark }, Phase::Replacing, &note);
        }
    }

    /// The pods that are in a ReplicaSet, and have not ended.
    fn attached(&self) -> impl Iterator<Item = &'d Member> + use<'d> {
        self.members.iter().filter(|member| !member.is_detached() && !member.pod.has_ended())
    }

    /// The Ready pods that will stay. A ReplicaSet that has just been scaled down has yet to delete the others.
    fn ready(&self) -> i64 {
        let ready_in = |set| self.attached().filter(|member| member.pod.is_of(set) && member.pod.is_ready()).count();
        self.sets.iter().map(|set| set.replicas().min(ready_in(set) as i64)).sum()
    }

    /// The status allows for `minReadySeconds`, but it may still count a pod that has just been detached.
    fn available(&self, covered: &Covered) -> i64 {
        self.ready().min(covered.deployment.counts().available)
    }

    /// The detached pods that still wait for their replacements.
    fn unreplaced(&self) -> impl Iterator<Item = &'d Member> + use<'d> {
        self.members.iter().filter(|member| member.is_detached() && !member.is_in(Phase::Replaced))
    }

    /// How many detached pods get their replacements after this one. They get them in the order of their names.
    fn behind(&self, member: &Member) -> i64 {
        self.unreplaced().filter(|other| other.pod.name() > member.pod.name()).count() as i64
    }

    /// How many more extra pods the author's strategy allows. A rollout's own extra pods count too.
    fn free_slots(&self, covered: &Covered) -> i64 {
        let detached = self.members.iter().filter(|member| member.is_detached()).count() as i64;
        let beyond = (self.attached().count() as i64 - covered.deployment.replicas()).max(0);
        covered.manifest.extra_pods_allowed() - detached - beyond
    }

    /// How many pods of `set` the scheduler has turned away, or a gate holds back.
    fn unscheduled(&self, set: &ReplicaSet) -> i64 {
        let is_unscheduled =
            |member: &Member| member.pod.condition("PodScheduled").is_some_and(|state| state.status == "False");
        self.attached().filter(|member| member.pod.is_of(set) && is_unscheduled(member)).count() as i64
    }

    /// Whether `set` is an old ReplicaSet, and the rollout is known to have no room until an old pod stops.
    fn holds_room_of_rollout(&self, set: &ReplicaSet, covered: &Covered) -> bool {
        let (cluster, now) = (self.situation.cache, Timestamp::from_second(self.now).unwrap_or_default());
        let rollout = &cluster.rollout(covered.deployment.clone(), now);
        let question =
            Question { rollout, manifest: &covered.manifest, settings: self.settings, cluster, yielding: &[] };
        rollout.old_pods.iter().any(|pod| pod.is_of(set))
            && diagnose(question).ok().flatten().is_some_and(|it| it.stopping_old_pods == StoppingOldPods::WouldHelp)
    }

    fn obstacle(&self, member: &Member, covered: &Covered) -> Option<String> {
        let hash = self.set_of(member).map_or("", ReplicaSet::hash);
        let drainer = member.drain.sign.map(|sign| sign.drainer);
        covered.manifest.cannot_move(hash, drainer, self.settings, &Snapshot::of(&self.situation.cache.cluster))
    }

    fn placement(&self, covered: &Covered) -> Option<Placement> {
        let nodes = Vec::from_iter(self.attached().map(Member::node));
        covered.manifest.placement(&nodes, self.settings, &Snapshot::of(&self.situation.cache.cluster))
    }

    fn set_of(&self, member: &Member) -> Option<&'d ReplicaSet> {
        self.sets.iter().find(|set| match &member.mark {
            Some(mark) if mark.phase.is_detached() => set.name() == mark.replica_set,
            _ => member.pod.is_of(set),
        })
    }

    fn identity(&self) -> String {
        self.settings.lease().map(|(namespace, name)| format!("{namespace}/{name}")).unwrap_or_default()
    }

    fn new_mark(&self, member: &Member, until: i64) -> Move {
        let marks = self.members.iter().filter_map(|member| member.mark.as_ref());
        let promised = marks.filter(|mark| mark.phase.is_detached()).map(|mark| mark.serving);
        Move {
            phase: Phase::Waiting,
            by: self.identity(),
            replica_set: self.set_of(member).map_or("", |set| set.name()).into(),
            began: self.now,
            changed: self.now,
            until,
            serving: promised.fold(self.ready(), i64::max),
            crowding: None,
            vouched: false,
            note: String::new(),
        }
    }

    fn advance(&mut self, member: &Member, mark: &Move, phase: Phase, note: &str) {
        // The node's clock may be ahead, and a mark that looks older than the sign would be answered again.
        let changed = self.now.max(member.drain.sign.and_then(|sign| sign.since).unwrap_or(0));
        let vouched = mark.vouched && phase.is_detached();
        let crowding = mark.crowding.filter(|_| member.drain.sign.is_none());
        self.change_mark(
            member,
            Some(Move { phase, changed, vouched, crowding, note: note.into(), ..mark.clone() }),
            note,
        );
    }

    fn unmark(&mut self, member: &Member, note: &str) {
        self.change_mark(member, None, note);
    }

    fn change_mark(&mut self, member: &Member, after: Option<Move>, note: &str) {
        let is_handed_back = member.is_detached() && !after.as_ref().is_some_and(|mark| mark.phase.is_detached());
        self.steps.push(Step::Mark(Box::new(MarkChange {
            pod: member.pod.name().into(),
            version: member.version.clone(),
            set: self.set_of(member).cloned().map(Box::new),
            before: member.mark.clone(),
            after,
            leaves_a_surplus: is_handed_back && member.pod.is_ready(),
            note: note.into(),
        })));
    }
}
