//! `make demo`, against the module.

use std::process::Command;

use harness::project;

/// Without the first line, which says what runs.
fn output_of(program: &str) -> String {
    let output = Command::new(project::sibling(program).unwrap()).output().unwrap();
    assert!(output.status.success(), "{program}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().split_once('\n').unwrap().1.into()
}

#[test]
fn the_demo_shows_each_rule_and_prints_what_the_module_does() {
    let shown = output_of("demo");
    assert_eq!(shown, output_of("demo-module"));
    for words in ["->  Recreate", "->  maxSurge 25%, maxUnavailable 0", "spread    +", "[replicas-exceeded]"] {
        assert!(shown.contains(words), "no {words:?} in {shown}");
    }
    assert!(!shown.contains("lookup-unavailable"), "{shown}");
}
