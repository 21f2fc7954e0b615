//! Rollouts that meet what admission cannot foresee, with no policy and with the policy and its controller.

use std::{
    fmt,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use fastrand::Rng;
use serde_json::{Value, json};

use super::{
    Rig,
    autoscaler::Pool,
    crowd,
    dice::pick,
    in_parallel,
    machines::Tenant,
    pod_hook::{self, Orders},
    queue::{self, HiddenQuota},
    run::PATIENCE,
    twist::Autoscaler,
};
use crate::{
    objects::merged,
    plane::{
        Rollout, Sandbox,
        controller::WATCHED,
        kubelets::{ABSENT_IMAGE, CRASHING_IMAGE},
    },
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

/// How one Deployment's rollout went.
#[derive(Clone, Copy, Debug)]
pub struct Went {
    /// The number in its namespace's name.
    pub sandbox: usize,
    pub replicas: i64,
    pub finished: bool,
    /// The most Ready pods that it lacked.
    pub lost: i64,
    pub took: Duration,
}

impl Went {
    pub(super) fn of(
        sandbox: &Sandbox,
        Rollout { finished, fewest_ready }: Rollout,
        replicas: i64,
        start: Instant,
    ) -> Self {
        let end = sandbox.plane.kubelets.with(&sandbox.name, |it| it.last_change).unwrap_or(start);
        Self {
            sandbox: sandbox.name.trim_start_matches("box").parse().unwrap_or_default(),
            replicas,
            finished,
            lost: (replicas - fewest_ready as i64).max(0),
            took: end.saturating_duration_since(start),
        }
    }
}

#[derive(Debug)]
pub struct Surprise {
    pub seed: u64,
    pub kind: Kind,
    /// With no policy, and with both.
    pub rollouts: Vec<[Went; 2]>,
}

impl Surprise {
    /// Where Deployments race for room, luck decides which of them loses a pod, so their losses count together.
    pub fn is_worse(&self) -> bool {
        let [without, with] = self.lost();
        let is_broken = self.kind >= Kind::BrokenImage;
        with > if is_broken { 0 } else { without }
            || self.rollouts.iter().any(|[without, with]| without.finished && !with.finished)
    }

    /// By the rollouts that finish in both runs, or in neither.
    fn lost(&self) -> [i64; 2] {
        let alike = || self.rollouts.iter().filter(|[without, with]| without.finished == with.finished);
        [0, 1].map(|at| alike().map(|it| it[at].lost).sum())
    }
}

pub struct Surprises(pub Vec<Surprise>);

impl fmt::Display for Surprises {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(
            f,
            "| Surprise | Rollouts | Finish | Lose a Ready pod | Median, s | Lose more than with no policy | Scenarios that fare worse |"
        )?;
        writeln!(f, "|---|--:|--:|--:|--:|--:|--:|")?;
        for kind in std::collections::BTreeSet::from(KINDS) {
            let cases = || self.0.iter().filter(|it| it.kind == kind);
            let all = || cases().flat_map(|it| &it.rollouts);
            let both = |figure: &dyn Fn(Vec<Went>) -> u64| {
                [0, 1].map(|at| figure(all().map(|it| it[at]).collect()).to_string()).join(", ")
            };
            let finish = both(&|all| all.iter().filter(|it| it.finished).count() as u64);
            let lose = both(&|all| all.iter().filter(|it| it.lost > 0).count() as u64);
            let median = both(&|mut all| {
                all.retain(|it| it.finished);
                all.sort_by_key(|it| it.took);
                all.get(all.len() / 2).map_or(0, |it| it.took.as_secs())
            });
            let more =
                all().filter(|[without, with]| without.finished == with.finished && with.lost > without.lost).count();
            let worse = cases().filter(|it| it.is_worse()).count();
            writeln!(
                f,
                "| {kind:?} | {} | {finish} | {lose} | {median} | {more} | {worse} of {} |",
                all().count(),
                cases().count()
            )?;
        }
        writeln!(f, "\nOf two figures, the first is with no policy.")
    }
}

impl Rig<'_> {
    pub fn surprise(&self, seeds: &[u64], parallel: usize, progress: impl FnMut(&Surprise)) -> Result<Surprises> {
        let run = |seed: u64| {
            let kind = KINDS[(seed % 16) as usize];
            let [without, with] = [None, Some(WATCHED)].map(|policy| {
                let labels: Vec<&str> = policy.into_iter().chain([pod_hook::LABEL]).collect();
                // A ReplicaSet backs off after each refusal, and a new leader takes 15 s.
                let longest = self.patience.unwrap_or_default().max(Duration::from_secs(DEADLINE / 2));
                let patience = PATIENCE + policy.map_or(PATIENCE, |_| longest + PATIENCE);
                match (kind, &mut Rng::with_seed(seed)) {
                    (Kind::Crowd, rng) => crowd::upgrade(self, &labels, rng, patience),
                    (_, rng) => {
                        self.roll_out(kind, &Sandbox::new(self.plane, &labels)?, rng, patience).map(|it| vec![it])
                    }
                }
            });
            Ok(Surprise { seed, kind, rollouts: without?.into_iter().zip(with?).map(Into::into).collect() })
        };
        in_parallel(seeds, parallel, run, progress).map(Surprises)
    }

    fn roll_out(&self, kind: Kind, sandbox: &Sandbox, rng: &mut Rng, patience: Duration) -> Result<Went> {
        let (nodes, replicas, api) = (rng.usize(2..5), pick(rng, &[1, 3, 4, 4, 4, 5, 6, 8, 8, 12]), &self.plane.api);
        let autoscaler = Autoscaler { is_karpenter: rng.bool(), spare: 3, backing_off: false };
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
            merged(
                manifest,
                json!({"spec": {"progressDeadlineSeconds": (kind == Kind::IdleAutoscaler).then_some(DEADLINE)}}),
            )
        };
        let created = sandbox.create(&revision("app:1", json!({})))?;
        ensure!(
            self.pulse.wait(sandbox, &created, PATIENCE, &mut || Ok(()))?.0.finished,
            "the first pods did not start"
        );

        let quota = (kind == Kind::HiddenQuota).then(|| Arc::new(HiddenQuota::of(sandbox, replicas as usize)));
        self.hook.order(&sandbox.name, Orders { is_gated: kind == Kind::Queue, quota, ..Orders::default() });
        let next = match kind {
            Kind::BrokenImage => revision(pick(rng, &[ABSENT_IMAGE, CRASHING_IMAGE]), json!({})),
            Kind::MistypedSelector => revision("app:2", json!({"nodeSelector": {"disk": "sdd"}})),
            _ => revision("app:2", json!({})),
        };
        match kind {
            Kind::IdleAutoscaler | Kind::MistypedSelector => fill(sandbox, nodes, 0)?,
            // Where more than one extra pod is asked for, some then have no room.
            Kind::ScaleUp | Kind::BrokenImage => fill(sandbox, nodes, 1)?,
            _ => {}
        }
        sandbox.start_watching();
        let paused = json!({"spec": {"paused": kind == Kind::RoomTaken}});
        let mut written = api.send("PUT", &sandbox.path(), Some(&merged(next, paused)))?;
        if kind == Kind::RoomTaken {
            fill(sandbox, nodes, 0)?;
            written = api.patch(&sandbox.path(), &json!({"spec": {"paused": false}}))?;
        } else if kind == Kind::ScaleUp {
            api.patch(&format!("{}/scale", sandbox.path()), &json!({"spec": {"replicas": replicas + 1}}))?;
            written = sandbox.stored()?;
        }
        let ungate = || if kind == Kind::Queue { queue::admit(sandbox, replicas) } else { Ok(()) };
        let (start, mut result) = (Instant::now(), Ok(()));
        let rollout = sandbox
            .wait_while(&written, patience, || result = std::mem::replace(&mut result, Ok(())).and_then(|()| ungate()));

        (0..nodes).for_each(|at| {
            _ = api.send("DELETE", &format!("/api/v1/namespaces/default/pods/{}", sandbox.node_name(at)), None)
        });
        result.map(|()| Went::of(sandbox, rollout, replicas, start))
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
