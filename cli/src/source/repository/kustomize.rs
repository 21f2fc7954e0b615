//! What the kustomization files say: which files are resources, which are patches, and who builds on whom.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    path::{Path, PathBuf},
};

use serde_json::Value;

use crate::source::input::{Deployment, Location, Source, documents, real_path, short_path};

const NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

/// All paths here are real paths. A kustomization goes by that of its folder.
#[derive(Default)]
pub struct Kustomizations {
    all: BTreeMap<PathBuf, Kustomization>,
    /// Who has each file or folder among their resources or components.
    users: HashMap<PathBuf, BTreeSet<PathBuf>>,
    /// Patches, and the other files that only make sense to Kustomize.
    material: HashSet<PathBuf>,
}

pub struct Kustomization {
    pub file: PathBuf,
    pub written: Value,
    resources: Vec<PathBuf>,
    pub components: Vec<PathBuf>,
    /// In the order in which they apply.
    pub patches: Vec<Patch>,
    /// The labels that it gives to pods, and whether it gives them to selectors too.
    pub labels: Vec<(Value, bool)>,
}

pub struct Patch {
    /// Null if the patch names its own.
    pub target: Value,
    /// An object to merge, or a list of operations.
    pub body: Value,
}

/// A file of resources, and what a kustomization puts around the names in it.
pub struct Included<'k> {
    pub file: &'k Path,
    prefix: String,
    suffix: String,
}

pub fn is_kustomization(file: &Path) -> bool {
    NAMES.iter().any(|name| file.ends_with(name))
}

pub fn kustomization_in(folder: &Path) -> Option<PathBuf> {
    NAMES.iter().map(|name| folder.join(name)).find(|file| file.is_file())
}

pub fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

/// What cannot be read counts as empty here. Kustomize will say what is wrong with it.
fn objects_in(file: &Path) -> Vec<Value> {
    file.is_file().then(|| Source::read(file).ok()).flatten().map(|source| objects_of(&source.text)).unwrap_or_default()
}

fn objects_of(text: &str) -> Vec<Value> {
    let mut objects = Vec::new();
    documents(text, &mut |_, found| objects.push(found.value));
    objects
}

impl Kustomization {
    pub fn text(&self, key: &str) -> &str {
        self.written[key].as_str().unwrap_or_default()
    }
}

impl Kustomizations {
    /// Learns of the kustomization in `folder`, if there is one, and of all that it builds on.
    pub fn load(&mut self, folder: &Path) {
        let mut pending = vec![folder.to_owned()];
        while let Some(folder) = pending.pop() {
            let Some(file) = kustomization_in(&folder).filter(|_| !self.all.contains_key(&folder)) else { continue };
            let kustomization = self.read(&folder, file);
            for used in kustomization.resources.iter().chain(&kustomization.components) {
                self.users.entry(used.clone()).or_default().insert(folder.clone());
                pending.push(used.clone());
            }
            self.all.insert(folder, kustomization);
        }
    }

    fn read(&mut self, folder: &Path, file: PathBuf) -> Kustomization {
        let written = objects_in(&file).into_iter().next().unwrap_or_default();
        let path = |name: &str| real_path(&folder.join(name));
        let texts = |key: &str| list(&written[key]).filter_map(Value::as_str).collect::<Vec<_>>();
        let generated = ["configMapGenerator", "secretGenerator"].into_iter().flat_map(|key| list(&written[key]));
        let data = generated.flat_map(|it| list(&it["files"])).filter_map(|it| it.as_str()?.rsplit('=').next());
        let replacements = list(&written["replacements"]).filter_map(|it| it["path"].as_str());
        let others = ["configurations", "generators", "validators"].into_iter().flat_map(texts);
        self.material.extend(data.chain(replacements).chain(others).map(path));

        // Each of these is the name of a file, or else the text of one.
        let mut objects = |text: &str| match path(text) {
            file if file.is_file() => {
                let objects = objects_in(&file);
                self.material.insert(file);
                objects
            }
            _ => objects_of(text),
        };
        let merged = serde_json::json!({"paths": written["patchesStrategicMerge"]});
        let transformers: Vec<_> = texts("transformers").into_iter().flat_map(&mut objects).collect();
        let patching = transformers.iter().filter(|it| it["kind"].as_str().is_some_and(|it| it.starts_with("Patch")));
        let entries = [&merged].into_iter().chain(list(&written["patches"])).chain(list(&written["patchesJson6902"]));
        let mut patches = Vec::new();
        for entry in entries.chain(patching) {
            let bodies = [entry, &entry["path"], &entry["patch"], &entry["patches"], &entry["jsonOp"]];
            let bodies =
                bodies.into_iter().chain(list(&entry["paths"])).filter_map(Value::as_str).flat_map(&mut objects);
            patches.extend(bodies.map(|body| Patch { target: entry["target"].clone(), body }));
        }
        let resources = ["resources", "bases"].into_iter().flat_map(texts).map(path).collect();
        let components = texts("components").into_iter().map(path).collect();
        let reaches_pods =
            |it: &&Value| it["includeTemplates"] == true || it["includeSelectors"] == true || it["fields"].is_array();
        let pairs = list(&written["labels"])
            .filter(reaches_pods)
            .map(|it| (it["pairs"].clone(), it["includeSelectors"] == true));
        let custom =
            transformers.iter().filter(|it| it["kind"] == "LabelTransformer").map(|it| (it["labels"].clone(), false));
        let labels = pairs.chain([(written["commonLabels"].clone(), true)]).chain(custom).collect();
        Kustomization { file, written, resources, components, patches, labels }
    }

    pub fn get(&self, folder: &Path) -> Option<&Kustomization> {
        self.all.get(folder)
    }

    pub fn folders(&self) -> impl Iterator<Item = &Path> {
        self.all.keys().map(|folder| &**folder)
    }

    pub fn is_under_any(&self, file: &Path) -> bool {
        file.ancestors().any(|folder| self.all.contains_key(folder))
    }

    pub fn is_material(&self, file: &Path) -> bool {
        self.material.contains(file)
    }

    pub fn users_of(&self, path: &Path) -> impl Iterator<Item = &Path> {
        self.users.get(path).into_iter().flatten().map(|folder| &**folder)
    }

    /// The namespace that the kustomizations above a file give it. The outermost wins, up to where they part.
    pub fn namespace_of(&self, file: &Path) -> Option<&str> {
        let (mut namespace, mut seen, mut level) = (None, HashSet::new(), BTreeSet::from([file]));
        while !level.is_empty() {
            level = level.into_iter().flat_map(|it| self.users_of(it)).filter(|it| seen.insert(*it)).collect();
            let named: BTreeSet<_> = level.iter().filter_map(|it| Some(self.get(it)?.text("namespace"))).collect();
            match Vec::from_iter(named)[..] {
                [] | [""] => {}
                [one] => namespace = Some(one),
                _ => break,
            }
        }
        namespace
    }

    /// Those of `folders` that stand by themselves, and that no other of them builds on.
    pub fn outermost<'f>(&self, folders: &'f BTreeSet<PathBuf>) -> Vec<&'f Path> {
        let stands = |folder: &&PathBuf| self.get(folder).is_some_and(|it| it.text("kind") != "Component");
        let mut roots: Vec<&Path> = folders.iter().filter(stands).map(|folder| &**folder).collect();
        let parts: HashMap<&Path, HashSet<&Path>> = roots.iter().map(|root| (*root, self.parts_of(root))).collect();
        // The members of a cycle all stay, so that rendering them shows the error.
        roots.retain(|root| !parts.iter().any(|(other, its)| its.contains(root) && !parts[root].contains(other)));
        roots
    }

    fn parts_of<'k>(&'k self, root: &'k Path) -> HashSet<&'k Path> {
        let (mut parts, mut pending) = (HashSet::new(), vec![root]);
        while let Some(folder) = pending.pop() {
            let used = self.get(folder).into_iter().flat_map(|it| it.resources.iter().chain(&it.components));
            pending.extend(used.map(|path| &**path).filter(|path| parts.insert(*path)));
        }
        parts
    }

    /// The files of resources that go into `root`.
    pub fn files_of<'k>(&'k self, root: &'k Path) -> Vec<Included<'k>> {
        // A base may come in many times under other names, and a cycle would come in without end.
        const MOST_VISITS: usize = 16;
        let (mut files, mut visits) = (Vec::new(), HashMap::new());
        let mut pending = vec![Included { file: root, prefix: String::new(), suffix: String::new() }];
        while let Some(next) = pending.pop() {
            let Some(it) = self.get(next.file) else {
                files.push(next);
                continue;
            };
            if *visits.entry(next.file).and_modify(|count| *count += 1).or_insert(1) <= MOST_VISITS {
                let (prefix, suffix) =
                    (next.prefix + it.text("namePrefix"), it.text("nameSuffix").to_owned() + &next.suffix);
                let used = it.resources.iter().chain(&it.components);
                pending.extend(used.map(|file| Included { file, prefix: prefix.clone(), suffix: suffix.clone() }));
            }
        }
        files
    }

    /// Finds where each Deployment that `root` renders is written, going by its name.
    pub fn trace(&self, root: &Path, deployments: &mut [Deployment]) {
        let mut written: HashMap<String, Vec<(Value, Location)>> = HashMap::new();
        for Included { file, prefix, suffix } in self.files_of(root) {
            let source = file.is_file().then(|| Source::read(file).ok()).flatten();
            let Some(source) = source.filter(|it| it.text.contains("Deployment")) else { continue };
            documents(&source.text, &mut |_, found| {
                let metadata = &found.value["metadata"];
                if let Some(name) = metadata["name"].as_str().filter(|_| found.value["kind"] == "Deployment") {
                    let location = Location { file: short_path(file).display().to_string(), line: found.line };
                    let entry = written.entry(format!("{prefix}{name}{suffix}")).or_default();
                    entry.push((metadata["namespace"].clone(), location));
                }
            });
        }
        for Deployment { name, namespace, place, .. } in deployments {
            let candidates = written.get(name).map(Vec::as_slice).unwrap_or_default();
            let only = candidates.first().filter(|(_, first)| candidates.iter().all(|(_, it)| it == first));
            let found = only.or(candidates.iter().find(|(own, _)| own == namespace));
            place.iter_mut().for_each(|place| place.source = found.map(|(_, location)| location.clone()));
        }
    }
}
