//! The cluster's registry, and images made of this machine's nginx and busybox.

use std::{
    env, fs,
    path::Path,
    process::Command,
    sync::{
        Mutex,
        atomic::{AtomicUsize, Ordering},
    },
};

use anyhow::{Context, Result};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{network::BRIDGE, staging::libraries};
use crate::{
    objects::merged,
    plane::process::run,
    project,
    registry::{Access, LOGIN, Registry},
};

/// Where the web server and the Job listen.
pub const APP_PORT: u16 = 8080;
/// Where the proxy listens.
pub const PROXY_PORT: u16 = 8081;
/// The web server's answer to any request.
pub const BODY: &str = "served";

/// What an image does when it runs.
#[derive(Clone, Copy, Debug)]
pub enum Program {
    /// nginx, which finishes its requests and stops as soon as it is told to.
    Web,
    /// The same, after this many seconds.
    SlowWeb(u32),
    /// nginx, which passes each request on to the web server in its pod.
    Proxy,
    /// It exits with 1 at once.
    Crashing,
    /// It runs and listens on no port, so a readiness probe fails.
    Unready,
    /// It succeeds once something connects to it.
    Job,
}

pub struct Images {
    registry: Registry,
    private_registry: Registry,
    /// It holds the one layer that all these images have.
    folder: TempDir,
    layer_digest: String,
    /// The controller's reference, once it has been pushed.
    controller: Mutex<Option<String>>,
}

impl Images {
    pub(super) fn start() -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let layer_digest = build_layer(folder.path())?;
        let registry = Registry::start_on(BRIDGE, Access::Public)?;
        let private_registry = Registry::start_on(BRIDGE, Access::Private)?;
        let this = Self { registry, private_registry, folder, layer_digest, controller: Mutex::default() };
        this.push(&this.sandbox(), Program::Unready).map(|()| this)
    }

    pub(super) fn registry(&self) -> &str {
        &self.registry.address
    }

    /// The address of the registry that wants the [`LOGIN`].
    pub fn private_registry(&self) -> &str {
        &self.private_registry.address
    }

    /// The image of the container that holds a pod's namespaces.
    pub(super) fn sandbox(&self) -> String {
        format!("{}/pause:1", self.registry())
    }

    /// A new reference, which cannot be pulled until it is given to [`Self::push`].
    pub fn missing(&self) -> String {
        static VERSION: AtomicUsize = AtomicUsize::new(1);
        format!("{}/app:{}", self.registry(), VERSION.fetch_add(1, Ordering::Relaxed))
    }

    /// Pushes a new version, and gives its reference.
    pub fn build(&self, program: Program) -> Result<String> {
        let reference = self.missing();
        self.push(&reference, program).map(|()| reference)
    }

    /// The same, in the private registry.
    pub fn build_private(&self, program: Program) -> Result<String> {
        let reference = self.missing().replace(self.registry(), self.private_registry());
        self.push(&reference, program).map(|()| reference)
    }

    pub fn push(&self, reference: &str, program: Program) -> Result<()> {
        let config = json!({
            "architecture": env::consts::ARCH.replace("x86_64", "amd64").replace("aarch64", "arm64"),
            "os": "linux",
            "config": merged(json!({"Env": ["LD_LIBRARY_PATH=/lib", "PATH=/bin"]}), program.config()),
            "rootfs": {"type": "layers", "diff_ids": [self.layer_digest]},
        });
        let file = tempfile::NamedTempFile::new()?;
        fs::write(&file, config.to_string())?;
        let mut oras = Command::new(project::tool("oras")?);
        oras.args(["push", "--plain-http", reference, "layer.tar:application/vnd.oci.image.layer.v1.tar", "--config"]);
        oras.arg(format!("{}:application/vnd.oci.image.config.v1+json", file.path().display()));
        oras.args(["--username", LOGIN.0, "--password", LOGIN.1]);
        run(oras.current_dir(&self.folder)).map(drop)
    }

    /// The controller's image, as `make push` publishes it.
    pub(super) fn controller(&self) -> Result<String> {
        let mut pushed = self.controller.lock().unwrap();
        if let Some(reference) = &*pushed {
            return Ok(reference.clone());
        }
        let reference = format!("{}/rollout-guard-controller:built", self.registry());
        let mut push = Command::new(project::path("scripts/push-image"));
        run(push.arg(project::sibling("rollout-guard")?).arg(&reference).env("INSECURE", "1"))?;
        Ok(pushed.insert(reference).clone())
    }
}

impl Program {
    fn config(self) -> Value {
        let nginx = |name: &str| format!("exec nginx -e stderr -c /etc/{name}.conf");
        let (script, signal) = match self {
            Self::Web => (nginx("web"), "SIGQUIT"),
            Self::SlowWeb(seconds) => (format!("busybox sleep {seconds}; {}", nginx("web")), "SIGQUIT"),
            Self::Proxy => (nginx("proxy"), "SIGQUIT"),
            Self::Crashing => ("echo cannot start >&2; exit 1".into(), "SIGTERM"),
            // A container's first process ignores SIGTERM unless it handles it.
            Self::Unready => ("exec busybox sleep 2147483647".into(), "SIGKILL"),
            Self::Job => (format!("exec busybox nc -l -p {APP_PORT}"), "SIGKILL"),
        };
        json!({"Entrypoint": ["busybox", "sh", "-c", script], "StopSignal": signal})
    }
}

fn nginx_config(port: u16, answer: &str) -> String {
    let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|kind| format!("{kind}_temp_path /tmp;"));
    let server = format!("server {{ listen {port}; location / {{ {answer}; }} }}");
    format!("daemon off; pid /tmp/pid; events {{}} http {{ access_log off; {} {server} }}", temporary.concat())
}

/// Writes `layer.tar` into `folder`, and gives its digest.
fn build_layer(folder: &Path) -> Result<String> {
    let root = folder.join("root");
    let add = |path: &Path, content: &[u8]| {
        let file = root.join(path.strip_prefix("/").unwrap_or(path));
        fs::create_dir_all(file.parent().context("the file has no folder")?)?;
        anyhow::Ok(fs::write(file, content)?)
    };
    for name in ["nginx", "busybox"] {
        let program = project::tool(name)?;
        add(&Path::new("bin").join(name), &fs::read(&program)?)?;
        for library in libraries(&program, env::var_os("LD_LIBRARY_PATH").unwrap_or_default())? {
            let name = library.file_name().context("the library has no name")?;
            // A program names its loader by the whole path.
            let is_loader = name.as_encoded_bytes().starts_with(b"ld-");
            add(&if is_loader { library.clone() } else { Path::new("lib").join(name) }, &fs::read(&library)?)?;
        }
    }
    for (path, content) in [
        ("etc/web.conf", nginx_config(APP_PORT, &format!("return 200 {BODY}"))),
        ("etc/proxy.conf", nginx_config(PROXY_PORT, &format!("proxy_pass http://127.0.0.1:{APP_PORT}"))),
        ("etc/passwd", "root:x:0:0::/:\nnobody:x:65534:65534::/:\n".into()),
        ("etc/group", "root:x:0:\nnogroup:x:65534:\n".into()),
        ("tmp/.keep", String::new()),
    ] {
        add(path.as_ref(), content.as_bytes())?;
    }
    let mut tar = Command::new("tar");
    run(tar.args(["--create", "--file=layer.tar", "--directory=root", "--mode=755", "."]).current_dir(folder))?;
    let sum = run(Command::new("sha256sum").arg(folder.join("layer.tar")))?;
    Ok(format!("sha256:{}", sum.split(' ').next().unwrap_or_default()))
}
