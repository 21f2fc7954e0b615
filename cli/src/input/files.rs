//! Files, folders and standard input.

use std::{
    collections::HashSet,
    fs::File,
    io::{self, IsTerminal, Read},
    path::{Path, PathBuf},
};

use walkdir::{DirEntry, WalkDir};

use super::{
    Problem,
    encoding::{Encoding, decode},
};

const MOST_MIB: u64 = 256;

pub struct Source {
    pub name: String,
    /// `None` for standard input.
    pub path: Option<PathBuf>,
    pub text: String,
    pub encoding: Encoding,
    /// It was found in a folder, where YAML and JSON files need not be manifests.
    pub by_chance: bool,
}

/// Reads each path, or standard input if there is none. A file named twice is read once.
pub fn sources(paths: &[PathBuf]) -> Vec<Result<Source, Problem>> {
    if paths.is_empty() {
        let cause = "no PATH was given, and nothing is piped in".to_owned();
        return vec![if io::stdin().is_terminal() {
            Err(problem("-".as_ref(), cause))
        } else {
            Source::read("-".as_ref())
        }];
    }
    let mut seen = HashSet::new();
    let mut is_new = |path: &Path| seen.insert(path.canonicalize().unwrap_or_else(|_| path.into()));
    let mut sources = Vec::new();
    for path in paths {
        if !path.is_dir() {
            sources.extend(is_new(path).then(|| Source::read(path)));
            continue;
        }
        let is_visible =
            |entry: &DirEntry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".");
        for entry in WalkDir::new(path).sort_by_file_name().into_iter().filter_entry(is_visible) {
            match entry {
                Ok(entry) if is_manifest(entry.path()) && is_new(entry.path()) => {
                    sources.push(Source::read(entry.path()).map(|source| Source { by_chance: true, ..source }));
                }
                Ok(_) => {}
                Err(error) => sources.push(Err(problem(error.path().unwrap_or(path), error.to_string()))),
            }
        }
    }
    sources
}

fn is_manifest(path: &Path) -> bool {
    path.is_file()
        && path.extension().is_some_and(|it| ["yaml", "yml", "json"].iter().any(|known| it.eq_ignore_ascii_case(known)))
}

fn problem(path: &Path, cause: String) -> Problem {
    Problem { file: name_of(path), line: None, cause }
}

fn name_of(path: &Path) -> String {
    if path == Path::new("-") { "<stdin>".into() } else { path.display().to_string() }
}

impl Source {
    pub fn read(path: &Path) -> Result<Self, Problem> {
        let is_file = path != Path::new("-");
        let bytes = match is_file {
            true => File::open(path).and_then(|file| read_limited(file.metadata()?.len(), file)),
            false => read_limited(0, io::stdin()),
        };
        let name = name_of(path);
        let (text, encoding) =
            decode(bytes.map_err(|error| problem(path, error.to_string()))?).map_err(|fault| fault.in_file(&name))?;
        Ok(Self { name, path: is_file.then(|| path.into()), text, encoding, by_chance: false })
    }
}

fn read_limited(size: u64, input: impl Read) -> io::Result<Vec<u8>> {
    let limit = MOST_MIB << 20;
    let mut bytes = Vec::new();
    if size > limit || input.take(limit + 1).read_to_end(&mut bytes)? as u64 > limit {
        return Err(io::Error::other(format!(
            "it is larger than the limit of {MOST_MIB} MiB; split it, or use --live"
        )));
    }
    Ok(bytes)
}
