//! A cluster of one real node with one GPU, and a shell in which a person types commands for it.
//!
//! The program runs twice. The run inside the namespaces has the cluster, stands in for Kubewarden's controller and
//! serves the `traffic` command. The run outside has the shell, and the cluster ends when the shell does.

use std::{
    collections::BTreeMap,
    env, fs,
    io::{BufRead, BufReader, Write},
    net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream},
    os::unix::fs::{PermissionsExt, symlink},
    process::Stdio,
    thread,
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Cluster, Connections, Program, Traffic,
    isolation::{self, Isolated},
    traffic,
};
use crate::{
    api::Api,
    kubewarden::{self, Kubewarden, POLICIES},
    plane::process::{self, eventually},
    project,
};

/// The tags of the image `app`. They all hold the same web server.
const VERSIONS: [&str; 4] = ["v1", "v2", "v3", "v4"];
/// How long `traffic start` waits until a Service answers every request.
const SETTLING: Duration = Duration::from_secs(30);
/// How often the stand-in for Kubewarden's controller reads the policies.
const POLICY_POLL: Duration = Duration::from_millis(500);

/// What the run inside tells the run outside, in one line of JSON, once the cluster is up.
#[derive(Deserialize, Serialize)]
struct Access {
    kubeconfig: String,
    variables: BTreeMap<String, String>,
}

pub fn run() -> Result<()> {
    if isolation::is_isolated() { serve_cluster() } else { run_shell() }
}

fn run_shell() -> Result<()> {
    println!("Starting a control plane and a real node, in namespaces of their own.");
    let mut cluster = Isolated::start([], Stdio::piped())?;
    let mut line = String::new();
    BufReader::new(cluster.first_process.stdout.take().context("no pipe")?).read_line(&mut line)?;
    let access: Access = serde_json::from_str(&line).ok().context("the cluster did not start")?;

    let folder = tempfile::tempdir()?;
    let file = |name: &str| folder.path().join(name);
    fs::write(file("kubeconfig"), access.kubeconfig)?;
    fs::set_permissions(file("kubeconfig"), fs::Permissions::from_mode(0o600))?;
    fs::write(file("traffic"), include_str!("traffic.sh"))?;
    fs::set_permissions(file("traffic"), fs::Permissions::from_mode(0o755))?;
    symlink(project::tool("kubectl")?, file("kubectl"))?;
    symlink(project::tool("helm")?, file("helm"))?;
    symlink(project::sibling("rollout-guard")?, file("rollout-guard"))?;
    let mut search_path = vec![folder.path().to_owned()];
    search_path.extend(env::split_paths(&env::var_os("PATH").unwrap_or_default()));

    let mut shell = cluster.in_network("bash")?;
    shell.arg("--norc").envs(access.variables).env("PATH", env::join_paths(search_path)?);
    shell.env("KUBECONFIG", file("kubeconfig")).env("KUBECACHEDIR", file("cache")).env("HISTFILE", file("history"));
    // No proxy can be reached from the cluster's network.
    shell.env("NO_PROXY", "*").env("PS1", "playground$ ");
    println!("The cluster is ready. It is the only one that this shell can reach, and `exit` removes it.");
    // The shell's exit code is only that of the last command that was typed.
    shell.status()?;
    Ok(())
}

/// Returns only if the cluster does not start.
fn serve_cluster() -> Result<()> {
    let cluster = Cluster::start()?;
    cluster.shared_pool.nodes[0].add_gpus(1)?;
    let registry = cluster.images.registry();
    for version in VERSIONS {
        cluster.images.push(&format!("{registry}/app:{version}"), Program::Web)?;
    }
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let variables = BTreeMap::from([
        ("REGISTRY".to_owned(), registry.to_owned()),
        ("POLICY_MODULE".to_owned(), format!("file://{}", project::module()?.display())),
        ("TRAFFIC_PORT".to_owned(), listener.local_addr()?.port().to_string()),
    ]);
    let mut kubectl = cluster.plane.command(&project::tool("kubectl")?);
    let kubeconfig = process::run(kubectl.args(["config", "view", "--flatten"]))?;
    println!("{}", serde_json::to_string(&Access { kubeconfig, variables })?);

    let api = cluster.plane.api.clone();
    thread::spawn(move || serve_traffic_command(&listener, &api));
    follow_policies(Kubewarden { plane: &cluster.plane, namespace: kubewarden::NAMESPACE, server: None })
}

/// Reconciles whenever a policy comes, changes or goes.
fn follow_policies(mut kubewarden: Kubewarden) -> ! {
    let revision = |policy: &Value| (policy["metadata"]["uid"].clone(), policy["metadata"]["generation"].clone());
    let mut reconciled = Vec::new();
    loop {
        thread::sleep(POLICY_POLL);
        let Ok(policies) = kubewarden.plane.api.list(POLICIES) else { continue };
        let revisions = Vec::from_iter(policies.iter().map(revision));
        if revisions != reconciled {
            reconciled = revisions;
            if let Err(cause) = kubewarden.reconcile() {
                eprintln!("error: the policy server did not start: {cause:#}");
            }
        }
    }
}

fn serve_traffic_command(listener: &TcpListener, api: &Api) {
    let mut client = None;
    for mut connection in listener.incoming().flatten() {
        let answer = run_traffic_command(&connection, api, &mut client);
        // The command may have been interrupted meanwhile.
        let _ = writeln!(connection, "{}", answer.unwrap_or_else(|cause| format!("error: {cause:#}")));
    }
}

fn run_traffic_command(connection: &TcpStream, api: &Api, client: &mut Option<Traffic>) -> Result<String> {
    let mut arguments = String::new();
    BufReader::new(connection).read_line(&mut arguments)?;
    match arguments.split_whitespace().collect::<Vec<_>>()[..] {
        ["start", name] => {
            let address = service_address(api, name)?;
            let is_steady = eventually(SETTLING, || traffic::answers_steadily(address));
            ensure!(is_steady, "the Service {name} does not answer every request");
            *client = Some(Traffic::start(address, Connections::New));
            Ok(format!("Sending requests to the Service {name} until `traffic stop`."))
        }
        ["stop"] => Ok(client.take().context("no traffic has been started")?.stop().to_string()),
        _ => bail!("the commands are `traffic start SERVICE` and `traffic stop`"),
    }
}

/// The address and the first port of a Service in the namespace `default`.
fn service_address(api: &Api, name: &str) -> Result<SocketAddr> {
    let spec = api.get(&format!("/api/v1/namespaces/default/services/{name}"))?["spec"].take();
    let address = format!("{}:{}", spec["clusterIP"].as_str().unwrap_or_default(), spec["ports"][0]["port"]);
    address.parse().ok().with_context(|| format!("the Service {name} has no cluster address"))
}
