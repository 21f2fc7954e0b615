//! Seeded sequences of writes, with the cluster changing between them. Every promise is checked after each write.

mod cluster;

use cluster::{BAD, Cluster, Node, Pod, brief};
use fastrand::Rng;

use crate::{
    properties::{SEEDS, generate::pick},
    support::*,
};

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
const GRACE: &str = "terminationGracePeriodSeconds";
const SLEEP: &str = "/spec/template/spec/containers/0/lifecycle/preStop/sleep";

fn strategy(rng: &mut Rng) -> Value {
    let only = |name: &str, pods: i64| json!({"rollingUpdate": {name: pods}});
    pick(rng, &[Value::Null, Value::Null, rolling(1, 0), only("maxUnavailable", 0), only("maxSurge", 1)])
}

/// Most pods serve, and so get the shutdown delay.
fn shape(rng: &mut Rng, replicas: i64) -> Value {
    let manifest = size(rng, replicas).pod(json!({GRACE: 30}));
    if rng.u8(..4) > 0 { manifest.serving() } else { manifest }
}

fn size(rng: &mut Rng, replicas: i64) -> Value {
    let (small, cpus) = (app(replicas), |cpus| app(replicas).needs("cpu", cpus));
    pick(rng, &[cpus("1"), cpus("3"), cpus("5"), small.clone().host_port(), small.one_per(HOSTNAME), gpu(replicas)])
}

/// The template without the policy's additions. The authors here write no constraint, sleep or grace period.
fn bare(template: &Value) -> Value {
    merged(undelayed(template), json!({"spec": {"topologySpreadConstraints": null, GRACE: 30}}))
}

/// The manifest as its author wrote it, without the API server's default.
fn as_written(manifest: &Value) -> String {
    manifest.clone().pod(json!({GRACE: null})).to_string()
}

/// A container has one handler at most, and keeps all 30 s of its grace period. Returns whether it sleeps.
#[track_caller]
fn check_delay(stored: &Value, story: &str) -> bool {
    let pod = &stored["spec"]["template"]["spec"];
    let handlers = pod["containers"][0]["lifecycle"]["preStop"].as_object().map_or(0, |hook| hook.len());
    let seconds = stored.pointer(SLEEP).and_then(|sleep| sleep["seconds"].as_i64()).unwrap_or(0);
    assert!(handlers <= 1 && pod[GRACE] == 30 + seconds, "{pod}: {story}");
    seconds > 0
}

fn summary(object: &Value) -> String {
    let (spec, is_labelled) = (&object["spec"], object["metadata"]["labels"].is_object());
    let rest =
        json!({"labelled": is_labelled, "paused": spec["paused"], "strategy": spec["strategy"]["rollingUpdate"]});
    format!("{} of {} {rest}", spec["replicas"], brief(&spec["template"]))
}

/// The object that `kubectl apply` makes of the stored one, with the API server's defaults.
fn apply(stored: &Value, manifest: &Value) -> Value {
    let before: Value = stored["metadata"]["annotations"][LAST_APPLIED].as_str().unwrap_or("{}").parse().unwrap();
    let mut new = stored.clone().spec(json!({"replicas": manifest["spec"]["replicas"]}));
    new["metadata"]["labels"] = manifest["metadata"]["labels"].clone();
    new["spec"]["template"] = manifest["spec"]["template"].clone();
    let (named, was_named) = (&manifest["spec"]["strategy"], &before["spec"]["strategy"]);
    for key in ["maxSurge", "maxUnavailable"] {
        if [named, was_named].iter().any(|it| !it["rollingUpdate"][key].is_null()) {
            new = new.spec(json!({"strategy": {"type": null, "rollingUpdate": {key: named["rollingUpdate"][key]}}}));
        }
    }
    if named.is_null() && !was_named.is_null() {
        new = new.spec(json!({"strategy": null}));
    }
    let grace = &stored["spec"]["template"]["spec"][GRACE];
    let mut new = new.pod(json!({"topologySpreadConstraints": stored.pointer(SPREADS), GRACE: grace}));
    if let Some(sleep) = stored.pointer(SLEEP) {
        new = new.container(json!({"lifecycle": {"preStop": {"sleep": sleep}}}));
    }
    create_request(&new.annotated(LAST_APPLIED, &as_written(manifest)))["object"].take()
}

struct Sequence {
    cluster: Cluster,
    /// What the author has in Git.
    manifest: Value,
    stored: Value,
    /// The stored object of each revision, as its ReplicaSet keeps it.
    revisions: Vec<Value>,
    story: String,
}

#[derive(Debug, Default)]
struct Reached {
    rollbacks: u64,
    finished: u64,
    freed: u64,
    scaled_down: u64,
    delayed: u64,
    undelayed: u64,
}

impl Sequence {
    fn change_the_cluster(&mut self, rng: &mut Rng) {
        let at = usize::from(rng.u8(..self.cluster.nodes.len() as u8));
        match rng.u8(..8) {
            0 if self.cluster.nodes.len() < 6 => self.cluster.nodes.push(Node::default()),
            1 => self.cluster.nodes[at].is_cordoned ^= true,
            2 => self.cluster.nodes[at].taken += self.cluster.free_cpus(at),
            3 => self.cluster.nodes[at].taken = 0,
            _ => {}
        }
        self.cluster.settle(&mut self.stored);
    }

    fn next_write(&mut self, rng: &mut Rng) -> Value {
        let (manifest, stored) = (self.manifest.clone(), self.stored.clone());
        let is_paused = stored["spec"]["paused"] == true;
        let earlier = self.revisions.iter().rev().nth(1).filter(|_| !is_paused);
        self.manifest = match (rng.u8(..16), earlier) {
            (0, _) => return stored.spec(json!({"paused": !is_paused})),
            (1 | 2, _) if is_paused => return stored.spec(json!({"paused": false})),
            (1, _) => return stored.image(pick(rng, &[BAD, 1, 2])),
            (2 | 3, Some(earlier)) => {
                let record = earlier.pointer(RECORD);
                let mut undone =
                    merged(stored, json!({"metadata": {"annotations": {"rollout-guard/applied": record}}}));
                undone["spec"]["template"] = earlier["spec"]["template"].clone();
                return undone;
            }
            (4, _) if !is_paused => manifest.spec(json!({"replicas": rng.i64(1..5)})),
            (5, _) => manifest.strategy(strategy(rng)),
            (6, _) => merged(manifest.image(BAD), json!({"metadata": {"labels": null}})),
            (7, _) => mistyped(&manifest, "typo"),
            (8, _) => {
                manifest.spec(json!({"template": null})).spec(json!({"template": shape(rng, 1)["spec"]["template"]}))
            }
            (9 | 10, _) => manifest.pod(json!({"nodeSelector": null})).image(pick(rng, &[BAD, 1, 2])),
            (11, Some(earlier)) => manifest
                .labelled()
                .spec(json!({"template": null}))
                .spec(json!({"template": bare(&earlier["spec"]["template"])})),
            (12, _) if manifest.to_string().contains("preStop") => manifest.container(json!({"lifecycle": null})),
            (12, _) => manifest.container(json!({"lifecycle": {"preStop": {"exec": {"command": ["drain"]}}}})),
            _ => manifest,
        };
        let applied = apply(&stored, &self.manifest);
        let replaced =
            merged(self.manifest.clone(), json!({"status": stored["status"], "spec": {"paused": is_paused}}));
        if rng.u8(..4) == 0 { replaced.annotated(LAST_APPLIED, &as_written(&self.manifest)) } else { applied }
    }

    /// Returns whether the write was admitted.
    fn write(&mut self, new: &Value, reached: &mut Reached) -> bool {
        let (world, old) = (self.cluster.world(), self.stored.clone());
        let reply = world.update(&old, new);
        self.story +=
            &format!("\n\n{:?}\n{}\n=> {} {}", self.cluster, summary(new), summary(&reply.object), reply.text());
        let story = &self.story;
        let grows = new["spec"]["replicas"].as_i64().cmp(&old["spec"]["replicas"].as_i64());
        reached.scaled_down += u64::from(grows.is_lt());
        if !reply.accepted {
            assert!(grows.is_gt() && reply.message.contains("fix: "), "promises 1 and 5: {story}");
            return false;
        }
        let mut stored = reply.object.clone();
        assert!(world.update(&old, &stored).is_untouched(), "promise 3: {story}");
        assert!(
            self.cluster.world().set(json!({"mode": "validate"})).update(&old, &stored).accepted,
            "promise 3: {story}"
        );
        let rest = |object: &Value| {
            let object = object.clone().annotated("rollout-guard/applied", "").strategy(Value::Null);
            let template = bare(&object["spec"]["template"]);
            (object.spec(json!({"template": null})), template)
        };
        let sleeps = check_delay(&stored, story);
        reached.delayed += u64::from(sleeps && old.pointer(SLEEP).is_none());
        reached.undelayed += u64::from(!sleeps && old.pointer(SLEEP).is_some());
        assert_eq!(rest(&stored), rest(&reply.sent), "promise 4: {story}");
        let without_the_policy = apply(&stored, &self.manifest)["spec"]["strategy"].take();
        assert_ne!(without_the_policy, rolling(0, 0), "the manifest is invalid without the policy: {story}");

        let authors = bare(&new["spec"]["template"]);
        let is_only_ready = |template: &&Value| {
            let of_it = self.cluster.count(|it| it.is_ready() && it.template == **template);
            old["spec"]["replicas"] == of_it && self.cluster.count(Pod::is_ready) == of_it
        };
        let serving = self.cluster.pods.iter().map(|it| &it.template).find(is_only_ready);
        if let Some(same) =
            [Some(&old["spec"]["template"]), serving].into_iter().flatten().find(|it| bare(it) == authors)
        {
            assert_eq!(&stored["spec"]["template"], same, "promise 2: {story}");
            reached.rollbacks += u64::from(*same != old["spec"]["template"]);
        }

        // The same write from the same state, had there been no policy.
        let (mut twin, mut unguarded) =
            (self.cluster.clone(), new.clone().strategy(self.manifest["spec"]["strategy"].clone()));
        twin.pods.iter_mut().for_each(|pod| pod.template = bare(&pod.template));
        unguarded["spec"]["template"] = authors;
        // The manual's limit: pods that an unfinished rollout has left of this very template are taken for old ones.
        let left = twin.count(|it| it.template == unguarded["spec"]["template"]);
        let may_dip = left > 0 && new["spec"]["replicas"].as_i64() > Some(left);
        let without = twin.settle(&mut create_request(&unguarded)["object"]);
        let with = self.cluster.settle(&mut stored);
        // The policy plans when a rollout starts. It is not there when a paused or stuck one meets another cluster.
        let is_planned = bare(&new["spec"]["template"]) != bare(&old["spec"]["template"]);
        if is_planned && without.finished {
            assert!(
                with.finished && with.fewest_ready >= without.fewest_ready - i64::from(may_dip),
                "promise 1: {story}"
            );
            reached.finished += 1;
        }
        reached.freed += u64::from(with.finished && !without.finished);
        self.revisions.retain(|it| it["spec"]["template"] != stored["spec"]["template"]);
        self.revisions.push(stored.clone());
        self.stored = stored;
        true
    }
}

#[wasm_bindgen_test(unsupported = test)]
fn every_promise_holds_after_each_write_of_a_sequence() {
    let mut reached = Reached::default();
    for seed in 0..SEEDS {
        let rng = &mut Rng::with_seed(seed);
        let replicas = rng.i64(1..5);
        let mut cluster = Cluster::default();
        cluster.nodes = vec![Node::default(); (replicas + rng.i64(0..2)) as usize];
        let manifest = shape(rng, replicas).strategy(strategy(rng));
        let manifest = if rng.u8(..4) > 0 { manifest.labelled() } else { manifest };
        let manifest = manifest.annotated("rollout-guard/allow-downtime", &(seed % 2 == 0).to_string());
        let mut stored = cluster.world().stored(&manifest.clone().annotated(LAST_APPLIED, &as_written(&manifest)));
        assert!(cluster.settle(&mut stored).finished, "seed {seed}");
        let story = format!("seed {seed}: {}\n=> {}", summary(&manifest), summary(&stored));
        let mut sequence = Sequence { cluster, manifest, revisions: vec![stored.clone()], stored, story };
        for _ in 0..10 {
            sequence.change_the_cluster(rng);
            let (before, new) = (sequence.manifest.clone(), sequence.next_write(rng));
            if !sequence.write(&new, &mut reached) {
                sequence.manifest = before;
            }
        }
    }
    let Reached { rollbacks, finished, freed, scaled_down, delayed, undelayed } = reached;
    assert!(
        [rollbacks, finished, freed, scaled_down, delayed, undelayed].iter().all(|count| *count > SEEDS / 8),
        "{reached:?}"
    );
}
