//! Lookups answered by an API server, as policy-server does it.

use std::{
    collections::{HashMap, HashSet},
    hash::Hash,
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

/// Of gets that found their object, and of access reviews.
const CACHE_TIME: Duration = Duration::from_secs(5);

type Cache<K> = Mutex<HashMap<K, (Instant, Vec<u8>)>>;

pub struct Live {
    api: Api,
    /// One for each distinct query, for ever.
    mirrors: Mutex<HashMap<List, Arc<Mirror>>>,
    access: Cache<Review>,
    objects: Cache<Get>,
    served: Mutex<HashSet<String>>,
}

/// A watched copy of a list, in no set order.
struct Mirror {
    query: List,
    items: Mutex<Option<HashMap<(String, String), String>>>,
    filled: Condvar,
}

impl Live {
    pub fn new(api: Api) -> Self {
        Self {
            api,
            mirrors: Mutex::default(),
            access: Mutex::default(),
            objects: Mutex::default(),
            served: Mutex::default(),
        }
    }

    /// Only a kind that was found is remembered, so a missing one costs a request and an error each time.
    fn discover(&self, api_version: &str, kind: &str) -> Result<(), String> {
        if !self.served.lock().unwrap().contains(kind) {
            let root = if api_version.contains('/') { "apis" } else { "api" };
            let found = self.api.get(&format!("/{root}/{api_version}"));
            let found = found.map_err(|error| format!("error finding resource {api_version} / {kind}: {error}"))?;
            if found["resources"].as_array().into_iter().flatten().all(|it| it["kind"] != kind) {
                return Err(format!("Cannot find resource {api_version}/{kind}"));
            }
            self.served.lock().unwrap().insert(kind.into());
        }
        Ok(())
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
        let it = &review.resource_attributes;
        let attributes = json!({"verb": it.verb, "resource": it.resource, "group": it.group, "namespace": it.namespace, "name": it.name});
        let spec = json!({"user": review.user, "groups": review.groups, "resourceAttributes": attributes});
        let request = json!({"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "spec": spec});
        Ok(self.api.create(&request).map_err(|error| error.to_string())?["status"].to_string().into_bytes())
    }
}

fn cached<K: Clone + Eq + Hash>(
    cache: &Cache<K>,
    key: &K,
    fetch: impl FnOnce() -> Result<Vec<u8>, String>,
) -> Result<Vec<u8>, String> {
    if let Some((_, reply)) = cache.lock().unwrap().get(key).filter(|(at, _)| at.elapsed() < CACHE_TIME) {
        return Ok(reply.clone());
    }
    let reply = fetch()?;
    cache.lock().unwrap().insert(key.clone(), (Instant::now(), reply.clone()));
    Ok(reply)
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
        let answer = match lookup {
            Lookup::List(list) => self.discover(&list.api_version, &list.kind).map(|()| self.list(list)),
            Lookup::Get(get) => self.discover(&get.api_version, &get.kind).and_then(|()| match get.disable_cache {
                true => self.get(get),
                false => cached(&self.objects, get, || self.get(get)),
            }),
            Lookup::CanI(can_i) => cached(&self.access, &can_i.request, || self.can_i(&can_i.request)),
        };
        // The real one logs each failed call.
        answer.inspect_err(|error| eprintln!("ERROR callback evaluation failed: {error}"))
    }
}
