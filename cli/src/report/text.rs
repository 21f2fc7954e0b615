//! The report for people.

use std::io::{self, Write};

use anstyle::{AnsiColor, Style};
use rollout_guard::offline::{Forecast, Outcome};

use super::{Entry, Report, Summary, sentence};
use crate::terminal::{counted, plain};

const BOLD: Style = Style::new().bold();
const GOOD: Style = AnsiColor::Green.on_default();
const FAIR: Style = AnsiColor::Yellow.on_default();
const BAD: Style = AnsiColor::Red.on_default().bold();

pub fn write(report: &Report, out: &mut impl Write) -> io::Result<()> {
    let coloured = anstream::AutoStream::choice(&io::stdout()) != anstream::ColorChoice::Never;
    let paint = |style: Style, text: &str| if coloured { format!("{style}{text}{style:#}") } else { text.into() };
    for entry in &report.entries {
        write_entry(entry, &paint, out)?;
    }
    let Summary { deployments, stuck, losing_pods, unknown, changed, rejected, errors } = report.summary();
    let checked = paint(BOLD, &counted(deployments, "Deployment"));
    writeln!(out, "{checked}. Next rollout: {stuck} stuck, {losing_pods} losing Ready pods, {unknown} unknown.")?;
    writeln!(out, "The policy would change {changed} and reject {rejected}.")?;
    if report.unknown.contains(&"Node") {
        writeln!(out, "Room on nodes was not checked: give --cluster or --live.")?;
    } else if report.unknown.contains(&"Pod") {
        writeln!(out, "The cluster's pods are not known, so nodes were taken to be empty.")?;
    }
    if errors > 0 {
        writeln!(out, "{}", paint(BAD, &format!("{} in the input; see standard error.", counted(errors, "error"))))?;
    }
    Ok(())
}

fn write_entry(entry: &Entry, paint: &impl Fn(Style, &str) -> String, out: &mut impl Write) -> io::Result<()> {
    let place =
        entry.deployment.place.as_ref().map(|it| format!("{}:{}  ", plain(&it.file), it.line)).unwrap_or_default();
    writeln!(out, "{place}{}", paint(BOLD, &plain(&entry.deployment.to_string())))?;
    let (style, word, rest) = match &entry.forecast {
        Forecast::Finishes { fewest_ready, replicas } if fewest_ready == replicas => {
            (GOOD, "finishes", format!(", with {replicas} of {replicas} pods Ready throughout"))
        }
        Forecast::Finishes { fewest_ready, replicas } => {
            (FAIR, "finishes", format!(", but drops to {fewest_ready} of {replicas} pods Ready"))
        }
        Forecast::Stuck(why) => (BAD, "stuck", format!(": {why}")),
        Forecast::Unknown(why) => (FAIR, "unknown", format!(": {why}")),
    };
    writeln!(out, "  next rollout  {}{rest}", paint(style, word))?;
    for finding in &entry.findings {
        let label = match finding.outcome {
            Outcome::Changed => paint(FAIR, "would change"),
            Outcome::Rejected => paint(BAD, "would reject"),
            Outcome::Warned => "would warn  ".into(),
        };
        writeln!(out, "  {label}  [{}] {}", finding.code, sentence(finding))?;
    }
    writeln!(out)
}
