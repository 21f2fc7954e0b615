//! Rollouts that meet what admission cannot foresee, with no policy and with the policy and its controller.

use std::{collections::BTreeSet, fmt, sync::Arc, time::Duration};

use anyhow::{Result, ensure};
use fastrand::Rng;
use serde_json::{Value, json};

use super::{
    Rig, Runner,
    autoscaler::Pool,
    comparison::{Harm, Terms, Verdict, compare},
    crowd,
    dice::{chance, pick},
    machines::Tenant,
    measurement::{Measurement, Meter},
    pod_hook::{self, Orders},
    queue::{self, HiddenQuota},
    run::PATIENCE,
    scenario::ALLOW_DOWNTIME,
    setback::{self, broken_image},
    shortage::Shortage,
    twist::Autoscaler,
};
use crate::{
    objects::merged,
    plane::{Sandbox, controller::WATCHED},
};

/// Of the rollouts whose autoscaler never delivers. The controller waits for half of it.
const DEADLINE: u64 = 40;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    RoomTaken,
    Queue,
    HiddenQuota,
    IdleAutoscaler,
    ScaleUp,
    Crowd,
    BrokenImage,
    MistypedSelector,
    /// It begins after the write, and some have a broken image too.
    Shortage(Shortage),
    /// One replica, which may be stopped, finds the nodes full. Some have a broken image too.
    DowntimeAllowed,
}

/// The seeds take these in turn.
const KINDS: [Kind; 16] = {
    use Kind::*;
    let [a, b, c] = [RoomTaken, Queue, HiddenQuota];
    [
        a,
        b,
        c,
        IdleAutoscaler,
        BrokenImage,
        a,
        b,
        c,
        ScaleUp,
        Crowd,
        a,
        b,
        c,
        IdleAutoscaler,
        BrokenImage,
        MistypedSelector,
    ]
};

/// The seeds from this one on take [`SETBACKS`] in turn.
pub const FIRST_SETBACK: u64 = 10_000;

const SETBACKS: [Kind; 5] = [
    Kind::Shortage(Shortage::JobOnNodes),
    Kind::Shortage(Shortage::JobInQuota),
    Kind::Shortage(Shortage::CordonedNode),
    Kind::Shortage(Shortage::RebootingNode),
    Kind::DowntimeAllowed,
];

/// All that a seed decides about a surprise.
#[derive(Clone, Copy, Debug)]
struct Plan {
    kind: Kind,
    nodes: usize,
    replicas: i64,
    is_karpenter: bool,
    broken_image: Option<&'static str>,
}

impl Plan {
    fn generate(seed: u64) -> Self {
        let rng = &mut Rng::with_seed(seed);
        let kind = match seed.checked_sub(FIRST_SETBACK) {
            Some(turn) => SETBACKS[(turn % SETBACKS.len() as u64) as usize],
            None => KINDS[(seed % KINDS.len() as u64) as usize],
        };
        let mut plan = Self {
            kind,
            nodes: rng.usize(2..5),
            replicas: pick(rng, &[1, 3, 4, 4, 4, 5, 6, 8, 8, 12]),
            is_karpenter: rng.bool(),
            broken_image: (kind == Kind::BrokenImage).then(|| broken_image(rng)),
        };
        if seed >= FIRST_SETBACK {
            let rng = &mut setback::stream(seed);
            plan.broken_image = chance(rng, 30).then(|| broken_image(rng));
            if kind == Kind::DowntimeAllowed || chance(rng, 50) {
                plan.replicas = 1;
            }
        }
        plan
    }

    fn shortage(&self) -> Option<Shortage> {
        match self.kind {
            Kind::Shortage(shortage) => Some(shortage),
            Kind::DowntimeAllowed => Some(Shortage::FullNodes),
            _ => None,
        }
    }
}

#[derive(Debug)]
pub struct Surprise {
    pub seed: u64,
    pub kind: Kind,
    has_broken_image: bool,
    /// With no policy, and with both.
    pub rollouts: Vec<[Measurement; 2]>,
}

impl Surprise {
    /// One for each rollout. No pod of a surprise holds anything but CPU, so only the annotation lets the last one stop.
    pub fn verdicts(&self) -> impl Iterator<Item = Verdict> {
        self.rollouts.iter().map(|[without, with]| {
            let terms = Terms {
                may_stop_last_pod: self.kind == Kind::DowntimeAllowed,
                finishes_only_by_luck: self.kind == Kind::Crowd && with.replicas == 1,
                has_broken_image: self.has_broken_image,
                needs_a_stop: false,
                may_skip_a_wait: false,
                has_controller: true,
            };
            compare(without, with, terms)
        })
    }

    /// Whether it fared worse than with no policy, or fell short of what its kind is promised besides.
    pub fn is_worse(&self) -> bool {
        // Where Deployments race for room, luck decides which of them loses a pod, so their losses count together.
        let is_pooled = |verdict: Verdict| self.kind == Kind::Crowd && verdict == Verdict::Worse(Harm::FewerReady);
        let [lost_without, lost_with] = self.lost();
        let falls_short = match self.kind {
            Kind::Crowd => lost_with > lost_without,
            Kind::BrokenImage | Kind::MistypedSelector => self
                .rollouts
                .iter()
                .any(|[_, with]| with.lost() > i64::from(with.had_a_trial()) || with.ready_at_end < with.replicas),
            Kind::DowntimeAllowed => !self.has_broken_image && self.rollouts.iter().any(|[_, with]| !with.finished),
            _ => false,
        };
        falls_short || self.verdicts().any(|verdict| verdict.is_worse() && !is_pooled(verdict))
    }

    /// By the rollouts that finish in both runs, or in neither.
    fn lost(&self) -> [i64; 2] {
        let alike = || self.rollouts.iter().filter(|[without, with]| without.finished == with.finished);
        [0, 1].map(|run| alike().map(|pair| pair[run].lost()).sum())
    }
}

impl fmt::Display for Surprise {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let image = if self.has_broken_image { ", with a broken image" } else { "" };
        writeln!(f, "seed {}: {:?}{image}", self.seed, self.kind)?;
        for ([without, with], verdict) in self.rollouts.iter().zip(self.verdicts()) {
            writeln!(f, "  no policy: {without}\n  with the controller: {verdict:?}: {with}")?;
            with.messages.iter().try_for_each(|message| writeln!(f, "    {message}"))?;
        }
        Ok(())
    }
}

pub struct Surprises(pub Vec<Surprise>);

impl Surprises {
    /// The table's cells for one kind, each with its heading.
    fn row(&self, kind: Kind) -> [(&'static str, String); 12] {
        let cases = || self.0.iter().filter(|case| case.kind == kind);
        let pairs = || cases().flat_map(|case| &case.rollouts);
        let runs = [0, 1].map(|run| Vec::from_iter(pairs().map(|pair| &pair[run])));
        let both = |figure: &dyn Fn(&[&Measurement]) -> u64| format!("{}, {}", figure(&runs[0]), figure(&runs[1]));
        let count = |test: fn(&Measurement) -> bool| both(&|all| all.iter().filter(|one| test(one)).count() as u64);
        let verdicts = |test: fn(Verdict) -> bool| {
            cases().flat_map(Surprise::verdicts).filter(|verdict| test(*verdict)).count().to_string()
        };
        let median = both(&|all| {
            let mut times = Vec::from_iter(all.iter().filter(|one| one.finished).map(|one| one.took.as_secs()));
            times.sort_unstable();
            times.get(times.len() / 2).copied().unwrap_or(0)
        });
        let worse = cases().filter(|case| case.is_worse()).count();
        [
            ("Surprise", format!("{kind:?}")),
            ("Rollouts", pairs().count().to_string()),
            ("Finish", count(|one| one.finished)),
            ("Lose a Ready pod", count(|one| one.lost() > 0)),
            ("Go down", count(Measurement::was_down)),
            ("Ready at the end", both(&|all| all.iter().map(|one| one.ready_at_end as u64).sum())),
            ("Median, s", median),
            ("Planned stops", verdicts(Verdict::is_planned_stop)),
            ("... left down by a broken image", verdicts(|verdict| verdict == Verdict::Worse(Harm::NotBroughtBack))),
            (
                "Other outages",
                verdicts(|verdict| matches!(verdict, Verdict::Worse(Harm::Outage | Harm::UnannouncedStop))),
            ),
            ("Lose more than with no policy", verdicts(|verdict| verdict == Verdict::Worse(Harm::FewerReady))),
            ("Scenarios that fare worse", format!("{worse} of {}", cases().count())),
        ]
    }
}

impl fmt::Display for Surprises {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let kinds: BTreeSet<Kind> = self.0.iter().map(|case| case.kind).collect();
        for (index, row) in kinds.into_iter().map(|kind| self.row(kind)).enumerate() {
            let (headings, cells): (Vec<_>, Vec<_>) = row.into_iter().unzip();
            if index == 0 {
                writeln!(f, "| {} |\n|---|{}", headings.join(" | "), "--:|".repeat(headings.len() - 1))?;
            }
            writeln!(f, "| {} |", cells.join(" | "))?;
        }
        writeln!(f, "\nOf two figures, the first is with no policy.")
    }
}

impl Rig<'_> {
    pub fn surprise(&self, seeds: &[u64], parallel: usize, progress: impl FnMut(&Surprise)) -> Result<Surprises> {
        let run = |seed: u64| {
            let plan = Plan::generate(seed);
            let [without, with] = [None, Some(WATCHED)].map(|policy| {
                let labels: Vec<&str> = policy.into_iter().chain([pod_hook::LABEL]).collect();
                // A ReplicaSet backs off after each refusal, and a new leader takes 15 s.
                let longest = self.patience.unwrap_or_default().max(Duration::from_secs(DEADLINE / 2));
                // A leader that takes over in a trial allows for the old pod's grace period too.
                let grace = Duration::from_secs(if plan.broken_image.is_some() { 30 } else { 0 });
                let patience = PATIENCE + policy.map_or(PATIENCE, |_| longest + grace + PATIENCE);
                if plan.kind == Kind::Crowd {
                    return crowd::upgrade(self, &labels, &mut Rng::with_seed(seed), patience);
                }
                Ok(vec![self.roll_out(&plan, &Sandbox::new(self.plane, &labels)?, patience)?])
            });
            let rollouts = without?.into_iter().zip(with?).map(Into::into).collect();
            Ok(Surprise { seed, kind: plan.kind, has_broken_image: plan.broken_image.is_some(), rollouts })
        };
        Runner::at_most(parallel).run(seeds, run, progress).map(Surprises)
    }

    fn roll_out(&self, plan: &Plan, sandbox: &Sandbox, patience: Duration) -> Result<Measurement> {
        let Plan { kind, nodes, replicas, is_karpenter, broken_image } = *plan;
        let api = &self.plane.api;
        let autoscaler = Autoscaler { is_karpenter, spare: 3, backing_off: false };
        let mut shape = json!({"metadata": {"labels": {}}, "status": {"allocatable": {"cpu": "8", "memory": "32Gi", "pods": "110"}}});
        if kind == Kind::IdleAutoscaler {
            shape = Pool::member(autoscaler, &sandbox.name, shape);
        }
        let shapes = vec![shape; nodes];
        sandbox.add_nodes(0, &shapes)?;
        let _pool = (kind == Kind::IdleAutoscaler)
            .then(|| Pool::start(sandbox, &self.groups[0], autoscaler, &shapes))
            .transpose()?;
        let revision = |image: &str, pod: Value| {
            let manifest =
                sandbox.deployment(replicas, pod, json!({"image": image, "resources": {"requests": {"cpu": 1}}}));
            let annotations = json!({ALLOW_DOWNTIME: (kind == Kind::DowntimeAllowed).then_some("true")});
            let spec = json!({"progressDeadlineSeconds": (kind == Kind::IdleAutoscaler).then_some(DEADLINE)});
            merged(manifest, json!({"metadata": {"annotations": annotations}, "spec": spec}))
        };
        let created = sandbox.create(&revision("app:1", json!({})))?;
        ensure!(
            self.pulse.wait(sandbox, &created, PATIENCE, &mut || Ok(()))?.0.finished,
            "the first pods did not start"
        );

        let quota = (kind == Kind::HiddenQuota).then(|| Arc::new(HiddenQuota::of(sandbox, replicas as usize)));
        self.hook.order(&sandbox.name, Orders { is_gated: kind == Kind::Queue, quota, ..Orders::default() });
        let next = match kind {
            Kind::MistypedSelector => revision("app:2", json!({"nodeSelector": {"disk": "sdd"}})),
            _ => revision(broken_image.unwrap_or("app:2"), json!({})),
        };
        match kind {
            Kind::IdleAutoscaler | Kind::MistypedSelector => fill(sandbox, nodes, 0)?,
            // Where more than one extra pod is asked for, some then have no room.
            Kind::ScaleUp | Kind::BrokenImage => fill(sandbox, nodes, 1)?,
            _ => {}
        }
        // A pause lets the room go after admission, but before the first new pod.
        let is_paused = kind == Kind::RoomTaken || plan.shortage().is_some();
        let next = merged(next, json!({"spec": {"paused": is_paused}}));
        let warnings = if replicas == 1 { sandbox.warnings_on_replace(&next)? } else { Vec::new() };
        let meter = Meter::start(sandbox, replicas, warnings);
        let mut written = api.send("PUT", &sandbox.path(), Some(&next))?;
        let resume = || api.patch(&sandbox.path(), &json!({"spec": {"paused": false}}));
        if let Some(shortage) = plan.shortage() {
            let shortage = shortage.begin(sandbox, &shapes, replicas)?;
            written = resume()?;
            shortage.run_its_course(&written)?;
        } else if kind == Kind::RoomTaken {
            fill(sandbox, nodes, 0)?;
            written = resume()?;
        } else if kind == Kind::ScaleUp {
            api.patch(&format!("{}/scale", sandbox.path()), &json!({"spec": {"replicas": replicas + 1}}))?;
            written = sandbox.stored()?;
        }
        let mut ungate = || if kind == Kind::Queue { queue::admit(sandbox, replicas) } else { Ok(()) };
        let result = self.pulse.wait_for_rest(sandbox, &written, patience, &mut ungate);
        let measured = meter.read(&written);

        (0..nodes).for_each(|at| {
            _ = api.send("DELETE", &format!("/api/v1/namespaces/default/pods/{}", sandbox.node_name(at)), None)
        });
        result.and(measured)
    }
}

/// Other workloads take all CPUs but `spare`.
fn fill(sandbox: &Sandbox, nodes: usize, mut spare: i64) -> Result<()> {
    for node in 0..nodes {
        let name = sandbox.node_name(node);
        let own = sandbox
            .plane
            .kubelets
            .with(&sandbox.name, |it| it.pods.values().filter(|pod| pod.node.as_ref() == Some(&name)).count());
        let cpus = 8 - own as i64 - std::mem::take(&mut spare);
        sandbox.plane.api.create(&Tenant { node, cpus, device: false, port: false, repels: false }.pod(&name))?;
    }
    Ok(())
}
