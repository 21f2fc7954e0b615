//! What a pipeline relies on.

use std::{
    fs,
    io::{BufRead, BufReader, Read},
    net::{SocketAddr, TcpStream},
    os::unix::fs::symlink,
    process::{Child, Command, Stdio},
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::Duration,
};

use axum::{Router, http::StatusCode, routing::get};
use axum_server::tls_rustls::RustlsConfig;
use harness::{
    crd::definition,
    objects::{deployment, merged, node, rolling},
    plane::{
        Plane, Sandbox,
        ports::free_port,
        process::eventually,
        scripted::{Doing, scripted},
    },
    project,
};
use serde_json::{Value, json};

use crate::trial::PATIENT;

/// With one node, whose kubelet gives any container the same log.
fn plane() -> Plane {
    let plane = Plane::start().unwrap().with_controllers().unwrap();
    let address = SocketAddr::from(([127, 0, 0, 1], free_port().unwrap()));
    let files = ["tls.crt", "tls.key"].map(|it| plane.credentials.file(it));
    thread::spawn(move || {
        let routes = Router::new().fallback(get(async || "starting\npanic: no \u{1b}[2Jconfig\n::error::b\n"));
        tokio::runtime::Runtime::new().unwrap().block_on(async {
            let tls = RustlsConfig::from_pem_file(&files[0], &files[1]).await.unwrap();
            axum_server::bind_rustls(address, tls).serve(routes.into_make_service()).await
        })
    });
    assert!(eventually(PATIENT, || TcpStream::connect(address).is_ok()));
    let addresses = json!([{"type": "InternalIP", "address": "127.0.0.1"}]);
    let status = json!({"addresses": addresses, "daemonEndpoints": {"kubeletEndpoint": {"Port": address.port()}}});
    plane.api.create(&merged(node("a"), json!({"status": status}))).unwrap();
    plane
}

fn app(name: &str, replicas: i64, image: &str) -> Value {
    let labels = json!({"app": name});
    let spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}, "strategy": rolling(0, 1)});
    let own = json!({"metadata": {"name": name, "labels": {"team": "shop"}}, "spec": spec});
    merged(deployment(replicas, json!({}), json!({"image": image})), own)
}

fn wait(sandbox: &Sandbox, words: &str) -> Command {
    let mut command = sandbox.plane.command(&project::sibling("rollout-guard").unwrap());
    command.args(["wait", "-n", &sandbox.name]).args(words.split_whitespace());
    command
}

/// The exit code, and all that was printed.
fn run(command: &mut Command) -> (i32, String) {
    let output = command.output().unwrap();
    (output.status.code().unwrap(), String::from_utf8([output.stderr, output.stdout].concat()).unwrap())
}

/// A wait that is under way.
struct Waiting(Child, BufReader<std::process::ChildStderr>);

impl Waiting {
    fn start(sandbox: &Sandbox, words: &str) -> Self {
        let mut child =
            wait(sandbox, words).arg("--timeout=5m").stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let progress = BufReader::new(child.stderr.take().unwrap());
        Self(child, progress)
    }

    /// Reads its progress up to a line that has `words`.
    #[track_caller]
    fn says(&mut self, words: &str) {
        assert!(self.1.by_ref().lines().any(|line| line.unwrap().contains(words)), "it never said {words:?}");
    }

    /// Meanwhile, the sandbox's pods start.
    fn end(mut self, sandbox: &Sandbox) -> (i32, String) {
        eventually(PATIENT * 3, || {
            sandbox.attend(|_, _| Doing::Serving).is_ok() && self.0.try_wait().unwrap().is_some()
        });
        let output = self.0.wait_with_output().unwrap();
        (output.status.code().unwrap(), String::from_utf8(output.stdout).unwrap())
    }
}

#[test]
fn it_takes_what_kubectl_takes_and_ends_with_the_usual_codes() {
    let plane = plane();
    let (sandbox, folder) = (Sandbox::new(&plane, &[]).unwrap(), tempfile::tempdir().unwrap());
    let at = folder.path().display();
    fs::create_dir_all(folder.path().join("k8s/more")).unwrap();
    for (name, file) in [("web", "k8s/web.json"), ("api", "k8s/more/api.json")] {
        fs::write(folder.path().join(file), app(name, 2, "app:1").to_string()).unwrap();
        sandbox.create(&app(name, 2, "app:1")).unwrap();
    }
    for (words, count) in [
        ("deploy/web deployment.apps/api".into(), 2),
        ("deployment web".into(), 1),
        ("deployment -l team=shop".into(), 2),
        (format!("-f {at}/k8s"), 1),
        (format!("-f {at}/k8s -R"), 2),
    ] {
        let (code, said) = run(&mut wait(&sandbox, &words));
        assert_eq!((code, said.matches(" finished in ").count()), (0, count), "{words}: {said}");
    }
    for (words, error) in [
        ("", "required"),
        ("absent", "there is no Deployment"),
        ("sts/web", "names no Deployment"),
        ("-l team=none", "matches"),
        ("web -l team=shop", "not both"),
        ("web --timeout 5", "such as 90s"),
        ("-f -", "hold no Deployment"),
    ] {
        let (code, said) = run(&mut wait(&sandbox, words));
        assert!(code == 2 && said.contains(error), "{words}: {said}");
    }
    let nowhere =
        plane.credentials.kubeconfig(&format!("https://127.0.0.1:{}", free_port().unwrap()), "admin").unwrap();
    assert_eq!(run(wait(&sandbox, "web").env("KUBECONFIG", nowhere)).0, 2);

    symlink(project::sibling("rollout-guard").unwrap(), folder.path().join("kubectl-rollout_guard")).unwrap();
    let mut kubectl = plane.command(&project::tool("kubectl").unwrap());
    let (code, said) =
        run(kubectl.env("PATH", folder.path()).args(["rollout-guard", "wait", "web", "-n", &sandbox.name]));
    assert!(code == 0 && said.ends_with("with no fewer than 2 of 2 pods Ready.\n"), "{said}");

    sandbox.create(&scripted(app("app", 1, "app:1"))).unwrap();
    let (code, said) = run(&mut wait(&sandbox, "web app --timeout 3s"));
    assert!(code == 1 && said.contains("/web finished in") && said.contains("/app timed out after"), "{said}");
    let mut waiting = Waiting::start(&sandbox, "app");
    waiting.says("pods updated");
    plane.api.send("DELETE", &sandbox.path(), None).unwrap();
    assert_eq!(waiting.end(&sandbox), (1, format!("{}/app was deleted.\n", sandbox.name)));
}

#[test]
fn it_follows_a_newer_revision_through_a_restart_of_the_api_server_and_counts_the_fewest_ready_pods() {
    let plane = plane();
    let sandbox = Sandbox::new(&plane, &[]).unwrap();
    assert!(sandbox.wait(&sandbox.create(&app("app", 3, "app:1")).unwrap(), PATIENT).finished);
    plane.api.send("PUT", &sandbox.path(), Some(&scripted(app("app", 3, "app:2")))).unwrap();
    let mut waiting = Waiting::start(&sandbox, "app -o json");
    waiting.says("1 of 3 pods updated, 2 old, 2 Ready");
    plane.restart_api_server().unwrap();
    plane.api.send("PUT", &sandbox.path(), Some(&scripted(app("app", 3, "app:3")))).unwrap();
    waiting.says("a newer revision has replaced it");
    let (code, report) = waiting.end(&sandbox);
    let it = report.parse::<Value>().unwrap()["deployments"][0].take();
    assert_eq!((code, json!([it["outcome"], it["fewestReady"], it["replacements"]])), (0, json!(["finished", 2, 1])));
}

#[test]
fn the_action_puts_a_crash_loop_and_its_log_into_the_summary_as_text() {
    let plane = plane();
    let (sandbox, folder) = (Sandbox::new(&plane, &[]).unwrap(), tempfile::tempdir().unwrap());
    sandbox.create(&app("app", 1, "app:crashing")).unwrap();
    fs::write(folder.path().join("quick.yaml"), "controller: {patience: 1}").unwrap();
    let mut command = plane.command(&project::path("scripts/github-action"));
    let action = project::object(&project::path("action.yml")).unwrap();
    let inputs =
        json!({"command": "wait", "deployments": "deploy/app", "namespace": sandbox.name, "settings": "quick.yaml"});
    for (variable, expression) in
        action["runs"]["steps"].as_array().unwrap().last().unwrap()["env"].as_object().unwrap()
    {
        let name = expression.as_str().unwrap().split(' ').find_map(|word| word.strip_prefix("inputs.")).unwrap();
        command
            .env(variable, inputs.get(name).unwrap_or(&action["inputs"][name]["default"]).as_str().unwrap_or_default());
    }
    command.env("PROGRAM", project::sibling("rollout-guard").unwrap()).current_dir(folder.path());
    let (code, said) = run(command.env("GITHUB_OUTPUT", "output").env("GITHUB_STEP_SUMMARY", "summary"));
    let [output, summary] = ["output", "summary"].map(|it| project::read(&folder.path().join(it)).unwrap());
    assert_eq!((code, &*output), (1, "exit-code=1\n"), "{said}");
    assert!(said.starts_with("::stop-commands::") && said.contains("1 of 1 pods updated"), "{said}");
    assert!(
        summary.contains("      | panic: no \\u{1b}[2Jconfig\n") && summary.contains("will not finish: container app"),
        "{summary}"
    );
    assert!(summary.lines().skip(2).all(|line| line.starts_with("    ")), "{summary}");
}

#[test]
fn a_secret_that_an_operator_is_making_is_waited_for_and_a_scale_up_has_a_deadline() {
    let plane = plane();
    let sandbox = Sandbox::new(&plane, &[]).unwrap();
    // A stand-in: only the kind's name and that one field are cert-manager's.
    plane.api.create(&definition("cert-manager.io", "v1", "Certificate", "certificates", "Namespaced")).unwrap();
    let certificate = json!({"apiVersion": "cert-manager.io/v1", "kind": "Certificate", "metadata": {"name": "web"}, "spec": {"secretName": "tls"}});
    assert!(eventually(PATIENT, || sandbox.create(&certificate).is_ok()));
    sandbox.create(&scripted(app("app", 1, "app:1"))).unwrap();
    let missing = Doing::Waiting("CreateContainerConfigError", "secret \"tls\" not found");
    let has_status = || sandbox.pods().unwrap().iter().any(|it| it["status"]["containerStatuses"].is_array());
    assert!(eventually(PATIENT, || sandbox.attend(|_, _| missing).is_ok() && has_status()));
    let mut waiting = Waiting::start(&sandbox, "app");
    waiting.says("certificates/web may be making tls");
    assert_eq!(waiting.end(&sandbox).0, 0);

    // Only the deadline ends the wait for a pull that may yet work.
    plane.api.patch(&sandbox.path(), &json!({"spec": {"replicas": 2, "progressDeadlineSeconds": 10}})).unwrap();
    let failing = Doing::Waiting("ErrImagePull", "content digest sha256:0: not found");
    let script = |pod: &Value, _: &[Value]| if pod["status"]["phase"] == "Running" { Doing::Serving } else { failing };
    let fails = || sandbox.pods().unwrap().iter().any(|it| it.to_string().contains("ErrImagePull"));
    assert!(eventually(PATIENT, || sandbox.attend(script).is_ok() && fails()));
    let (code, said) = run(&mut wait(&sandbox, "app --timeout 2m"));
    assert!(code == 1 && said.contains("will not finish: image app:1 cannot be pulled"), "{said}");
}

#[test]
fn the_timeout_is_kept_while_the_api_server_sheds_load() {
    // A stand-in for the API server gives the Deployment once, and from then on asks the client to come back later.
    static HAS_ANSWERED: AtomicBool = AtomicBool::new(false);
    let answer = async || match HAS_ANSWERED.swap(true, Ordering::Relaxed) {
        false => (StatusCode::OK, [("retry-after", "0")], app("app", 1, "app:1").to_string()),
        true => (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "30")], String::new()),
    };
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let cluster = json!({"name": "c", "cluster": {"server": format!("http://{}", listener.local_addr().unwrap())}});
    runtime.spawn(axum::serve(listener, Router::new().fallback(get(answer))).into_future());
    let config = json!({"current-context": "c", "contexts": [{"name": "c", "context": {"cluster": "c"}}], "clusters": [cluster]});
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, config.to_string()).unwrap();

    let mut command = Command::new(project::sibling("rollout-guard").unwrap());
    command.args(["wait", "app", "--timeout=3s", "--kubeconfig"]).arg(file.path());
    let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
    let has_ended = eventually(Duration::from_secs(45), || child.try_wait().unwrap().is_some());
    let _ = child.kill();
    let output = child.wait_with_output().unwrap();
    let said = String::from_utf8(output.stdout).unwrap();
    assert!(has_ended && output.status.code() == Some(1) && said.contains("app timed out after"), "{said}");
}

#[test]
fn a_correction_that_has_failed_is_no_longer_waited_for() {
    let plane = plane();
    let sandbox = Sandbox::new(&plane, &[]).unwrap();
    plane.api.create(&node("b")).unwrap();
    let filling =
        |image: &str| deployment(2, json!({}), json!({"image": image, "resources": {"requests": {"cpu": 5}}}));
    assert!(sandbox.wait(&sandbox.create(&filling("app:1")).unwrap(), PATIENT).finished);
    plane.api.send("PUT", &sandbox.path(), Some(&filling("app:2"))).unwrap();
    assert!(eventually(PATIENT, || sandbox.pods().unwrap().len() == 3));
    // These stand in for the controller's Events.
    let publish = |reason: &str| {
        let about = json!({"kind": "Deployment", "namespace": sandbox.name, "name": "app"});
        let metadata = json!({"name": reason.to_lowercase()});
        sandbox.create(&json!({"apiVersion": "v1", "kind": "Event", "metadata": metadata, "involvedObject": about, "reason": reason})).unwrap();
    };
    publish("RolloutWaiting");
    let mut waiting = Waiting::start(&sandbox, "app");
    waiting.says("the controller is about to");
    publish("CorrectionFailed");
    let (code, said) = waiting.end(&sandbox);
    assert!(code == 1 && said.contains("will not finish: a new pod has no room"), "{said}");
}
