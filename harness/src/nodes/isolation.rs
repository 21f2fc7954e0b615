//! Moves a program into unprivileged user, network, mount and PID namespaces of its own.
//!
//! No id in them is root on the machine, and their network has no way out. They end with the program.

use std::{
    env,
    ffi::OsString,
    fs,
    io::{BufRead, BufReader, Read},
    os::unix::fs::MetadataExt,
    process::{self, Child, Command, Stdio},
};

use anyhow::{Context, Result, bail, ensure};

use super::{network, staging::Staged};
use crate::{plane::process::run, project};

/// Pods run as any id below this one.
const IDS: u32 = 65_536;
/// Root maps them to ids from this one on, which is far above those that accounts and `/etc/subuid` are given.
const FIRST_UNUSED_ID: u32 = 2_000_000_000;

const NEEDS_NAMESPACES: &str = "real nodes need unprivileged user namespaces. On Ubuntu, allow them with \
    `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`. A container must be privileged";

/// Call this first in `main`. It runs the program again inside the namespaces, and exits as that run does. Only that
/// second run returns `Ok`.
pub fn isolate() -> Result<()> {
    if is_isolated() {
        return Ok(());
    }
    process::exit(run_isolated()?)
}

pub(super) fn is_isolated() -> bool {
    env::var_os(project::COPY).is_some()
}

fn run_isolated() -> Result<i32> {
    let mut isolated = Isolated::start(env::args_os().skip(1), Stdio::inherit())?;
    // The pipe closes however this process ends, and the namespaces then end too.
    let _lifeline = isolated.first_process.stdin.take();
    Ok(isolated.first_process.wait()?.code().unwrap_or(1))
}

/// A second run of this program, inside new namespaces. They end when its standard input closes, as it does on a drop.
pub(super) struct Isolated {
    pub first_process: Child,
    _staged: Staged,
    _users: UserNamespace,
}

impl Isolated {
    pub fn start(arguments: impl IntoIterator<Item = OsString>, output: Stdio) -> Result<Self> {
        ensure!(cfg!(target_os = "linux"), "real nodes need Linux");
        for program in ["unshare", "nsenter", "mount"] {
            project::find_tool(program).with_context(|| format!("real nodes need {program}, from util-linux"))?;
        }
        let users = UserNamespace::new()?;
        let staged = Staged::new()?;
        let enter = || {
            let mut command = Command::new("nsenter");
            command.arg("--user").arg(format!("--target={}", users.holder.id()));
            command.args(["unshare", "--net", "--mount", "--uts", "--ipc", "--pid", "--kill-child", "--mount-proc"]);
            command.env_clear().envs(staged.environment()).current_dir("/");
            command.envs([("TMPDIR", "/run/tmp"), ("HOME", "/run/home")]);
            command.envs(env::vars_os().filter(|(name, _)| name == "RUST_BACKTRACE" || name == "TERM"));
            command
        };
        run(enter().arg("true")).context(NEEDS_NAMESPACES)?;
        run(enter().args(["iptables", "--table=nat", "--new-chain=PROBE"]))
            .context("real nodes need a kernel with iptables")?;

        let mut command = enter();
        command.args(["sh", "-c", include_str!("isolation.sh"), "isolation.sh"]);
        command.arg(network::BRIDGE.to_string()).arg(network::SERVICES).arg(&staged.program).args(arguments);
        let first_process = command.stdin(Stdio::piped()).stdout(output).spawn()?;
        Ok(Self { first_process, _staged: staged, _users: users })
    }

    /// A command that has the cluster's network, and still has the caller's files and terminal.
    pub fn in_network(&self, program: &str) -> Result<Command> {
        let mut command = Command::new("nsenter");
        command.arg("--net").arg(format!("--target={}", self.first_process.id()));
        // Anyone but root gets the right to enter that network from its user namespace.
        if fs::metadata("/proc/self")?.uid() != 0 {
            command.args(["--user", "--preserve-credentials"]);
        }
        command.arg(program);
        Ok(command)
    }
}

impl Drop for Isolated {
    fn drop(&mut self) {
        // This closes the pipe first.
        let _ = self.first_process.wait();
    }
}

/// A user namespace with [`IDS`] ids, which a waiting process keeps alive.
struct UserNamespace {
    holder: Child,
}

impl UserNamespace {
    fn new() -> Result<Self> {
        let mut command = Command::new("unshare");
        command.args(["--user", "sh", "-c", "echo; read -r _"]);
        let holder = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let mut this = Self { holder };
        if BufReader::new(this.holder.stdout.take().context("no pipe")?).read_line(&mut String::new())? == 0 {
            let mut refusal = String::new();
            this.holder.stderr.take().context("no pipe")?.read_to_string(&mut refusal)?;
            bail!("{NEEDS_NAMESPACES}: {}", refusal.trim());
        }
        let own = fs::metadata("/proc/self")?;
        for (kind, own_id) in [("uid", own.uid()), ("gid", own.gid())] {
            match own.uid() {
                0 => this.map_as_root(kind)?,
                _ => this.map_as_user(kind, own_id, own.uid())?,
            }
        }
        Ok(this)
    }

    fn map_as_root(&self, kind: &str) -> Result<()> {
        fs::write(format!("/proc/{}/{kind}_map", self.holder.id()), format!("0 {FIRST_UNUSED_ID} {IDS}"))
            .with_context(|| format!("real nodes need {IDS} {kind}s from {FIRST_UNUSED_ID} on, which root lacks here"))
    }

    /// The user's own id becomes root, and its subordinate ids become the rest.
    fn map_as_user(&self, kind: &str, own_id: u32, user: u32) -> Result<()> {
        let mapper = project::find_tool(&format!("new{kind}map"))
            .with_context(|| format!("real nodes need new{kind}map; run `sudo apt-get install uidmap`"))?;
        let name = run(Command::new("id").arg("-un")).unwrap_or_default();
        let ranges = fs::read_to_string(format!("/etc/sub{kind}")).unwrap_or_default();
        let first = first_subordinate_id(&ranges, &[name.trim(), &user.to_string()]).with_context(|| {
            format!("real nodes need {IDS} ids for you in /etc/sub{kind}; see `usermod --add-sub{kind}s`")
        })?;
        let map = [self.holder.id(), 0, own_id, 1, 1, first, IDS - 1];
        run(Command::new(mapper).args(map.map(|number| number.to_string()))).map(drop)
    }
}

impl Drop for UserNamespace {
    fn drop(&mut self) {
        // This closes the holder's pipe first.
        let _ = self.holder.wait();
    }
}

/// The start of the first range in `/etc/subuid` or `/etc/subgid` that one of `owners` has, and that is large enough.
fn first_subordinate_id(ranges: &str, owners: &[&str]) -> Option<u32> {
    ranges.lines().find_map(|line| {
        let [owner, first, count] = line.split(':').collect::<Vec<_>>()[..] else { return None };
        (owners.contains(&owner) && count.parse::<u32>().ok()? >= IDS).then_some(first.parse().ok()?)
    })
}

#[cfg(test)]
mod tests {
    use super::first_subordinate_id;

    #[test]
    fn a_range_must_be_the_users_own_and_large_enough() {
        let ranges = "other:100000:65536\nme:200000:1000\n1000:300000:65536\n";
        assert_eq!(first_subordinate_id(ranges, &["me", "1000"]), Some(300_000));
        assert_eq!(first_subordinate_id(ranges, &["me", "1001"]), None);
    }
}
