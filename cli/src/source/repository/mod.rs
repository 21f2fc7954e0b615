//! Folders as they are: plain manifests among Helm charts and Kustomize trees.

mod exclude;
mod helm;
mod kustomize;
mod merge;
mod overlays;
mod render;

use std::{
    collections::{BTreeSet, HashSet},
    fs,
    path::{Path, PathBuf},
};

pub use exclude::Exclusion;
pub use helm::render as render_chart;
pub use kustomize::{Kustomizations, kustomization_in};
use rayon::prelude::*;
pub use render::{kustomize, run};

use super::input::{self, Contents, Listed, Problem, Setting, Source, real_path, short_path};

/// More arguments for each program.
#[derive(Clone, Copy)]
pub struct Rendering<'r> {
    pub helm: &'r [String],
    pub kustomize: &'r [String],
}

pub struct Repository {
    /// Without the parts of charts.
    pub files: Vec<Result<Listed, Problem>>,
    /// The real paths of the charts among the folders.
    pub charts: BTreeSet<PathBuf>,
    pub kustomizations: Kustomizations,
    /// The real folders of the kustomizations that were named or found under a named folder.
    found: BTreeSet<PathBuf>,
}

impl Repository {
    pub fn scan(paths: &[PathBuf], exclude: &[Exclusion]) -> Self {
        let mut files = input::list(paths, &|path| !exclude.iter().any(|it| it.covers(path)));
        let mut charts = BTreeSet::new();
        files.retain(|file| {
            let chart = file.as_ref().ok().and_then(helm::owner);
            chart.map(|chart| charts.insert(chart.to_owned())).is_none()
        });
        let on_disk = || files.iter().flatten().filter(|file| file.real.is_absolute());
        let named = on_disk().filter(|file| kustomize::is_kustomization(&file.real));
        let found = named.filter_map(|file| Some(file.real.parent()?.to_owned())).collect();
        // A file that is named alone may be a patch of any kustomization above it.
        let folders: BTreeSet<&Path> = on_disk().flat_map(|file| file.real.ancestors().skip(1)).collect();
        let mut kustomizations = Kustomizations::default();
        folders.into_iter().for_each(|folder| kustomizations.load(folder));
        Self { files, charts, kustomizations, found }
    }

    /// Also learns of the overlays beside `paths`: in the same checkout, or else in the folder above a kustomization.
    pub fn look_around(&mut self, paths: &[PathBuf]) {
        let scope = |path: &PathBuf| {
            let path = real_path(path);
            let outermost = self.kustomizations.folders().filter(|it| path.starts_with(it)).min();
            input::checkout_of(&path).or(outermost.and_then(Path::parent)).map(Path::to_owned)
        };
        let scopes: BTreeSet<PathBuf> = paths.iter().filter(|path| !input::is_stdin(path)).filter_map(scope).collect();
        for entry in scopes.iter().flat_map(|scope| input::walk(scope, usize::MAX, &|_| true)).flatten() {
            if let Some(folder) = entry.path().parent().filter(|_| kustomize::is_kustomization(entry.path())) {
                self.kustomizations.load(folder);
            }
        }
    }

    /// Everything, with the charts and kustomizations rendered or else noted as skipped.
    pub fn contents(self, namespace: &str, rendering: Option<Rendering>) -> Contents {
        let roots = self.kustomizations.outermost(&self.found);
        let rendered: HashSet<&Path> = match rendering.is_some() {
            true => roots.iter().flat_map(|root| self.kustomizations.files_of(root)).map(|it| it.file).collect(),
            false => HashSet::new(),
        };
        let plain = self.files.par_iter().map(|file| match file {
            Ok(file) if rendered.contains(&*file.real) && file.found_in.is_some() => Contents::default(),
            Ok(file) => {
                let (source, mut contents) = self.open(file, namespace);
                if rendering.is_some() && self.is_passed_over(file) && !contents.deployments.is_empty() {
                    return Contents::skipping(note(&file.path, "the kustomization beside it does not list it"));
                }
                source.inspect(|source| helm::trace(source, None, &mut contents.deployments));
                contents
            }
            Err(problem) => Contents::failed(problem.clone()),
        });
        let charts = self.charts.par_iter().map(|chart| match rendering {
            Some(it) => helm::render(chart, namespace, it.helm),
            None => Contents::skipping(note(chart, "a Helm chart; --render checks it")),
        });
        let overlays = roots.par_iter().map(|root| match rendering {
            Some(it) => self.render(root, namespace, it.kustomize),
            None => Contents::skipping(note(root, "a kustomization, whose patches do not count; --render checks it")),
        });
        let parts: [Vec<_>; 3] = [plain.collect(), charts.collect(), overlays.collect()];
        parts.into_iter().flatten().collect()
    }

    /// A file and what it holds. There is no file if it cannot be read, or if it is only material for a renderer.
    pub fn open(&self, file: &Listed, namespace: &str) -> (Option<Source>, Contents) {
        if self.kustomizations.is_material(&file.real) {
            let is_of_note = file.found_in.is_none();
            let skipped = is_of_note.then(|| note(&file.path, "a patch or other material of a kustomization"));
            return (None, skipped.map(Contents::skipping).unwrap_or_default());
        }
        let mut source = match file.read() {
            Ok(source) => source,
            Err(problem) if file.found_in.is_some() && problem.line.is_some() && is_other_text(&file.path) => {
                return (None, Contents::skipping(input::harmless(problem)));
            }
            Err(problem) => return (None, Contents::failed(problem)),
        };
        let is_in_chart = source.path.is_some() && helm::is_in_chart(&file.real);
        if is_in_chart && source.by_chance && source.text.contains("{{") {
            return (None, Contents::skipping(note(&file.path, "a template in a Helm chart's folder")));
        }
        source.by_chance |= is_in_chart;
        let home = if source.path.is_some() { &file.real } else { Path::new("") };
        let setting = Setting {
            namespace,
            imposed: self.kustomizations.namespace_of(home),
            home,
            listed_by: self.kustomizations.users_of(home).next(),
            is_near_kustomization: self.kustomizations.is_under_any(home),
        };
        let mut contents = Contents::of(&source, setting);
        if self.is_passed_over(file) && contents.deployments.is_empty() {
            contents.companions.clear();
        } else if self.is_unlisted(file) {
            // It is applied by some other means, if at all, and so says nothing of what the kustomization holds.
            let scope = if self.is_passed_over(file) { Some(home) } else { home.parent() };
            contents.companions.iter_mut().for_each(|companion| companion.scope = scope.map(Path::to_owned));
        }
        (Some(source), contents)
    }

    /// Whether a file was found under a kustomization that was found too, and no kustomization lists it.
    fn is_unlisted(&self, file: &Listed) -> bool {
        let is_under_one = file.real.ancestors().any(|folder| self.found.contains(folder));
        file.found_in.is_some() && is_under_one && self.kustomizations.users_of(&file.real).next().is_none()
    }

    /// Whether such a file is right beside a kustomization, so that nothing else is likely to apply it.
    fn is_passed_over(&self, file: &Listed) -> bool {
        self.is_unlisted(file) && file.real.parent().is_some_and(|folder| self.found.contains(folder))
    }

    fn render(&self, root: &Path, namespace: &str, arguments: &[String]) -> Contents {
        let file = kustomization_in(root).unwrap_or_else(|| root.into());
        let trace = |_: &Source, deployments: &mut [_]| self.kustomizations.trace(root, deployments);
        render::contents(kustomize(short_path(root), arguments), &file, namespace, &trace)
    }
}

/// Whether a file in an unknown encoding holds no Deployment.
fn is_other_text(file: &Path) -> bool {
    fs::read(file).is_ok_and(|bytes| !input::may_hold_a_deployment(&String::from_utf8_lossy(&bytes).replace('\0', "")))
}

pub fn note(path: &Path, cause: &str) -> Problem {
    Problem { file: short_path(path).display().to_string(), line: None, cause: cause.into() }
}
