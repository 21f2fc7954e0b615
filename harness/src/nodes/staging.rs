//! A copy of the programs and files that the cluster needs, which anyone can read.
//!
//! The cluster's ids are strangers to the machine, so they cannot enter a checkout in a private home folder.

use std::{
    env,
    ffi::OsString,
    fs::{self, Permissions},
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::{host::Module, plane::process::Process, project, registry};

/// With those of the control plane and the registry, `scripts/install-tools nodes` installs these.
const NODE_PROGRAMS: &[&str] = &[
    "kubelet",
    "kube-proxy",
    "containerd",
    "containerd-shim-runc-v2",
    "runc",
    "ptp",
    "host-local",
    "loopback",
    "iptables",
    "iptables-save",
    "iptables-restore",
    "ip",
    "busybox",
    "nginx",
];
const WORKSPACE_PROGRAMS: &[&str] = &["rollout-guard", "dev-host"];
const PROJECT_FILES: &[&str] = &["annotated-policy.wasm", "charts", "scripts", "Cargo.toml", "LICENSE", Module::CACHE];

/// Where [`project::find_tool`] looks.
pub const PROGRAMS: &str = ".tools/bin";
const LIBRARIES: &str = ".tools/lib";
/// An unpacked iptables loads its matches and targets from here. One that is installed knows where its own are.
const IPTABLES_EXTENSIONS: &str = ".tools/lib/xtables";

pub struct Staged {
    /// The copy of the running program.
    pub program: PathBuf,
    folder: TempDir,
    _janitor: Process,
}

impl Staged {
    pub fn new() -> Result<Self> {
        // `$TMPDIR` may be private too.
        let folder = TempDir::with_prefix_in("rollout-guard-nodes-", "/tmp")?;
        let root = folder.path().to_owned();
        let this = Self { program: root.join(PROGRAMS).join("isolated"), _janitor: Process::janitor(&root)?, folder };
        let tool = |name: &&str| {
            project::find_tool(name).with_context(|| format!("{name} not found; run `scripts/install-tools nodes`"))
        };
        let tools = [project::CONTROL_PLANE, registry::PROGRAMS, NODE_PROGRAMS].concat();
        let programs = tools.iter().map(tool).chain(WORKSPACE_PROGRAMS.iter().map(|name| project::sibling(name)));
        for program in programs.chain(project::find_tool("policy-server").map(Ok)) {
            let program = program?;
            this.share(&program, &root.join(PROGRAMS).join(file_name(&program)?))?;
            for library in unpacked_libraries(&program)? {
                this.share(&library, &root.join(LIBRARIES).join(file_name(&library)?))?;
            }
        }
        if let Some(package) = unpacked_package(&tool(&"iptables")?)? {
            let [_, libraries] = library_folders(&package);
            this.share(&libraries.join("xtables"), &root.join(IPTABLES_EXTENSIONS))?;
        }
        this.share(&env::current_exe()?, &this.program)?;
        // The cluster cannot write to the cache, so the module is compiled here.
        Module::load(&project::module()?)?;
        for file in PROJECT_FILES {
            this.share(&project::path(file), &root.join(file))?;
        }
        Ok(this)
    }

    /// The variables that make a program use the copy.
    pub fn environment(&self) -> Vec<(&'static str, OsString)> {
        let root = self.folder.path();
        let mut search_path = root.join(PROGRAMS).into_os_string();
        search_path.push(":/usr/sbin:/usr/bin:/sbin:/bin");
        let mut variables =
            vec![(project::COPY, root.into()), ("PATH", search_path), ("LD_LIBRARY_PATH", root.join(LIBRARIES).into())];
        let extensions = root.join(IPTABLES_EXTENSIONS);
        if extensions.exists() {
            variables.push(("XTABLES_LIBDIR", extensions.into()));
        }
        variables
    }

    /// Copies a file or a folder. A program that anyone can already run is only linked, where that is possible.
    fn share(&self, source: &Path, copy: &Path) -> Result<()> {
        let everyone = Permissions::from_mode(0o755);
        let metadata = fs::metadata(source).with_context(|| format!("cannot read {}", source.display()))?;
        if metadata.is_dir() {
            return fs::read_dir(source)?.try_for_each(|entry| {
                let name = entry?.file_name();
                self.share(&source.join(&name), &copy.join(&name))
            });
        }
        if copy.exists() {
            return Ok(());
        }
        fs::create_dir_all(copy.parent().context("the copy has no folder")?)?;
        for folder in copy.ancestors().skip(1).take_while(|folder| folder.starts_with(self.folder.path())) {
            fs::set_permissions(folder, everyone.clone())?;
        }
        if metadata.mode() & 0o005 != 0o005 || fs::hard_link(source.canonicalize()?, copy).is_err() {
            fs::copy(source, copy)?;
            fs::set_permissions(copy, everyone)?;
        }
        Ok(())
    }
}

fn file_name(file: &Path) -> Result<&std::ffi::OsStr> {
    file.file_name().with_context(|| format!("{} names no file", file.display()))
}

/// The folder under `.tools` that a program was unpacked into, unless it is the machine's own.
fn unpacked_package(program: &Path) -> Result<Option<PathBuf>> {
    let Ok(tools) = project::path(".tools").canonicalize() else { return Ok(None) };
    Ok(program.canonicalize()?.ancestors().find(|folder| folder.parent() == Some(&tools)).map(Path::to_owned))
}

fn library_folders(package: &Path) -> [PathBuf; 2] {
    ["lib", "usr/lib"].map(|folder| package.join(format!("{folder}/{}-linux-gnu", env::consts::ARCH)))
}

/// The libraries that a program loads from the Debian packages that were unpacked with it.
fn unpacked_libraries(program: &Path) -> Result<Vec<PathBuf>> {
    let Some(package) = unpacked_package(program)? else { return Ok(Vec::new()) };
    let mut found = libraries(&program.canonicalize()?, env::join_paths(library_folders(&package))?)?;
    found.retain(|library| library.starts_with(&package));
    Ok(found)
}

/// The libraries that a program loads when `search_path` is its `LD_LIBRARY_PATH`. A static program has none.
pub fn libraries(program: &Path, search_path: OsString) -> Result<Vec<PathBuf>> {
    let output = Command::new("ldd").arg(program).env("LD_LIBRARY_PATH", search_path).output()?;
    let listing = String::from_utf8(output.stdout)?;
    ensure!(!listing.contains("not found"), "{} needs a library that is not installed:\n{listing}", program.display());
    let path = |line: &str| Some(PathBuf::from(line[line.find('/')?..].rsplit_once(" (0x")?.0));
    Ok(listing.lines().filter_map(path).collect())
}
