//! The pods that matter to a rollout as more than a sum of requests: its own, and those that it must meet or avoid.

use super::{
    index::{self, PodIndex, Tier},
    neighbours::{self, is_own},
};
use crate::{
    api::{Namespace, Pod, REVISION_LABEL, controller},
    capacity::rollout::{Horizon, Rollout},
    known::Answer,
    predicates::{
        Id, id,
        pod_affinity::{self, Identity, matching_keys},
    },
    workload::Workload,
};

/// Each key is kept for every node, and any tenant can make up keys.
const MOST_KEYS: usize = 16;
/// Each is tried on every node. With more, no room is proven.
pub const MOST_PENDING: usize = 2048;
/// Of those that could use the workload's nodes, each is weighed on all of them.
pub const MOST_COMPETING: usize = 256;

#[derive(Default)]
pub struct RelatedPods<'a> {
    /// Ended and terminating ones too.
    pub own: Vec<Pod<'a>>,
    /// Sorted by key.
    pub marks: Vec<AffinityNodes>,
    /// Other workloads' pods that a hard spread counts: the node, and the index of the constraint. Sorted.
    pub counted: Vec<(Id, usize)>,
    /// Other workloads' Pending pods that would keep any room that they got.
    pub pending: Vec<Pod<'a>>,
    /// The namespace's pods that will have ended by the rollout's horizon, and so have left its quotas.
    pub ending: Vec<Pod<'a>>,
    pub has_unreadable: bool,
    /// Enough own pods are Ready, so the controller stops the others at no cost, as after a bad image.
    has_spare_pods: bool,
}

/// The nodes whose domains of one key are marked. Each list is sorted, and holds a node's id and 0.
#[derive(Default)]
pub struct AffinityNodes {
    pub key: String,
    /// An old pod there keeps new ones out.
    pub by_own: Vec<(Id, usize)>,
    /// Another workload's does.
    pub by_others: Vec<(Id, usize)>,
    /// One does that may be evicted, or is terminating.
    pub by_leaving: Vec<(Id, usize)>,
    /// The new pod must be in one of these domains.
    pub attracting: Vec<(Id, usize)>,
    /// A DaemonSet's pod made one of these marks, so a new node may get it too.
    pub has_daemon: bool,
}

/// Whether pods of this tier make way for the new pod. Those of negative priority are placeholders, there to be evicted.
pub fn makes_way(tier: Tier, rollout: &Rollout) -> Answer {
    match rollout.new.outranks(tier.priority) {
        _ if tier.is_batch && rollout.horizon > Horizon::Now => Answer::Yes,
        true if tier.priority < 0 => Answer::Yes,
        outranked if outranked || tier.terminating => Answer::Perhaps,
        _ => Answer::No,
    }
}

impl<'a> RelatedPods<'a> {
    /// `namespaces` is needed only if the new pod's terms select namespaces by label. It stops at one more Pending pod
    /// than `most`.
    pub fn find(
        index: &'a dyn PodIndex,
        rollout: &Rollout,
        workload: &Workload,
        namespaces: &[Namespace],
        most: usize,
    ) -> Self {
        let new = &rollout.new;
        let terms = || new.affinity().iter().chain(new.anti_affinity());
        // A constraint for each revision never counts another workload's pods.
        let spreads = rollout.spreads(true).filter(|rule| !rule.match_keys.iter().any(|key| *key == REVISION_LABEL));
        let selectors = terms().map(|term| &term.selector).chain(spreads.map(|rule| &rule.selector)).flatten();
        let selectors: Vec<_> = selectors.chain([&workload.selector]).collect();
        let has_spare_pods = rollout.running.ready >= rollout.most_replicas;
        let mut this = Self { has_spare_pods, ..Self::default() };
        for pod in index.near(&selectors, new.identity(), terms().any(pod_affinity::reaches_out)) {
            match index::read(pod) {
                Some(pod) => this.meet(pod, rollout, workload, namespaces),
                None => this.has_unreadable = true,
            }
        }
        let yields = |pod: &Pod| {
            let set = controller(&pod.metadata.owners).map(|owner| (&*pod.metadata.namespace, &*owner.name));
            makes_way(Tier::of(pod), rollout) == Answer::Yes
                || rollout.yielding.iter().any(|it| set == Some((&it.0, &it.1)))
        };
        let competes = |pod: &Pod| pod.wants_a_node() && !yields(pod) && !is_own(pod, workload);
        this.pending =
            index.on_node(id("")).into_iter().filter_map(index::read).filter(competes).take(most + 1).collect();
        if rollout.horizon > Horizon::Now {
            this.ending = neighbours::of(index, new).filter(Pod::is_batch).collect();
        }
        this.counted.sort_unstable();
        for AffinityNodes { by_own, by_others, by_leaving, attracting, .. } in &mut this.marks {
            [by_own, by_others, by_leaving, attracting].into_iter().for_each(|nodes| nodes.sort_unstable());
        }
        this
    }

    fn meet(&mut self, pod: Pod<'a>, rollout: &Rollout, workload: &Workload, namespaces: &[Namespace]) {
        let is_new = rollout.underway.is_some_and(|hash| pod.metadata.labels.text(REVISION_LABEL) == Some(hash));
        let stays = is_new && !pod.spec.node_name.is_empty() && !pod.is_terminating();
        let (new, own, node) = (&rollout.new, is_own(&pod, workload) && !stays, id(&pod.spec.node_name));
        if !(pod.is_finished() || pod.spec.node_name.is_empty() || (own && self.is_leaving(&pod))) {
            let namespace = &*pod.metadata.namespace;
            let listed = || namespaces.iter().find(|it| it.metadata.name == namespace).map(|it| &it.metadata.labels);
            let namespace_labels = if namespace == new.namespace { new.namespace_labels.as_ref() } else { listed() };
            let it = Identity { namespace, namespace_labels, labels: &pod.metadata.labels };
            let theirs = matching_keys(&pod.spec.affinity.pod_anti.required, it, new.identity());
            for key in
                theirs.filter(|_| new.is_scheduled()).chain(matching_keys(new.anti_affinity(), new.identity(), it))
            {
                let Some(marks) = self.marks_of(key) else { continue };
                marks.has_daemon |= pod.is_daemon();
                match makes_way(Tier::of(&pod), rollout) {
                    _ if own => marks.by_own.push((node, 0)),
                    Answer::No => marks.by_others.push((node, 0)),
                    Answer::Perhaps | Answer::Yes => marks.by_leaving.push((node, 0)),
                }
            }
            if new.affinity().iter().all(|term| pod_affinity::matches(term, new.identity(), it)) {
                for term in new.affinity() {
                    let Some(marks) = self.marks_of(&term.topology_key) else { continue };
                    marks.has_daemon |= pod.is_daemon();
                    marks.attracting.push((node, 0));
                }
            }
            let counting =
                rollout.spreads(true).enumerate().filter(|(_, rule)| pod_affinity::counts(rule, new.identity(), it));
            self.counted.extend(counting.filter(|_| !own && !pod.is_terminating()).map(|(rule, _)| (node, rule)));
        }
        self.own.extend(own.then_some(pod));
    }

    /// Keeps the keys that sort first, so that the order of the list does not show.
    fn marks_of(&mut self, key: &str) -> Option<&mut AffinityNodes> {
        let at = self.marks.partition_point(|marks| *marks.key < *key);
        if self.marks.get(at).is_none_or(|marks| marks.key != key) {
            self.marks.insert(at, AffinityNodes { key: key.into(), ..AffinityNodes::default() });
            self.marks.truncate(MOST_KEYS);
        }
        self.marks.get_mut(at)
    }

    /// Whether one of the workload's own pods goes before the rollout needs its room.
    pub fn is_leaving(&self, pod: &Pod) -> bool {
        pod.is_terminating() || (self.has_spare_pods && pod.is_unready())
    }

    /// The workload's pods that hold room that its rollout will free.
    pub fn old_pods(&self) -> impl Iterator<Item = &Pod<'a>> {
        self.own.iter().filter(|pod| !(pod.is_finished() || self.is_leaving(pod) || pod.spec.node_name.is_empty()))
    }

    /// Whether other workloads' pods bear on more than the nodes that they are on.
    pub fn bear_on_domains(&self) -> bool {
        let is_foreign =
            |it: &AffinityNodes| !(it.by_others.is_empty() && it.by_leaving.is_empty() && it.attracting.is_empty());
        self.marks.iter().any(is_foreign) || !self.counted.is_empty()
    }
}
