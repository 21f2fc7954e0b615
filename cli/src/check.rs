//! `rollout-guard check`.

use anyhow::{Result, ensure};
use rollout_guard::offline::{self, Finding, Snapshot};

use crate::{
    Status,
    arguments::{Check, Format},
    baseline::Baseline,
    cluster::Cluster,
    companions::judge_all,
    input::{Contents, Deployment, Problem, is_stdin},
    policy::Policy,
    remedy::{Advisor, Remedy},
    report::{Entry, Report, Suppression},
    repository::Kustomizations,
    terminal::{counted, say},
};

pub fn run(arguments: &Check) -> Result<Status> {
    let has_patches = arguments.format == Format::Markdown;
    ensure!(has_patches || arguments.group_by.is_none(), "--group-by needs --format markdown");
    let policy = Policy::load(&arguments.sources)?;
    let baseline = arguments.baseline.as_deref().map(Baseline::read).transpose()?;
    let mut cluster = Cluster::load(&arguments.sources)?;
    let unknown = Snapshot::kinds().filter(|(kind, _)| cluster.objects(kind).is_none()).map(|(kind, _)| kind).collect();
    let Contents { deployments, companions, mut problems, skipped } =
        cluster.contents(&arguments.sources, &arguments.rendering)?;
    if !arguments.fail_on.is_empty() && deployments.is_empty() && problems.is_empty() {
        problems.push(no_deployment(arguments));
    }
    let all: Vec<_> = deployments.iter().collect();
    let judged = judge_all(&mut cluster, &companions, &all, |index, snapshot| judge(all[index], &policy, snapshot))?;
    let entries = judged.into_iter().filter_map(|entry| entry.map_err(|it| problems.push(it)).ok()).collect();
    let mut report = Report { entries, problems, skipped, unknown, arguments };
    suppress(&mut report, baseline)?;
    if has_patches {
        let judged: Vec<_> = report.entries.iter().map(|entry| entry.deployment).collect();
        let advise = |index: usize, snapshot: &Snapshot| remedy(&report.entries[index], &report, &policy, snapshot);
        let remedies = judge_all(&mut cluster, &companions, &judged, advise)?;
        report.entries.iter_mut().zip(remedies).for_each(|(entry, remedy)| entry.remedy = remedy);
    }
    report.print()?;
    Ok(report.status())
}

fn judge<'d>(deployment: &'d Deployment, policy: &Policy, snapshot: &Snapshot) -> Result<Entry<'d>, Problem> {
    let manifest = deployment.manifest().map_err(|bad| deployment.problem(&bad.message))?;
    let findings = if policy.sees(&manifest) { manifest.review(&policy.settings, snapshot) } else { Vec::new() };
    Ok(Entry::new(deployment, manifest.forecast(&policy.settings, snapshot), findings))
}

/// The edits for the findings that the report shows.
fn remedy(entry: &Entry, report: &Report, policy: &Policy, snapshot: &Snapshot) -> Remedy {
    let is_shown = |finding: &Finding| report.shown(entry).any(|issue| issue.code() == finding.code);
    if report.shown(entry).next().is_none() {
        return Remedy::default();
    }
    let advisor = Advisor { policy, snapshot, overlays: &Kustomizations::default() };
    advisor.remedy(entry.deployment, &Vec::from_iter(offline::rules()), &is_shown)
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

fn suppress(report: &mut Report, baseline: Option<Baseline>) -> Result<()> {
    let Check { ignore, write_baseline, .. } = report.arguments;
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
