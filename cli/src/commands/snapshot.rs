//! `rollout-guard snapshot`.

use std::io::{self, Seek, Write};

use anyhow::{Context, Result, ensure};
use k8s_openapi::jiff::Timestamp;
use rollout_guard_core::{DEPLOYMENT, EVENT, NODE, REPLICA_SET, WEBHOOK_CONFIGURATIONS};
use serde_json::json;

use super::Status;
use crate::{
    arguments::Kubeconfig,
    source::{
        cluster::{self, SNAPSHOT},
        live::Live,
    },
    terminal::{self, say},
};

/// Nothing is printed until all has been read, so that no part of a cluster passes for the whole.
pub fn run(arguments: &Kubeconfig) -> Result<Status> {
    let (live, now) = (Live::connect(&arguments.connection())?, Timestamp::now());
    let mut objects = io::BufWriter::new(tempfile::tempfile().context("cannot make a temporary file")?);
    let (mut listed, mut forbidden) = (Vec::new(), Vec::new());
    for kind in cluster::kinds().chain([REPLICA_SET, EVENT]).chain(WEBHOOK_CONFIGURATIONS) {
        let read = cluster::each(&live, kind, None, &mut |mut object| {
            (object["apiVersion"], object["kind"]) = (kind.api_version.into(), kind.name.into());
            if ![DEPLOYMENT, REPLICA_SET].contains(&kind) {
                object["metadata"].as_object_mut().map(|metadata| metadata.remove("managedFields"));
            }
            writeln!(objects, "{object}").context("cannot write to a temporary file")
        });
        if Live::if_allowed(read)?.is_some() {
            listed.push(kind.name);
        } else {
            ensure!(kind != NODE, "cannot list nodes: it is forbidden to you");
            say(&format!("warning: you may not list {} in all namespaces, so they count as unknown", kind.plural));
            forbidden.push(kind.name);
        }
    }
    let metadata = json!({"creationTimestamp": format!("{now:.0}")});
    let head = json!({"kind": SNAPSHOT, "metadata": metadata, "listed": listed, "forbidden": forbidden});
    let mut objects = objects.into_inner().context("cannot write to a temporary file")?;
    objects.rewind()?;
    terminal::print(|out| writeln!(out, "{head}").and_then(|()| io::copy(&mut objects, out)).map(drop))?;
    Ok(Status::Clean)
}
