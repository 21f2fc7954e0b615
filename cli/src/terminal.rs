//! Output that users' text cannot take over.

use std::io::{self, BufWriter, ErrorKind, StdoutLock, Write};

use anyhow::{Context, Result};
pub use rollout_guard_core::{is_active, plain};

/// One line on standard error.
pub fn say(message: &str) {
    let _ = writeln!(io::stderr(), "{}", plain(message));
}

/// Writes to standard output. A reader that stops early, such as `head`, is no error.
pub fn print(write: impl FnOnce(&mut BufWriter<StdoutLock>) -> io::Result<()>) -> Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write to standard output"),
    }
}
