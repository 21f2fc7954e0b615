//! Looks up the pods, and goes over the nodes with them.

use std::ops::ControlFlow;

use super::lookups::Lookups;
use crate::{
    api::{NAMESPACE, Namespace, POD},
    capacity::{
        nodes::{
            node_info::{Access, Need, NodeInfo},
            scan::NodeScan,
            scanner::ScanOptions,
        },
        pods::{
            related::{MOST_COMPETING, MOST_PENDING, RelatedPods},
            usage::{Usage, UsageMeter, could_host},
        },
        rollout::Rollout,
    },
    cluster::Effort,
    known::{Known, Missing, Side},
    predicates::{Id, id, labels, node_affinity::NodeFilter},
    settings::Settings,
    workload::{Difference, Workload},
};

pub struct PodScan<'a> {
    /// With what the running pods show that admission does.
    pub rollout: Rollout<'a>,
    pub related: RelatedPods<'a>,
    pub scan: NodeScan,
    pub usage: Usage,
}

impl<'a> PodScan<'a> {
    /// `options` says what is wanted of the nodes in any case.
    pub fn take(
        admitted: &Rollout<'a>,
        workload: &Workload,
        settings: &Settings,
        lookups: &Lookups<'a>,
        options: &ScanOptions,
    ) -> Known<Self> {
        // Where many rollouts are stuck at once, the first Pending pods mostly settle it, and each is asked about.
        let mut most = if lookups.fetch.effort == Effort::Most { MOST_COMPETING } else { MOST_PENDING };
        let mut is_sure = admitted.running.is_settled;
        loop {
            match Self::learning(admitted, workload, settings, lookups, options, is_sure, most) {
                Known::Yes(it) if most < MOST_PENDING && it.needs_all_pending() => most = MOST_PENDING,
                // What was learnt from the pods cannot be the whole truth if they could not run with it.
                Known::Yes(it) if is_sure && it.scan.is_contradicted => is_sure = false,
                scan => return scan,
            }
        }
    }

    fn needs_all_pending(&self) -> bool {
        self.related.pending.len() > MOST_COMPETING
            && self.usage.doubt != Some(Missing::TooManyPending(MOST_COMPETING))
            && self.scan.nodes.iter().any(|it| it.for_new.access(Side::AtLeast) == Access::Open)
    }

    /// With `is_sure`, whatever sets the running pods apart from their template is taken to be done to the next too.
    fn learning(
        admitted: &Rollout<'a>,
        workload: &Workload,
        settings: &Settings,
        lookups: &Lookups<'a>,
        options: &ScanOptions,
        is_sure: bool,
        most_pending: usize,
    ) -> Known<Self> {
        lookups.ask(POD, |cluster| cluster.pods()).and_then(|index| {
            let mut rollout = admitted.clone();
            let terms = rollout.new.affinity().iter().chain(rollout.new.anti_affinity());
            let by_label = terms.filter_map(|term| term.namespace_selector.as_ref()).any(|it| !labels::is_empty(it));
            let namespaces = by_label.then(|| lookups.list::<Namespace>(NAMESPACE, None).noting(&mut rollout.missing));
            let related =
                RelatedPods::find(index, &rollout, workload, &namespaces.flatten().unwrap_or_default(), most_pending);
            let pods: Vec<_> = related.old_pods().collect();
            if let Some(difference) = Difference::between(&admitted.old, &pods, is_sure) {
                rollout.new.learn(&difference, &admitted.old);
                rollout.old.learn(&difference, &admitted.old);
                rollout.missing = rollout.missing.take().or(difference.has_hard_spread.then_some(Missing::Admission));
            }

            let meter = UsageMeter::new(index, &rollout, &related);
            // Room on some nodes proves nothing where other nodes have a say in it.
            let is_local = !(options.read_all || related.bear_on_domains() || related.pending.len() > MOST_PENDING);
            let has_room = |node: &NodeInfo, needs: &[Need]| is_local && meter.has_room(node, needs);
            let options = ScanOptions {
                read_all: options.read_all,
                find_members: options.find_members,
                more_keys: related.marks.iter().map(|marks| &*marks.key).collect(),
                keep_all: !related.marks.is_empty(),
                has_room: Some(&has_room),
                spoiled: related.pending.len() as i64 + (pods.len() as i64 - rollout.most_replicas).max(0),
            };
            let measured = lookups.scan(&rollout, settings, &options).map(|scan| {
                let usage = match scan.plentiful {
                    true => Usage::default(),
                    false => meter.usage(&scan, &hosts_of_pending(&related, &scan, lookups)),
                };
                (scan, usage)
            });
            measured.map(|(scan, usage)| Self { rollout, related, scan, usage })
        })
    }
}

/// For each Pending pod, the new pod's nodes that it could run on.
fn hosts_of_pending(related: &RelatedPods, scan: &NodeScan, lookups: &Lookups) -> Vec<Vec<Id>> {
    let filters: Vec<_> = related.pending.iter().map(|pod| NodeFilter::of(&pod.spec)).collect();
    let mut hosts = vec![Vec::new(); filters.len()];
    if !hosts.is_empty() {
        lookups.each_node(&mut |node| {
            let node_id = id(&node.metadata.name);
            let info = scan.position(node_id).and_then(|at| scan.nodes.get(at));
            if info.is_some_and(|it| it.for_new.access(Side::AtLeast) == Access::Open) {
                for ((pod, filter), hosts) in related.pending.iter().zip(&filters).zip(&mut hosts) {
                    hosts.extend(could_host(node, pod, filter).then_some(node_id));
                }
            }
            ControlFlow::Continue(())
        });
    }
    hosts
}
