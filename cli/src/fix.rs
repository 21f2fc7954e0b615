//! `rollout-guard fix`.

use std::io::Write;

use anyhow::{Result, ensure};
use rayon::prelude::*;
use rollout_guard::offline::{self, Edit, Finding, Outcome, Snapshot};
use similar::TextDiff;

use crate::{
    Status,
    arguments::Fix,
    cluster::Cluster,
    edit,
    input::{self, Deployment, Problem, Source, deployments_in},
    policy::Policy,
    report::sentence,
    terminal::{self, counted, plain, say},
};

struct Fixer<'f> {
    policy: &'f Policy,
    snapshot: &'f Snapshot<'f>,
    namespace: &'f str,
    only: Vec<&'f str>,
}

/// What became of one file.
struct Fixed {
    /// `None` if it stays as it is.
    text: Option<String>,
    /// The lines for standard error.
    notes: Vec<String>,
    status: Status,
}

pub fn run(arguments: &Fix) -> Result<Status> {
    let paths = &arguments.sources.paths;
    let has_stdin = paths.is_empty() || paths.iter().any(|path| path.as_os_str() == "-");
    ensure!(!(arguments.write && has_stdin), "--write needs files or folders, not standard input");
    let policy = Policy::load(arguments.sources.settings.as_deref())?;
    let cluster = Cluster::load(&arguments.sources)?;
    let only = offline::rules()
        .filter(|rule| arguments.only.is_empty() || arguments.only.iter().any(|it| it == rule))
        .collect();
    let fixer = Fixer { policy: &policy, snapshot: &cluster.snapshot()?, namespace: &cluster.namespace, only };

    let sources = input::sources(paths);
    let several = sources.len() > 1;
    let results: Vec<_> =
        sources.into_par_iter().map(|source| source.map(|source| (fixer.fix(&source), source))).collect();
    let (mut status, mut written, mut output) = (Status::Clean, 0, String::new());
    for result in results {
        let mut fail = |problem: Problem| {
            say(&format!("error: {problem}"));
            status = Status::BadInput;
        };
        let Ok((fixed, source)) = result.map_err(&mut fail) else { continue };
        if let Some(text) = fixed.text.as_ref().filter(|_| arguments.write) {
            if edit::save(&source, text).map_err(&mut fail).is_err() {
                continue;
            }
            written += 1;
        }
        fixed.notes.iter().for_each(|note| say(note));
        status = status.max(fixed.status);
        let text = fixed.text.as_ref().unwrap_or(&source.text);
        if arguments.diff {
            let name = plain(&source.name);
            output += &TextDiff::from_lines(&source.text, text).unified_diff().header(&name, &name).to_string();
        } else if !arguments.write {
            append(&mut output, text, several);
        }
    }
    terminal::print(|out| out.write_all(output.as_bytes()))?;
    if arguments.write {
        say(&format!("{} changed", counted(written, "file")));
    }
    Ok(status)
}

/// Several files make one YAML stream.
fn append(output: &mut String, text: &str, several: bool) {
    if several && !output.is_empty() && !output.ends_with('\n') {
        output.push('\n');
    }
    if several && !text.starts_with("---") {
        output.push_str("---\n");
    }
    output.push_str(text);
}

impl Fixer<'_> {
    fn fix(&self, source: &Source) -> Fixed {
        let left_whole = |problems: Vec<Problem>| {
            let errors = problems.iter().map(|problem| format!("error: {problem}"));
            Fixed {
                text: None,
                notes: errors.chain([format!("{}: left as it is", source.name)]).collect(),
                status: Status::BadInput,
            }
        };
        let (deployments, problems) = deployments_in(source, self.namespace);
        if !problems.is_empty() {
            return left_whole(problems);
        }
        let mut fixed = Fixed { text: None, notes: Vec::new(), status: Status::Clean };
        let mut changes: Vec<(&Deployment, Vec<Edit>)> = Vec::new();
        for deployment in &deployments {
            let Some(manifest) = deployment.manifest().ok().filter(|manifest| self.policy.sees(manifest)) else {
                continue;
            };
            let fix = manifest.fix(&self.policy.settings, self.snapshot, &self.only);
            let restarts = fix.edits.iter().any(Edit::restarts_pods);
            fixed.notes.extend(fix.findings.iter().map(|it| deployment.problem(&describe(it, restarts)).to_string()));
            if fix.findings.iter().any(|finding| finding.outcome == Outcome::Rejected) {
                fixed.status = Status::Findings;
            }
            changes.extend((!fix.edits.is_empty()).then_some((deployment, fix.edits)));
        }
        match (!changes.is_empty()).then(|| edit::apply(&source.text, &changes)).transpose() {
            Ok(text) => Fixed { text, ..fixed },
            Err(problem) => left_whole(vec![problem]),
        }
    }
}

/// Once an edit is in Git the policy will not revise it, so its author should know what it rests on.
fn describe(finding: &Finding, restarts: bool) -> String {
    let is_edit = finding.outcome == Outcome::Changed;
    let tags = [
        (is_edit && restarts && finding.rule == Some("spread"), " (restarts the pods)"),
        (is_edit && finding.rests_on_cluster, " (rests on today's cluster)"),
        (finding.outcome == Outcome::Rejected, " (not fixed: the policy would reject this)"),
    ];
    let tags: String = tags.iter().filter(|(applies, _)| *applies).map(|(_, tag)| *tag).collect();
    format!("[{}] {}{tags}", finding.code, sentence(finding))
}
