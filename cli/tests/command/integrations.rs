//! The scripts behind the pre-commit hooks and the GitHub Action. These tests stand in for pre-commit and the runner.

use std::{env, fs, path::Path, process::Command};

use crate::support::*;

const PROGRAM: &str = env!("CARGO_BIN_EXE_rollout-guard");

fn script(folder: &Folder, name: &str) -> Command {
    let mut command = Command::new(Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(name));
    let path = format!("{}:{}", Path::new(PROGRAM).parent().unwrap().display(), env::var("PATH").unwrap());
    command.current_dir(folder.path("")).env("PATH", path);
    command
}

fn hook(folder: &Folder, id: &str, arguments: &[&str]) -> Run {
    let hooks = parse(include_str!("../../../.pre-commit-hooks.yaml"));
    let hook = hooks.as_array().unwrap().iter().find(|hook| hook["id"] == id).unwrap();
    let mut entry = hook["entry"].as_str().unwrap().split(' ');
    script(folder, entry.next().unwrap()).args(entry).args(arguments).output().unwrap().into()
}

/// The last step of the action, with its inputs' defaults but for `inputs`.
fn action(folder: &Folder, inputs: Value) -> Run {
    let action = parse(include_str!("../../../action.yml"));
    let step = action["runs"]["steps"].as_array().unwrap().last().unwrap();
    let mut command = script(folder, "scripts/github-action");
    for (variable, expression) in step["env"].as_object().unwrap() {
        let name = expression.as_str().unwrap().split(' ').find_map(|word| word.strip_prefix("inputs.")).unwrap();
        let default = &action["inputs"].get(name).unwrap()["default"];
        command.env(variable, inputs.get(name).unwrap_or(default).as_str().unwrap_or_default());
    }
    for file in ["GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY"] {
        fs::write(folder.path(file), "").unwrap();
        command.env(file, folder.path(file));
    }
    command.env("PROGRAM", PROGRAM).output().unwrap().into()
}

#[test]
fn a_hook_reads_the_whole_repository_unless_its_arguments_start_with_paths() {
    let folder = folder().with("a/gpu.yaml", GPU).with("b c/web.yaml", WEB);
    let code = |arguments: &[&str]| hook(&folder, "rollout-guard-system", arguments).code;
    assert_eq!([code(&[]), code(&["--cluster", "cluster.yaml"])], [1, 1]);
    assert_eq!(code(&["--cluster=cluster.yaml", "--fail-on=stuck"]), 1);
    assert_eq!(code(&["b c", "--cluster=cluster.yaml", "--fail-on=stuck"]), 0);
    hook(&folder, "rollout-guard-fix-system", &["a", "--cluster=cluster.yaml"]).says("1 file changed");
    hook(&folder, "rollout-guard-fix-system", &["--cluster=cluster.yaml"]).says("1 file changed");
    assert_eq!(code(&[]), 0);
}

#[test]
fn the_action_fails_on_a_stuck_rollout_and_still_writes_its_reports() {
    let folder = folder().with("a b/gpu.yaml", GPU).with("c/web.yaml", WEB).with("d/api.yaml", TOO_MANY);
    let run = action(&folder, json!({"paths": "a b\n c\n", "cluster": "cluster.yaml", "sarif-file": "out/a.sarif"}));
    assert!(run.code == 1 && run.out.contains("2 Deployments. Next rollout: 1 stuck"), "{}{}", run.out, run.errors);
    assert_eq!(folder.text("GITHUB_OUTPUT"), "exit-code=1\n");
    assert!(folder.text("GITHUB_STEP_SUMMARY").contains("### `default/inference` (critical)"));
    assert_eq!(parse(&folder.text("out/a.sarif"))["runs"][0]["results"][0]["ruleId"], "rollout-stuck");

    for (inputs, code) in [
        (json!({"paths": "c"}), 0),
        (json!({"paths": "c", "fail-on": ""}), 1),
        (json!({"paths": "c", "fail-on": "stuck, dip"}), 1),
        (json!({"paths": "c", "fail-on": "dip", "arguments": "--ignore\nrollout-dip"}), 0),
        (json!({"cluster": "cluster.yaml", "exclude": "a ?"}), 1),
        (json!({"cluster": "cluster.yaml", "exclude": "a ?\nd"}), 0),
        (json!({"paths": "", "fail-on": ""}), 2),
        (json!({"render": "yes"}), 2),
        (json!({"settings": "absent.yaml", "sarif-file": "none.sarif"}), 2),
    ] {
        assert_eq!(action(&folder, inputs.clone()).code, code, "{inputs}");
    }
    assert!(!folder.path("none.sarif").exists());
}

#[test]
fn the_actions_summary_stays_within_githubs_limit() {
    let folder = folder().with("web.yaml", format!("---\n{WEB}").repeat(1800));
    assert_eq!(action(&folder, json!({})).code, 0);
    let summary = folder.text("GITHUB_STEP_SUMMARY");
    assert!(summary.len() < 1 << 20 && summary.ends_with("```\n\nThe rest is in the log.\n"), "{}", summary.len());
}

#[test]
fn the_krew_manifest_has_each_platform_that_a_release_builds() {
    let workflow = parse(include_str!("../../../.github/workflows/release.yml"));
    let builds = workflow["jobs"]["command"]["strategy"]["matrix"]["include"].as_array().unwrap();
    let archive = |it: &Value| format!("dist/rollout-guard-v1.0.0-{}.tar.gz", it["name"].as_str().unwrap());
    let folder = builds.iter().fold(folder(), |folder, it| folder.with(&archive(it), ""));
    let run = |tag| {
        Run::from(
            script(&folder, "scripts/krew-manifest").args(["https://example.com/a", tag, "dist"]).output().unwrap(),
        )
    };
    let platforms = parse(&run("v1.0.0").out)["spec"]["platforms"].take();
    let brief =
        |it: &Value| json!([it["selector"]["matchLabels"]["os"], it["selector"]["matchLabels"]["arch"], it["bin"]]);
    assert_eq!(
        platforms.as_array().unwrap().iter().map(brief).collect::<Value>(),
        json!([
            ["linux", "amd64", "rollout-guard"],
            ["linux", "arm64", "rollout-guard"],
            ["darwin", "arm64", "rollout-guard"],
            ["windows", "amd64", "rollout-guard.exe"],
        ])
    );
    assert_eq!(
        platforms[0]["uri"],
        "https://example.com/a/releases/download/v1.0.0/rollout-guard-v1.0.0-linux-amd64.tar.gz"
    );
    assert_eq!(platforms[0]["sha256"], "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855");
    run("v2.0.0").fails_with("no archive");
}
