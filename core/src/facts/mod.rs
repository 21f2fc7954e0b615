//! The one layer that fetches. A fact is looked up when a rule first needs it, the cheap ones first.
//!
//! An answer is the same whichever rule asks first.

mod admitted;
mod autoscalers;
mod devices;
mod lookups;
mod pod_scan;

use std::cell::OnceCell;

pub use lookups::Lookups;

use crate::{
    api::{CLAIM, Claim, NODE, POD, QUOTA, Quota, SpreadConstraint, VOLUME},
    capacity::{
        autoscaling::scale_up::ScaleUp,
        estimate::{Estimate, state::ClusterState},
        limits::volumes::{self, Sharing},
        nodes::{replica_limit::ReplicaLimit, scan::NodeScan, scanner::ScanOptions},
        pods::{lingering::Lingering, neighbours},
        rollout::{Horizon, Rollout},
    },
    cluster::Effort,
    history::SpreadKey,
    known::{Answer, Known, Missing},
    settings::Settings,
    workload::{PodInfo, Running, Workload, strangers},
};
use pod_scan::PodScan;

/// The rollout to look things up for.
pub struct Question<'a> {
    pub new: &'a Workload<'a>,
    /// Without it, the rollout is from an earlier revision just like `new`.
    pub old: Option<&'a Workload<'a>>,
    pub stage: Stage<'a>,
    /// The policy's own constraints in `new`, which are left out.
    pub ours: &'a [SpreadKey],
    pub candidate: Option<SpreadConstraint<'a>>,
    pub most_replicas: i32,
    /// A device that nothing counts leaves the room unknown, rather than free.
    pub needs_device: bool,
}

pub enum Stage<'a> {
    /// It has not begun. With the Deployment whose status is true of this cluster, if there is one.
    Ahead(Option<&'a Workload<'a>>),
    Underway {
        hash: &'a str,
        has_one_old_revision: bool,
        /// The workload's pods, but for new ones that have a node.
        pods: i64,
        yielding: &'a [(String, String)],
    },
}

/// How far to look.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Depth {
    /// Pods count as unknown.
    Nodes,
    Pods,
}

pub struct Facts<'a> {
    pub settings: &'a Settings,
    pub workload: &'a Workload<'a>,
    /// The two templates as they are written.
    pub written: Rollout<'a>,
    pub lookups: Lookups<'a>,
    pub old: &'a Workload<'a>,
    needs_device: bool,
    claims: OnceCell<Known<Vec<Claim<'a>>>>,
    sharing: OnceCell<Sharing<'a>>,
    admitted: OnceCell<Rollout<'a>>,
    scan: OnceCell<Known<NodeScan>>,
    whole_scan: OnceCell<Known<NodeScan>>,
    pod_scan: OnceCell<Known<PodScan<'a>>>,
}

impl<'a> Facts<'a> {
    pub fn new(question: Question<'a>, settings: &'a Settings, lookups: Lookups<'a>) -> Self {
        let Question { new: workload, old, stage, ours, candidate, most_replicas, needs_device } = question;
        let (running, underway, yielding) = match stage {
            Stage::Ahead(live) => (live.map(|live| live.running(old.is_some())).unwrap_or_default(), None, &[][..]),
            Stage::Underway { hash, has_one_old_revision: is_settled, pods, yielding } => {
                (Running { pods, is_settled, unavailable: Some(0), ..Running::default() }, Some(hash), yielding)
            }
        };
        let mut new = PodInfo::of(workload, underway.unwrap_or("new revision"));
        new.spec.spreads.retain(|spread| !ours.iter().any(|it| it.hard && spread.topology_key == &*it.key));
        let is_free = |it: &SpreadConstraint| new.spec.spreads.iter().all(|own| own.topology_key != it.topology_key);
        let written = Rollout {
            candidate: candidate.filter(|it| new.is_scheduled() && is_free(it)),
            new,
            old: PodInfo::of(old.unwrap_or(workload), "old revision"),
            same_template: old.is_none(),
            most_replicas: most_replicas.into(),
            running,
            underway,
            yielding,
            devices: None,
            missing: strangers::in_workload(workload),
            unmade_volume: None,
            horizon: Horizon::Now,
        };
        Self {
            settings,
            workload,
            written,
            lookups,
            old: old.unwrap_or(workload),
            needs_device,
            claims: OnceCell::new(),
            sharing: OnceCell::new(),
            admitted: OnceCell::new(),
            scan: OnceCell::new(),
            whole_scan: OnceCell::new(),
            pod_scan: OnceCell::new(),
        }
    }

    fn claims(&self) -> Known<&[Claim<'a>]> {
        if self.workload.pod.volumes.iter().all(|volume| volume.claim.is_none()) {
            return Known::Yes(&[]);
        }
        self.lookups.consult();
        self.claims
            .get_or_init(|| self.lookups.list(CLAIM, Some(self.written.new.namespace)))
            .as_ref()
            .map(Vec::as_slice)
    }

    pub fn sharing(&self) -> &Sharing<'a> {
        let claims = self.claims().yes();
        self.sharing.get_or_init(|| volumes::sharing(&self.workload.pod, claims))
    }

    /// The rollout with the pods that will really run, as far as no running pod is needed to tell.
    pub fn admitted(&self) -> &Rollout<'a> {
        self.lookups.consult();
        self.admitted.get_or_init(|| {
            let claims = self.lookups.is_enabled(VOLUME).then(|| self.claims().yes()).flatten().unwrap_or_default();
            admitted::admit(
                &self.written,
                [self.workload, self.old].map(|it| &it.template.annotations),
                claims,
                &self.lookups,
            )
        })
    }

    fn options(&self, read_all: bool) -> ScanOptions<'static> {
        ScanOptions {
            read_all,
            find_members: autoscalers::are_looked_for(self.settings, &self.lookups),
            ..ScanOptions::default()
        }
    }

    /// The nodes, as if they were empty.
    pub fn scan(&self, read_all: bool) -> Known<&NodeScan> {
        let rollout = self.admitted();
        let is_enough = |it: &&Known<NodeScan>| it.as_ref().yes().is_none_or(|scan| scan.is_whole);
        let cell = if read_all && self.scan.get().filter(is_enough).is_none() { &self.whole_scan } else { &self.scan };
        cell.get_or_init(|| self.lookups.scan(rollout, self.settings, &self.options(read_all))).as_ref()
    }

    fn pod_scan(&self) -> Known<&PodScan<'a>> {
        let rollout = self.admitted();
        self.pod_scan.get_or_init(|| self.scan_pods(rollout)).as_ref()
    }

    fn scan_pods(&self, rollout: &Rollout<'a>) -> Known<PodScan<'a>> {
        let options = self.options(matches!(self.sharing(), Sharing::OneNode { .. }));
        let take = |()| PodScan::take(rollout, self.workload, self.settings, &self.lookups, &options);
        self.lookups.may_list_pods().and_then(take)
    }

    fn scale_up(&self, scan: &NodeScan, rollout: &Rollout, is_urgent: bool) -> ScaleUp {
        let mut scale_up = match scan.is_whole && autoscalers::are_looked_for(self.settings, &self.lookups) {
            true => autoscalers::scale_up(scan, rollout, self.workload, &self.lookups, is_urgent),
            false => ScaleUp::default(),
        };
        if is_urgent {
            devices::behind_extended_resources(scan, &self.lookups, &mut scale_up);
        }
        scale_up
    }

    /// All but the quotas.
    pub fn state(&self, depth: Depth) -> ClusterState<'_> {
        self.state_of(self.admitted(), depth, || self.pod_scan())
    }

    /// `pod_scan` gives the pods as they bear on `admitted`. It is called only if `depth` asks for them.
    fn state_of<'s>(
        &'s self,
        admitted: &'s Rollout<'a>,
        depth: Depth,
        pod_scan: impl FnOnce() -> Known<&'s PodScan<'a>>,
    ) -> ClusterState<'s> {
        let sharing = self.sharing();
        let (elastic, is_pinned) = (self.settings.cluster.elastic, matches!(sharing, Sharing::OneNode { .. }));
        let needs_no_node = elastic && !is_pinned && !admitted.new.names_its_nodes() && admitted.repels_only_by_node();
        let pod_scan = match depth {
            _ if !self.lookups.is_enabled(POD) => Known::Disabled,
            Depth::Pods => pod_scan(),
            Depth::Nodes if self.lookups.is_enabled(NODE) => Known::Failed(Missing::PodsNotListed),
            Depth::Nodes => Known::Disabled,
        };
        // Without pods, only an autoscaler can prove room, and any node may be the one that shows its shape.
        let may_grow =
            || !self.settings.cluster.pools.is_empty() || autoscalers::are_looked_for(self.settings, &self.lookups);
        let (rollout, nodes) = match pod_scan {
            Known::Yes(pod_scan) => (&pod_scan.rollout, Known::Yes(&pod_scan.scan)),
            _ if needs_no_node => (admitted, Known::Disabled),
            _ => (admitted, self.scan(is_pinned || (pod_scan.failure().is_some() && may_grow()))),
        };
        ClusterState {
            rollout,
            sharing,
            claims: self.claims().map(drop),
            scale_up: nodes.clone().yes().map(|scan| self.scale_up(scan, rollout, false)).unwrap_or_default(),
            nodes,
            pods: pod_scan.map(|pod_scan| (&pod_scan.related, &pod_scan.usage)),
            quotas: Known::Disabled,
            elastic,
            needs_device: self.needs_device,
        }
    }

    /// What any autoscaler can add, whether or not a node hints at one.
    pub fn all_scale_up(&self, state: &ClusterState) -> ScaleUp {
        state.nodes.clone().yes().map(|scan| self.scale_up(scan, state.rollout, true)).unwrap_or_default()
    }

    pub fn estimate(&self, replicas: i32, depth: Depth) -> Estimate {
        self.estimate_in(self.state(depth), replicas)
    }

    /// The room that there will be at a later horizon.
    pub fn estimate_at(&self, horizon: Horizon, replicas: i32, depth: Depth) -> Estimate {
        let (rollout, pod_scan) = (Rollout { horizon, ..self.admitted().clone() }, OnceCell::new());
        let state = self.state_of(&rollout, depth, || pod_scan.get_or_init(|| self.scan_pods(&rollout)).as_ref());
        self.estimate_in(state, replicas)
    }

    fn estimate_in(&self, state: ClusterState, replicas: i32) -> Estimate {
        let quotas: Known<Vec<Quota>> = self.lookups.list(QUOTA, Some(self.written.new.namespace));
        let state = ClusterState { quotas: quotas.as_ref().map(Vec::as_slice), ..state };
        let estimate = Estimate::of(&state, replicas);
        let scale_up = estimate.has_no_room_to_surge().then(|| self.all_scale_up(&state));
        match scale_up.filter(ScaleUp::is_possible) {
            Some(scale_up) => Estimate::of(&ClusterState { scale_up, ..state }, replicas),
            None => estimate,
        }
    }

    /// The replica bound. Autoscalers are asked only if today's nodes are not `enough`.
    pub fn bound(&self, enough: &dyn Fn(&ReplicaLimit) -> bool) -> Option<ReplicaLimit> {
        if self.settings.cluster.elastic {
            return Some(ReplicaLimit::lifted());
        }
        let (scan, rollout) = (self.scan(false).yes()?, self.admitted());
        let bound = ReplicaLimit::of(rollout, scan);
        if enough(&bound) || rollout.new.names_its_nodes() {
            return Some(bound);
        }
        // A manifest has no status, so only its running pods can show that admission lets them onto more nodes.
        let pod_scan = (self.lookups.fetch.effort == Effort::Most).then(|| self.pod_scan().yes()).flatten();
        if let Some(bound) = pod_scan.map(|it| ReplicaLimit::of(&it.rollout, &it.scan)).filter(|bound| enough(bound)) {
            return Some(bound);
        }
        let scale_up = self.scale_up(scan, rollout, true);
        if scale_up.can_grow || scan.per_pod == Answer::Yes {
            return Some(ReplicaLimit::lifted());
        }
        let per_pod = (scan.per_pod == Answer::Perhaps).then_some(Missing::Autoscaler);
        Some(ReplicaLimit { doubt: bound.doubt.clone().or(scale_up.open_ended).or(per_pod), ..bound })
    }

    /// Whether the policy or the command was set up to run without the nodes, as opposed to a lookup of them that fails.
    pub fn has_no_node_lookup(&self) -> bool {
        matches!(self.scan(false), Known::Disabled | Known::Failed(Missing::Ungranted(_) | Missing::Hidden(_)))
    }

    /// The name of another workload's pod that mounts `claim`.
    pub fn holder_of(&self, claim: &str) -> Known<Option<String>> {
        let index = self.lookups.may_list_pods().and_then(|()| self.lookups.ask(POD, |cluster| cluster.pods()));
        index.map(|index| neighbours::holder_of(claim, index, &self.written.new, self.workload))
    }

    /// A pod of the workload's that `Recreate` would wait for.
    pub fn lingering(&self) -> Option<Lingering> {
        if self.written.same_template && self.written.running.pods == 0 {
            return None;
        }
        let own = self.pod_scan().yes().map(|pod_scan| &pod_scan.related.own[..]);
        if own.is_some_and(<[_]>::is_empty) {
            return None;
        }
        Lingering::among(own, self.scan(true).yes()?)
    }
}
