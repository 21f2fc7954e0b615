//! A cluster that is read anew for one request.

use std::{cell::OnceCell, ops::ControlFlow};

use super::{
    Cluster, Found, Unavailable, Visit,
    pod_list::{Listed, PodList},
};
use crate::{
    api::{ADMISSION_POLICY, Kind, LEASE, NODE, PENDING_POD, POD, is_held},
    capacity::pods::index::{PodIndex, PodText},
    json::{Cursor, for_each_item, items},
};

/// A cluster that answers in JSON, as Kubewarden does.
pub trait Lists {
    /// All objects of `kind`, as the `items` of a list.
    fn list(&self, kind: Kind) -> Found<&str>;
    /// `None` if there is no such object.
    fn get(&self, kind: Kind, namespace: Option<&str>, name: &str) -> Found<Option<&str>>;
    /// Whether the API server is proven to serve `kind`.
    fn serves(&self, kind: Kind) -> Found<bool>;
    /// In seconds since 1970, if there is a clock.
    fn now(&self) -> Option<i64>;
}

pub struct Listing<'l> {
    lists: &'l dyn Lists,
    pods: OnceCell<Option<PodList<'l>>>,
}

impl<'l> Listing<'l> {
    pub fn of(lists: &'l dyn Lists) -> Self {
        Self { lists, pods: OnceCell::new() }
    }
}

impl Cluster for Listing<'_> {
    fn list(&self, kind: Kind, namespace: Option<&str>) -> Found<Vec<&str>> {
        let mut items = items(self.lists.list(kind)?, usize::MAX).ok_or_else(Unavailable::garbled)?;
        let namespace_of = |item| Cursor::at(item, &["metadata", "namespace"])?.text();
        items.retain(|item| namespace.is_none_or(|wanted| namespace_of(item).is_some_and(|it| it == wanted)));
        Ok(items)
    }

    fn get(&self, kind: Kind, namespace: Option<&str>, name: &str) -> Found<Option<&str>> {
        self.lists.get(kind, namespace, name)
    }

    fn nodes<'c>(&'c self, visit: Visit<'_, 'c>) -> Found<usize> {
        let mut unreadable = 0;
        let listed = for_each_item(self.lists.list(NODE)?, &mut |cursor| match cursor.view() {
            Some(node) => Some(visit(&node)),
            None => {
                unreadable += 1;
                cursor.skip().map(|_| ControlFlow::Continue(()))
            }
        });
        listed.map(|()| unreadable).ok_or_else(Unavailable::garbled)
    }

    fn has_more_nodes_than(&self, count: usize) -> Found<bool> {
        let enough = items(self.lists.list(NODE)?, count.saturating_add(1));
        enough.map(|nodes| nodes.len() > count).ok_or_else(Unavailable::garbled)
    }

    fn pending_pods(&self) -> Found<Vec<PodText<'_>>> {
        Ok(self.list(PENDING_POD, None)?.into_iter().map(PodText::whole).collect())
    }

    fn accepts_sleep(&self) -> Found<bool> {
        self.lists.serves(ADMISSION_POLICY)
    }

    fn has_controller(&self, namespace: &str, lease: &str) -> bool {
        let lease = || self.lists.get(LEASE, Some(namespace), lease).ok().flatten();
        self.lists.now().is_some_and(|now| lease().is_some_and(|it| is_held(it, now)))
    }

    fn pods(&self) -> Found<&dyn PodIndex> {
        let list = self.lists.list(POD)?;
        let index = self.pods.get_or_init(|| {
            let mut pods = Vec::new();
            for_each_item(list, &mut |cursor| {
                pods.push(Listed::skim(cursor)?);
                Some(ControlFlow::Continue(()))
            })?;
            Some(PodList::new(pods))
        });
        Ok(index.as_ref().ok_or_else(Unavailable::garbled)?)
    }
}
