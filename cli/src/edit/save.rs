//! Replaces a file whole or not at all.

use std::{
    fs,
    io::{self, Write},
    path::Path,
};

use tempfile::NamedTempFile;

use crate::source::input::{Problem, Source};

/// Writes `text` over the file of `source`, in its encoding and with its permissions.
pub fn save(source: &Source, text: &str) -> Result<(), Problem> {
    let path = source.path.as_deref().ok_or_else(|| io::Error::other("it is not a file"));
    let result =
        path.and_then(|path| replace(path, &source.encoding.encode(&source.text), &source.encoding.encode(text)));
    result.map_err(|error| Problem { file: source.name.clone(), line: None, cause: format!("left as it is: {error}") })
}

fn replace(path: &Path, before: &[u8], after: &[u8]) -> io::Result<()> {
    // Through a symbolic link, not over it.
    let path = path.canonicalize()?;
    let metadata = fs::metadata(&path)?;
    if !metadata.is_file() || metadata.permissions().readonly() {
        return Err(io::Error::other("it is read-only, or not a regular file"));
    }
    let mut temporary = NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
    temporary.write_all(after)?;
    temporary.as_file().set_permissions(metadata.permissions())?;
    #[cfg(unix)]
    {
        use std::os::unix::fs::{MetadataExt, fchown};
        // Only root may give a file away, and only root needs to.
        let _ = fchown(temporary.as_file(), Some(metadata.uid()), Some(metadata.gid()));
    }
    temporary.as_file().sync_all()?;
    if fs::read(&path)? != before {
        return Err(io::Error::other("it changed after it was read"));
    }
    temporary.persist(&path).map(drop).map_err(|error| error.error)
}

/// Makes the file at `path`, or replaces it if it still holds `before`.
pub fn replace_file(path: &Path, before: Option<&[u8]>, after: &[u8]) -> io::Result<()> {
    match before {
        Some(before) => replace(path, before, after),
        None => fs::File::create_new(path)?.write_all(after),
    }
}
