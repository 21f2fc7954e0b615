//! The source can be read from the bottom up.

use std::{fs, path::Path};

use harness::project;

const CORE: &str = "finding pattern json api known predicates settings workload history capacity cluster facts rules \
                    planner analysis";
const DIAGNOSIS: &str = "duration objects messages cluster rollout cause diagnosis question faults room webhook diagnose \
                         revision";
const COMMAND: &str = "terminal shell source edit analysis output arguments commands";

/// The first name of each path that starts with `root`, such as `a` and `c` of `root{a::{b}, c}`.
fn used(source: &str, root: &str) -> Vec<String> {
    let mut names = Vec::new();
    for rest in source.split(root).skip(1) {
        let (mut depth, mut at_start) = (0, true);
        for piece in rest.split_inclusive(|it: char| !it.is_alphanumeric() && it != '_') {
            let word = piece.trim_end_matches(|it: char| !it.is_alphanumeric() && it != '_');
            names.extend((at_start && !word.is_empty()).then(|| word.to_owned()));
            depth += i32::from(piece.ends_with('{')) - i32::from(piece.ends_with('}'));
            at_start = depth == 1 && (piece.ends_with(['{', ',']) || (at_start && word.is_empty()));
            if depth <= 0 {
                break;
            }
        }
    }
    names
}

/// All of a module: its file, or the files in and under its folder.
pub fn source(module: &Path) -> String {
    match fs::read_dir(module) {
        Ok(entries) => entries.map(|entry| source(&entry.unwrap().path())).collect(),
        Err(_) => project::read(&module.with_extension("rs")).unwrap(),
    }
}

/// `order` has every module of `folder`, and none names a later one after any of `roots`.
fn assert_in_order(folder: &str, order: &[&str], roots: &[&str]) {
    let folder = project::path(folder);
    assert_eq!(fs::read_dir(&folder).unwrap().count(), order.len() + 1, "a module of {folder:?} has no place");
    for (at, name) in order.iter().enumerate() {
        let source = source(&folder.join(name));
        let used = roots.iter().flat_map(|root| used(&source, root));
        let later: Vec<_> = used.filter(|it| order[at + 1..].contains(&&**it)).collect();
        assert!(later.is_empty(), "{name} uses {later:?}");
    }
}

#[test]
fn each_layer_uses_only_those_before_it() {
    assert_eq!(used("use crate::{a::{b, c}, d};\ncrate::e::f(g, h)", "crate::"), ["a", "d", "e"]);
    for (folder, order) in [("core/src", CORE), ("diagnosis/src", DIAGNOSIS), ("cli/src", COMMAND)] {
        assert_in_order(folder, &Vec::from_iter(order.split(' ')), &["crate::"]);
    }
}

#[test]
fn so_does_each_module_of_the_arithmetic_and_of_the_rules() {
    for layer in ["capacity", "rules"] {
        let index = crate::text(&format!("core/src/{layer}/mod.rs"));
        let order: Vec<&str> = index.lines().filter_map(|line| line.split_once("mod ")?.1.strip_suffix(';')).collect();
        assert_in_order(&format!("core/src/{layer}"), &order, &["super::", &format!("{layer}::")]);
    }
}
