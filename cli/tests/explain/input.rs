use std::process::Command;

use crate::scene::*;

#[test]
fn what_is_not_there_is_an_error() {
    for (words, error) in [
        ("-n shop api", "there is no Deployment \"api\" in namespace \"shop\""),
        ("web", "there is no Deployment \"web\" in namespace \"default\""),
        ("-n other", "--cluster holds no Deployment in namespace \"other\""),
        ("shop/web", "names no Deployment"),
        ("deploy/../web", "cannot be the name of a Deployment"),
        ("-A web", "cannot be used with"),
        ("--installed", "cannot be used with"),
    ] {
        let run = Scene::stuck().run(words);
        assert!(run.code == 2 && run.errors.contains(error), "{words}: {}", run.errors);
    }
    assert!(run("{\"kind\": ", "-A").errors.contains("saved.json:1"));
}

#[test]
fn a_deployment_alone_gives_its_counts_and_what_is_missing() {
    let run = run(&Scene::stuck().deployment.to_string(), "-n shop web");
    assert!(
        run.out.contains("2 of 2 pods Ready: 2 old, 1 new")
            && run.out.contains("Could not see: nodes, pods, replicasets."),
        "{}",
        run.out
    );
}

#[test]
fn text_from_the_cluster_is_neither_a_terminal_code_nor_a_shell_command() {
    let name = "we'b$(echo in)`echo jected`; x";
    let scene = Scene::full().pod("new", "", turned_away("Insufficient cpu\u{1b}[2J\nkubectl delete ns shop"));
    let scene = scene.patched(json!({"metadata": {"annotations": {"argocd.argoproj.io/tracking-id": "--all:x"}}}));
    let saved = scene.objects().to_string().replace("\"name\":\"web\"", &format!("\"name\":{}", json!(name)));
    let saved = saved.replace("\"web-", &format!("\"{name}-"));
    let out = run(&saved, "-n shop").out;
    assert!(!out.contains('\u{1b}') && !out.contains("--all"), "{out}");
    let commands: Vec<&str> = out.lines().filter_map(|line| line.trim_start().strip_prefix("kubectl ")).collect();
    let [command] = commands[..] else { panic!("{out}") };
    let words = Command::new("sh").args(["-c", &format!("printf '%s\\n' {command}")]).output().unwrap().stdout;
    assert_eq!(String::from_utf8(words).unwrap().lines().nth(3), Some(&*format!("deployment/{name}")));
}

#[test]
fn a_note_does_nothing_in_a_shell_that_has_no_comments() {
    let owners =
        json!([{"kind": "Model", "name": "a; echo one $(echo two >&2) `echo three >&2` '", "controller": true}]);
    let out = Scene::stuck().patched(json!({"metadata": {"ownerReferences": owners}})).run("-n shop web").out;
    let note = out.lines().find_map(|line| line.strip_prefix("  # The operator")).unwrap();
    let output = Command::new("sh").args(["-c", &format!(": {note}")]).output().unwrap();
    assert!(output.status.success() && output.stdout.is_empty() && output.stderr.is_empty(), "{note}: {output:?}");
}

/// The paths of all values in `value`.
fn pointers(value: &Value, at: String, found: &mut Vec<String>) {
    for (key, member) in value.as_object().into_iter().flatten() {
        pointers(member, format!("{at}/{}", key.replace('/', "~1")), found);
    }
    for (index, item) in value.as_array().into_iter().flatten().enumerate() {
        pointers(item, format!("{at}/{index}"), found);
    }
    found.push(at);
}

#[test]
fn no_value_in_the_wrong_place_is_a_crash() {
    let (objects, mut all) = (Scene::stuck().objects(), Vec::new());
    pointers(&objects, String::new(), &mut all);
    let (mut rng, mut codes) = (fastrand::Rng::with_seed(1), [0; 3]);
    let odd = [Value::Null, json!(-1), json!(i32::MAX), json!(i64::MAX), json!(""), json!([]), json!({}), json!([[7]])];
    for _ in 0..300 {
        let (mut objects, at) = (objects.clone(), rng.choice(&all).unwrap());
        *objects.pointer_mut(at).unwrap() = rng.choice(&odd).unwrap().clone();
        let run = run(&objects.to_string(), "-A");
        assert!(run.code < 3, "{at}: {}", run.errors);
        codes[run.code as usize] += 1;
    }
    assert!(codes.iter().all(|count| *count > 0), "{codes:?}");
}
