//! Each node as the next new pod finds it.

use std::{collections::BTreeMap, ops::ControlFlow};

use crate::{
    api::{Node, Quantity, SpreadConstraint},
    capacity::{
        neighbours::Neighbours,
        node_info::{Access, NodeInfo, Origin},
        scene::Scene,
        survey::Survey,
        usage::NodeUsage,
    },
    facts::Lookups,
    finding::shown,
    known::Side,
    predicates::{Id, id, indices, pod_affinity, ports, taints},
    workload::requests::PODS,
};

/// Empty where the nodes or pods are not known, or have room to spare.
#[derive(Default)]
pub struct NodeTable {
    /// The nodes that the new pod may use, and those with an old pod, in no set order.
    pub rows: Vec<NodeRow>,
    /// Why the others do not count.
    pub ruled_out: Vec<String>,
}

/// One node.
pub struct NodeRow {
    /// Its name.
    pub name: String,
    /// What is free of each resource that the pod asks for.
    pub free: Vec<(String, String)>,
    /// What keeps the next pod off. Empty if nothing does.
    pub obstacles: Vec<String>,
    /// The pod may use it, but for a cordon.
    pub is_cordoned: bool,
}

struct Inspector<'i> {
    scene: &'i Scene<'i>,
    survey: &'i Survey,
    neighbours: &'i Neighbours<'i>,
    side: Side,
    /// The domains that a rule about other pods closes: the key's index, the domain, and the words.
    closed: BTreeMap<(usize, Option<Id>), String>,
}

pub(super) fn of(scene: &Scene, side: Side, lookups: &Lookups) -> NodeTable {
    let (Some(survey), Some((neighbours, usage))) = (scene.nodes.clone().yes(), scene.pods.clone().yes()) else {
        return NodeTable::default();
    };
    let mut inspector = Inspector { scene, survey, neighbours, side, closed: BTreeMap::new() };
    for (index, rule) in scene.rollout.spreads(false).enumerate() {
        inspector.close_by_spread(index, rule, &usage.nodes);
    }
    inspector.close_by_old_pods();
    let mut rows = Vec::new();
    lookups.each_node(&mut |node| {
        let at = survey.position(id(&node.metadata.name));
        let found = at.and_then(|at| survey.nodes.get(at).zip(usage.nodes.get(at)));
        let matters = found.filter(|(info, used)| used.own > 0 || info.for_new.access(side) != Access::Closed);
        rows.extend(matters.map(|(info, used)| inspector.row(node, info, used)));
        ControlFlow::Continue(())
    });
    NodeTable { ruled_out: if survey.is_whole { survey.tally.reasons() } else { Vec::new() }, rows }
}

fn domain(node: &NodeInfo, key: usize) -> Option<Id> {
    node.domains.get(key).copied().flatten()
}

impl Inspector<'_> {
    fn close_by_old_pods(&mut self) {
        for marks in &self.neighbours.marks {
            let Some(key) = self.survey.key(&marks.key) else { continue };
            let marked = self.survey.nodes.iter().filter(|node| indices(&marks.by_own, node.id).next().is_some());
            for place in marked.filter_map(|node| domain(node, key)) {
                self.closed.insert((key, Some(place)), "anti-affinity with an old pod".into());
            }
        }
    }

    fn close_by_spread(&mut self, index: usize, rule: &SpreadConstraint, usage: &[NodeUsage]) {
        let (rollout, Some(key)) = (self.scene.rollout, self.survey.key(&rule.topology_key)) else { return };
        let counts = |other| i64::from(pod_affinity::counts(rule, rollout.new.identity(), other));
        let takes_part = |node: &NodeInfo| {
            let tolerated = node.for_new.tolerated.on(Side::AtMost) && !node.for_new.has_passing_taint;
            node.origin == Origin::Existing
                && (node.for_new.selected.on(Side::AtMost) || rule.affinity_policy == "Ignore")
                && (tolerated || rule.taints_policy != "Honor")
        };
        let mut pods: BTreeMap<Id, i64> = BTreeMap::new();
        for (node, used) in self.survey.nodes.iter().zip(usage).filter(|(node, _)| takes_part(node)) {
            let Some(place) = domain(node, key) else { continue };
            let others: i64 = indices(&self.neighbours.counted, node.id).map(|at| i64::from(at == index)).sum();
            *pods.entry(place).or_default() += others + used.own * counts(rollout.old.identity());
        }
        let has_enough = pods.len() >= usize::try_from(rule.min_domains).unwrap_or(0);
        let least = pods.values().copied().min().filter(|_| has_enough).unwrap_or(0);
        let name = shown(&rule.topology_key);
        self.closed.insert((key, None), format!("it lacks the label {name}"));
        for (place, count) in pods {
            let skew = count + counts(rollout.new.identity()) - least;
            if skew > rule.max_skew.into() {
                self.closed.insert((key, Some(place)), format!("skew would be {skew} on {name}"));
            }
        }
    }

    fn row(&self, node: &Node, info: &NodeInfo, used: &NodeUsage) -> NodeRow {
        let (pod, side, welcome) = (&self.scene.rollout.new, self.side, info.for_new);
        let (mut free, mut obstacles) = (Vec::new(), Vec::new());
        let mut say = |applies: bool, words: &str| obstacles.extend(applies.then(|| words.to_owned()));
        say(!welcome.selected.on(side), "the pod does not select it");
        if let Some(taint) = taints::lasting(&node.spec.taints, &pod.spec).next() {
            say(!welcome.tolerated.on(side), &format!("untolerated taint {}", shown(&taint.key)));
        }
        say(!welcome.reachable || self.scene.pin().is_some_and(|pin| pin != info.id), "out of the volume's reach");
        say(welcome.may_be_at_attach_limit && side == Side::AtLeast, "it may be at its limit of attached disks");
        let is_cordoned = welcome.access(side) == Access::OutForNow && node.spec.unschedulable && !info.is_dead;
        say(welcome.is_out_for_now, if is_cordoned { "cordoned" } else { "not ready or under pressure" });
        for (at, (need, has)) in self.survey.needs.iter().zip(&info.allocatable).enumerate() {
            let own = used.own_use.get(at).map_or(0, |(all, _)| *all);
            let left = has.saturating_sub(used.others(at, side)).saturating_sub(own).max(0);
            let (wanted, amount) = (*need.new.on(side), |amount| Quantity::display(&need.resource, amount));
            if need.resource == PODS {
                say(left < wanted, "no pod slot");
            } else if wanted > 0 {
                say(left < wanted, &format!("{} {} short", amount((wanted - left).max(0)), shown(&need.resource)));
                free.push((need.resource.clone(), amount(left)));
            }
        }
        say(used.own_port_clash || *used.port_taken.on(side), &format!("{} is taken", ports::describe(&pod.spec)));
        say(*used.shunned.on(side), "affinity or anti-affinity with a pod that stays");
        let keys = 0..self.survey.keys.len();
        obstacles.extend(keys.filter_map(|key| self.closed.get(&(key, domain(info, key)))).cloned());
        NodeRow { name: node.metadata.name.to_string(), free, obstacles, is_cordoned }
    }
}
