//! A cluster as the caller lets the planner see it.

use std::{
    cell::{Cell, RefCell},
    ops::ControlFlow,
};

use crate::{
    api::{Kind, NODE, Node, POD},
    capacity::{
        nodes::{
            scan::NodeScan,
            scanner::{NodeScanner, ScanOptions},
        },
        rollout::Rollout,
    },
    cluster::{Cluster, Effort, Fetch, Found, Unavailable},
    json::{Cursor, Fill, Items},
    known::{Known, Missing},
    predicates::id,
    settings::Settings,
};

/// Of one kind, for one pod. Each is a call to the API server.
pub const MOST_GETS: usize = 16;

/// Makes only the enabled lookups, and logs the ones that failed. No answer depends on that log.
pub struct Lookups<'c> {
    cluster: &'c dyn Cluster,
    pub fetch: &'c Fetch,
    failures: RefCell<Vec<(Kind, Unavailable)>>,
    was_consulted: Cell<bool>,
}

impl<'c> Lookups<'c> {
    pub fn new(cluster: &'c dyn Cluster, fetch: &'c Fetch) -> Self {
        Self { cluster, fetch, failures: RefCell::default(), was_consulted: Cell::new(false) }
    }

    pub fn is_enabled(&self, kind: Kind) -> bool {
        self.fetch.kinds.contains(&kind)
    }

    pub fn ask<T>(&self, kind: Kind, ask: impl FnOnce(&'c dyn Cluster) -> Found<T>) -> Known<T> {
        if !self.is_enabled(kind) {
            return Known::Disabled;
        } else if self.fetch.hidden.contains(&kind) {
            return Known::Failed(Missing::Hidden(kind));
        }
        ask(self.cluster).map_or_else(|why| Known::Failed(self.log(kind, why)), Known::Yes)
    }

    fn log(&self, kind: Kind, why: Unavailable) -> Missing {
        let missing = if why.is_ungranted { Missing::Ungranted(kind) } else { Missing::Lookup(kind) };
        self.failures.borrow_mut().push((kind, why));
        missing
    }

    /// In an order that does not depend on the cluster's.
    pub fn list<T: Fill<'c> + Default>(&self, kind: Kind, namespace: Option<&str>) -> Known<Vec<T>> {
        let mut items = Vec::new();
        self.read(kind, &|cluster| cluster.list(kind, namespace).map(by_name), &mut items).map(|()| items)
    }

    pub fn get<T: Fill<'c> + Default>(&self, kind: Kind, namespace: Option<&str>, name: &str) -> Known<Option<T>> {
        // The host puts the name into a URL as it is. No object has any other.
        let is_name = name.starts_with(char::is_alphanumeric)
            && name.bytes().all(|it| it.is_ascii_alphanumeric() || b"-.".contains(&it));
        let mut items = Vec::new();
        let find = |cluster: &'c dyn Cluster| match is_name {
            true => cluster.get(kind, namespace, name).map(Vec::from_iter),
            false => Ok(Vec::new()),
        };
        self.read(kind, &find, &mut items).map(|()| items.pop())
    }

    /// Not generic, so that the module has this once for all kinds.
    fn read(
        &self,
        kind: Kind,
        find: &dyn Fn(&'c dyn Cluster) -> Found<Vec<&'c str>>,
        items: &mut dyn Items<'c>,
    ) -> Known<()> {
        let read = |text| Cursor::new(text).fill(items.add()).ok_or_else(Unavailable::garbled);
        self.ask(kind, |cluster| find(cluster)?.into_iter().try_for_each(read))
    }

    /// Returns how many nodes were skipped as unreadable.
    pub fn each_node(&self, visit: &mut dyn FnMut(&Node<'c>) -> ControlFlow<()>) -> Known<usize> {
        self.ask(NODE, |cluster| cluster.nodes(visit))
    }

    /// Without the `Node` lookup, there are no lists to spare.
    pub fn has_controller(&self, settings: &Settings) -> bool {
        let lease = settings.lease().filter(|_| self.is_enabled(NODE));
        lease.is_some_and(|(namespace, name)| self.cluster.has_controller(namespace, name))
    }

    /// A failure is not logged, as it must never be a reason to reject.
    pub fn accepts_sleep(&self) -> Found<bool> {
        self.cluster.accepts_sleep()
    }

    /// Whether the pods may be listed. It takes the nodes to tell.
    pub fn may_list_pods(&self) -> Known<()> {
        let most = self.fetch.max_nodes_for_pods;
        if !self.is_enabled(POD) {
            return Known::Disabled;
        }
        let too_many = self.ask(NODE, |cluster| cluster.has_more_nodes_than(most));
        too_many.and_then(|too_many| if too_many { Known::Failed(Missing::TooManyNodes(most)) } else { Known::Yes(()) })
    }

    pub fn scan(&self, rollout: &Rollout, settings: &Settings, options: &ScanOptions) -> Known<NodeScan> {
        if !self.is_enabled(NODE) {
            return Known::Disabled;
        }
        let mut scanner = NodeScanner::new(rollout, settings, options);
        if self.fetch.effort == Effort::Most && !options.read_all {
            scanner.look_ahead(|note| self.each_node(&mut |node| note(node)).is_yes());
        }
        self.each_node(&mut |node| scanner.visit(node)).map(|unreadable| scanner.finish(unreadable))
    }

    /// Notes that the rule now running rests on the cluster, even if an earlier rule did the lookups.
    pub fn consult(&self) {
        self.was_consulted.set(true);
    }

    /// The failures so far, if the cluster was consulted since the last call.
    pub fn take_missed(&self) -> Vec<(Kind, Unavailable)> {
        if self.was_consulted.take() { self.failures.borrow().clone() } else { Vec::new() }
    }
}

/// Sorts by a hash of the name.
fn by_name(items: Vec<&str>) -> Vec<&str> {
    let key = |item: &str| {
        let name = Cursor::at(item, &["metadata", "name"]).and_then(|mut cursor| cursor.text()).unwrap_or_default();
        id(&name)
    };
    let mut order: Vec<(u64, usize)> = items.iter().map(|item| key(item)).zip(0..).collect();
    order.sort_unstable();
    order.iter().filter_map(|(_, at)| items.get(*at).copied()).collect()
}
