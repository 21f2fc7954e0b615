//! One scenario: get it stuck, ask `explain`, do as it says, and watch.

use std::{
    fmt,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use harness::{
    api::Refused,
    conformance::Runner,
    objects::{merged, rolling},
    plane::{Rollout, Sandbox, process::eventually},
};
use serde_json::{Value, json};

use crate::{
    scenario::{Fault, Limit, NEW_IMAGE, Scenario},
    stage::{PATIENT, STILL, Stage, commands, explain, hasten_back_off, paste, shell},
};

#[derive(Clone, Copy)]
pub struct Conditions {
    /// How many scenarios run at a time.
    pub parallel: usize,
    /// How long each is left stuck. Without it, its ReplicaSet's back-off is hastened.
    pub age: Option<Duration>,
    /// From the first command to the end of the rollout.
    pub limit: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// It was rejected, never started, or finished by itself.
    NotStuck,
    /// `explain` said that no strategy can help, and stopping every old pod did not.
    Hopeless,
    Room,
    Fault,
}

pub struct Trial {
    pub seed: u64,
    pub scenario: Scenario,
    pub kind: Kind,
    pub explanation: Value,
    /// Of a rollout that was freed.
    pub took: Option<Duration>,
    pub fewest_ready: i64,
    /// How many of the answers of `explain` were pasted.
    pub pastes: usize,
    /// How `explain` fell short.
    pub miss: Option<String>,
}

impl fmt::Display for Trial {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { seed, scenario, kind, explanation, took, fewest_ready, pastes, miss } = self;
        writeln!(
            f,
            "seed {seed}: {kind:?}, {}; took {took:?}, pastes {pastes}, fewest Ready {fewest_ready}",
            miss.as_deref().unwrap_or("ok")
        )?;
        write!(f, "  {scenario:?}\n  {explanation}")
    }
}

/// Runs `seeds`, and tells `progress` of each.
pub fn run_all(
    stage: &Stage,
    seeds: &[u64],
    conditions: Conditions,
    progress: impl Fn(usize, &Trial),
) -> Result<Vec<Trial>> {
    let mut done = 0;
    let count = |trial: &Trial| {
        done += 1;
        progress(done, trial);
    };
    Runner::at_most(conditions.parallel).run(seeds, |seed| run(stage, seed, conditions), count)
}

fn run(stage: &Stage, seed: u64, conditions: Conditions) -> Result<Trial> {
    let scenario = Scenario::generate(seed);
    let sandbox = Sandbox::new(&stage.plane, scenario.policy.as_slice())?;
    let (kind, explanation) = (Kind::NotStuck, Value::Null);
    let mut trial = Trial { seed, scenario, kind, explanation, took: None, fewest_ready: 0, pastes: 0, miss: None };
    if let Err(error) = trial.play(&sandbox, conditions) {
        let left = shell(&stage.plane, &format!("kubectl -n {} get quota,deploy,rs,pods -o wide", sandbox.name))?;
        trial.miss = Some(format!("{error:#}, leaving\n{}", String::from_utf8_lossy(&left.stdout)));
    }
    let tenants = format!("/api/v1/namespaces/default/pods?gracePeriodSeconds=0&labelSelector=of%3D{}", sandbox.name);
    stage.plane.api.send("DELETE", &tenants, None)?;
    Ok(trial)
}

fn prepare(sandbox: &Sandbox, scenario: &Scenario) -> Result<()> {
    let api = &sandbox.plane.api;
    let zone = |index: usize| format!("{}-z{index}", sandbox.name);
    let mut nodes: Vec<Value> = (0..).zip(&scenario.nodes).map(|(at, size)| scenario.node(&zone(at), *size)).collect();
    for (index, (_, taken)) in scenario.nodes.iter().enumerate().filter(|(_, (_, taken))| *taken > 0) {
        let node = sandbox.node_name(index);
        let container = json!({"name": "a", "image": "a", "resources": {"requests": {"cpu": format!("{taken}m")}}});
        let metadata = json!({"name": node, "namespace": "default", "labels": {"of": sandbox.name}});
        let spec = json!({"nodeName": node, "containers": [container]});
        api.create(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}))?;
    }
    let mut add = |spec: Value| nodes.push(merged(scenario.node(&zone(nodes.len()), (1, 0)), json!({"spec": spec})));
    if scenario.limits.contains(&Limit::Spread) {
        add(json!({"taints": [{"key": "dedicated", "effect": "NoSchedule"}]}));
    }
    if scenario.has_cordoned_node {
        add(json!({"unschedulable": true}));
    }
    if scenario.limits.contains(&Limit::OnePodVolume) {
        add_volume(sandbox)?;
    }
    if scenario.fault == Some(Fault::PodSecurity) {
        let labels = json!({"pod-security.kubernetes.io/enforce": "baseline"});
        api.patch(&format!("/api/v1/namespaces/{}", sandbox.name), &json!({"metadata": {"labels": labels}}))?;
    }
    scenario.quota(scenario.replicas).map(|(entry, limit)| sandbox.set_quota(entry, &limit)).transpose()?;
    sandbox.add_nodes(0, &nodes)
}

fn add_volume(sandbox: &Sandbox) -> Result<()> {
    let (api, name, modes) = (&sandbox.plane.api, &sandbox.name, json!(["ReadWriteOncePod"]));
    let spec = json!({
        "accessModes": modes,
        "capacity": {"storage": "1Gi"},
        "csi": {"driver": "test.example.com", "volumeHandle": name},
        "claimRef": {"namespace": name, "name": "data"},
    });
    api.create(&json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": spec}))?;
    let spec = json!({"accessModes": modes, "volumeName": name, "resources": {"requests": {"storage": "1Gi"}}});
    sandbox.create(
        &json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"}, "spec": spec}),
    )?;
    let claim = format!("/api/v1/namespaces/{name}/persistentvolumeclaims/data");
    ensure!(eventually(PATIENT, || api.get(&claim).is_ok_and(|it| it["status"]["phase"] == "Bound")), "no volume");
    Ok(())
}

/// Returns false if the policy rejects it.
fn write(sandbox: &Sandbox, scenario: &Scenario, is_new: bool, paused: bool) -> Result<bool> {
    let (pod, container) = scenario.pod(is_new);
    let spec = json!({"strategy": scenario.strategy, "paused": paused.then_some(true)});
    let manifest = merged(sandbox.deployment(scenario.replicas, pod, container), json!({"spec": spec}));
    let refusal = if scenario.is_applied {
        let output = sandbox.run("kubectl", &["apply", "--server-side", "-f", "-"], &manifest.to_string())?;
        (!output.status.success()).then(|| String::from_utf8_lossy(&output.stderr).into_owned())
    } else {
        let written = if is_new {
            sandbox.plane.api.send("PUT", &sandbox.path(), Some(&manifest))
        } else {
            sandbox.create(&manifest)
        };
        written.err().map(|error| error.downcast::<Refused>()).transpose()?.map(|it| it.message)
    };
    ensure!(refusal.as_ref().is_none_or(|it| it.contains("denied the request: rollout-guard: ")), "{refusal:?}");
    Ok(refusal.is_none())
}

/// The policy prevents most of these, so under it the room is there at admission and gone before the rollout starts.
fn get_stuck(sandbox: &Sandbox, scenario: &Scenario, age: Option<Duration>) -> Result<bool> {
    let api = &sandbox.plane.api;
    if !write(sandbox, scenario, false, false)? || !sandbox.wait(&sandbox.stored()?, PATIENT).finished {
        return Ok(false);
    }
    let (has_spares, first) = (scenario.policy.is_some() && scenario.fault.is_none(), scenario.nodes.len() + 2);
    let spares = if has_spares { first..first + 2 } else { 0..0 };
    if has_spares {
        let spare = |index| scenario.node(&sandbox.node_name(index), (3, 0));
        sandbox.add_nodes(first, &spares.clone().map(spare).collect::<Vec<_>>())?;
    }
    let tighten = || scenario.quota(0).map(|(entry, limit)| sandbox.set_quota(entry, &limit)).transpose();
    if !has_spares {
        tighten()?;
    }
    if !write(sandbox, scenario, true, has_spares || scenario.fault == Some(Fault::Pause))? {
        return Ok(false);
    }
    // Without a missed deadline, a pod that has never been Ready counts as starting for minutes.
    if scenario.fault == Some(Fault::Probe) {
        api.patch(&sandbox.path(), &json!({"spec": {"progressDeadlineSeconds": 30}}))?;
    }
    if has_spares {
        for index in spares {
            api.send("DELETE", &format!("/api/v1/nodes/{}", sandbox.node_name(index)), None)?;
        }
        sandbox.settle_nodes()?;
        tighten()?;
        api.patch(&sandbox.path(), &json!({"spec": {"paused": null}}))?;
    }
    let written = sandbox.stored()?;
    if age.is_none() && !sandbox.wait(&written, STILL / 4).finished {
        hasten_back_off(sandbox)?;
    }
    Ok(!sandbox.wait(&written, age.unwrap_or(STILL)).finished)
}

/// On a busy machine a rollout can look stuck and only be slow. So where `explain` disagrees, a longer wait decides:
/// its answer counts if no pod changes after it. `None` if the rollout finishes.
fn explain_at_rest(sandbox: &Sandbox) -> Result<Option<Value>> {
    let last_change = || sandbox.plane.kubelets.with(&sandbox.name, |it| it.last_change);
    loop {
        let (before, explanation) = (last_change(), explain(sandbox)?);
        if explanation["state"] != "stuck" && sandbox.wait(&sandbox.stored()?, PATIENT).finished {
            return Ok(None);
        } else if explanation["state"] == "stuck" || last_change() == before {
            return Ok(Some(explanation));
        }
    }
}

impl Trial {
    fn play(&mut self, sandbox: &Sandbox, Conditions { age, limit, .. }: Conditions) -> Result<()> {
        prepare(sandbox, &self.scenario)?;
        if get_stuck(sandbox, &self.scenario, age)?
            && let Some(explanation) = explain_at_rest(sandbox)?
        {
            self.explanation = explanation;
            self.judge(sandbox, limit)?;
        }
        Ok(())
    }

    fn judge(&mut self, sandbox: &Sandbox, limit: Duration) -> Result<()> {
        let explanation = self.explanation.clone();
        let (code, way) = (&explanation["cause"]["code"], &explanation["wayOut"]);
        self.kind = if self.scenario.fault.is_some() { Kind::Fault } else { Kind::Room };
        ensure!(explanation["state"] == "stuck", "it was not called stuck");
        if let Some(fault) = self.scenario.fault {
            ensure!(code == fault.code(), "the cause is not {}", fault.code());
            let advice = json!([way["commands"], explanation["lastingFix"]]).to_string();
            ensure!(!advice.contains("maxUnavailable") && !advice.contains("Recreate"), "it offers a strategy change");
        } else if code == "does-not-fit" {
            let other_pool_for_the_sweep = Sandbox::new(sandbox.plane, &[])?;
            other_pool_for_the_sweep.add_nodes(0, &[json!({})])?;
            sandbox.plane.api.patch(&sandbox.path(), &json!({"spec": {"strategy": rolling(0, "100%")}}))?;
            sandbox.wait(&sandbox.stored()?, STILL / 4);
            hasten_back_off(sandbox)?;
            let stored = sandbox.stored()?;
            sandbox.wait(&stored, STILL);
            sandbox.hasten_sweep()?;
            ensure!(!sandbox.wait(&stored, PATIENT).finished, "it does fit");
            self.kind = Kind::Hopeless;
            return Ok(());
        }
        ensure!(!commands(&explanation).is_empty(), "it prints no command");
        sandbox.start_watching();
        let start = Instant::now();
        self.follow(sandbox, &explanation)?;
        let stored = sandbox.stored()?;
        let rollout = self.see_through(sandbox, &stored, start + limit + PATIENT)?;
        (self.took, self.fewest_ready) = (rollout.finished.then(|| start.elapsed()), rollout.fewest_ready as i64);
        ensure!(
            self.took.is_some_and(|it| it <= limit),
            "it did not finish within {limit:?}, and now explain says {}",
            explain(sandbox)?
        );
        let stated = way["fewestReady"].as_i64();
        ensure!(stated.is_none_or(|it| self.fewest_ready >= it), "it lost more Ready pods than stated");
        let is_new = stored["spec"]["template"]["spec"]["containers"][0]["image"] == NEW_IMAGE;
        ensure!(self.kind == Kind::Fault || (is_new && stated.is_some()), "it gave up the update, or stated no cost");
        Ok(())
    }

    fn follow(&mut self, sandbox: &Sandbox, explanation: &Value) -> Result<()> {
        self.pastes += 1;
        commands(explanation).iter().try_for_each(|line| paste(sandbox.plane, line).map(drop))
    }

    /// Waits for the rollout, and runs `explain` again whenever it stands still. Only the way out of the scheduler's
    /// five-minute wait is pasted: for all else, the first answer has to do.
    fn see_through(&mut self, sandbox: &Sandbox, stored: &Value, deadline: Instant) -> Result<Rollout> {
        let start = Instant::now();
        let last_change =
            || sandbox.plane.kubelets.with(&sandbox.name, |it| it.last_change.unwrap_or(start).max(start));
        loop {
            let rollout = sandbox.wait(stored, STILL / 4);
            if rollout.finished || last_change().elapsed() > PATIENT || Instant::now() > deadline {
                return Ok(rollout);
            }
            let explanation = explain(sandbox)?;
            if explanation["cause"]["code"] == "backing-off" && explanation["wayOut"]["action"] == "delete-pod" {
                self.follow(sandbox, &explanation)?;
            }
        }
    }
}
