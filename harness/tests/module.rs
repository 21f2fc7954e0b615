//! The built module, in the development host.

use std::{fs, process::Command};

use harness::{
    conformance::{Scenario, Suite},
    host::{Fixed, Module, Policy, Replay, patched},
    objects::{create_request, deployment, merged, node},
    project,
};
use serde_json::{Value, json};

fn module() -> Module {
    Module::load(&project::module().unwrap()).unwrap()
}

/// Standard output and standard error.
fn command(folder: &tempfile::TempDir, words: &str) -> [String; 2] {
    let mut command = Command::new(project::sibling("rollout-guard").unwrap());
    let output = command.args(words.split(' ')).current_dir(folder).output().unwrap();
    assert_ne!(output.status.code(), Some(2), "{}", String::from_utf8_lossy(&output.stderr));
    [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap())
}

#[test]
fn it_is_a_small_wasi_module_that_imports_nothing_else_than_wapc() {
    let bytes = fs::read(project::module().unwrap()).unwrap();
    assert!(bytes.len() <= 1536 << 10, "{} bytes", bytes.len());
    let module = wasmtime_provider::wasmtime::Module::new(&Default::default(), &bytes).unwrap();
    let mut sources: Vec<&str> = module.imports().map(|import| import.module()).collect();
    sources.sort_unstable();
    sources.dedup();
    assert_eq!(sources, ["wapc", "wasi_snapshot_preview1"]);
}

/// The same manifest, cluster and settings go to the module, to `check`, to `fix`, and through `replay`.
#[test]
fn the_command_and_the_module_decide_alike() {
    let module = module();
    let every = project::every_deployment().unwrap();
    let profiles = [
        every.clone(),
        merged(every, json!({"mode": "validate"})),
        json!({"spread": {"selector": {}}, "replicas": {"selector": {}, "maxPerNode": 4, "onExcess": "clamp"}}),
    ];
    // `check` gives the shutdown rule's changes as advice, so the next test compares those.
    let profiles = profiles.map(|settings| merged(settings, json!({"shutdown": {"mode": "off"}})));
    let (mut verdicts, mut fixed_alike) = (Vec::new(), 0);
    for (seed, settings) in (0..90).zip(profiles.iter().cycle()) {
        let scenario = Scenario::generate(Suite::Plain, seed);
        let (pod, container) = scenario.before.pod("app:1", false);
        let manifest = merged(
            deployment(scenario.before.replicas, pod, container),
            json!({"spec": {"strategy": scenario.strategy}}),
        );
        let nodes =
            scenario.nodes.iter().enumerate().map(|(index, it)| merged(node(&format!("n{index}")), it.patch("pool")));
        let tenants = scenario.tenants.iter().map(|it| it.pod(&format!("n{}", it.node)));
        let quota = |(entry, limit): (&str, i64)| json!({"kind": "ResourceQuota", "metadata": {"name": "q", "namespace": "default"}, "spec": {"hard": {entry: limit}}});
        let unscheduled = json!({"kind": "Pod", "metadata": {"name": "pending"}});
        let cluster: Vec<Value> = nodes.chain(tenants).chain(scenario.quota.map(quota)).chain([unscheduled]).collect();
        // A saved cluster that has no object of a kind says nothing of that kind.
        let cluster = [cluster, vec![merged(quota(("pods", 1)), json!({"metadata": {"namespace": "other"}}))]].concat();
        let folder = tempfile::tempdir().unwrap();
        for (name, content) in
            [("app", &manifest), ("settings", settings), ("cluster", &json!({"kind": "List", "items": cluster}))]
        {
            fs::write(folder.path().join(name), yaml_serde::to_string(content).unwrap()).unwrap();
        }
        let run = |verb: &str| command(&folder, &format!("{verb} app --settings settings --cluster cluster"));
        let request = create_request(&manifest);
        let response = Policy::new(&module, settings.clone(), Fixed(cluster)).admit(&request);

        let report: Value = serde_json::from_str(&run("check --format=json")[0]).unwrap();
        let entry = &report["deployments"][0];
        let verdict = if response["allowed"] == false {
            "reject"
        } else if response["patch"].is_string() {
            "change"
        } else {
            "accept"
        };
        assert_eq!(entry["verdict"], verdict, "seed {seed}");
        // Only the command gives advice.
        let findings =
            Vec::from_iter(entry["findings"].as_array().unwrap().iter().filter(|it| it["action"] != "advise"));
        assert_eq!(findings.len(), response["auditAnnotations"].as_object().map_or(0, |all| all.len()), "seed {seed}");
        for finding in findings {
            let text = response["auditAnnotations"][finding["code"].as_str().unwrap()].as_str().unwrap();
            // The command has the pods at hand. The module does not list them where the nodes settle the question.
            let problem = finding["problem"].as_str().unwrap();
            let needs_pods = |(_, last): &(&str, &str)| last.ends_with("anti-affinity with other pods");
            let problem = problem.rsplit_once("; ").filter(needs_pods).map_or(problem, |(rest, _)| rest);
            assert!(
                text.contains(problem) && text.contains(finding["fix"].as_str().unwrap()),
                "seed {seed}: {finding} is not in {text}"
            );
        }
        if verdict == "change" {
            let [fixed, notes] = run("fix --min-severity=info");
            let fixed = create_request(&project::documents(&fixed).unwrap()[0])["object"]["spec"].take();
            let mut expected = patched(&request["object"], &response).unwrap()["spec"].take();
            // `fix` withholds an edit that the saved cluster shows to be worse than the author's value, and says so.
            let withheld: Vec<&str> = notes.lines().filter(|line| line.contains("] did not ")).collect();
            for line in &withheld {
                let field = if line.contains("[spread-") { "template" } else { "strategy" };
                expected[field] = request["object"]["spec"][field].clone();
            }
            fixed_alike += usize::from(withheld.is_empty());
            assert_eq!(fixed, expected, "seed {seed}: {notes}");
        }
        run("replay");
        let file = |name| project::object(&folder.path().join(name)).unwrap();
        let replayed =
            Policy::new(&module, file("settings.json"), Replay::load(&folder.path().join("replay.yml")).unwrap())
                .admit(&file("request.json"));
        assert_eq!(
            (&replayed["allowed"], &replayed["warnings"]),
            (&response["allowed"], &response["warnings"]),
            "seed {seed}"
        );
        verdicts.push(verdict);
    }
    assert!(["accept", "change", "reject"].iter().all(|verdict| verdicts.contains(verdict)));
    assert!(fixed_alike * 2 > verdicts.iter().filter(|verdict| **verdict == "change").count(), "{fixed_alike}");
}

#[test]
fn fix_and_replay_give_the_modules_shutdown_delay() {
    let (module, folder) = (module(), tempfile::tempdir().unwrap());
    let manifest = deployment(2, json!({}), json!({"readinessProbe": {"tcpSocket": {"port": 80}}}));
    let cluster = merged(node("a"), json!({"status": {"nodeInfo": {"kubeletVersion": "v1.30.0"}}}));
    for (name, content) in [("app", &manifest), ("cluster", &cluster)] {
        fs::write(folder.path().join(name), content.to_string()).unwrap();
    }
    let template =
        |response: Value| patched(&create_request(&manifest)["object"], &response).unwrap()["spec"]["template"].take();
    let expected = template(Policy::new(&module, json!({}), Fixed(vec![cluster])).admit(&create_request(&manifest)));
    assert_eq!(expected["spec"]["terminationGracePeriodSeconds"], 35);

    let [fixed, _] = command(&folder, "fix app --cluster cluster");
    assert_eq!(project::documents(&fixed).unwrap()[0]["spec"]["template"], expected);
    command(&folder, "replay app --cluster cluster");
    let file = |name| project::object(&folder.path().join(name)).unwrap();
    let replay = Replay::load(&folder.path().join("replay.yml")).unwrap();
    assert_eq!(template(Policy::new(&module, file("settings.json"), replay).admit(&file("request.json"))), expected);
}
