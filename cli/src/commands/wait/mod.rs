//! `rollout-guard wait`.

mod targets;

use std::{
    collections::BTreeSet,
    io::Write,
    sync::mpsc::{self, Receiver},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context as _, Result};
use k8s_openapi::api::apps::v1::Deployment;
use rollout_guard_core::DEPLOYMENT;
use rollout_guard_diagnosis::{FaultKind, Rollout, container_fault, objects::ObjectExt};

use super::Status;
use crate::{
    analysis::{
        explain::{Context, releases},
        wait::{
            Target,
            report::{Outcome, Report},
        },
    },
    arguments::{PlainFormat, Wait},
    output::{self, progress::Progress},
    source::{
        connection::Connection, live::Live, policy::Policy, rollouts::Source,
        watch::Change,
    },
    terminal,
};

/// The pods are looked at this often, or less in a cluster that takes long to read.
const PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// How long the API server may be away.
const OUTAGE: Duration = Duration::from_secs(120);
/// A terminal is redrawn this often.
const TICK: Duration = Duration::from_millis(250);
const LOG_LINES: i64 = 20;

struct Waiter {
    live: Live,
    policy: Policy,
    connection: Connection,
    targets: Vec<Target>,
    start: Instant,
    /// What the last look could not read.
    unseen: BTreeSet<String>,
}

pub fn run(arguments: &Wait) -> Result<Status> {
    let (start, connection) = (Instant::now(), arguments.kubeconfig.connection());
    let live = Live::connect(&connection)?.quiet();
    let targets = targets::find(arguments, &live)?.into_iter().map(Target::new).collect();
    let policy =
        Policy::load(Some(&live).filter(|_| arguments.diagnosing.installed), arguments.diagnosing.settings.as_deref())?;
    let mut waiter = Waiter { live, policy, connection, targets, start, unseen: BTreeSet::new() };
    waiter.wait(Some(arguments.timeout).filter(|it| !it.is_zero()))?;
    let report = Report {
        version: 1,
        outcome: waiter.outcome(),
        seconds: start.elapsed().as_secs(),
        deployments: waiter.targets.into_iter().map(|it| it.waited).collect(),
        settings: waiter.policy.0.origin,
        unseen: Vec::from_iter(waiter.unseen),
    };
    terminal::print(|out| match arguments.diagnosing.format {
        PlainFormat::Text => output::explanation::write_wait(&report, out),
        PlainFormat::Json => writeln!(out, "{}", serde_json::to_string_pretty(&report)?),
    })?;
    Ok(if report.outcome == Outcome::Finished { Status::Clean } else { Status::Findings })
}

impl Waiter {
    fn outcome(&self) -> Outcome {
        self.targets.iter().map(|it| it.waited.outcome).max().unwrap_or(Outcome::Finished)
    }

    fn namespaces(&self) -> BTreeSet<String> {
        self.targets.iter().filter(|it| it.is_open()).map(|it| it.waited.namespace.clone()).collect()
    }

    /// The watches show each step as it happens. Nothing rests on them, as every look reads all anew.
    fn wait(&mut self, timeout: Option<Duration>) -> Result<()> {
        let (changes, progress) = (self.watch(), Progress::new(self.targets.len()));
        let (mut next, mut away, mut told) = (Instant::now(), None, vec![0; self.targets.len()]);
        let is_over = |this: &Self| timeout.is_some_and(|it| this.start.elapsed() >= it);
        loop {
            for (index, it) in self.targets.iter().enumerate() {
                if std::mem::replace(&mut told[index], it.waited.replacements) < it.waited.replacements {
                    let (namespace, name) = (&it.waited.namespace, &it.waited.name);
                    progress.note(
                        &format!("{namespace}/{name}: a newer revision has replaced it; waiting for that"),
                        self.start.elapsed(),
                    );
                }
                progress.show(index, &it.progress(), self.start.elapsed());
            }
            if self.outcome() != Outcome::Unfinished {
                return Ok(());
            } else if is_over(self) {
                return self.look(true).map(drop).context("the time is up");
            } else if let Ok(deployment) =
                changes.recv_timeout(next.saturating_duration_since(Instant::now()).min(TICK))
            {
                let elapsed = self.start.elapsed();
                if let Some(target) = self.targets.iter_mut().find(|it| it.is(&deployment)) {
                    target.observe(deployment, elapsed);
                }
            } else if Instant::now() >= next {
                let began = Instant::now();
                next = match self.look(false) {
                    Ok(pause) => {
                        away = None;
                        Instant::now() + pause.max(began.elapsed() * 2)
                    }
                    Err(error) if away.is_some_and(|since: Instant| since.elapsed() > OUTAGE) => return Err(error),
                    Err(error) => {
                        away.is_none()
                            .then(|| progress.note(&format!("will try again: {error:#}"), self.start.elapsed()));
                        away.get_or_insert(began);
                        Instant::now() + PAUSE
                    }
                };
            }
        }
    }

    fn watch(&self) -> Receiver<Deployment> {
        let (sender, changes) = mpsc::channel();
        for place in self.namespaces() {
            let names = self.targets.iter().filter(|it| it.waited.namespace == place).map(|it| it.waited.name.clone());
            let (names, live, sender) = (BTreeSet::from_iter(names), self.live.clone(), sender.clone());
            let fields = names.first().filter(|_| names.len() == 1).map(|it| format!("metadata.name={it}"));
            thread::spawn(move || {
                live.follow(DEPLOYMENT, Some(&place), fields.as_deref(), &mut |change| match change {
                    Change::Applied(object) if names.contains(&object.name) => {
                        // The next look reports a Deployment that cannot be read.
                        let _ = serde_json::from_str(object.json.get()).map(|deployment| sender.send(deployment));
                    }
                    _ => {}
                });
            });
        }
        changes
    }

    /// Judges each rollout that is under way, and explains them if that ends the wait. Gives the pause before the next.
    fn look(&mut self, is_last: bool) -> Result<Duration> {
        let (mut seen, mut pause) = (Vec::new(), PAUSE);
        for place in self.namespaces() {
            let mut open = Vec::new();
            for target in self.targets.iter_mut().filter(|it| it.is_open() && it.waited.namespace == place) {
                match self.live.get_typed::<Deployment>(DEPLOYMENT, Some(&place), &target.waited.name)? {
                    None => target.waited.outcome = Outcome::Deleted,
                    Some(deployment) => {
                        target.observe(deployment.clone(), self.start.elapsed());
                        open.extend(target.is_open().then_some(deployment));
                    }
                }
            }
            let source = Source::of_live(self.live.clone(), Some(place));
            let rollouts = source.rollouts(open)?;
            // Each look at a lack of room reads the whole cluster.
            let standstill = |it: &Rollout| Some(it.clock.now - it.last_progress().filter(|_| it.may_lack_room())?);
            let standstill = rollouts.iter().map(|it| standstill(it).unwrap_or(0)).min().unwrap_or(0);
            pause = pause
                .max(Duration::from_secs(standstill.max(0).unsigned_abs()).min(self.start.elapsed()) / 20)
                .min(LONGEST_PAUSE);
            seen.push((source, rollouts));
        }
        let Self { targets, policy, connection, .. } = self;
        let mut judged = Ok(());
        for (source, rollouts) in &seen {
            for rollout in rollouts {
                let Some(target) = targets.iter_mut().find(|it| it.is(&rollout.deployment)) else { continue };
                judged = judged.and(target.judge(rollout, Context { source, policy, connection }));
            }
        }
        let is_end = is_last || self.outcome() > Outcome::Unfinished;
        // A verdict stands, whatever fails after it.
        let explained =
            seen.iter().filter(|_| is_end).try_for_each(|(source, rollouts)| self.explain(source, rollouts));
        self.unseen = seen.iter().flat_map(|(source, _)| source.unseen()).collect();
        match judged.and(explained) {
            Err(error) if is_end => terminal::say(&format!("warning: {error:#}")),
            result => result?,
        }
        Ok(pause)
    }

    fn explain(&mut self, source: &Source, rollouts: &[Rollout]) -> Result<()> {
        let context = Context { source, policy: &self.policy, connection: &self.connection };
        for (rollout, explanation) in rollouts.iter().zip(releases::explain_all(rollouts, context)?) {
            let Some(Target { waited, .. }) = self.targets.iter_mut().find(|it| it.is(&rollout.deployment)) else {
                continue;
            };
            let crash = rollout.new_pods.iter().find_map(|pod| {
                let fault = container_fault(pod).filter(|fault| matches!(fault.kind, FaultKind::CrashLoop(_)))?;
                Some((pod, fault.container?))
            });
            if let Some((pod, container)) = crash {
                match self.live.log(pod, &container, LOG_LINES) {
                    Ok(log) => waited.log = log.lines().map(String::from).collect(),
                    Err(cause) => source.note_unseen(&format!("the log of pod {} ({cause:#})", pod.name())),
                }
            }
            waited.explanation = Some(explanation);
        }
        Ok(())
    }
}
