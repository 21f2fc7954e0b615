//! The manual, against itself and against the code.

use std::{collections::BTreeSet, fs, path::Path, process::Command};

use harness::{
    host::{Fixed, Module, Policy, patched},
    objects::{create_request, node},
    project,
};
use serde_json::{Value, json};

use crate::{file, layers, schema, text};

fn pages() -> Vec<String> {
    let names = fs::read_dir(project::path("docs")).unwrap().map(|entry| entry.unwrap().file_name());
    let in_docs = names.map(|name| format!("docs/{}", name.display())).filter(|page| page.ends_with(".md"));
    in_docs.chain(["README.md".into(), "CHANGELOG.md".into()]).collect()
}

/// The page without its code blocks.
fn prose(page: &str) -> String {
    page.split("```").step_by(2).collect()
}

/// The target of each link and image that stays within the project.
fn links(page: &str) -> Vec<String> {
    let prose = prose(page);
    let targets = prose.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0));
    targets.filter(|target| !target.contains("://")).map(String::from).collect()
}

/// The anchor that GitHub gives each heading.
fn anchors(page: &str) -> Vec<String> {
    let is_kept = |letter: &char| letter.is_alphanumeric() || ['-', '_'].contains(letter);
    let anchor = |line: &str| {
        let words = line.trim_start_matches('#').trim().to_lowercase();
        words.replace(' ', "-").chars().filter(is_kept).collect()
    };
    prose(page).lines().filter(|line| line.starts_with('#')).map(anchor).collect()
}

/// The names in backticks in the first column of the table that has this header, each with its row's second cell.
fn table(page: &str, header: &str) -> Vec<(String, String)> {
    let content = text(page);
    let (_, rest) = content.split_once(header).unwrap_or_else(|| panic!("{page} has no table with {header}"));
    let mut entries = Vec::new();
    for row in rest.lines().skip(2).take_while(|line| line.starts_with('|')) {
        let cells = Vec::from_iter(row.split('|').map(str::trim));
        entries.extend(cells[1].split('`').skip(1).step_by(2).map(|name| (name.into(), cells[2].into())));
    }
    entries
}

fn names_in_table(page: &str, header: &str) -> BTreeSet<String> {
    table(page, header).into_iter().map(|(name, _)| name).collect()
}

/// Each piece of a module's source that stands between two double quotes and holds no space.
fn quoted_words(module: &str) -> BTreeSet<String> {
    let source = layers::source(&project::path(module));
    source.split('"').filter(|piece| !piece.contains(char::is_whitespace)).map(String::from).collect()
}

#[test]
fn links_and_anchors_are_read_as_github_reads_them() {
    let page =
        "# An HPA's `a/b: c`\n[one\ntwo](a.md#b) ![](c.svg) [d](https://example.com)\n```sh\n# [e](f)\n```\n## G";
    assert_eq!(links(page), ["a.md#b", "c.svg"]);
    assert_eq!(anchors(page), ["an-hpas-ab-c", "g"]);
}

#[test]
fn each_link_leads_to_a_file_and_each_anchor_to_a_heading() {
    let mut broken = Vec::new();
    for page in pages() {
        for link in links(&text(&page)) {
            let (name, anchor) = link.split_once('#').unwrap_or((&link, ""));
            let target = if name.is_empty() { project::path(&page) } else { project::path(&page).with_file_name(name) };
            let has_heading = |target: &Path| anchors(&project::read(target).unwrap()).contains(&anchor.into());
            if !target.exists() || !(anchor.is_empty() || has_heading(&target)) {
                broken.push(format!("{page}: {link}"));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn the_readme_links_to_each_page() {
    let links = links(&text("README.md"));
    for page in pages().into_iter().filter(|page| page != "README.md") {
        assert!(links.contains(&page), "{page}");
    }
}

#[test]
fn the_table_of_settings_has_only_real_keys_and_their_defaults() {
    let (places, defaults) = (schema::places(), schema::parse_at(&[], json!({})));
    for (name, default_cell) in table("docs/settings.md", "| Key | Default |") {
        let (path, place) = places.iter().find(|(path, _)| path.join(".") == name).unwrap_or_else(|| panic!("{name}"));
        match default_cell.strip_prefix('`').and_then(|cell| cell.strip_suffix('`')) {
            Some(stated) => {
                let stated = project::documents(stated).unwrap().remove(0);
                assert_eq!(schema::parse_at(path, stated), defaults, "{name}");
            }
            // Only a list may be too long for a cell.
            None => assert!(place.get("default").is_none_or(Value::is_array), "{name} has a default"),
        }
    }
}

#[test]
fn the_page_of_settings_has_each_label_and_annotation_that_the_planner_knows() {
    let mut known = quoted_words("core/src");
    known.retain(|word| word.starts_with("rollout-guard/"));
    let page = text("docs/settings.md");
    for name in &known {
        assert!(page.contains(&format!("`{name}")), "{name} is not on the page");
    }
    let documented = names_in_table("docs/settings.md", "| Annotation | Value |");
    assert!(documented.is_subset(&known), "{documented:?} are not all among {known:?}");
}

#[test]
fn the_table_of_causes_has_each_cause_and_no_other() {
    let source = text("diagnosis/src/cause.rs");
    let named = source.split(" => \"").skip(1).filter_map(|rest| Some(rest.split_once('"')?.0.to_owned()));
    assert_eq!(names_in_table("docs/troubleshooting.md", "| Code | Meaning | Way out |"), named.collect());
}

#[test]
fn the_table_of_chart_values_names_only_values_that_the_chart_has() {
    let values = file("charts/rollout-guard/values.yaml");
    let mut group = String::new();
    for (name, _) in table("docs/install.md", "| Value | Default |") {
        // A name such as `.alerts` is in the same group as the one before it.
        let name = if name.starts_with('.') { format!("{group}{name}") } else { name };
        assert!(values.pointer(&format!("/{}", name.replace('.', "/"))).is_some(), "{name}");
        group = name.split('.').next().unwrap().into();
    }
}

#[test]
fn the_table_of_lookups_has_each_kind() {
    let kinds = BTreeSet::from_iter(rollout_guard_core::KINDS.iter().map(|kind| kind.name.to_owned()));
    assert_eq!(names_in_table("docs/capacity.md", "| Lookup | Shows |"), kinds);
}

#[test]
fn the_module_makes_the_change_that_the_readme_shows() {
    let readme = text("README.md");
    let diff = readme.split("```diff\n").nth(1).unwrap().split("```").next().unwrap();
    let side = |marks: &[char]| -> Value {
        let lines = Vec::from_iter(diff.lines().filter_map(|line| line.strip_prefix(marks)));
        project::documents(&lines.join("\n")).unwrap().remove(0)
    };
    let module = Module::load(&project::module().unwrap()).unwrap();
    let request = create_request(&side(&[' ', '-']));
    let response = Policy::new(&module, json!({}), Fixed(vec![node("a"), node("b")])).admit(&request);
    assert_eq!(patched(&request["object"], &response).unwrap()["spec"], side(&[' ', '+'])["spec"]);
}

#[test]
fn the_chart_of_failed_requests_is_drawn_from_the_measured_table() {
    let drawn = Command::new(project::path("scripts/draw-chart")).output().unwrap();
    assert!(drawn.status.success(), "{}", String::from_utf8_lossy(&drawn.stderr));
    assert_eq!(String::from_utf8(drawn.stdout).unwrap(), text("docs/failed-requests.svg"), "run scripts/draw-chart");
}
