//! The Events of a [`Source`].

use anyhow::Result;
use serde_json::Value;

use super::{
    cluster::EVENT,
    live::Filter,
    object::{latest_time, name, namespace, text},
    rollouts::{ByName, Source},
};

impl Source {
    /// The Events about one object, the oldest first.
    pub fn events(&self, about: &Value) -> Result<Vec<Value>> {
        let (place, wanted) = (namespace(about), name(about));
        match self.events.borrow().contains_key(place) {
            true => self.with_all_events(place, |all| all.get(wanted).cloned().unwrap_or_default()),
            false => {
                let fields = format!("involvedObject.name={wanted}");
                Ok(self.read_events(place, Some(&fields))?.remove(wanted).unwrap_or_default())
            }
        }
    }

    /// Those about each pod that a ReplicaSet has or had.
    pub fn events_of_pods(&self, set: &Value) -> Result<Vec<Vec<Value>>> {
        let start = format!("{}-", name(set));
        self.events.borrow_mut().entry(namespace(set).into()).or_default();
        self.with_all_events(namespace(set), |all| {
            all.range(start.clone()..).take_while(|(pod, _)| pod.starts_with(&start)).map(|it| it.1.clone()).collect()
        })
    }

    fn with_all_events<T: Default>(&self, place: &str, pick: impl FnOnce(&ByName) -> T) -> Result<T> {
        let known = self.events.borrow();
        let Some(cell) = known.get(place) else { return Ok(T::default()) };
        let unread = cell.get().is_none().then(|| self.read_events(place, None)).transpose()?;
        Ok(pick(cell.get_or_init(|| unread.unwrap_or_default())))
    }

    fn read_events(&self, place: &str, fields: Option<&str>) -> Result<ByName> {
        let mut all = ByName::new();
        self.each(EVENT, place, Filter { fields, labels: None }, &mut |it| {
            all.entry(text(&it["involvedObject"]["name"]).into()).or_default().push(it.clone());
        })?;
        all.values_mut().for_each(|events| events.sort_by_cached_key(latest_time));
        Ok(all)
    }
}
