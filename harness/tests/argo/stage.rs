//! The real Argo CD beside the chart's policy, on one control plane for all the tests.

use std::{fs, net::TcpStream, sync::LazyLock};

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use harness::{
    crd::definition,
    kubewarden::{Kubewarden, NAMESPACE, POLICIES},
    objects::{GPU, merged, node},
    plane::{
        Plane,
        ports::free_port,
        process::{Process, eventually},
    },
    project,
};
use serde_json::{Value, json};

use crate::{PATIENCE, recipe};

/// Its processes end with the test program.
pub static STAGE: LazyLock<Stage> = LazyLock::new(|| Stage::start().unwrap());

/// Namespaces that have a release of their own. Every other one has the shipped settings.
pub const KEEPING: &str = "keeping";
pub const CLAMPING: &str = "clamping";
pub const EXEMPTING: &str = "exempting";

pub struct Stage {
    pub plane: &'static Plane,
    _kubewarden: Kubewarden<'static>,
    _argo: [Process; 4],
}

impl Stage {
    fn start() -> Result<Self> {
        // The application controller serves its metrics on every interface, and has no flag against that.
        let interfaces = project::read("/proc/net/dev".as_ref())?;
        let only_loopback = interfaces.lines().skip(2).all(|line| line.trim_start().starts_with("lo:"));
        ensure!(only_loopback, "these tests need a network of their own; run `make argo-tests`");

        let plane = Plane::start()?;
        plane.serve_load()?;
        let plane = Box::leak(Box::new(plane.with_controllers()?));
        for name in ["a", "b", "c"] {
            plane.api.create(&merged(node(name), json!({"status": {"allocatable": {GPU: "2"}}})))?;
        }
        let kubewarden = install_policies(plane)?;
        configure_argo(plane)?;
        let server = kubewarden.server.as_ref().context("no policy server")?.name;
        project::announce(&format!("Kubernetes {}, with {server}", plane.version()?));
        Ok(Self { plane, _kubewarden: kubewarden, _argo: start_argo(plane)? })
    }
}

fn install_policies(plane: &Plane) -> Result<Kubewarden<'_>> {
    let mut kubewarden = Kubewarden::install(plane, NAMESPACE)?;
    let chart = project::path("charts/rollout-guard").display().to_string();
    let module = format!("--set=module=file://{}", project::module()?.display());
    let clamp = json!({"replicas": {"onExcess": "clamp"}});
    for (name, settings) in
        [(KEEPING, recipe("explicitStrategy")), (CLAMPING, clamp), (EXEMPTING, recipe("ownerKinds"))]
    {
        let output =
            kubewarden.helm(&["install", name, &chart, &module, &format!("--set-json=settings={settings}")])?;
        ensure!(output.status.success(), "helm: {}", String::from_utf8_lossy(&output.stderr));
        let only = json!([{"key": "kubernetes.io/metadata.name", "operator": "In", "values": [name]}]);
        plane.api.patch(
            &format!("{POLICIES}/{name}"),
            &json!({"spec": {"namespaceSelector": {"matchExpressions": only}}}),
        )?;
    }
    kubewarden.install_chart(&[&format!("--set=excludedNamespaces={{{KEEPING},{CLAMPING},{EXEMPTING}}}")])?;
    Ok(kubewarden)
}

/// Argo CD's defaults, with this plane as a destination. The CRDs take any field.
fn configure_argo(plane: &Plane) -> Result<()> {
    for (kind, plural) in
        [("Application", "applications"), ("ApplicationSet", "applicationsets"), ("AppProject", "appprojects")]
    {
        let mut served = definition("argoproj.io", "v1alpha1", kind, plural, "Namespaced");
        served["spec"]["versions"][0]["subresources"] =
            (kind == "ApplicationSet").then(|| json!({"status": {}})).into();
        plane.api.create(&served)?;
        let is_served = || plane.api.list(&format!("/apis/argoproj.io/v1alpha1/{plural}")).is_ok();
        ensure!(eventually(PATIENCE, is_served), "{plural} were never served");
    }
    let own = |kind: &str, name: &str, rest: Value| {
        let metadata = json!({"name": name, "namespace": "argocd", "labels": {"app.kubernetes.io/part-of": "argocd"}});
        merged(json!({"apiVersion": "v1", "kind": kind, "metadata": metadata}), rest)
    };
    let access = json!({
        "bearerToken": project::object(&plane.kubeconfig)?["users"][0]["user"]["token"],
        "tlsClientConfig": {"caData": BASE64_STANDARD.encode(&plane.credentials.authority)},
    });
    let destination = json!({
        "metadata": {"labels": {"argocd.argoproj.io/secret-type": "cluster"}},
        "stringData": {"name": "plane", "server": plane.url, "config": access.to_string()},
    });
    let anywhere = json!({"sourceRepos": ["*"], "destinations": [{"server": "*", "namespace": "*"}]});
    [
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "argocd"}}),
        own("ConfigMap", "argocd-cm", json!({"data": {"cluster.inClusterEnabled": "false"}})),
        own("Secret", "argocd-secret", json!({"stringData": {"server.secretkey": "unused"}})),
        own("Secret", "plane", destination),
        own("AppProject", "default", json!({"apiVersion": "argoproj.io/v1alpha1", "spec": anywhere})),
    ]
    .iter()
    .try_for_each(|object| plane.api.create(object).map(drop))
}

fn start_argo(plane: &Plane) -> Result<[Process; 4]> {
    let scratch = plane.credentials.file("argo");
    fs::create_dir(&scratch)?;
    let start = |program: &str, role: &str, port: u16, words: String| {
        let program = project::tool(program).with_context(|| format!("{program} not found"))?;
        let process = Process::start(&program, plane.credentials.file(&format!("{role}.log")), |command| {
            command.args(words.split_whitespace()).current_dir(&scratch).env("KUBECONFIG", &plane.kubeconfig);
            command.env("ARGOCD_BINARY_NAME", role).env("ARGOCD_GPG_ENABLED", "false");
            command.env("HOME", &scratch).env("TMPDIR", &scratch).env("ARGOCD_ASK_PASS_SOCK", scratch.join("ask.sock"));
        })?;
        process.wait_until(|| TcpStream::connect(("127.0.0.1", port)).is_ok()).map(|()| process)
    };
    let (redis, repository, metrics) = (free_port()?, free_port()?, [free_port()?, free_port()?]);
    let serving = format!("--address=127.0.0.1 --port={repository} --disable-tls --metrics-address=127.0.0.1");
    let fetching = format!("--namespace=argocd --repo-server=127.0.0.1:{repository} --repo-server-plaintext");
    let shared = |port: u16| format!("--redis=127.0.0.1:{redis} --metrics-port={port}");
    let [probe, own_metrics, webhook] = [free_port()?, free_port()?, free_port()?];
    let generating = format!(
        "--namespace=argocd --argocd-repo-server=127.0.0.1:{repository} --repo-server-plaintext \
         --probe-addr=127.0.0.1:{probe} --metrics-addr=127.0.0.1:{own_metrics} --webhook-addr=127.0.0.1:{webhook}"
    );
    Ok([
        start("redis-server", "redis", redis, format!("--bind 127.0.0.1 --port {redis}"))?,
        start("argocd", "argocd-repo-server", repository, format!("{serving} {}", shared(metrics[0])))?,
        start("argocd", "argocd-application-controller", metrics[1], format!("{fetching} {}", shared(metrics[1])))?,
        start("argocd", "argocd-applicationset-controller", probe, generating)?,
    ])
}
