//! Types the commands of `docs/tutorial.md` into `make playground`, and holds their output to what the page shows.
//!
//! An `sh` block holds commands, and a `text` block after it holds lines of their output, with `…` for what varies.
//! The commands must succeed, unless the page shows a line that starts with `error:`.

#![cfg(target_os = "linux")]

use std::{
    fs,
    process::{Command, Stdio},
};

use harness::project;

/// It ends the output of each step, and the step's exit code follows it.
const END: &str = "END OF STEP ";

struct Step<'a> {
    commands: &'a str,
    shown: Vec<&'a str>,
}

#[test]
fn each_command_of_the_tutorial_prints_what_the_page_shows() {
    let page = project::read(&project::path("docs/tutorial.md")).unwrap();
    let steps = steps(&page);
    let (start, steps) = steps.split_first().unwrap();
    assert_eq!(start.commands, "make playground\n");

    let typed = |step: &Step| format!("(\nset -e\n{}) </dev/null 2>&1\necho \"{END}$?\"\n", step.commands);
    let script = tempfile::NamedTempFile::new().unwrap();
    fs::write(&script, format!("echo {END}0\n{}", steps.iter().map(typed).collect::<String>())).unwrap();
    let mut make = Command::new("make");
    make.args(["playground", "--old-file=programs", "--old-file=annotated-policy.wasm", "--no-print-directory"]);
    make.current_dir(project::path("")).stdin(script.reopen().unwrap()).stderr(Stdio::inherit());
    let output = make.output().unwrap();
    let transcript = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.success(), "the playground failed:\n{transcript}");

    let mut rest = transcript.as_str();
    for step in [start].into_iter().chain(steps) {
        let (printed, ending) = rest.split_once(END).unwrap_or_else(|| panic!("the shell ended early:\n{rest}"));
        let (code, later) = ending.split_once('\n').unwrap();
        rest = later;
        let shows_error = step.shown.iter().any(|line| line.starts_with("error:"));
        assert_eq!(code != "0", shows_error, "the exit code is {code} for:\n{}\n{printed}", step.commands);
        let mut lines = printed.lines();
        for shown in &step.shown {
            assert!(lines.any(|line| fits(shown, line)), "`{shown}` is missing for:\n{}\n{printed}", step.commands);
        }
    }
}

#[test]
fn a_line_of_the_page_fits_only_a_whole_line_of_output() {
    assert!(fits("0 of … requests failed", "0 of 900 requests failed"));
    assert!(!fits("0 of … requests failed", "10 of 900 requests failed"));
    assert!(fits("web-…  1/1  …", "web-abc 1/1   Running"));
    assert!(!fits("web-…  1/1  …", "web-abc 0/1   Pending"));
    assert!(!fits("Recreate", "Recreate or not"));
}

fn steps(page: &str) -> Vec<Step<'_>> {
    let mut steps: Vec<Step> = Vec::new();
    for block in page.split("```").skip(1).step_by(2) {
        match block.split_once('\n').unwrap() {
            ("sh", commands) => steps.push(Step { commands, shown: Vec::new() }),
            ("text", output) => steps.last_mut().unwrap().shown.extend(output.lines().filter(|line| !line.is_empty())),
            (language, _) => panic!("nothing checks a block of `{language}`"),
        }
    }
    steps
}

/// The widths of columns vary, so any run of spaces fits any other.
fn fits(shown: &str, printed: &str) -> bool {
    let [shown, printed] = [shown, printed].map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "));
    let parts: Vec<&str> = shown.split('…').collect();
    let [first, middle @ .., last] = &parts[..] else { return shown == printed };
    let after_first = printed.strip_prefix(first);
    let after_middle = middle.iter().fold(after_first, |rest, part| Some(rest?.split_once(part)?.1));
    after_middle.is_some_and(|rest| rest.ends_with(last))
}
