//! `rollout-guard check`.

use anyhow::Result;
use rayon::prelude::*;
use rollout_guard::offline::Snapshot;

use crate::{
    Status,
    arguments::Check,
    cluster::Cluster,
    input::{Deployment, Problem},
    policy::Policy,
    report::{Entry, Report},
};

pub fn run(arguments: &Check) -> Result<Status> {
    let policy = Policy::load(arguments.sources.settings.as_deref())?;
    let cluster = Cluster::load(&arguments.sources)?;
    let snapshot = cluster.snapshot()?;
    let (deployments, mut problems) = cluster.deployments(&arguments.sources)?;
    let mut entries = Vec::new();
    for entry in deployments.par_iter().map(|it| judge(it, &policy, &snapshot)).collect::<Vec<_>>() {
        match entry {
            Ok(entry) => entries.push(entry),
            Err(problem) => problems.push(problem),
        }
    }
    let unknown = Snapshot::kinds().filter(|(kind, _)| cluster.objects(kind).is_none()).map(|(kind, _)| kind).collect();
    let report = Report { entries, problems, unknown };
    report.print(arguments.format)?;
    Ok(report.status())
}

fn judge<'d>(deployment: &'d Deployment, policy: &Policy, snapshot: &Snapshot) -> Result<Entry<'d>, Problem> {
    let manifest = deployment.manifest().map_err(|bad| deployment.problem(&bad.message))?;
    let findings = if policy.sees(&manifest) { manifest.review(&policy.settings, snapshot) } else { Vec::new() };
    Ok(Entry { deployment, forecast: manifest.forecast(&policy.settings, snapshot), findings })
}
