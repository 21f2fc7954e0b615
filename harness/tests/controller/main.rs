//! `rollout-guard controller` and `restore` on a real control plane, with the shipped account and its limits.

#[path = "../control_plane/bench.rs"]
#[expect(dead_code, reason = "the policy's tests use the rest")]
mod bench;
mod corrections;
mod failures;
mod last_pod;
mod limits;
mod monitoring;
mod moves;
mod placement;
mod recovery;
mod restore;
mod room;

use std::sync::{Arc, Mutex, PoisonError, Weak};

use bench::*;
use harness::{
    conformance,
    plane::{
        Plane, PolicyServer,
        controller::{self, Controller, WATCHED},
    },
};

/// `controller.patience`. Being short, it leaves the controller more chances to act where it must not.
const PATIENCE: u64 = 4;

struct Stage {
    controller: Controller,
    _server: PolicyServer,
    plane: Plane,
}

fn start_controller(plane: &Plane) -> Controller {
    Controller::start(plane, WATCHED, &controller::settings(PATIENCE).unwrap()).unwrap()
}

/// It stops when the last test that uses it ends.
fn shared_stage() -> Arc<Stage> {
    static SHARED: Mutex<Weak<Stage>> = Mutex::new(Weak::new());
    let mut shared = SHARED.lock().unwrap_or_else(PoisonError::into_inner);
    shared.upgrade().unwrap_or_else(|| {
        let (plane, _server) = conformance::stage().unwrap();
        let stage = Arc::new(Stage { controller: start_controller(&plane).leading().unwrap(), _server, plane });
        *shared = Arc::downgrade(&stage);
        stage
    })
}

/// Under the policy and the controller.
fn watched(plane: &Plane, nodes: usize) -> Bench<'_> {
    Bench::new(plane, &[WATCHED], nodes, json!({}))
}

impl Bench<'_> {
    /// Each pod takes more than half a node.
    fn large_app(&self, replicas: i64) -> Value {
        self.0.deployment(replicas, json!({}), json!({"resources": {"requests": {"cpu": 5}}}))
    }

    /// What the command prints for this sandbox's Deployment, on both its outputs.
    fn command(&self, words: &str) -> String {
        let mut command = self.0.plane.command(&harness::project::sibling("rollout-guard").unwrap());
        let output = command.args(words.split(' ')).args(["-n", &self.0.name, "app"]).output().unwrap();
        String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned()
    }

    /// The messages of the Events that have this reason.
    fn events(&self, reason: &str) -> Vec<String> {
        let events = self.list("/api/v1", "events").into_iter().filter(|it| it["reason"] == reason);
        events.map(|it| it["message"].as_str().unwrap().into()).collect()
    }

    #[track_caller]
    fn event(&self, reason: &str) -> String {
        assert!(eventually(PATIENT, || !self.events(reason).is_empty()), "no {reason}: {}", self.kubectl("get events"));
        self.events(reason).concat()
    }

    /// Waits for an Event that has these `words`. A rollout may be stuck for one cause before it is for the next.
    #[track_caller]
    fn expect_event(&self, reason: &str, words: &str) {
        let is_there = || self.events(reason).iter().any(|message| message.contains(words));
        assert!(eventually(PATIENT, is_there), "no {reason} says {words:?}: {}", self.kubectl("get events"));
    }
}

#[test]
fn a_sample_of_surprises_and_of_ordinary_rollouts_fares_no_worse() {
    // The rig's autoscalers would bear on the other tests.
    let (plane, _server) = conformance::stage().unwrap();
    let rig = conformance::Rig::install(&plane).unwrap().watched(PATIENCE);
    let controller = start_controller(&plane).leading().unwrap();
    let seeds = Vec::from_iter((0..16).chain(10_000..10_005));
    let surprises =
        rig.surprise(&seeds, seeds.len(), |it| assert!(!it.is_worse(), "{it}\n{}", controller.log())).unwrap();
    assert!(surprises.0.iter().filter(|it| it.rollouts[0][1].finished).count() >= 10, "{surprises}");
    // In seed 440, the replacement for a pod on a cordoned node takes the only room for the new pod.
    let report = rig.run(conformance::Suite::Plain, &[&seeds[..8], &[440]].concat(), 9, |_| {}).unwrap();
    assert!(report.passes() && report.to_string().contains("With the controller"), "{report}");
}
