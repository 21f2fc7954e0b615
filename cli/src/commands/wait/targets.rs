//! Which Deployments to wait for.

use std::{collections::BTreeSet, path::Path};

use anyhow::{Result, ensure};
use k8s_openapi::api::apps::v1::Deployment;
use rollout_guard_core::DEPLOYMENT;

use crate::{
    arguments::Wait,
    commands::explain::deployment_name,
    source::{
        input,
        live::{Filter, Live},
        object::{is_name, name, text},
        rollouts::Source,
    },
};

/// There is at least one, and each exists.
pub fn find(arguments: &Wait, live: &Live) -> Result<Vec<Deployment>> {
    let home = arguments.namespace.as_deref().unwrap_or(live.namespace());
    // kubectl also takes the kind as a word of its own.
    let names = match arguments.names.split_first() {
        Some((kind, rest))
            if deployment_name(&format!("{kind}/a")).is_ok() && (!rest.is_empty() || arguments.selector.is_some()) =>
        {
            rest
        }
        _ => &arguments.names,
    };
    let mut wanted = names
        .iter()
        .map(|name| Ok((home.to_owned(), deployment_name(name)?.to_owned())))
        .collect::<Result<BTreeSet<_>>>()?;
    if let Some(labels) = arguments.selector.as_deref() {
        ensure!(wanted.is_empty(), "give names or -l, not both");
        let found = live.all_typed(DEPLOYMENT, Some(home), Filter { labels: Some(labels), fields: None })?;
        ensure!(!found.is_empty(), "no Deployment in namespace {home:?} matches {labels:?}");
        return Ok(found);
    }
    let is_read =
        |path: &Path| arguments.recursive || !path.is_dir() || arguments.filename.iter().any(|given| given == path);
    for file in
        (!arguments.filename.is_empty()).then(|| input::list(&arguments.filename, &is_read)).into_iter().flatten()
    {
        let source = file?.read()?;
        for object in source
            .objects()?
            .iter()
            .filter(|object| object["kind"] == DEPLOYMENT.name && object["apiVersion"] == DEPLOYMENT.api_version)
        {
            ensure!(is_name(name(object)), "{}: {:?} cannot be the name of a Deployment", source.name, name(object));
            let place = Some(text(&object["metadata"]["namespace"])).filter(|name| !name.is_empty());
            wanted.insert((place.unwrap_or(home).into(), name(object).into()));
        }
    }
    ensure!(!wanted.is_empty(), "the files hold no Deployment");
    let get = |(place, name): (String, String)| Source::of_live(live.clone(), Some(place)).deployments(Some(&name));
    Ok(wanted.into_iter().map(get).collect::<Result<Vec<_>>>()?.concat())
}
