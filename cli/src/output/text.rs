//! The report for people.

use std::{
    cmp::Reverse,
    io::{self, Write},
};

use anstyle::{AnsiColor, Style};
use rollout_guard_core::{Code, Forecast, Loss, Outcome};

use crate::{
    analysis::{entry::Entry, report::Report, severity::Severity, wording::sentence},
    terminal::plain,
};

const BOLD: Style = Style::new().bold();
const GOOD: Style = AnsiColor::Green.on_default();
const FAIR: Style = AnsiColor::Yellow.on_default();
const BAD: Style = AnsiColor::Red.on_default().bold();

type Paint<'p> = &'p dyn Fn(Style, &str) -> String;

pub fn write(report: &Report, out: &mut impl Write) -> io::Result<()> {
    let coloured = anstream::AutoStream::choice(&io::stdout()) != anstream::ColorChoice::Never;
    let paint = |style: Style, text: &str| if coloured { format!("{style}{text}{style:#}") } else { text.into() };
    for entry in report.listed() {
        write_entry(report, entry, &paint, out)?;
    }
    for (index, line) in report.conclusion().iter().enumerate() {
        writeln!(out, "{}", if index == 0 { paint(BOLD, line) } else { line.clone() })?;
    }
    Ok(())
}

fn write_entry(report: &Report, entry: &Entry, paint: Paint, out: &mut impl Write) -> io::Result<()> {
    let deployment = entry.deployment;
    let place = deployment.location().map(|it| format!("{it}  ")).unwrap_or_default();
    let via = deployment.rendered_from().map(|it| format!("  (rendered from {it})")).unwrap_or_default();
    writeln!(out, "{}{}{}", plain(&place), paint(BOLD, &plain(&deployment.to_string())), plain(&via))?;
    let grade = |severity: Severity| {
        let style = match severity {
            Severity::Critical | Severity::High => BAD,
            Severity::Medium | Severity::Low => FAIR,
            Severity::Info => GOOD,
        };
        paint(style, &format!("{:8}", severity.name()))
    };
    let forecast = match &entry.forecast {
        Forecast::Finishes { fewest_ready, replicas } if fewest_ready == replicas => {
            format!("finishes, with {replicas} of {replicas} pods Ready throughout")
        }
        Forecast::Finishes { fewest_ready, replicas } => {
            let why = match entry.loss {
                Some(Loss::Chosen)
                    if entry.issues.iter().any(|issue| issue.code() == Code::OnlyPodStopsFirst.name()) =>
                {
                    ""
                }
                Some(Loss::Chosen) => ", as its author chose",
                Some(Loss::Needed) => ", which it may need to",
                Some(Loss::Policy) => ", under the strategy that rollout-guard set",
                Some(Loss::Unasked) | None => "",
            };
            format!("finishes, but drops to {fewest_ready} of {replicas} pods Ready{why}")
        }
        Forecast::Stuck(why) => format!("stuck: {why}"),
        Forecast::Unknown(why) => format!("unknown: {why}"),
    };
    if !entry.issues.iter().any(|issue| issue.finding().is_none() && issue.suppressed.is_some()) {
        writeln!(
            out,
            "  {}  next rollout  {}",
            grade(Severity::of_forecast(&entry.forecast, entry.loss)),
            plain(&forecast)
        )?;
    }
    let mut findings: Vec<_> = report.shown(entry).filter_map(|it| Some((it.severity, it.finding()?))).collect();
    findings.sort_by_key(|(severity, _)| Reverse(*severity));
    for (severity, finding) in findings {
        let label = match finding.outcome {
            Outcome::Changed => "would change",
            Outcome::Rejected => "would reject",
            Outcome::Warned => "would warn  ",
            Outcome::Advised => "advice      ",
        };
        writeln!(out, "  {}  {label}  [{}] {}", grade(severity), finding.code.name(), plain(&sentence(finding)))?;
    }
    writeln!(out)
}
