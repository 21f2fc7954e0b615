//! Helm charts.

use std::{
    collections::HashMap,
    path::{Component, Path, PathBuf},
    sync::LazyLock,
};

use serde_json::Value;

use super::render;
use crate::source::input::{Contents, Deployment, Listed, Location, Source, short_path, walk};

const CHART: &str = "Chart.yaml";
const OWN_FOLDERS: [&str; 4] = ["templates", "charts", "crds", "ci"];
/// How far under the working folder a chart is looked for, when only its name is known.
const SEARCH_LEVELS: usize = 8;
/// Helm's limit.
const LONGEST_RELEASE: usize = 53;

fn is_chart(folder: &Path) -> bool {
    folder.join(CHART).is_file()
}

pub fn is_in_chart(file: &Path) -> bool {
    file.ancestors().skip(1).any(is_chart)
}

/// The chart of which `file`, if it was found in a folder, is a part that only Helm reads.
pub fn owner(file: &Listed) -> Option<&Path> {
    let has_it = |chart: &&Path| {
        let mut names = file.real.strip_prefix(chart).into_iter().flatten().filter_map(|name| name.to_str());
        let is_own = match (names.next(), names.next()) {
            (Some(name), None) => name == CHART || name.contains("values"),
            (folder, _) => folder.is_some_and(|folder| OWN_FOLDERS.contains(&folder)),
        };
        is_own && is_chart(chart)
    };
    let mut charts = file.real.ancestors().skip(1).filter(has_it);
    let Some(named) = &file.found_in else { return charts.next().filter(|_| file.real.ends_with(CHART)) };
    // A subchart is rendered with its parent, unless only the subchart was asked for.
    charts.reduce(|inner, outer| if outer.starts_with(named) { outer } else { inner })
}

fn description(chart: &Path) -> Value {
    let objects = Source::read(&chart.join(CHART)).and_then(|source| source.objects());
    objects.into_iter().flatten().next().unwrap_or_default()
}

/// With its own values, as a release named after it.
pub fn render(chart: &Path, namespace: &str, arguments: &[String]) -> Contents {
    let description = description(chart);
    if description["type"] == "library" {
        return Contents::default();
    }
    let name = description["name"].as_str().unwrap_or_default().to_ascii_lowercase();
    let name: String =
        name.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '-' }).take(LONGEST_RELEASE).collect();
    let release = Some(name.trim_matches('-')).filter(|name| !name.is_empty()).unwrap_or("release");
    let printed = render::helm(short_path(chart), release, namespace, arguments);
    render::contents(printed, &chart.join(CHART), namespace, &|source, found| trace(source, Some(chart), found))
}

/// Follows the `# Source:` line above each Deployment into `chart`, or into the chart of that name under here.
pub fn trace(source: &Source, chart: Option<&Path>, deployments: &mut [Deployment]) {
    let mut known: HashMap<&str, Option<Location>> = HashMap::new();
    for place in deployments.iter_mut().filter_map(|it| it.place.as_mut()).filter(|it| !it.document.is_json) {
        let lines = source.text[place.document.range.clone()].lines().map(str::trim);
        let mut heading = lines.take_while(|line| line.is_empty() || line.starts_with(['#', '-']));
        let Some(written) = heading.find_map(|line| line.strip_prefix("# Source: ")) else { continue };
        place.source.clone_from(known.entry(written).or_insert_with(|| {
            // Even a path that is not here says more than "standard input" does.
            let as_written = || source.path.is_none().then(|| Location { file: written.into(), line: 1 });
            template(written.as_ref(), chart).or_else(|| as_written().filter(|_| chart.is_none()))
        }));
    }
}

/// `written` starts with the chart's name, which need not be that of its folder.
fn template(written: &Path, chart: Option<&Path>) -> Option<Location> {
    static CHARTS: LazyLock<Vec<(Value, PathBuf)>> = LazyLock::new(|| {
        let files = walk(".".as_ref(), SEARCH_LEVELS, &|_| true).flatten().filter(|it| it.file_name() == CHART);
        let folders = files.filter_map(|file| Some(file.path().parent()?.to_owned()));
        folders.map(|folder| (description(&folder)["name"].clone(), folder)).collect()
    });
    written.components().all(|it| matches!(it, Component::Normal(_))).then_some(())?;
    let mut names = written.iter();
    let (name, rest) = (names.next()?.to_str()?, names.as_path());
    let charts = chart.map_or_else(
        || CHARTS.iter().filter(|(known, _)| known == name).map(|(_, folder)| &**folder).collect(),
        |chart| vec![chart],
    );
    let files: Vec<_> = charts.iter().map(|chart| chart.join(rest)).filter(|file| file.is_file()).collect();
    let [file] = &files[..] else { return None };
    let is_kind = |line: &str| line.trim_start().starts_with("kind:") && line.contains("Deployment");
    let line = Source::read(file).ok().and_then(|source| source.text.lines().position(is_kind));
    let file = short_path(file.strip_prefix(".").unwrap_or(file));
    Some(Location { file: file.display().to_string(), line: line.unwrap_or(0) + 1 })
}
