//! Lookups answered by an API server, as policy-server does it.

use std::{
    collections::HashMap,
    sync::{Arc, Condvar, Mutex},
    time::{Duration, Instant},
};

use serde_json::json;

use super::{
    Backend, Lookup,
    lookup::{Get, List, Review},
    masks::{masked, masked_item},
};
use crate::api::{self, Api, Event, Refused};

const ACCESS_CACHE: Duration = Duration::from_secs(5);

pub struct Live {
    api: Api,
    /// One for each distinct query, for ever.
    mirrors: Mutex<HashMap<List, Arc<Mirror>>>,
    access: Mutex<HashMap<Review, (Instant, Vec<u8>)>>,
}

/// A watched copy of a list, in no set order.
struct Mirror {
    query: List,
    items: Mutex<Option<HashMap<(String, String), String>>>,
    filled: Condvar,
}

impl Live {
    pub fn new(api: Api) -> Self {
        Self { api, mirrors: Mutex::default(), access: Mutex::default() }
    }

    /// Like the real one, this never returns while the first list keeps failing.
    fn list(&self, query: &List) -> Vec<u8> {
        let start = || {
            let mirror = Arc::new(Mirror { query: query.clone(), items: Mutex::default(), filled: Condvar::new() });
            let selector = query.field_selector.as_deref().unwrap_or_default().replace('=', "%3D");
            let path = format!("{}?fieldSelector={selector}", api::collection(&query.api_version, &query.kind, None));
            self.api.watch(&path, &mirror, Mirror::update);
            mirror
        };
        let mirror = Arc::clone(self.mirrors.lock().unwrap().entry(query.clone()).or_insert_with(start));
        let items = mirror.filled.wait_while(mirror.items.lock().unwrap(), |items| items.is_none()).unwrap();
        query.reply(items.iter().flatten().map(|(_, item)| &**item))
    }

    fn get(&self, get: &Get) -> Result<Vec<u8>, String> {
        let path = format!("{}/{}", api::collection(&get.api_version, &get.kind, get.namespace.as_deref()), get.name);
        match self.api.get(&path) {
            Ok(object) => Ok(masked(object, get.field_masks.as_ref()).into()),
            Err(error) if error.downcast_ref::<Refused>().is_some_and(|it| it.code == 404) => Err(get.not_found()),
            Err(error) => Err(error.to_string()),
        }
    }

    fn can_i(&self, review: &Review) -> Result<Vec<u8>, String> {
        if let Some((_, reply)) = self.access.lock().unwrap().get(review).filter(|(at, _)| at.elapsed() < ACCESS_CACHE)
        {
            return Ok(reply.clone());
        }
        let it = &review.resource_attributes;
        let attributes =
            json!({"verb": it.verb, "resource": it.resource, "group": it.group, "namespace": it.namespace});
        let spec = json!({"user": review.user, "groups": review.groups, "resourceAttributes": attributes});
        let request = json!({"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "spec": spec});
        let reply = self.api.create(&request).map_err(|error| error.to_string())?["status"].to_string().into_bytes();
        self.access.lock().unwrap().insert(review.clone(), (Instant::now(), reply.clone()));
        Ok(reply)
    }
}

impl Mirror {
    fn update(&self, event: Event) {
        let entry = |object| (api::key(&object), masked_item(object, self.query.field_masks.as_ref()));
        let mut items = self.items.lock().unwrap();
        match event {
            Event::Listed(objects) => *items = Some(objects.into_iter().map(entry).collect()),
            Event::Changed(object) => items.get_or_insert_default().extend([entry(object)]),
            Event::Deleted(object) => drop(items.get_or_insert_default().remove(&api::key(&object))),
        }
        self.filled.notify_all();
    }
}

impl Backend for Live {
    fn answer(&self, lookup: &Lookup) -> Result<Vec<u8>, String> {
        match lookup {
            Lookup::List(list) => Ok(self.list(list)),
            Lookup::Get(get) => self.get(get),
            Lookup::CanI(can_i) => self.can_i(&can_i.request),
        }
    }
}
