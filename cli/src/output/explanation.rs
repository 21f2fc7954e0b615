//! The explanation for people.

use std::{
    collections::BTreeSet,
    io::{self, Write},
};

use anstyle::{AnsiColor, Style};

use rollout_guard_core::counted;
use rollout_guard_diagnosis::{PodCounts, duration};

use crate::{
    analysis::{
        explain::explanation::{Explanation, Node, Report, State, Way},
        wait::report::{self as wait, Outcome, Waited},
    },
    shell::comment,
    terminal::plain,
};

const BOLD: Style = Style::new().bold();

pub fn write(report: &Report, out: &mut impl Write) -> io::Result<()> {
    let mut page = Page::new();
    report.deployments.iter().for_each(|it| page.explanation(it, &[]));
    if let Some(finished) = report.finished {
        let count = |state| report.deployments.iter().filter(|it| it.state == state).count();
        let (stuck, progressing) = (count(State::Stuck), count(State::Progressing));
        let all = counted(report.deployments.len() + finished, "Deployment");
        page.line(0, &format!("{all}: {stuck} stuck, {progressing} progressing, {finished} finished."));
        page.line(0, "Only Deployments were looked at: no StatefulSet, DaemonSet or Job.");
    }
    page.line(0, &format!("Settings: {}.", report.settings));
    page.end(&report.unseen, out)
}

/// The verdicts come last, where a pipeline's log is read.
pub fn write_wait(report: &wait::Report, out: &mut impl Write) -> io::Result<()> {
    let mut page = Page::new();
    let explained = report.deployments.iter().filter(|it| it.outcome == report.outcome);
    explained
        .filter_map(|it| Some((it.explanation.as_ref()?, &it.log)))
        .for_each(|(it, log)| page.explanation(it, log));
    for Waited { namespace, name, outcome, seconds, replicas, fewest_ready, replacements, explanation, .. } in
        &report.deployments
    {
        let time = duration(seconds.cast_signed());
        let cause = explanation.as_ref().and_then(|it| it.cause.as_ref());
        let cause = cause.map(|it| format!(": {} [{}]", it.summary, it.code.name())).unwrap_or_default();
        let verdict = match outcome {
            Outcome::Finished => {
                format!("finished in {time}, with no fewer than {fewest_ready} of {replicas} pods Ready")
            }
            Outcome::Failed if explanation.as_ref().is_some_and(|explanation| explanation.state != State::Stuck) => {
                format!("has passed its progress deadline{cause}")
            }
            Outcome::Failed => format!("will not finish{cause}"),
            Outcome::Deleted => "was deleted".into(),
            Outcome::Unfinished if report.outcome == Outcome::Unfinished => format!("timed out after {time}{cause}"),
            Outcome::Unfinished => format!("had not finished yet{cause}"),
        };
        let newer = if *replacements > 0 { " That is a newer revision than at the start." } else { "" };
        page.line(0, &format!("{namespace}/{name} {verdict}.{newer}"));
    }
    page.end(&report.unseen, out)
}

struct Page {
    lines: Vec<String>,
    coloured: bool,
    /// Those whose plan has been shown.
    releases: BTreeSet<String>,
}

impl Page {
    fn new() -> Self {
        let coloured = anstream::AutoStream::choice(&io::stdout()) != anstream::ColorChoice::Never;
        Self { lines: Vec::new(), coloured, releases: BTreeSet::new() }
    }

    fn end(mut self, unseen: &[String], out: &mut impl Write) -> io::Result<()> {
        if !unseen.is_empty() {
            self.line(0, &format!("Could not see: {}.", unseen.join(", ")));
        }
        self.lines.iter().try_for_each(|line| writeln!(out, "{line}"))
    }

    fn line(&mut self, indent: usize, text: &str) {
        self.lines.push(format!("{:indent$}{}", "", plain(text)));
    }

    fn paint(&self, style: Style, text: &str) -> String {
        if self.coloured { format!("{style}{}{style:#}", plain(text)) } else { plain(text) }
    }

    /// A paragraph, unless it has nothing in it.
    fn section(&mut self, title: &str, lead: &str, lines: &[String]) {
        if !lead.is_empty() || !lines.is_empty() {
            let heading = format!("{} {}", self.paint(BOLD, &format!("{title}:")), plain(lead));
            self.lines.extend([String::new(), heading.trim_end().into()]);
            lines.iter().for_each(|it| self.line(2, it));
        }
    }

    fn explanation(&mut self, it: &Explanation, log: &[String]) {
        let (colour, state, joint) = match it.state {
            State::Finished => (AnsiColor::Green, "finished", "since"),
            State::Progressing => (AnsiColor::Yellow, "progressing", "last step at"),
            State::Stuck => (AnsiColor::Red, "stuck", "since"),
        };
        let since = it.since.as_ref().zip(it.seconds);
        let since =
            since.map(|(time, seconds)| format!(", {joint} {time} ({})", duration(seconds))).unwrap_or_default();
        let name = self.paint(BOLD, &format!("{}/{}", it.namespace, it.name));
        self.lines.push(format!("{name} is {}{since}", self.paint(colour.on_default().bold(), state)));
        self.line(2, &pods(&it.pods));
        self.line(2, &format!("strategy {}", it.strategy));
        it.managed_by.iter().for_each(|tool| self.line(2, &format!("managed by {tool}")));
        if let Some(cause) = &it.cause {
            self.section(if it.state == State::Stuck { "Cause" } else { "Now" }, &cause.summary, &cause.details);
        }
        self.section(
            "The end of its log",
            "",
            &Vec::from_iter(log.iter().map(|line| format!("| {}", line.replace('\t', " ")))),
        );
        let advice = &it.advice;
        self.section("Nodes", "", &[table(&advice.nodes), advice.other_nodes.clone()].concat());
        self.section("To see more", "", &advice.inspect);
        if let Some(way) = &advice.way_out {
            self.way("Way out", way, &it.pods);
        }
        if let Some(way) = &advice.other_way {
            self.way(if advice.way_out.is_some() { "Or instead" } else { "Way out" }, way, &it.pods);
        }
        self.section("Lasting fix", "", &advice.lasting_fix);
        let afterwards = advice.way_out.iter().chain(&advice.other_way).map(|way| &way.afterwards[..]);
        self.section("Once that is in", "", afterwards.max_by_key(|it| it.len()).unwrap_or_default());
        self.section("The policy", if it.policy.is_empty() { "has no change on record" } else { "" }, &it.policy);
        self.lines.push(String::new());
    }

    fn way(&mut self, title: &str, way: &Way, PodCounts { replicas, ready, .. }: &PodCounts) {
        let cost = match way.fewest_ready {
            Some(fewest) if fewest >= *ready.min(replicas) => "; no Ready pod is lost".into(),
            Some(0) => "; that is an outage until a new pod is Ready".into(),
            Some(fewest) => format!("; at least {fewest} of {replicas} pods stay Ready"),
            None => String::new(),
        };
        if let Some(release) = way.release.as_ref().filter(|it| !self.releases.insert((*it).clone())) {
            return self.section(title, &format!("the one above, for Helm release {release}{cost}"), &[]);
        }
        self.section(title, &format!("{}{cost}", way.summary), &way.commands);
        // As comments, so that the whole paragraph can be pasted.
        let doubt = way.doubt.iter().map(|why| format!("This is not proven to finish: {why}."));
        doubt.chain(way.notes.iter().cloned()).for_each(|note| self.line(2, &comment(&note)));
    }
}

fn pods(&PodCounts { replicas, ready, old, new, old_ready, new_ready }: &PodCounts) -> String {
    let of = |ready: Option<i64>, all: i64| ready.map_or(all.to_string(), |ready| format!("{ready} of {all}"));
    format!("{ready} of {replicas} pods Ready: {} old, {} new", of(old_ready, old), of(new_ready, new))
}

fn table(nodes: &[Node]) -> Vec<String> {
    let or = |parts: Vec<String>, none: &str| plain(&if parts.is_empty() { none.into() } else { parts.join(", ") });
    let row = |it: &Node| {
        let pods = [(it.old_pods, "old"), (it.new_pods, "new")].into_iter().filter(|(count, _)| *count > 0);
        [
            plain(&it.name),
            or(it.free.iter().map(|(resource, amount)| format!("{amount} {resource}")).collect(), "-"),
            or(pods.map(|(count, age)| format!("{count} {age}")).collect(), "-"),
            or(it.obstacles.clone(), "nothing known"),
        ]
    };
    let header = nodes.first().map(|_| ["NODE", "FREE", "ITS PODS", "IN THE NEXT POD'S WAY"].map(String::from));
    let rows: Vec<[String; 4]> = header.into_iter().chain(nodes.iter().map(row)).collect();
    // Far past any real name, and within what a format string takes.
    let [a, b, c] = [0, 1, 2].map(|at| rows.iter().map(|row| row[at].chars().count()).max().unwrap_or(0).min(256));
    rows.iter().map(|[name, free, pods, why]| format!("{name:a$}  {free:b$}  {pods:c$}  {why}")).collect()
}
