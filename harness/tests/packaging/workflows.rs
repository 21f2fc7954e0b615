//! The GitHub workflows and actions. actionlint checks their syntax.

use std::{fs, path::PathBuf};

use harness::project;

fn files() -> Vec<PathBuf> {
    let entries = |folder: &str| fs::read_dir(project::path(folder)).unwrap().map(|entry| entry.unwrap().path());
    let actions = entries(".github/actions").map(|folder| folder.join("action.yml"));
    entries(".github/workflows").chain(actions).chain([project::path("action.yml")]).collect()
}

#[test]
fn each_action_of_another_repository_is_pinned_by_its_commit_and_names_its_version() {
    let texts = Vec::from_iter(files().iter().map(|file| project::read(file).unwrap()));
    let used = texts.iter().flat_map(|text| text.lines()).filter_map(|line| Some(line.split_once("uses: ")?.1));
    let foreign = Vec::from_iter(used.filter(|action| !action.starts_with("./")));
    assert!(!foreign.is_empty());
    for action in foreign {
        let pin = action.split_once('@').and_then(|(_, pin)| pin.split_once(" # v"));
        let is_commit = |text: &str| text.len() == 40 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
        assert!(pin.is_some_and(|(commit, _)| is_commit(commit)), "{action}");
    }
}

#[test]
fn no_job_asks_for_a_runner_that_github_is_retiring() {
    for file in files() {
        assert!(!project::read(&file).unwrap().contains("ubuntu-22.04"), "{}", file.display());
    }
}
