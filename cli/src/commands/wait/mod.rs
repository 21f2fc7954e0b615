//! `rollout-guard wait`.

mod targets;

use std::{
    collections::BTreeSet,
    io::Write,
    sync::mpsc::{self, Receiver},
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;
use k8s_openapi::api::apps::v1::Deployment;
use rollout_guard_core::DEPLOYMENT;
use rollout_guard_diagnosis::{
    FaultKind, Rollout, container_fault,
    objects::{ObjectExt, PodExt},
};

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
    source::{connection::Connection, live::Live, policy::Policy, rollouts::Source},
    terminal,
};

/// The pods are looked at this often, or less in a cluster that takes long to read.
const PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// How long the API server may be away.
const OUTAGE: Duration = Duration::from_secs(120);
/// How long the look that explains a timeout may take.
const LAST_LOOK: Duration = Duration::from_secs(5);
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

/// What one look has read of one namespace.
struct Reading {
    source: Source,
    rollouts: Vec<Rollout>,
}

pub fn run(arguments: &Wait) -> Result<Status> {
    let start = Instant::now();
    let end = start.checked_add(arguments.timeout).filter(|_| !arguments.timeout.is_zero());
    let connection = arguments.kubeconfig.connection();
    let live = Live::connect(&connection)?.quiet().until(end.and_then(|end| end.checked_add(LAST_LOOK)));
    let deployments = targets::find(arguments, &live)?;
    let targets = deployments.into_iter().map(|deployment| Target::new(deployment, arguments.stable_for)).collect();
    let policy =
        Policy::load(Some(&live).filter(|_| arguments.diagnosing.installed), arguments.diagnosing.settings.as_deref())?;
    let mut waiter = Waiter { live, policy, connection, targets, start, unseen: BTreeSet::new() };
    waiter.wait(end)?;
    let report = Report {
        version: 1,
        outcome: waiter.outcome(),
        seconds: start.elapsed().as_secs(),
        deployments: waiter.targets.into_iter().map(|target| target.waited).collect(),
        settings: waiter.policy.origin.clone(),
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
        self.targets.iter().map(|target| target.waited.outcome).max().unwrap_or(Outcome::Finished)
    }

    fn namespaces(&self) -> BTreeSet<String> {
        self.targets.iter().filter(|target| target.is_open()).map(|target| target.waited.namespace.clone()).collect()
    }

    /// The watches show each step as it happens. Nothing rests on them, as every look reads all anew.
    fn wait(&mut self, end: Option<Instant>) -> Result<()> {
        let changes = self.watch();
        let mut progress = Progress::new(self.targets.len());
        let mut told_replacements = vec![0; self.targets.len()];
        let mut next_look = Instant::now();
        let mut failing_since = None;
        loop {
            self.show(&mut progress, &mut told_replacements);
            if self.outcome() != Outcome::Unfinished {
                return Ok(());
            }
            if end.is_some_and(|end| Instant::now() >= end) {
                self.time_out();
                return Ok(());
            }
            if let Ok(deployment) = changes.recv_timeout(next_look.saturating_duration_since(Instant::now()).min(TICK))
            {
                if let Some(target) = self.targets.iter_mut().find(|target| target.is(&deployment)) {
                    target.observe(deployment, self.start.elapsed());
                    next_look = if target.is_overdue() { Instant::now() } else { next_look };
                }
                // The watch's backlog is taken first, unless it keeps the look waiting.
                if Instant::now() < next_look + PAUSE {
                    continue;
                }
            }
            let began = Instant::now();
            if began < next_look || self.outcome() != Outcome::Unfinished {
                continue;
            }
            match self.look(false) {
                Ok(pause) => {
                    failing_since = None;
                    next_look = Instant::now() + pause.max(began.elapsed() * 2);
                }
                Err(error) if failing_since.is_some_and(|since: Instant| since.elapsed() > OUTAGE) => {
                    return Err(error);
                }
                Err(error) => {
                    if failing_since.is_none() {
                        progress.note(&format!("will try again: {error:#}"), self.start.elapsed());
                        failing_since = Some(began);
                    }
                    next_look = Instant::now() + PAUSE;
                }
            }
        }
    }

    fn show(&self, progress: &mut Progress, told_replacements: &mut [u32]) {
        for (index, (target, told)) in self.targets.iter().zip(told_replacements).enumerate() {
            let waited = &target.waited;
            if std::mem::replace(told, waited.replacements) < waited.replacements {
                let (namespace, name) = (&waited.namespace, &waited.name);
                let note = format!("{namespace}/{name}: a newer revision has replaced it; waiting for that");
                progress.note(&note, self.start.elapsed());
                progress.restart(index);
            }
            progress.show(index, &target.progress(), self.start.elapsed());
        }
    }

    /// The time is up whether or not the cluster can say where the rollouts stand.
    fn time_out(&mut self) {
        if let Err(error) = self.look(true) {
            terminal::say(&format!("warning: {error:#}"));
        }
        for target in self.targets.iter_mut().filter(|target| target.is_open()) {
            target.waited.seconds = self.start.elapsed().as_secs();
        }
    }

    fn watch(&self) -> Receiver<Deployment> {
        let (sender, changes) = mpsc::channel();
        for namespace in self.namespaces() {
            let own = self.targets.iter().filter(|target| target.waited.namespace == namespace);
            let names = BTreeSet::from_iter(own.map(|target| target.waited.name.clone()));
            let fields = names.first().filter(|_| names.len() == 1).map(|name| format!("metadata.name={name}"));
            let (live, sender) = (self.live.clone(), sender.clone());
            thread::spawn(move || {
                live.follow(DEPLOYMENT, &namespace, fields.as_deref(), |deployment: Deployment| {
                    if names.contains(deployment.name()) {
                        // The wait may be over.
                        let _ = sender.send(deployment);
                    }
                });
            });
        }
        changes
    }

    /// Judges each rollout that is under way, and explains them if that ends the wait. Gives the pause before the next.
    fn look(&mut self, is_last: bool) -> Result<Duration> {
        let readings = self.namespaces().into_iter().map(|name| self.read(name)).collect::<Result<Vec<_>>>()?;
        let Self { targets, policy, connection, .. } = self;
        let mut judged = Ok(());
        for Reading { source, rollouts } in &readings {
            for rollout in rollouts {
                let Some(target) = targets.iter_mut().find(|target| target.is(&rollout.deployment)) else { continue };
                judged = judged.and(target.judge(rollout, Context { source, policy, connection, crashed_pods: &[] }));
            }
        }
        let is_end = is_last || self.outcome() > Outcome::Unfinished;
        let explained = readings.iter().filter(|_| is_end).try_for_each(|reading| self.explain(reading));
        self.unseen = readings.iter().flat_map(|reading| reading.source.unseen()).collect();
        match judged.and(explained) {
            // A verdict stands, whatever fails after it.
            Err(error) if is_end => terminal::say(&format!("warning: {error:#}")),
            result => result?,
        }
        Ok(readings.iter().map(|reading| self.pause_after(reading)).max().unwrap_or(PAUSE))
    }

    fn read(&mut self, namespace: String) -> Result<Reading> {
        let mut open = Vec::new();
        for target in self.targets.iter_mut().filter(|target| target.is_open() && target.waited.namespace == namespace)
        {
            match self.live.get_typed::<Deployment>(DEPLOYMENT, Some(&namespace), &target.waited.name)? {
                None => target.waited.outcome = Outcome::Deleted,
                Some(deployment) => {
                    target.observe(deployment.clone(), self.start.elapsed());
                    open.extend(target.is_open().then_some(deployment));
                }
            }
        }
        let source = Source::of_live(self.live.clone(), Some(namespace));
        Ok(Reading { rollouts: source.rollouts(open)?, source })
    }

    /// Each look at a lack of room reads the whole cluster, so the looks get rarer while that lasts.
    fn pause_after(&self, reading: &Reading) -> Duration {
        let standstill = |rollout: &Rollout| {
            let since = rollout.last_progress().filter(|_| rollout.may_lack_room());
            since.map_or(0, |since| (rollout.clock.now - since).max(0).unsigned_abs())
        };
        let shortest = Duration::from_secs(reading.rollouts.iter().map(standstill).min().unwrap_or(0));
        (shortest.min(self.start.elapsed()) / 20).clamp(PAUSE, LONGEST_PAUSE)
    }

    fn explain(&mut self, Reading { source, rollouts }: &Reading) -> Result<()> {
        let crashed_pods = &Vec::from_iter(self.targets.iter().filter_map(Target::crashed_pod).map(String::from));
        let context = Context { source, policy: &self.policy, connection: &self.connection, crashed_pods };
        for (rollout, explanation) in rollouts.iter().zip(releases::explain_all(rollouts, context)?) {
            let log = self.log_of_crash(source, rollout, crashed_pods);
            let target = self.targets.iter_mut().find(|target| target.is(&rollout.deployment));
            if let Some(target) = target.filter(|target| target.waited.outcome != Outcome::Finished) {
                target.waited.log = log;
                target.waited.explanation = Some(explanation);
            }
        }
        Ok(())
    }

    /// The last lines that a crashed container of a new pod wrote.
    fn log_of_crash(&self, source: &Source, rollout: &Rollout, crashed_pods: &[String]) -> Vec<String> {
        let crashed = rollout.new_pods.iter().find_map(|pod| {
            let looping = container_fault(pod).filter(|fault| matches!(fault.kind, FaultKind::CrashLoop(_)));
            let status = match looping {
                Some(fault) => pod.statuses().find(|status| Some(&status.name) == fault.container.as_ref()),
                None if crashed_pods.iter().any(|name| name == pod.name()) => {
                    pod.statuses().max_by_key(|status| (status.restart_count, !status.ready))
                }
                None => None,
            };
            Some((pod, status?))
        });
        let Some((pod, status)) = crashed else { return Vec::new() };
        match self.live.log(pod, status, LOG_LINES) {
            Ok(log) => log.lines().map(String::from).collect(),
            Err(cause) => {
                source.note_unseen(&format!("the log of pod {} ({cause:#})", pod.name()));
                Vec::new()
            }
        }
    }
}
