//! `rollout-guard check`.

use std::io::Write;

use anyhow::{Result, ensure};
use rayon::prelude::*;
use rollout_guard_core::{Finding, Kind, Rule, Snapshot, counted};

use super::Status;
use crate::{
    analysis::{
        baseline::Baseline,
        entry::{Entry, Suppression},
        remedy::{Advisor, Remedy},
        report::Report,
    },
    arguments::{Check, Format},
    output,
    source::{
        cluster,
        companions::Surroundings,
        connection::Connection,
        input::{Contents, Deployment, Problem, is_stdin},
        policy::Policy,
        repository::{Kustomizations, Rendering},
    },
    terminal::{self, say},
};

pub fn run(arguments: &Check) -> Result<Status> {
    let has_patches = arguments.format == Format::Markdown;
    ensure!(has_patches || arguments.group_by.is_none(), "--group-by needs --format markdown");
    let baseline = arguments.baseline.as_deref().map(Baseline::read).transpose()?;
    let opened = arguments.sources.open()?;
    let is_core = |kind: &Kind| kind.group().is_empty() && kind.only_name.is_none();
    let unknown =
        cluster::kinds().filter(|kind| is_core(kind) && !opened.store.knows(kind)).map(|it| it.name).collect();
    let rendering = Rendering { helm: &arguments.rendering.helm_arg, kustomize: &arguments.rendering.kustomize_arg };
    let Contents { deployments, companions, mut problems, skipped } =
        opened.contents(&arguments.sources, arguments.rendering.render.then_some(rendering))?;
    if !arguments.fail_on.is_empty() && deployments.is_empty() && problems.is_empty() {
        problems.push(no_deployment(arguments));
    }
    let connection = &arguments.sources.connection();
    let (policy, cluster) = (opened.policy, Surroundings::new(opened.store, companions, deployments.iter())?);
    let judged: Vec<_> = deployments
        .par_iter()
        .map(|it| cluster.of(it, |cluster| judge(it, &deployments, &policy, cluster, connection)))
        .collect();
    let entries = judged.into_iter().filter_map(|entry| entry.map_err(|it| problems.push(it)).ok()).collect();
    let mut report =
        Report { entries, problems, skipped, unknown, lists_all: arguments.all, fail_on: &arguments.fail_on };
    suppress(&mut report, baseline, arguments)?;
    if has_patches {
        let advise = |entry: &Entry| cluster.of(entry.deployment, |cluster| remedy(entry, &report, &policy, cluster));
        let remedies: Vec<_> = report.entries.par_iter().map(advise).collect();
        report.entries.iter_mut().zip(remedies).for_each(|(entry, remedy)| entry.remedy = remedy);
    }
    // Problems go to standard error, whatever the format.
    report.notes().iter().for_each(|reason| say(&format!("skipped: {reason}")));
    report.problems.iter().for_each(|problem| say(&format!("error: {problem}")));
    terminal::print(|out| match arguments.format {
        Format::Text => output::text::write(&report, out),
        Format::Markdown => output::markdown::write(&report, arguments.group_by.as_ref(), out),
        Format::Json => writeln!(out, "{:#}", output::json::document(&report)),
        Format::Sarif => writeln!(out, "{:#}", output::sarif::document(&report)),
    })?;
    Ok(match report.problems[..] {
        [] if report.fails() => Status::Findings,
        [] => Status::Clean,
        _ => Status::BadInput,
    })
}

fn judge<'d>(
    deployment: &'d Deployment,
    all: &[Deployment],
    policy: &Policy,
    snapshot: &Snapshot,
    connection: &Connection,
) -> Result<Entry<'d>, Problem> {
    let manifest = deployment.manifest().map_err(|bad| deployment.problem(&bad.to_string()))?;
    let mut findings =
        if policy.sees(&manifest, snapshot.store) { manifest.review(&policy.settings, snapshot) } else { Vec::new() };
    if deployment.is_fragment {
        // The rest of the Deployment may have the probe or the hook.
        findings.retain(|finding| finding.rule != Some(Rule::Shutdown));
    } else {
        let others = all.iter().filter(|it| it.namespace == deployment.namespace && it.name != deployment.name);
        let advice = manifest.advice(&policy.settings, snapshot, &mut others.map(|it| &*it.json));
        // Where the shutdown rule and the advice say the same, the advice can name the Service.
        findings.retain(|finding| advice.iter().all(|advised| advised.code != finding.code));
        findings.extend(advice);
        findings.extend(manifest.patch_first(snapshot, &findings, &connection.patch(deployment)));
    }
    let (forecast, loss) =
        (manifest.forecast(&policy.settings, snapshot), || manifest.loss(&policy.settings, snapshot));
    Ok(Entry::new(deployment, manifest.count(snapshot), forecast, loss, findings))
}

/// The edits for the findings that the report shows.
fn remedy(entry: &Entry, report: &Report, policy: &Policy, snapshot: &Snapshot) -> Remedy {
    let is_shown = |finding: &Finding| report.shown(entry).any(|issue| issue.code() == finding.code.name());
    if report.shown(entry).next().is_none() {
        return Remedy::default();
    }
    let advisor = Advisor { policy, snapshot, overlays: &Kustomizations::default() };
    advisor.remedy(entry.deployment, &Rule::ALL, &is_shown)
}

/// A gate that sees nothing, as after a `helm template` that failed, must not pass.
fn no_deployment(arguments: &Check) -> Problem {
    let file = match arguments.sources.paths.first() {
        None if arguments.sources.live => "the cluster".into(),
        Some(path) if !is_stdin(path) => path.display().to_string(),
        _ => "<stdin>".into(),
    };
    Problem { file, line: None, cause: "the input holds no Deployment, which is an error with --fail-on".into() }
}

fn suppress(report: &mut Report, baseline: Option<Baseline>, arguments: &Check) -> Result<()> {
    let Check { ignore, write_baseline, .. } = arguments;
    for issue in report.entries.iter_mut().flat_map(|entry| &mut entry.issues) {
        issue.suppressed = ignore.iter().any(|code| code == issue.code()).then_some(Suppression::Ignore);
    }
    match (write_baseline, baseline) {
        (Some(_), _) if !report.problems.is_empty() => say("error: no baseline was written, as the input has errors"),
        (Some(path), _) => {
            let baseline = Baseline::of(&report.entries);
            baseline.write(path)?;
            baseline.suppress(&mut report.entries);
        }
        (None, Some(baseline)) => match baseline.suppress(&mut report.entries) {
            0 => {}
            gone => say(&format!(
                "note: {} of the baseline did not occur; --write-baseline renews it",
                counted(gone, "problem")
            )),
        },
        (None, None) => {}
    }
    Ok(())
}
