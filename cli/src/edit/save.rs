//! Replaces a file whole or not at all.

use std::{
    fs,
    io::{self, Write},
    path::Path,
    process,
    sync::Once,
};

use parking_lot::{Mutex, MutexGuard};
use tempfile::{Builder, NamedTempFile};

use crate::source::input::{Problem, Source};

/// As a shell reports it.
const INTERRUPTED: i32 = 130;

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
    beside(&path, after, |temporary| {
        #[cfg(unix)]
        {
            use std::os::unix::fs::{MetadataExt, fchown};
            if metadata.nlink() > 1 {
                return Err(io::Error::other("it has another hard link, which would keep the old text"));
            }
            fchown(temporary.as_file(), Some(metadata.uid()), Some(metadata.gid()))
                .map_err(|_| io::Error::other("it belongs to another user or group, and would become yours"))?;
        }
        if fs::read(&path)? != before {
            return Err(io::Error::other("it changed after it was read"));
        }
        Ok(temporary.persist(&path).map(drop)?)
    })
}

/// Writes `bytes` to a temporary file in the folder of `path`, for `place` to move. A signal waits until that is over.
fn beside(path: &Path, bytes: &[u8], place: impl FnOnce(NamedTempFile) -> io::Result<()>) -> io::Result<()> {
    static WRITING: Mutex<()> = Mutex::new(());
    static HANDLER: Once = Once::new();
    HANDLER.call_once(|| {
        let _ = ctrlc::set_handler(|| {
            let _turn = WRITING.lock();
            process::exit(INTERRUPTED);
        });
    });
    let turn = WRITING.lock();
    let folder = path.parent().unwrap_or(path);
    let mut temporary = Builder::new().make_in(folder, |path| fs::File::create_new(path))?;
    if let Ok(old) = fs::metadata(path) {
        temporary.as_file().set_permissions(old.permissions())?;
    }
    let placed = temporary.as_file_mut().write_all(bytes).and_then(|()| temporary.as_file().sync_all());
    let placed = placed.and_then(move |()| place(temporary));
    MutexGuard::unlock_fair(turn);
    placed
}

/// Makes the file at `path`, or replaces it if it still holds `before`.
pub fn replace_file(path: &Path, before: Option<&[u8]>, after: &[u8]) -> io::Result<()> {
    match before {
        Some(before) => replace(path, before, after),
        None => beside(path, after, |temporary| Ok(temporary.persist_noclobber(path).map(drop)?)),
    }
}
