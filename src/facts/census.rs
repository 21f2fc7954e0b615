//! Looks up the pods, and goes over the nodes with them.

use std::ops::ControlFlow;

use super::lookups::Lookups;
use crate::{
    api::{NAMESPACE, Namespace, POD},
    capacity::{
        neighbours::{MOST_RIVALS, Neighbours},
        node_info::{Need, NodeInfo},
        rollout::Rollout,
        survey::Survey,
        surveyor::Brief,
        usage::{Meter, Usage, could_host},
    },
    known::{Known, Missing},
    predicates::{Id, id, labels, node_affinity::NodeFilter},
    settings::Settings,
    workload::{Difference, Workload},
};

pub struct Census<'a> {
    /// With what the running pods show that admission does.
    pub rollout: Rollout<'a>,
    pub neighbours: Neighbours<'a>,
    pub survey: Survey,
    pub usage: Usage,
}

impl<'a> Census<'a> {
    /// `brief` says what is wanted of the nodes in any case.
    pub fn take(
        admitted: &Rollout<'a>,
        workload: &Workload,
        settings: &Settings,
        lookups: &Lookups<'a>,
        brief: &Brief,
    ) -> Known<Self> {
        let is_settled = admitted.running.is_settled;
        let learning = |is_sure| Self::learning(admitted, workload, settings, lookups, brief, is_sure);
        // What was learnt from the pods cannot be the whole truth if they could not run with it.
        learning(is_settled)
            .and_then(|it| if is_settled && it.survey.is_contradicted { learning(false) } else { Known::Yes(it) })
    }

    /// With `is_sure`, whatever sets the running pods apart from their template is taken to be done to the next too.
    fn learning(
        admitted: &Rollout<'a>,
        workload: &Workload,
        settings: &Settings,
        lookups: &Lookups<'a>,
        brief: &Brief,
        is_sure: bool,
    ) -> Known<Self> {
        lookups.ask(POD, |cluster| cluster.pods()).and_then(|index| {
            let mut rollout = admitted.clone();
            let terms = rollout.new.affinity().iter().chain(rollout.new.anti_affinity());
            let by_label = terms.filter_map(|term| term.namespace_selector.as_ref()).any(|it| !labels::is_empty(it));
            let namespaces = by_label.then(|| lookups.list::<Namespace>(NAMESPACE, None).noting(&mut rollout.missing));
            let neighbours = Neighbours::find(&index, &rollout, workload, &namespaces.flatten().unwrap_or_default());
            let pods: Vec<_> = neighbours.old_pods().collect();
            if let Some(difference) = Difference::between(&admitted.old, &pods, is_sure) {
                rollout.new.learn(&difference, &admitted.old);
                rollout.old.learn(&difference, &admitted.old);
                rollout.missing = rollout.missing.take().or(difference.has_hard_spread.then_some(Missing::Admission));
            }

            let meter = Meter::new(&index, &rollout, &neighbours);
            // Room on some nodes proves nothing where other nodes have a say in it.
            let is_local = !(brief.read_all || neighbours.bear_on_domains() || neighbours.rivals.len() > MOST_RIVALS);
            let has_room = |node: &NodeInfo, needs: &[Need]| is_local && meter.has_room(node, needs);
            let brief = Brief {
                read_all: brief.read_all,
                find_members: brief.find_members,
                more_keys: neighbours.marks.iter().map(|marks| &*marks.key).collect(),
                keep_all: !neighbours.marks.is_empty(),
                has_room: Some(&has_room),
                spoiled: neighbours.rivals.len() as i64 + (pods.len() as i64 - rollout.most_replicas).max(0),
            };
            let measured = lookups.survey(&rollout, settings, &brief).map(|survey| {
                let usage = match survey.plentiful {
                    true => Usage::default(),
                    false => meter.usage(&survey, &hosts_of_rivals(&neighbours, &survey, lookups)),
                };
                (survey, usage)
            });
            measured.map(|(survey, usage)| Self { rollout, neighbours, survey, usage })
        })
    }
}

/// For each rival, the surveyed nodes that it could run on.
fn hosts_of_rivals(neighbours: &Neighbours, survey: &Survey, lookups: &Lookups) -> Vec<Vec<Id>> {
    let filters: Vec<_> = neighbours.rivals.iter().map(|rival| NodeFilter::of(&rival.spec)).collect();
    let mut hosts = vec![Vec::new(); filters.len()];
    if !hosts.is_empty() {
        lookups.each_node(&mut |node| {
            let node_id = id(&node.metadata.name);
            if survey.position(node_id).is_some() {
                for ((rival, filter), hosts) in neighbours.rivals.iter().zip(&filters).zip(&mut hosts) {
                    hosts.extend(could_host(node, rival, filter).then_some(node_id));
                }
            }
            ControlFlow::Continue(())
        });
    }
    hosts
}
