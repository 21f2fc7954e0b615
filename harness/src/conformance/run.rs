//! One scenario, once, in a sandbox of its own.

use std::{fmt, sync::Arc, thread, time::Duration};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::{
    Rig,
    autoscaler::Pool,
    furnish::Furnished,
    measurement::{Measurement, Meter},
    pod_hook::{self, Orders},
    queue,
    rival::Rival,
    scenario::Scenario,
    shortage::Shortage,
    twist::Twist,
};
use crate::{
    api::Refused,
    objects::create_request,
    plane::{SCHEDULER_BACK_OFF, Sandbox, controller::WATCHED, kubelets::shutdown_delay},
};

/// A rollout is at rest when no pod has changed for this long, while others could. A step takes about a second.
pub const PATIENCE: Duration = SCHEDULER_BACK_OFF.saturating_add(Duration::from_secs(2));

#[derive(Clone, Debug)]
pub enum Outcome {
    Rejected(String),
    /// The first pods never all became Ready.
    NotStarted,
    Ran(Ran),
}

#[derive(Clone, Debug)]
pub struct Ran {
    pub admitted: Admitted,
    pub measured: Measurement,
    /// Another workload lost a pod.
    pub evicted: bool,
    /// It went on only when the scheduler was made to try again, which takes five minutes in a cluster.
    pub was_swept: bool,
}

impl fmt::Display for Ran {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}; {:?}", self.measured, self.admitted)?;
        if self.evicted {
            write!(f, "; it evicted another workload's pod")?;
        }
        if self.was_swept {
            write!(f, "; it needed the scheduler's retry")?;
        }
        Ok(())
    }
}

/// All that the policy may have changed, as the controller and the scheduler take it. Runs that agree in this are runs
/// of the same rollout, so it is made only once.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Admitted {
    /// The pods of `maxSurge` and `maxUnavailable`; `None` for Recreate.
    pub rolling: Option<(i64, i64)>,
    /// Of the create and of the update.
    revisions: [(i64, Vec<String>); 2],
    /// How long an old pod takes to stop.
    shutdown_delay: Duration,
}

impl Admitted {
    pub fn of(created: &Value, updated: &Value) -> Self {
        let revision = |object: &Value| {
            let spreads = object["spec"]["template"]["spec"]["topologySpreadConstraints"].as_array();
            let short = |it: &Value| format!("{} {}", it["topologyKey"], it["whenUnsatisfiable"]).replace('"', "");
            (object["spec"]["replicas"].as_i64().unwrap_or(1), spreads.into_iter().flatten().map(short).collect())
        };
        let revisions = [created, updated].map(revision);
        let pods = |amount: &Value, bias: i64| {
            let percent = || amount.as_str()?.strip_suffix('%')?.parse::<i64>().ok();
            amount.as_i64().or_else(|| Some((percent()? * revisions[1].0 + bias) / 100))
        };
        let rolling = &updated["spec"]["strategy"]["rollingUpdate"];
        Self {
            rolling: pods(&rolling["maxSurge"], 99).zip(pods(&rolling["maxUnavailable"], 0)),
            revisions,
            shutdown_delay: shutdown_delay(&created["spec"]["template"]["spec"]),
        }
    }
}

pub struct Run<'r> {
    pub rig: &'r Rig<'r>,
    pub scenario: &'r Scenario,
    pub policy: Option<&'r str>,
    pub strategy: &'r Value,
    /// The node of each old pod. Without it, the scheduler chooses.
    pub pins: Option<&'r [usize]>,
    pub earlier: &'r [Ran],
}

/// What a run found out besides its outcome.
#[derive(Default)]
pub struct Notes {
    pub placement: Vec<usize>,
    /// The policy gave the first pods a hard spread.
    pub has_hard_spread: bool,
}

impl Run<'_> {
    pub fn roll_out(&self, notes: &mut Notes) -> Result<Outcome> {
        self.in_sandbox(notes, true).map(|outcome| outcome.unwrap_or(Outcome::NotStarted))
    }

    /// `None` if the first pods all start.
    pub fn start_only(&self) -> Result<Option<Outcome>> {
        self.in_sandbox(&mut Notes::default(), false)
    }

    fn in_sandbox(&self, notes: &mut Notes, goes_on: bool) -> Result<Option<Outcome>> {
        let bindings = self.scenario.has(Twist::Rival).then_some(pod_hook::BINDING_LABEL);
        let labels: Vec<&str> = [self.policy, Some(pod_hook::LABEL), bindings].into_iter().flatten().collect();
        let sandbox = Sandbox::with_metadata(self.rig.plane, &labels, Furnished::namespace_metadata(self.scenario))?;
        let is_rejection = |refused: &&Refused| refused.message.contains("denied the request: rollout-guard: ");
        self.play(&Furnished { sandbox: &sandbox, scenario: self.scenario }, notes, goes_on).or_else(|error| {
            let rejection = error.downcast_ref().filter(is_rejection).map(|it| Outcome::Rejected(it.message.clone()));
            rejection.map(Some).ok_or(error)
        })
    }

    fn play(&self, site: &Furnished, notes: &mut Notes, goes_on: bool) -> Result<Option<Outcome>> {
        let (Furnished { sandbox, scenario }, api) = (site, &self.rig.plane.api);
        let [first, second] =
            [(&scenario.before, "app:1"), (&scenario.after, scenario.broken_image.unwrap_or("app:2"))]
                .map(|(revision, image)| site.manifest(revision, image, self.strategy));
        let earlier = |admitted: &Admitted| self.earlier.iter().find(|ran| ran.admitted == *admitted).cloned();
        let [as_written, next] = [&first, &second].map(|manifest| create_request(manifest)["object"].take());
        if let Some(ran) = earlier(&Admitted::of(&as_written, &next)).filter(|_| self.policy.is_none()) {
            return Ok(Some(Outcome::Ran(ran)));
        }

        site.prepare()?;
        let groups = &self.rig.groups[usize::from(scenario.has(Twist::AutoscalerElsewhere))];
        let pool = scenario.autoscaler().map(|kind| Pool::start(sandbox, groups, kind, &site.nodes()));
        let mut pool = pool.transpose()?;
        let pins = self.pins.into_iter().flatten().map(|node| sandbox.node_name(*node)).collect();
        let rival = scenario.has(Twist::Rival).then(|| Arc::new(Rival::of(sandbox)));
        let (sidecar_millicpus, is_gated) = (scenario.sidecar(), scenario.has(Twist::Queue));
        self.rig
            .hook
            .order(&sandbox.name, Orders { pins, sidecar_millicpus, is_gated, rival: rival.clone(), quota: None });
        let quota = scenario.before.replicas.max(scenario.after.replicas);
        let mut ungate = || if is_gated { queue::admit(sandbox, quota) } else { Ok(()) };
        let created = sandbox.create(&first)?;
        notes.has_hard_spread = created["metadata"]["annotations"].to_string().contains("DoNotSchedule");
        let (pulse, patience) = (&self.rig.pulse, self.patience());
        if !pulse.wait(sandbox, &created, patience, &mut ungate)?.0.finished {
            return Ok(Some(Outcome::NotStarted));
        } else if !goes_on {
            return Ok(None);
        }
        notes.placement = self.rank_old_pods(sandbox)?;
        ensure!(self.pins.is_none_or(|pins| pins == notes.placement), "{:?} ran on {:?}", self.pins, notes.placement);
        site.complicate(&notes.placement)?;
        let begin = |shortage: Shortage| shortage.begin(sandbox, &site.nodes(), scenario.before.replicas);
        let shortage = scenario.shortage.map(begin).transpose()?;
        // The policy reads from watches, which trail the API server.
        thread::sleep(Duration::from_millis(500));
        pulse.beat()?;

        let warnings = if self.policy.is_some() { sandbox.warnings_on_replace(&second)? } else { Vec::new() };
        let foreseen = api.send("PUT", &format!("{}?dryRun=All", sandbox.path()), Some(&second))?;
        if let Some(mut ran) = earlier(&Admitted::of(&created, &foreseen)) {
            ran.measured.messages = warnings;
            return Ok(Some(Outcome::Ran(ran)));
        }
        let work = site.real_work()?;
        let meter = Meter::start(sandbox, scenario.before.replicas, warnings);
        let updated = api.send("PUT", &sandbox.path(), Some(&second))?;
        shortage.map_or(Ok(()), |shortage| shortage.run_its_course(&updated))?;
        let claims_a_device = second["spec"]["template"]["spec"]["resourceClaims"].is_array();
        let mut pool = pool.as_mut().filter(|_| !scenario.has(Twist::Expendable));
        let mut react = || ungate().and_then(|()| pool.as_mut().map_or(Ok(()), |pool| pool.react(claims_a_device)));
        let correcting = self.rig.patience.filter(|_| self.policy == Some(WATCHED)).unwrap_or_default();
        let (_, was_swept) = pulse.wait(sandbox, &updated, patience + correcting, &mut react)?;
        let measured = meter.read(&updated)?;
        rival.as_deref().map_or(Ok(()), Rival::check)?;
        Ok(Some(Outcome::Ran(Ran {
            admitted: Admitted::of(&created, &updated),
            measured,
            evicted: site.real_work()? < work,
            was_swept,
        })))
    }

    fn patience(&self) -> Duration {
        let scenario = self.scenario;
        if scenario.quota.is_some() || scenario.shortage.is_some_and(Shortage::is_of_quota) {
            // The ReplicaSet controller waits ever longer after each pod that a quota refuses.
            PATIENCE * 3
        } else if scenario.has(Twist::Rival)
            || scenario.has(Twist::Dra)
            || scenario.filler().is_some()
            || scenario.can_grow()
        {
            // A rival's binding, a freed claim, an eviction or a new node can come between two back-offs, unseen.
            PATIENCE * 2
        } else {
            PATIENCE
        }
    }

    /// Gives each pod's node, and fixes the order among pods that the controller ranks alike, where it would go by
    /// their random ids. It stops those with the most restarts first; here, the ones that free no room.
    fn rank_old_pods(&self, sandbox: &Sandbox) -> Result<Vec<usize>> {
        let (scenario, path) = (self.scenario, format!("/api/v1/namespaces/{}/pods", sandbox.name));
        let mut placement = Vec::new();
        for pod in sandbox.plane.api.list(&format!("{path}?labelSelector=app%3Dapp"))? {
            let is_host = |node: &usize| pod["spec"]["nodeName"] == sandbox.node_name(*node);
            let Some(node) = (0..scenario.nodes.len()).find(is_host) else { continue };
            let frees_nothing = scenario.is_out(node) || scenario.rough_fit(&scenario.after, node) == 0;
            let status = json!({
                "conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": "2020-01-01T00:00:00Z"}],
                "containerStatuses": [{"name": "app", "restartCount": node + 100 * usize::from(frees_nothing)}],
            });
            let name = pod["metadata"]["name"].as_str().unwrap_or_default();
            sandbox.plane.api.patch(&format!("{path}/{name}/status"), &json!({"status": status}))?;
            placement.push(node);
        }
        placement.sort_unstable();
        Ok(placement)
    }
}
