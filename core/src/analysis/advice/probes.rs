//! Pods that count as available before they serve, never do, or stop while they still get requests.

use serde_json::Value;

use super::advise;
use crate::{
    analysis::Manifest,
    api::{DEFAULT_GRACE, NamedPort},
    cluster::Snapshot,
    finding::{Code, Finding, shown},
    json::{self, Text, value_at, view},
    workload::strategy::Strategy,
};

/// The API server's default.
const DEADLINE: i64 = 600;
/// Long enough for every node's proxy to drop an endpoint.
const DELAY: i64 = 5;

view! {
    struct Pod<'a> {
        "containers" containers: Vec<Container<'a>>,
        "initContainers" init_containers: Vec<Container<'a>>,
    }

    struct Container<'a> {
        "name" name: Text<'a>,
        "ports" ports: Vec<NamedPort<'a>>,
        "startupProbe" startup: Option<Probe>,
        "readinessProbe" readiness: Option<Probe>,
        "livenessProbe" liveness: Option<Probe>,
    }

    struct Probe {
        "initialDelaySeconds" delay: i64,
        "periodSeconds" period: Option<i32>,
        "failureThreshold" failures: Option<i32>,
        "httpGet" http: Address,
        "tcpSocket" tcp: Address,
    }

    struct Address {
        "port" port: Option<Value>,
    }
}

impl Probe {
    /// The seconds after which it has failed, if it keeps failing. A field that is 0 gets the API server's default too.
    fn allowance(&self) -> i64 {
        let or = |field: Option<i32>, default| i64::from(field.filter(|value| *value > 0).unwrap_or(default));
        self.delay.saturating_add(or(self.period, 10) * or(self.failures, 3))
    }
}

impl Container<'_> {
    /// Each with its name, and whether the pod is Ready only once it has passed.
    fn probes(&self) -> impl Iterator<Item = (&'static str, &Probe, bool)> {
        let all = [
            ("startupProbe", &self.startup, true),
            ("readinessProbe", &self.readiness, true),
            ("livenessProbe", &self.liveness, false),
        ];
        all.into_iter().filter_map(|(name, probe, gates)| Some((name, probe.as_ref()?, gates)))
    }

    fn faults(&self, deadline: i64) -> Vec<Finding> {
        let mut findings = Vec::new();
        for (kind, probe, gates) in self.probes() {
            let subject = format!("the {kind} of container {}", shown(&self.name));
            if gates && probe.delay >= deadline {
                let problem = format!(
                    "{subject} starts after {} s, so each rollout passes its deadline of {deadline} s",
                    probe.delay
                );
                let fix = format!("set progressDeadlineSeconds: {}, or shorten the delay", probe.delay + DEADLINE);
                findings.push(advise(Code::ProbePastDeadline, problem, fix));
            } else if kind == "startupProbe" && probe.allowance() > deadline {
                let allowed = probe.allowance();
                let problem = format!(
                    "{subject} allows {allowed} s, so a slow start passes the rollout's deadline of {deadline} s"
                );
                let fix = format!("set progressDeadlineSeconds: {}, or allow less", allowed.saturating_add(DEADLINE));
                findings.push(advise(Code::ProbePastDeadline, problem, fix));
            }
            let port = [&probe.http, &probe.tcp].into_iter().find_map(|it| it.port.as_ref()?.as_str());
            if let Some(port) = port.filter(|port| self.ports.iter().all(|it| it.name != *port)) {
                let outcome = if gates { "its pod is never Ready" } else { "it never runs" };
                let problem =
                    format!("{subject} names the port {}, which the container lacks, so {outcome}", shown(port));
                findings.push(advise(
                    Code::ProbePortUnknown,
                    problem,
                    "give one of its ports that name, or use the number",
                ));
            }
        }
        findings
    }
}

impl Manifest<'_> {
    pub(super) fn of_probes(&self, cluster: &Snapshot) -> Vec<Finding> {
        let json = self.0.json;
        let Some(pod) = value_at(json, &["spec", "template", "spec"]).and_then(|it| json::read::<Pod>(it).ok()) else {
            return Vec::new();
        };
        let deadline = value_at(json, &["spec", "progressDeadlineSeconds"]).and_then(|it| it.parse().ok());
        // Of init containers, only sidecars can have probes and hooks.
        let containers = || pod.containers.iter().chain(&pod.init_containers);
        let mut findings: Vec<_> = containers().flat_map(|it| it.faults(deadline.unwrap_or(DEADLINE))).collect();
        let pod = &self.0.pod;
        let is_gated = pod.has_readiness_check();
        // A longer grace period shows that the program takes its time to stop.
        let lingers = pod.grace > Some(DEFAULT_GRACE) || pod.all_containers().any(|it| it.pre_stop().is_some());
        // Under Recreate, nothing serves during a rollout anyway.
        let may_matter = !(is_gated && lingers) && self.0.strategy.resolved() != Strategy::Recreate;
        let Some(service) = may_matter.then(|| self.services(cluster).next()).flatten() else { return findings };
        let name = shown(&service.metadata.name);
        if !is_gated {
            let problem =
                format!("with no readinessProbe, Service {name} sends requests to a new pod before it serves");
            findings.push(advise(Code::NoReadinessProbe, problem, "add one for the port that the Service uses"));
        }
        if !lingers {
            let problem =
                format!("Service {name} can still send requests to an old pod after it has been told to stop");
            let grace = if pod.grace.is_some_and(|it| it <= DELAY) { ", and a longer grace period" } else { "" };
            let fix = format!(
                "unless the program delays its own shutdown, add lifecycle.preStop.sleep.seconds: {DELAY}{grace}"
            );
            findings.push(advise(Code::NoPreStopDelay, problem, fix));
        }
        findings
    }
}
