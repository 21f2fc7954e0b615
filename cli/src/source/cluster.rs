//! Fills a store from a live cluster, or from a saved one.

use std::path::PathBuf;

use anyhow::{Result, anyhow};
use rollout_guard_core::{AUTOSCALER, BUDGET, DEPLOYMENT, KINDS, Kind, NODE, POD, RESOURCE_CLAIM, SERVICE, Store};
use serde_json::Value;

use super::{
    input::{self, documents},
    live::{Filter, Live},
    object::{items, name, text},
};

/// The kinds that show room.
pub fn room_kinds() -> impl Iterator<Item = Kind> {
    KINDS.into_iter().filter(|kind| ![DEPLOYMENT, AUTOSCALER].contains(kind))
}

/// The kinds that a Deployment is judged against.
pub fn kinds() -> impl Iterator<Item = Kind> {
    room_kinds().chain([DEPLOYMENT, AUTOSCALER, SERVICE, BUDGET])
}

/// As much of the `kinds` in `live` as the user may list, and the kinds of which that is not all. Of those it has what is in
/// `namespace`, if that much is allowed.
pub fn live(live: &Live, kinds: impl Iterator<Item = Kind>, namespace: Option<&str>) -> Result<(Store, Vec<Kind>)> {
    let (mut store, mut hidden) = (Store::default(), Vec::new());
    for kind in kinds {
        if Live::if_allowed(list(live, kind, None, &mut store))?.is_none() {
            if kind.namespaced && kind.only_name.is_none() && namespace.is_some() {
                Live::if_allowed(list(live, kind, namespace, &mut store))?;
            }
            // Of these two, those of other namespaces matter too.
            hidden.extend((!store.knows(kind) || [POD, RESOURCE_CLAIM].contains(&kind)).then_some(kind));
        }
    }
    Ok((store, hidden))
}

pub fn list(live: &Live, kind: Kind, namespace: Option<&str>, store: &mut Store) -> Result<()> {
    each(live, kind, namespace, &mut |object| add(store, kind, object, "the cluster")).map(|()| store.know(kind))
}

/// Calls `take` with each object of a kind. One that the cluster need not serve may have none.
pub fn each(live: &Live, kind: Kind, namespace: Option<&str>, take: &mut dyn FnMut(Value) -> Result<()>) -> Result<()> {
    let (path, mut taken) = (Live::path(kind.api_version, namespace, kind.plural)?, Ok(()));
    let mut take = |object| _ = taken.is_ok().then(|| taken = take(object));
    match live.list_matching(&path, kind.plural, Filter { fields: kind.field_selector, labels: None }, &mut take) {
        Err(error) if !(kind.optional && Live::is_not_found(&error)) => Err(error),
        _ => taken,
    }
}

/// The `kind` of the object that starts a snapshot. It names the kinds that were listed, as an empty list leaves no trace.
pub const SNAPSHOT: &str = "RolloutGuardSnapshot";

/// Whether a Deployment is from a cluster, rather than someone's manifest.
pub fn is_stored(deployment: &Value) -> bool {
    deployment["status"].as_object().is_some_and(|status| !status.is_empty())
}

/// The cluster in `files`. `see` gets each of their objects, whole, with its file's name.
pub fn saved(files: &[PathBuf], see: &mut dyn FnMut(&str, &Value)) -> Result<Store> {
    let mut store = Store::default();
    for source in input::sources(files) {
        let (source, mut added) = (source?, Ok(()));
        let faults = documents(&source.text, &mut |_, found| {
            see(&source.name, &found.value);
            if found.value["kind"] == SNAPSHOT {
                let named = |key: &str| {
                    kinds().filter(|it| items(&found.value[key]).contains(&it.name.into())).collect::<Vec<_>>()
                };
                named("listed").into_iter().for_each(|kind| store.know(kind));
                named("forbidden").into_iter().for_each(|kind| store.hide(kind));
            }
            let is_it = |kind: &Kind| {
                (kind.has(&found.value) && kind.only_name.is_none_or(|it| name(&found.value) == it))
                    && (*kind != DEPLOYMENT || is_stored(&found.value))
            };
            if let Some(kind) = kinds().find(is_it).filter(|_| added.is_ok()) {
                added = add(&mut store, kind, found.value, &format!("{}:{}", source.name, found.line));
            }
        });
        faults.into_iter().next().map_or(added, |fault| Err(fault.in_file(&source.name).into()))?;
    }
    Ok(store)
}

fn add(store: &mut Store, kind: Kind, mut object: Value, origin: &str) -> Result<()> {
    if kind == NODE {
        store.note_kubelet_version(text(&object["status"]["nodeInfo"]["kubeletVersion"]));
    }
    // An object without a name is still one of its own.
    if name(&object).is_empty() && (object["metadata"].is_object() || object["metadata"].is_null()) {
        object["metadata"]["name"] = origin.into();
    }
    let place = object["metadata"]["namespace"].as_str().map(|it| format!("{it}/")).unwrap_or_default();
    let name = format!("{} {place}{}", kind.name, name(&object));
    store.apply(kind, &object.to_string()).map(drop).map_err(|bad| anyhow!("{origin}: {name}: {bad}"))
}
