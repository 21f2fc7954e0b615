//! `rollout-guard fix`.

use std::{cell::LazyCell, io::Write, path::Path};

use anyhow::{Result, ensure};
use rayon::prelude::*;
use rollout_guard_core::{Finding, NODE, Outcome, Rule, counted, json::Edit};
use serde_json::Value;

use super::{Status, sources::Opened};
use crate::{
    analysis::{remedy::Advisor, severity::Severity, wording::sentence},
    arguments::Fix,
    edit::{self, Change, Edited, Layout, Stream, difference, made},
    source::{
        companions::Surroundings,
        input::{Contents, Deployment, Problem, Source, is_stdin, real_path},
        repository::{Repository, note, render_chart},
    },
    terminal::{self, plain, say},
};

/// What is to become of one Deployment.
#[derive(Default)]
struct Planned {
    edits: Vec<Edit>,
    /// For standard error.
    notes: Vec<String>,
    is_rejected: bool,
}

/// What became of one file.
struct Fixed {
    /// `None` if it stays as it is.
    edited: Option<Edited>,
    /// The lines for standard error.
    notes: Vec<String>,
    status: Status,
}

pub fn run(arguments: &Fix) -> Result<Status> {
    let paths = &arguments.sources.paths;
    let has_stdin = paths.is_empty() || paths.iter().any(|path| is_stdin(path));
    ensure!(!(arguments.write && has_stdin), "--write needs files or folders, not standard input");
    let Opened { policy, store, namespace, .. } = arguments.sources.open()?;
    if !store.knows(NODE) {
        say(
            "note: with no cluster, fix makes only the changes that the manifests prove. With --live or --cluster it can \
             also set maxUnavailable: 0, free rollouts that have no room, and make a spread hard.",
        );
    }
    let mut repository = Repository::scan(paths, &arguments.sources.exclude);
    repository.look_around(paths);
    let render = |chart| (chart, render_chart(chart, &namespace, &arguments.helm_arg));
    let mut charts: Vec<_> = repository.charts.par_iter().map(|chart| render(&**chart)).collect();
    let open = |file: &Result<_, Problem>| match file {
        Ok(file) => repository.open(file, &namespace),
        Err(problem) => (None, Contents::failed(problem.clone())),
    };
    let mut files: Vec<_> = repository.files.par_iter().map(open).collect();
    let all = files.iter_mut().map(|(_, it)| it).chain(charts.iter_mut().map(|(_, it)| it));
    let companions: Vec<_> = all.flat_map(|it| std::mem::take(&mut it.companions)).collect();
    let deployments =
        files.iter().map(|(_, it)| it).chain(charts.iter().map(|(_, it)| it)).flat_map(|it| &it.deployments);
    let (cluster, overlays) = (Surroundings::new(store, companions, deployments)?, &repository.kustomizations);
    let plan_one =
        |it| cluster.of(it, |snapshot| plan(it, &Advisor { policy: &policy, snapshot, overlays }, &cluster, arguments));
    let fixed = files.par_iter().map(|(source, contents)| {
        (source.as_ref(), fix(source.as_ref(), contents, contents.deployments.par_iter().map(plan_one).collect()))
    });
    let by_hand = charts.par_iter().map(|(chart, contents)| {
        let is_named = paths.iter().any(|path| real_path(path).starts_with(chart));
        (None, leave_chart(chart, contents, contents.deployments.par_iter().map(plan_one).collect(), is_named))
    });
    deliver(fixed.chain(by_hand).collect(), arguments)
}

/// Says what to add to its templates. That bears on the exit code only if the chart itself was asked for.
fn leave_chart(chart: &Path, contents: &Contents, plans: Vec<Planned>, is_named: bool) -> Fixed {
    let (level, mut status) = if is_named { ("error", Status::BadInput) } else { ("skipped", Status::Clean) };
    let mut notes = Vec::from_iter(contents.problems.iter().map(|problem| format!("{level}: {problem}")));
    if notes.is_empty() {
        let is_done = plans.iter().all(|plan| plan.edits.is_empty() && !plan.is_rejected);
        status = if is_done || !is_named { Status::Clean } else { Status::Findings };
    }
    for (deployment, plan) in contents.deployments.iter().zip(plans) {
        notes.extend(plan.notes);
        if !plan.edits.is_empty() {
            let before: Value = deployment.json.parse().unwrap_or_default();
            let spec = difference(&before["spec"], &made(&before, &plan.edits)["spec"]);
            let lines = Layout::USUAL.block_member("spec", &spec, 2);
            let how = if lines.contains(": null") { ", and remove each field that is null here" } else { "" };
            notes.push(deployment.problem(&format!("add these lines to the template or its values{how}:")).to_string());
            notes.extend(lines.lines().map(String::from));
        }
    }
    notes.push(note(chart, "nothing was changed, as the templates of a Helm chart are not edited").to_string());
    Fixed { edited: None, notes, status }
}

fn plan(deployment: &Deployment, advisor: &Advisor, cluster: &Surroundings, arguments: &Fix) -> Planned {
    let Ok(manifest) = deployment.manifest() else { return Planned::default() };
    let line = |text: &str| deployment.problem(text).to_string();
    if deployment.is_fragment {
        let why = "not edited: with no selector, no containers or a $patch, it is only a part of a Deployment";
        return Planned { notes: vec![line(why)], ..Planned::default() };
    }
    let forecast = LazyCell::new(|| manifest.forecast(&advisor.policy.settings, advisor.snapshot));
    let replicas = manifest.count(advisor.snapshot);
    let severity = |finding: &Finding| Severity::of_finding(finding, &forecast, replicas);
    let is_ignored = |finding: &Finding| arguments.ignore.iter().any(|code| code == finding.code.name());
    let is_chosen = |rule: &Rule| arguments.only.is_empty() || arguments.only.iter().any(|it| it == rule.name());
    let rules: Vec<_> = Rule::ALL.into_iter().filter(is_chosen).collect();
    let is_wanted = |it: &Finding| !is_ignored(it) && severity(it) >= arguments.min_severity;
    let mut remedy = advisor.remedy(deployment, &rules, &is_wanted);
    advisor.hand_over(deployment, cluster, &mut remedy, &|it| is_chosen(&Rule::Surge) && is_wanted(it));
    remedy.findings.retain(|finding| !is_ignored(finding));
    let restarts = remedy.edits.iter().any(Edit::restarts_pods);
    let done = remedy.findings.iter().map(|finding| describe(finding, restarts, severity(finding)));
    let withheld =
        remedy.withheld.iter().map(|(it, harm)| format!("[{}] did not {}: {harm}", it.code.name(), it.advice()));
    let changes = Vec::from_iter(remedy.findings.iter().filter(|it| it.outcome == Outcome::Changed).cloned());
    let first = manifest.patch_first(advisor.snapshot, &changes, &arguments.sources.connection().patch(deployment));
    let first = first.filter(|it| !is_ignored(it)).map(|it| format!("[{}] {}", it.code.name(), sentence(&it)));
    Planned {
        notes: done.chain(first).chain(withheld).map(|text| line(&text)).collect(),
        is_rejected: remedy.findings.iter().any(|finding| finding.outcome == Outcome::Rejected),
        edits: remedy.edits,
    }
}

/// Once an edit is in Git the policy will not revise it, so its author should know what it rests on.
fn describe(finding: &Finding, restarts: bool, severity: Severity) -> String {
    let is_edit = finding.outcome == Outcome::Changed;
    let tags = [
        (is_edit && restarts && matches!(finding.rule, Some(Rule::Spread | Rule::Shutdown)), " (restarts the pods)"),
        (is_edit && finding.from_cluster, " (rests on today's cluster)"),
        (is_edit && severity == Severity::Info, " (no gain at today's replica count)"),
        (finding.outcome == Outcome::Rejected, " (not fixed: the policy would reject this)"),
    ];
    let tags: String = tags.iter().filter(|(applies, _)| *applies).map(|(_, tag)| *tag).collect();
    format!("[{}] {}{tags}", finding.code.name(), sentence(finding))
}

fn fix(source: Option<&Source>, contents: &Contents, plans: Vec<Planned>) -> Fixed {
    let left_whole = |problems: &[Problem]| {
        let errors = problems.iter().map(|problem| format!("error: {problem}"));
        let notes = errors.chain(source.map(|source| format!("{}: left as it is", source.name))).collect();
        Fixed { edited: None, notes, status: Status::BadInput }
    };
    if !contents.problems.is_empty() {
        return left_whole(&contents.problems);
    }
    let changes = contents.deployments.iter().zip(&plans).map(|(deployment, plan)| (deployment, &*plan.edits));
    let changes: Vec<Change> = changes.filter(|(_, edits)| !edits.is_empty()).collect();
    let edited = match source.filter(|_| !changes.is_empty()).map(|it| edit::apply(&it.text, &changes)).transpose() {
        Ok(edited) => edited,
        Err(problem) => return left_whole(&[problem]),
    };
    let status = if plans.iter().any(|plan| plan.is_rejected) { Status::Findings } else { Status::Clean };
    let skipped = contents.skipped.iter().map(|reason| format!("skipped: {reason}"));
    Fixed { edited, notes: skipped.chain(plans.into_iter().flat_map(|plan| plan.notes)).collect(), status }
}

/// Writes the files, or prints them or the diff.
fn deliver(files: Vec<(Option<&Source>, Fixed)>, arguments: &Fix) -> Result<Status> {
    let (mut stream, mut diff) = (Stream::new(files.len() > 1), String::new());
    let (mut status, mut written) = (Status::Clean, 0);
    for (source, fixed) in files {
        if let Some((source, edited)) = source.zip(fixed.edited.as_ref()) {
            if let Some(Err(problem)) = arguments.write.then(|| edit::save(source, &edited.text)) {
                say(&format!("error: {problem}"));
                status = Status::BadInput;
                continue;
            }
            written += 1;
            if arguments.diff {
                diff += &edit::unified_diff(&plain(&source.name), &source.text, edited);
            }
        }
        fixed.notes.iter().for_each(|note| say(note));
        status = status.max(fixed.status);
        if let Some(source) = source.filter(|_| !arguments.diff && !arguments.write) {
            stream.append(fixed.edited.as_ref().map_or(&source.text, |it| &it.text), source.by_chance);
        }
    }
    terminal::print(|out| out.write_all(if arguments.diff { &diff } else { &stream.text }.as_bytes()))?;
    if arguments.write {
        say(&format!("{} changed", counted(written, "file")));
    }
    Ok(status)
}
