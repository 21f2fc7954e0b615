//! Files, folders and standard input.

use std::{
    collections::HashSet,
    ffi::OsStr,
    fs::File,
    io::{self, IsTerminal, Read},
    path::{Path, PathBuf},
    sync::LazyLock,
};

use serde_json::Value;
use walkdir::{DirEntry, WalkDir};

use super::{
    Problem, documents,
    encoding::{Encoding, decode},
};

const MOST_MIB: u64 = 256;

/// A file that is yet to be read.
pub struct Listed {
    pub path: PathBuf,
    /// The same, absolute and with no link in it.
    pub real: PathBuf,
    /// The real path of the folder that was named, if it was found in one.
    pub found_in: Option<PathBuf>,
}

pub struct Source {
    pub name: String,
    /// `None` for standard input, and for what a program printed.
    pub path: Option<PathBuf>,
    pub text: String,
    pub encoding: Encoding,
    /// It was found in a folder, where YAML and JSON files need not be manifests.
    pub by_chance: bool,
}

/// Reads each path in turn, or standard input if there is none.
pub fn sources(paths: &[PathBuf]) -> impl Iterator<Item = Result<Source, Problem>> + use<> {
    list(paths, &|_| true).into_iter().map(|file| file?.read())
}

/// The files among and under `paths` that are `wanted`, each once; or standard input if there is no path.
pub fn list(paths: &[PathBuf], wanted: &dyn Fn(&Path) -> bool) -> Vec<Result<Listed, Problem>> {
    if paths.is_empty() {
        return match io::stdin().is_terminal() {
            true => vec![Err(problem("-".as_ref(), "no PATH was given, and nothing is piped in".into()))],
            false => list(&["-".into()], wanted),
        };
    }
    let mut seen = HashSet::new();
    let mut listed = |path: &Path, found_in: Option<PathBuf>| {
        let real = real_path(path);
        seen.insert(real.clone()).then(|| Ok(Listed { path: path.into(), real, found_in }))
    };
    let mut files = Vec::new();
    for path in paths.iter().filter(|path| is_stdin(path) || wanted(path)) {
        if !path.is_dir() {
            files.extend(listed(path, None));
            continue;
        }
        let folder = real_path(path);
        for entry in walk(path, usize::MAX, wanted) {
            match entry {
                Ok(entry) if is_manifest(entry.path()) => files.extend(listed(entry.path(), Some(folder.clone()))),
                Ok(_) => {}
                Err(error) => files.push(Err(problem(error.path().unwrap_or(path), error.to_string()))),
            }
        }
    }
    files
}

/// What is under `folder`, in order of name, but for what is hidden or not `wanted`.
pub fn walk(
    folder: &Path,
    levels: usize,
    wanted: &dyn Fn(&Path) -> bool,
) -> impl Iterator<Item = walkdir::Result<DirEntry>> {
    WalkDir::new(folder).max_depth(levels).sort_by_file_name().into_iter().filter_entry(|entry| {
        entry.depth() == 0 || (!entry.file_name().as_encoded_bytes().starts_with(b".") && wanted(entry.path()))
    })
}

pub fn real_path(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.into())
}

/// `path` from the working folder, if it is under it.
pub fn short_path(path: &Path) -> &Path {
    static HERE: LazyLock<PathBuf> = LazyLock::new(|| real_path(".".as_ref()));
    match path.strip_prefix(&*HERE) {
        Ok(rest) if rest.as_os_str().is_empty() => ".".as_ref(),
        Ok(rest) => rest,
        Err(_) => path,
    }
}

/// The top of the Git checkout that holds the absolute `path`.
pub fn checkout_of(path: &Path) -> Option<&Path> {
    path.ancestors().find(|folder| folder.join(".git").exists())
}

pub fn is_stdin(path: &Path) -> bool {
    path == Path::new("-")
}

fn is_manifest(path: &Path) -> bool {
    let is_known = |it: &OsStr| ["yaml", "yml", "json"].iter().any(|known| it.eq_ignore_ascii_case(known));
    (path.extension().is_some_and(is_known) || path.ends_with("Kustomization")) && path.is_file()
}

fn problem(path: &Path, cause: String) -> Problem {
    Problem { file: name_of(path), line: None, cause }
}

fn name_of(path: &Path) -> String {
    if is_stdin(path) { "<stdin>".into() } else { path.display().to_string() }
}

impl Listed {
    pub fn read(&self) -> Result<Source, Problem> {
        Ok(Source { by_chance: self.found_in.is_some(), ..Source::read(&self.path)? })
    }
}

impl Source {
    pub fn read(path: &Path) -> Result<Self, Problem> {
        if is_stdin(path) {
            return Self::from_stream(path, 0, io::stdin());
        }
        let opened = File::open(path).and_then(|file| Ok((file.metadata()?.len(), file)));
        let (size, file) = opened.map_err(|error| problem(path, error.to_string()))?;
        Ok(Self { path: Some(path.into()), ..Self::from_stream(path, size, file)? })
    }

    /// `size` is 0 where it is not known.
    pub fn from_stream(name: &Path, size: u64, input: impl Read) -> Result<Self, Problem> {
        let bytes = read_limited(size, input).map_err(|error| problem(name, error.to_string()))?;
        let name = name_of(name);
        let (text, encoding) = decode(&bytes).map_err(|fault| fault.in_file(&name))?;
        Ok(Self { name, path: None, text, encoding, by_chance: false })
    }

    /// All its objects, or its first fault.
    pub fn objects(&self) -> Result<Vec<Value>, Problem> {
        let mut objects = Vec::new();
        let faults = documents(&self.text, &mut |_, found| objects.push(found.value));
        faults.into_iter().next().map_or(Ok(objects), |fault| Err(fault.in_file(&self.name)))
    }
}

fn read_limited(size: u64, input: impl Read) -> io::Result<Vec<u8>> {
    let limit = MOST_MIB << 20;
    let mut bytes = Vec::with_capacity(if size > limit { 0 } else { size as usize });
    if size > limit || input.take(limit + 1).read_to_end(&mut bytes)? as u64 > limit {
        return Err(io::Error::other(format!(
            "it is larger than the limit of {MOST_MIB} MiB; split it, or use --live"
        )));
    }
    Ok(bytes)
}
