//! Takes a scan in one pass over the nodes, and stops as soon as they are known to be plentiful.

use std::ops::ControlFlow;

use super::{
    exclusions::Exclusions,
    node_info::{Access, Need, NodeInfo, NodeMatch, Origin, selection},
    scan::NodeScan,
    zones::Zones,
};
use crate::{
    api::{Node, ZONE_LABEL},
    capacity::{
        arithmetic::{
            groups::{distinct, entry, find},
            room::PLENTY,
        },
        rollout::Rollout,
    },
    known::{Answer, Bounds, Side},
    predicates::{Id, id, node_affinity::NodeFilter, taints},
    settings::{Pool, Settings},
    workload::{DRA_DEVICE, requests::PODS},
};

/// How much of the list to read, and what to keep of it.
#[derive(Default)]
pub struct ScanOptions<'b> {
    pub read_all: bool,
    /// Note the nodes' autoscaled pools.
    pub find_members: bool,
    /// Topology keys that running pods bring up.
    pub more_keys: Vec<&'b str>,
    /// Keep the nodes that neither revision may use.
    pub keep_all: bool,
    /// Whether the node's pods leave room for one more. Without it, nodes count as empty.
    pub has_room: Option<RoomTest<'b>>,
    /// How many such nodes others may use up.
    pub spoiled: i64,
}

pub type RoomTest<'b> = &'b dyn Fn(&NodeInfo, &[Need]) -> bool;

/// Takes the nodes one by one, in no set order.
pub struct NodeScanner<'s> {
    rollout: &'s Rollout<'s>,
    settings: &'s Settings,
    options: &'s ScanOptions<'s>,
    filters: [NodeFilter<'s>; 2],
    scan: NodeScan,
    supply: Supply<'s>,
    declared: Vec<Declared<'s>>,
    has_ordinary_node: bool,
}

/// Counts the nodes that could each take one more pod, and the different domains they are in.
struct Supply<'s> {
    nodes: i64,
    /// For each limiting key. These come first among the scan's keys.
    domains: Vec<Vec<(Id, ())>>,
    wanted: i64,
    /// Another way to have enough, where a key has too few domains for that.
    zones: Option<Zones<'s>>,
}

/// The nodes that a pool in the settings has now.
struct Declared<'s> {
    pool: &'s Pool,
    count: i64,
    domains: Option<Vec<Option<Id>>>,
}

impl<'s> NodeScanner<'s> {
    pub fn new(rollout: &'s Rollout<'s>, settings: &'s Settings, options: &'s ScanOptions<'s>) -> Self {
        let Rollout { new, old, .. } = rollout;
        let limiting = distinct(rollout.limiting_keys().into_iter().chain(options.more_keys.iter().copied()));
        let old_keys = old.spec.spreads.iter().map(|it| &*it.topology_key).chain(old.repelling_keys(old));
        let keys = distinct(limiting.iter().copied().chain(old_keys)).into_iter().map(String::from).collect();
        let need = |name: &str, new, old| Need { resource: name.into(), id: id(name), new, old };
        let resources = distinct([PODS].into_iter().chain(new.countable_resources()).chain(old.countable_resources()));
        let requested =
            |name| need(name, Bounds::of(|side| new.request(name, side)), Bounds::of(|side| old.request(name, side)));
        let devices =
            rollout.devices.as_ref().map(|it| need(DRA_DEVICE, Bounds::of(|_| it.new), Bounds::of(|_| it.old)));
        let scan = NodeScan {
            needs: resources.into_iter().map(requested).chain(devices).collect(),
            keys,
            nodes: Vec::new(),
            exclusions: Exclusions::default(),
            all_zoned: true,
            plentiful: false,
            is_whole: true,
            members: Vec::new(),
            has_karpenter_node: false,
            makes_pools: Answer::No,
            per_pod: Answer::No,
            is_contradicted: false,
        };
        let wanted = rollout.most_replicas + 1 + options.spoiled;
        Self {
            rollout,
            settings,
            options,
            filters: [&new.spec, &old.spec].map(NodeFilter::of),
            scan,
            supply: Supply { nodes: 0, domains: vec![Vec::new(); limiting.len()], wanted, zones: None },
            declared: settings.cluster.pools.iter().map(|pool| Declared { pool, count: 0, domains: None }).collect(),
            has_ordinary_node: false,
        }
    }

    /// For nodes that can be gone over twice: what a first look at all of them shows may let the scan stop early.
    pub fn look_ahead(&mut self, each_node: impl FnOnce(&mut dyn FnMut(&Node) -> ControlFlow<()>) -> bool) {
        if let Some(mut zones) = Zones::of(self.rollout, &self.options.more_keys, self.supply.wanted)
            && each_node(&mut |node| zones.note(node))
        {
            self.supply.zones = Some(zones).filter(Zones::are_of_use);
        }
    }

    pub fn visit(&mut self, node: &Node) -> ControlFlow<()> {
        let info = self.inspect(node);
        self.declared.iter_mut().for_each(|declared| declared.note(node, info.as_ref()));
        if self.options.find_members {
            self.scan.note_member(node, info.as_ref());
        }
        if let Some(info) = info {
            let is_usable = info.for_new.access(Side::AtMost) != Access::Closed;
            self.scan.all_zoned &= !is_usable || node.metadata.labels.get(ZONE_LABEL).is_some();
            self.note_per_pod(node, &info, is_usable);
            let has_room = |info: &NodeInfo| match self.options.has_room {
                Some(has_room) => has_room(info, &self.scan.needs),
                None => info.holds(&self.scan.needs, |need| need.new.at_least).is_some_and(|(fit, _)| fit > 0),
            };
            self.scan.plentiful = self.scan.plentiful || self.supply.add(&info, &self.scan.keys, has_room);
            self.scan.nodes.push(info);
        }
        self.scan.is_whole = self.options.read_all || !self.scan.plentiful;
        if self.scan.is_whole { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    }

    pub fn finish(mut self, unreadable: usize) -> NodeScan {
        self.scan.exclusions.unreadable = i64::try_from(unreadable).unwrap_or(0);
        if self.scan.per_pod == Answer::Perhaps && !self.has_ordinary_node {
            self.scan.per_pod = Answer::Yes;
        }
        if self.scan.is_whole {
            self.scan.defer_to_running_pods(self.rollout);
            for (index, declared) in std::mem::take(&mut self.declared).iter().enumerate() {
                self.add_declared_nodes(declared, index);
            }
        }
        let mut order: Vec<(Id, usize)> = self.scan.nodes.iter().map(|node| node.id).zip(0..).collect();
        order.sort_unstable();
        let mut nodes: Vec<Option<NodeInfo>> = self.scan.nodes.into_iter().map(Some).collect();
        NodeScan { nodes: order.iter().filter_map(|(_, at)| nodes.get_mut(*at)?.take()).collect(), ..self.scan }
    }

    /// Counts the node, and describes it unless it cannot matter.
    fn inspect(&mut self, node: &Node) -> Option<NodeInfo> {
        let (Rollout { new, old, same_template, devices, .. }, [new_filter, old_filter]) =
            (self.rollout, &self.filters);
        let NodeScan { needs, keys, exclusions, .. } = &mut self.scan;
        let selected = selection(new, new_filter, node);
        let old_selected = if *same_template { selected } else { selection(old, old_filter, node) };
        exclusions.nodes += 1;
        exclusions.unselected += i64::from(selected == Answer::No);
        let ignores_affinity = || new.spec.spreads.iter().any(|spread| spread.affinity_policy == "Ignore");
        if selected.max(old_selected) == Answer::No && !self.options.keep_all && !ignores_affinity() {
            return None;
        }
        let node_id = id(&node.metadata.name);
        let amount = |need: &Need| match node.status.allocatable.get(&need.resource) {
            Some(amount) => amount.of(&need.resource),
            None if need.resource == PODS => PLENTY,
            None if need.resource == DRA_DEVICE => {
                devices.as_ref().and_then(|it| find(&it.nodes, node_id)).map_or(0, |it| it.all)
            }
            None => 0,
        };
        let for_new = NodeMatch::of(new, selected, node);
        let mut info = NodeInfo {
            id: node_id,
            origin: Origin::Existing,
            model: node_id,
            allocatable: needs.iter().map(amount).collect(),
            domains: keys.iter().map(|key| node.metadata.labels.text(key).map(id)).collect(),
            for_new,
            for_old: if *same_template { for_new } else { NodeMatch::of(old, old_selected, node) },
            is_dead: taints::is_dead(node),
            eligible_for: 0,
        };
        let (fit, tightest) = info.holds(needs, |need| need.new.at_most)?;
        match (for_new.tolerated == Answer::No).then(|| new.tolerates(&node.spec.taints).1).flatten() {
            _ if selected == Answer::No => {}
            Some(key) => exclusions.add_tainted(key),
            None if !for_new.reachable => exclusions.out_of_reach += 1,
            None if !node.metadata.labels.include(&self.settings.replicas.node_selector) => exclusions.uncounted += 1,
            None if fit == 0 => exclusions.add_too_small(&tightest.resource),
            None => info.eligible_for = fit.min(PLENTY),
        }
        Some(info)
    }

    /// Fargate's webhook takes pods by namespace and label, which no object shows. A virtual kubelet is tolerated.
    fn note_per_pod(&mut self, node: &Node, info: &NodeInfo, is_usable: bool) {
        let labels = &node.metadata.labels;
        let is_fargate = labels.text("eks.amazonaws.com/compute-type") == Some("fargate");
        let answer = match info.for_new.selected {
            Answer::No => Answer::No,
            _ if is_fargate && self.rollout.new.may_suit_fargate() => Answer::Perhaps,
            _ if is_usable && labels.text("type") == Some("virtual-kubelet") => Answer::Yes,
            _ => Answer::No,
        };
        self.has_ordinary_node |= is_usable && answer == Answer::No;
        self.scan.per_pod = self.scan.per_pod.max(answer);
    }

    /// Adds the nodes that a pool in the settings would add for this workload's pods.
    fn add_declared_nodes(&mut self, declared: &Declared, index: usize) {
        let before = self.scan.exclusions.clone();
        let node = self.inspect(&declared.pool.node);
        let scan = &mut self.scan;
        scan.exclusions = before;
        let fits = |node: &NodeInfo| node.holds(&scan.needs, |need| need.new.at_most).is_some_and(|(fit, _)| fit > 0);
        let Some(mut node) = node.filter(|it| it.for_new.access(Side::AtMost) == Access::Open && fits(it)) else {
            return;
        };
        // Where the pool's labels leave a key out, such as the zone, a new node is taken to join the existing ones.
        for (domain, known) in node.domains.iter_mut().zip(declared.domains.iter().flatten()) {
            *domain = domain.or(*known);
        }
        let spare = (i64::from(declared.pool.max_nodes) - declared.count).clamp(0, self.rollout.most_replicas + 1);
        scan.all_zoned &= spare == 0 || declared.count > 0 || declared.pool.labels.get(ZONE_LABEL).is_some();
        scan.exclusions.nodes += spare;
        node.id = index as Id;
        let nodes: Vec<_> = (0..spare).map(|number| scan.copy_of(&node, Origin::Declared, number)).collect();
        scan.nodes.extend(nodes);
    }
}

impl Supply<'_> {
    /// Returns whether there are now enough.
    fn add(&mut self, node: &NodeInfo, keys: &[String], has_room: impl Fn(&NodeInfo) -> bool) -> bool {
        let has_keys = node.domains.iter().take(self.domains.len()).all(Option::is_some);
        if node.for_new.access(Side::AtLeast) != Access::Open || node.eligible_for == 0 || !has_keys || !has_room(node)
        {
            return false;
        }
        self.nodes += 1;
        let is_short = |seen: &Vec<(Id, ())>| i64::try_from(seen.len()).unwrap_or(0) < self.wanted;
        for (seen, domain) in self.domains.iter_mut().zip(&node.domains).filter(|(seen, _)| is_short(seen)) {
            entry(seen, domain.unwrap_or(0));
        }
        (self.nodes >= self.wanted && !self.domains.iter().any(is_short))
            || self.zones.as_mut().is_some_and(|zones| zones.add(node, keys))
    }
}

impl Declared<'_> {
    fn note(&mut self, node: &Node, info: Option<&NodeInfo>) {
        if !node.metadata.labels.include(&self.pool.labels) {
            return;
        }
        self.count += 1;
        // The greatest, rather than the first, so that the order of the list does not show.
        if let Some(info) = info.filter(|info| self.domains.as_ref() < Some(&info.domains)) {
            self.domains = Some(info.domains.clone());
        }
    }
}
