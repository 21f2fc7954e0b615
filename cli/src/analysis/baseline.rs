//! The problems that a team has put off. It holds no line numbers and no sentences, so it outlasts edits.

use std::{
    collections::{HashMap, HashSet},
    fs,
    path::Path,
};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::{
    entry::{Entry, Issue, Subject, Suppression},
    severity::{Severity, Trouble},
};
use crate::{
    edit::replace_file,
    source::input::{Deployment, Source, short_path},
};

const VERSION: u32 = 1;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Baseline {
    rollout_guard_baseline: u32,
    known: Vec<Known>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Known {
    namespace: String,
    name: String,
    /// The file, or the folder that was rendered. It only tells apart Deployments of one name.
    from: String,
    code: String,
    severity: Severity,
}

fn origin(deployment: &Deployment) -> String {
    let origin = deployment.rendered_from().map(String::from).or_else(|| Some(deployment.location()?.file));
    let origin = short_path(Path::new(origin.as_deref().unwrap_or_default())).display().to_string();
    origin.replace(std::path::MAIN_SEPARATOR, "/").trim_start_matches("./").into()
}

impl Baseline {
    /// All that is not suppressed already.
    pub fn of(entries: &[Entry]) -> Self {
        let mut known = Vec::new();
        for Entry { deployment, issues, .. } in entries {
            known.extend(issues.iter().filter(|it| it.suppressed.is_none()).map(|issue| Known {
                namespace: deployment.namespace.clone(),
                name: deployment.name.clone(),
                from: origin(deployment),
                code: issue.code().into(),
                severity: issue.severity,
            }));
        }
        known.sort();
        Self { rollout_guard_baseline: VERSION, known }
    }

    pub fn read(path: &Path) -> Result<Self> {
        let source = Source::read(path)?;
        let baseline: Self = serde_json::from_str(&source.text)
            .with_context(|| format!("{} is not a baseline that --write-baseline made", source.name))?;
        let version = baseline.rollout_guard_baseline;
        ensure!(version == VERSION, "{} is a baseline of version {version}; this release reads {VERSION}", source.name);
        Ok(baseline)
    }

    /// One problem a line, so that a review shows which came and went. It replaces no other kind of file.
    pub fn write(&self, path: &Path) -> Result<()> {
        let before = fs::read(path).ok();
        if before.as_ref().is_some_and(|bytes| !bytes.is_empty()) {
            Self::read(path).context("nothing was written")?;
        }
        let lines = self.known.iter().map(|it| Ok(format!("\n    {}", serde_json::to_string(it)?)));
        let known = lines.collect::<Result<Vec<_>>>()?.join(",");
        let text = format!("{{\n  \"rolloutGuardBaseline\": {VERSION},\n  \"known\": [{known}\n  ]\n}}\n");
        replace_file(path, before.as_deref(), text.as_bytes())
            .with_context(|| format!("cannot write {}", path.display()))
    }

    /// Lets each known problem suppress one issue that is no worse. Gives the number that are left over.
    pub fn suppress(&self, entries: &mut [Entry]) -> usize {
        let mut unused: HashMap<_, Vec<&Known>> = HashMap::new();
        self.known.iter().for_each(|it| unused.entry((&*it.namespace, &*it.name)).or_default().push(it));
        let places = |it: &Deployment| namespaces(it).map(|namespace| (namespace.into(), it.name.clone(), origin(it)));
        let present: HashSet<_> = entries.iter().flat_map(|entry| places(entry.deployment)).collect();
        let has_moved = |it: &Known| !present.contains(&(it.namespace.clone(), it.name.clone(), it.from.clone()));
        for Entry { deployment, issues, .. } in entries {
            let from = origin(deployment);
            for issue in issues {
                let mut take = |namespace| {
                    let known = unused.get_mut(&(namespace, &*deployment.name))?;
                    let find = |test: &dyn Fn(&Known) -> bool| known.iter().position(|it| it.covers(issue) && test(it));
                    find(&|it| it.from == from).or_else(|| find(&has_moved)).map(|at| known.swap_remove(at))
                };
                if namespaces(deployment).into_iter().any(|namespace| take(namespace).is_some()) {
                    issue.suppressed.get_or_insert(Suppression::Baseline);
                }
            }
        }
        unused.values().map(Vec::len).sum()
    }
}

/// A baseline may know a Deployment by the namespace that its file has, or by the one that a kustomization gives it.
fn namespaces(deployment: &Deployment) -> [&str; 2] {
    [&deployment.namespace, deployment.written_namespace.as_ref().unwrap_or(&deployment.namespace)]
}

impl Known {
    /// A forecast covers any better one, so that freeing a stuck rollout at the cost of a dip fails no gate.
    fn covers(&self, issue: &Issue) -> bool {
        let is_like = match &issue.subject {
            Subject::Rollout(trouble) => Trouble::ALL.iter().any(|it| it.code() == self.code && it >= trouble),
            Subject::Finding(_) => self.code == issue.code(),
        };
        is_like && issue.severity <= self.severity
    }
}
