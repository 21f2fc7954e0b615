//! The policy's source can be read from the bottom up.

use std::fs;

use harness::project;

const LAYERS: [&str; 17] = [
    "finding",
    "pattern",
    "json",
    "api",
    "known",
    "predicates",
    "settings",
    "workload",
    "history",
    "capacity",
    "cluster",
    "facts",
    "rules",
    "planner",
    "admission",
    "offline",
    "guest",
];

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

fn assert_in_order(order: &[&str], root: &str, source: impl Fn(&str) -> String) {
    for (at, name) in order.iter().enumerate() {
        let later: Vec<_> =
            used(&source(name), root).into_iter().filter(|it| order[at + 1..].contains(&&**it)).collect();
        assert!(later.is_empty(), "{name} uses {later:?}");
    }
}

#[test]
fn each_layer_uses_only_those_before_it() {
    assert_eq!(used("use crate::{a::{b, c}, d};\ncrate::e::f(g, h)", "crate::"), ["a", "d", "e"]);
    assert_eq!(fs::read_dir(project::path("src")).unwrap().count(), LAYERS.len() + 1, "a layer has no place");
    assert_in_order(&LAYERS, "crate::", |layer| match fs::read_dir(project::path("src").join(layer)) {
        Ok(files) => files.map(|file| project::read(&file.unwrap().path()).unwrap()).collect(),
        Err(_) => crate::text(&format!("src/{layer}.rs")),
    });
}

#[test]
fn so_does_each_module_of_the_arithmetic_and_of_the_rules() {
    for layer in ["capacity", "rules"] {
        let index = crate::text(&format!("src/{layer}/mod.rs"));
        let order: Vec<&str> = index.lines().filter_map(|line| line.split_once("mod ")?.1.strip_suffix(';')).collect();
        assert!(order.len() > 5, "{order:?}");
        assert_in_order(&order, "super::", |name| crate::text(&format!("src/{layer}/{name}.rs")));
    }
}
