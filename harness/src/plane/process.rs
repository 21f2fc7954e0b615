//! Child processes that cannot outlive the harness.

use std::{
    fs::File,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    sync::{Mutex, MutexGuard, PoisonError},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};

/// Starts the program, and kills it when standard input closes. The harness holds the other end of that pipe, so
/// this happens however the harness ends, SIGKILL included.
const SUPERVISOR: &str = r#""$@" </dev/null & child=$!; read -r _; kill -9 "$child" 2>/dev/null; wait"#;

/// Removes a folder that is still there when standard input closes, once its writers have been killed.
const JANITOR: &str = r#"read -r _; [ ! -d "$1" ] || { sleep 2; rm -rf "$1"; }"#;

pub struct Process {
    supervisor: Child,
    log: PathBuf,
}

impl Process {
    /// `configure` adds the program's arguments and environment.
    pub fn start(program: &Path, log: PathBuf, configure: impl FnOnce(&mut Command)) -> Result<Self> {
        let output = File::create(&log)?;
        let mut command = Command::new("sh");
        // In a group of its own, the supervisor survives the Ctrl-C that ends the harness.
        command.args(["-c", SUPERVISOR, "supervisor"]).arg(program).process_group(0);
        configure(&mut command);
        Ok(Self { supervisor: command.stdin(Stdio::piped()).stdout(output.try_clone()?).stderr(output).spawn()?, log })
    }

    /// Sees to it that `folder` goes even if the harness is killed.
    pub fn janitor(folder: &Path) -> Result<Self> {
        let mut command = Command::new("sh");
        command.args(["-c", JANITOR, "janitor"]).arg(folder).process_group(0);
        Ok(Self {
            supervisor: command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?,
            log: PathBuf::new(),
        })
    }

    /// Its standard output and error so far.
    pub fn log(&self) -> String {
        std::fs::read_to_string(&self.log).unwrap_or_default()
    }

    /// Waits until `is_up`, and shows the end of the log if that never comes.
    pub fn wait_until(&self, is_up: impl FnMut() -> bool) -> Result<()> {
        if !eventually(Duration::from_secs(120), is_up) {
            let log = self.log();
            let tail: Vec<&str> = log.lines().rev().take(15).collect();
            bail!("{} did not come up; its last lines, newest first:\n{}", self.log.display(), tail.join("\n"));
        }
        Ok(())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // This closes the pipe first.
        let _ = self.supervisor.wait();
    }
}

/// Runs a command to its end, and gives its standard output followed by its standard error. A failure is an error
/// that holds both.
pub fn run(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let output = command.output().with_context(|| format!("cannot run {program}"))?;
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    ensure!(output.status.success(), "{program} failed: {text}");
    Ok(text)
}

/// To hold while a server starts. That is all computing, so on a busy machine several at once would all time out.
pub fn take_turn() -> MutexGuard<'static, ()> {
    static STARTING: Mutex<()> = Mutex::new(());
    STARTING.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Whether `holds` comes true within `limit`.
pub fn eventually(limit: Duration, mut holds: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !holds() {
        if start.elapsed() > limit {
            return false;
        }
        // On a busy machine, many callers that kept asking would only make it slower.
        thread::sleep((start.elapsed() / 4).clamp(Duration::from_millis(50), Duration::from_millis(400)));
    }
    true
}
