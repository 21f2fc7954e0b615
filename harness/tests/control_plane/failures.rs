//! Lookups that cannot work, and a harness that is cut short.

use std::{
    io::{BufRead, BufReader, Write},
    net::{TcpListener, TcpStream},
    path::Path,
    thread,
};

use harness::{
    host::patched,
    plane::{
        PolicyServer,
        credentials::{POLICY_SERVER, STRANGER},
        policy_entry,
    },
};

use crate::support::*;

fn serve(stage: &Stage, kubeconfig: &Path, policies: Value) -> PolicyServer {
    let entry = |(id, patch): (&String, &Value)| (id.clone(), merged(policy_entry(json!({})).unwrap(), patch.clone()));
    PolicyServer::start(
        &stage.plane.credentials,
        kubeconfig,
        policies.as_object().unwrap().iter().map(entry).collect(),
        true,
    )
    .unwrap()
}

/// Checks that the strategy is left alone, even that of a GPU workload, and that the answer has `words`.
#[track_caller]
fn check_degraded(server: &PolicyServer, id: &str, words: &str) {
    check_answer(server, id, words);
    assert_eq!(strategy_for_a_gpu(server, id), rolling("25%", "25%"));
}

fn strategy_for_a_gpu(server: &PolicyServer, id: &str) -> Value {
    let gpu = create_request(&deployment(1, json!({}), json!({"resources": {"limits": {GPU: 1}}})));
    patched(&gpu["object"], &server.admit(id, &gpu).unwrap()).unwrap()["spec"]["strategy"].take()
}

#[track_caller]
fn check_answer(server: &PolicyServer, id: &str, words: &str) {
    let request = create_request(&deployment(900, json!({}), json!({})));
    let response = server.admit(id, &request).unwrap();
    assert_eq!(
        patched(&request["object"], &response).unwrap()["spec"]["strategy"],
        rolling("25%", "25%"),
        "{response}"
    );
    // A long finding is wrapped over several warnings.
    let lines = response["warnings"].as_array().unwrap().iter().filter_map(|it| it.as_str()?.split_once("] app: "));
    assert!(Vec::from_iter(lines.map(|(_, text)| text)).join(" ").contains(words), "{response}");
}

#[test]
fn with_no_grant_the_policy_answers_and_names_the_grant() {
    let stage = shared_stage();
    let kubeconfig = stage.plane.credentials.kubeconfig(&stage.plane.url, POLICY_SERVER).unwrap();
    let strict = json!({"contextAwareResources": [], "settings": {"cluster": {"onUnavailable": "reject"}}});
    let server = serve(
        &stage,
        &kubeconfig,
        json!({"kind": {"contextAwareResources": []}, "capability": {"hostCapabilities": []}, "strict": strict}),
    );
    // An operator who grants no lookup has chosen that a GPU workload is judged by its manifest alone.
    for (id, words) in [("kind", "v1/Node"), ("capability", "add kubernetes/get_resource to hostCapabilities")] {
        check_answer(&server, id, words);
        assert_eq!(strategy_for_a_gpu(&server, id), recreate());
    }
    let response = server.admit("strict", &create_request(&deployment(1, json!({}), json!({})))).unwrap();
    assert!(
        response["allowed"] == false && response["status"]["message"].to_string().contains("contextAwareResources")
    );
}

#[test]
fn with_no_rbac_the_policy_answers_and_names_the_rule() {
    let stage = shared_stage();
    let kubeconfig = stage.plane.credentials.kubeconfig(&stage.plane.url, STRANGER).unwrap();
    let settings = json!({"cluster": {"serviceAccount": STRANGER, "lookups": ["Node"]}});
    let server = serve(&stage, &kubeconfig, json!({"policy": {"settings": settings}}));
    check_degraded(&server, "policy", "subjectaccessreviews, or set cluster.role");

    // As in a default install of Kubewarden.
    let reviews =
        json!([{"apiGroups": ["authorization.k8s.io"], "resources": ["subjectaccessreviews"], "verbs": ["create"]}]);
    stage.plane.grant(STRANGER, reviews).unwrap();
    let request = create_request(&deployment(1, json!({}), json!({})));
    assert!(eventually(PATIENT, || !server
        .admit("policy", &request)
        .unwrap()
        .to_string()
        .contains("subjectaccessreviews")));
    check_degraded(&server, "policy", "get, list, watch on nodes");
}

#[test]
fn with_an_api_server_that_returns_errors_the_policy_answers_and_says_so() {
    let stage = shared_stage();
    let broken = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", broken.local_addr().unwrap());
    thread::spawn(move || broken.incoming().take(20).flatten().for_each(|stream| drop(answer_500(stream))));
    let server =
        serve(&stage, &stage.plane.credentials.kubeconfig(&url, POLICY_SERVER).unwrap(), json!({"policy": {}}));
    check_degraded(&server, "policy", "Node, ResourceQuota lookups are unavailable");
    check_degraded(&server, "policy", "etcd is down");
}

fn answer_500(mut stream: TcpStream) -> std::io::Result<()> {
    let mut lines = BufReader::new(stream.try_clone()?).lines().map_while(Result::ok);
    lines.find(String::is_empty);
    let body = json!({"kind": "Status", "status": "Failure", "code": 500, "reason": "InternalError", "message": "etcd is down"}).to_string();
    write!(
        stream,
        "HTTP/1.1 500 Internal Server Error\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}",
        body.len()
    )?;
    // Closing with the request's body unread would reset the connection.
    lines.for_each(drop);
    Ok(())
}

#[test]
fn a_killed_harness_leaves_no_process_and_no_folder() {
    harness::project::require(harness::project::CONTROL_PLANE).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let mut run =
        std::process::Command::new(env!("CARGO_BIN_EXE_conformance")).env("TMPDIR", folder.path()).spawn().unwrap();
    let running = || {
        let listing = std::process::Command::new("ps").args(["-e", "-ww", "-o", "args"]).output().unwrap().stdout;
        String::from_utf8_lossy(&listing).lines().filter(|line| line.contains(folder.path().to_str().unwrap())).count()
    };
    let started = eventually(PATIENT, || running() >= 4);
    run.kill().unwrap();
    run.wait().unwrap();
    assert!(started && eventually(PATIENT, || running() == 0 && folder.path().read_dir().unwrap().count() == 0));
}
