//! The promises, over seeded random objects, settings and clusters.

pub mod generate;

use fastrand::Rng;
use generate::{damage, edit, manifest, world};

use crate::support::*;

/// Build with `SEEDS=20000` for a longer search.
pub const SEEDS: u64 = match option_env!("SEEDS") {
    Some(count) if let Ok(count) = u64::from_str_radix(count, 10) => count,
    _ => 200,
};

/// For each seed: a create, then some updates, each of what the one before stored.
fn for_each_write(mut check: impl FnMut(&mut Rng, &World, &Value, &Reply)) {
    let mut mutated = 0;
    for seed in 0..SEEDS {
        let rng = &mut Rng::with_seed(seed);
        let mut world = world(rng);
        let mut request = create_request(&manifest(rng));
        for _ in 0..4 {
            request["uid"] = format!("seed {seed}").into();
            let reply = world.admit(request.clone());
            check(rng, &world, &request, &reply);
            mutated += u64::from(reply.mutated);
            let stored = if reply.accepted {
                reply.object
            } else {
                request.get("oldObject").unwrap_or(&request["object"]).clone()
            };
            if rng.u8(..3) == 0 {
                world.objects = generate::objects(rng);
            }
            let (old, new) = edit(rng, stored);
            request = world.update_request(&old, &new);
        }
    }
    assert!(mutated > SEEDS, "only {mutated} writes were mutated");
}

fn with_object(request: &Value, object: &Value) -> Value {
    let mut request = request.clone();
    request["object"] = object.clone();
    request
}

/// The object without what the policy may change.
fn the_rest(object: &Value, authors: &Value) -> Value {
    let mut object =
        merged(object.clone(), json!({"spec": {"replicas": null, "strategy": {"type": null, "rollingUpdate": null}}}));
    json_patch::merge(&mut object, &json!({"metadata": {"annotations": {"rollout-guard/applied": null}}}));
    let spreads = object.pointer(SPREADS).and_then(Value::as_array).into_iter().flatten();
    let spreads: Vec<Value> = spreads.filter(|it| it.get("future") == Some(authors)).cloned().collect();
    object["spec"]["template"] = undelayed(&object["spec"]["template"]);
    object.pod(json!({"topologySpreadConstraints": spreads}))
}

#[wasm_bindgen_test(unsupported = test)]
fn promise_2_a_write_of_the_same_template_starts_no_rollout() {
    let mut restored = 0;
    for_each_write(|_, world, request, reply| {
        let template = |object: &Value| the_rest(object, &json!("kept"))["spec"]["template"].take();
        let Some(old) =
            request.get("oldObject").filter(|old| reply.accepted && template(old) == template(&request["object"]))
        else {
            return;
        };
        assert_eq!(reply.object["spec"]["template"], old["spec"]["template"], "{request} {}", world.settings);
        restored += u64::from(reply.sent["spec"]["template"] != old["spec"]["template"]);
    });
    assert!(restored > SEEDS / 40, "only {restored} writes had dropped the policy's constraints");
}

#[wasm_bindgen_test(unsupported = test)]
fn promise_3_the_policys_own_output_is_admitted_as_it_is() {
    for_each_write(|_, world, request, reply| {
        if !reply.accepted {
            return;
        }
        let again = world.admit(with_object(request, &reply.object));
        assert!(again.accepted, "{request} {} {}", world.settings, again.text());
        assert_eq!(again.object, reply.object, "{request} {} {}", world.settings, again.text());
        assert!(world.update(&reply.object, &reply.object).is_untouched(), "{request} {}", world.settings);
    });
}

#[wasm_bindgen_test(unsupported = test)]
fn promise_3_validate_rejects_what_mutate_would_change_and_accepts_the_result() {
    let mut verdicts = [0; 2];
    for_each_write(|_, world, request, reply| {
        let twin = nodes(0)
            .with(world.objects.clone())
            .defaults()
            .set(world.settings.clone())
            .set(json!({"mode": "validate"}));
        let verdict = twin.admit(request.clone());
        assert!(!verdict.mutated);
        let (asked, before) =
            (request["object"]["spec"]["replicas"].as_i64(), request["oldObject"]["spec"]["replicas"].as_i64());
        let by_auto = request["operation"] == "UPDATE" && reply.text().contains("[replicas-auto]");
        let wakes_a_pool = before == Some(0) && reply.text().contains("[replicas-clamped]");
        if asked > Some(0) && asked >= before && !by_auto && !wakes_a_pool {
            // The shutdown rule only warns in `validate`.
            let spec = |object: &Value| merged(object["spec"].clone(), json!({"template": null}));
            let template = |object: &Value| undelayed(&object["spec"]["template"]);
            let unchanged = reply.accepted
                && spec(&reply.object) == spec(&reply.sent)
                && template(&reply.object) == template(&reply.sent);
            assert_eq!(verdict.accepted, unchanged, "{request} {} {}", world.settings, verdict.text());
            verdicts[usize::from(unchanged)] += 1;
        }
        let result = twin.admit(with_object(request, &reply.object));
        assert!(result.accepted || !reply.accepted, "{request} {} {}", world.settings, result.text());
    });
    assert!(verdicts.iter().all(|count| *count > SEEDS / 2), "{verdicts:?} were rejected and accepted");
}

/// Only a line of a single clause may be longer than Kubernetes would like, and no line is cut short.
fn is_readable(line: &str) -> bool {
    let is_one_clause = !line.contains("; ") || line.contains("app: fix: ");
    !line.contains("...") && line.len() <= if is_one_clause { 256 } else { 120 }
}

#[wasm_bindgen_test(unsupported = test)]
fn promise_4_nothing_else_changes_and_every_change_is_announced() {
    for_each_write(|_, world, request, reply| {
        let kept = json!("kept");
        assert_eq!(the_rest(&reply.object, &kept), the_rest(&reply.sent, &kept), "{request} {}", world.settings);
        assert_eq!(reply.mutated, reply.object != reply.sent);
        assert!(!reply.mutated || reply.audit.is_object(), "{request}");
        assert!(reply.object["spec"] == reply.sent["spec"] || !reply.warnings.is_empty(), "{request}");
        assert!(
            reply.warnings.iter().all(|line| is_readable(line) && line.contains("] app: ")),
            "{:?}",
            reply.warnings
        );
        assert!(
            !["0/0", "0%/0"].contains(&&*reply.strategy()) && !reply.strategy().starts_with('{'),
            "{request} {}",
            reply.strategy()
        );
    });
}

#[wasm_bindgen_test(unsupported = test)]
fn promise_5_recovery_is_never_rejected() {
    for_each_write(|rng, world, request, _| {
        let strict =
            json!({"mode": if rng.bool() { "validate" } else { "mutate" }, "cluster": {"onUnavailable": "reject"}});
        let strict = nodes(0).defaults().set(world.settings.clone()).set(strict).failing("timeout");
        let (stored, other) = (&request["object"], manifest(rng));
        let lower = stored["spec"]["replicas"].as_i64().unwrap().max(1) - 1;
        let deleted = merged(other.clone(), json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}));
        let relabelled = merged(stored.clone(), json!({"metadata": other["metadata"]}));
        for new in [other.spec(json!({"replicas": lower})), deleted, relabelled] {
            let reply = strict.update(stored, &new);
            assert!(reply.accepted, "{stored} {new} {}", reply.message);
        }
    });
}

#[wasm_bindgen_test(unsupported = test)]
fn no_settings_and_the_default_profile_give_the_same_answer() {
    let label = json!({"selector": {"matchLabels": {"rollout-guard/highly-available": "true"}}});
    let spelt_out = merged(nodes(0).shipped().adaptive().settings, json!({"spread": label, "replicas": label}));
    let mut codes = std::collections::BTreeSet::new();
    for_each_write(|_, world, request, _| {
        let [bare, others @ ..] =
            [json!({}), json!({"cluster": {"role": "rollout-guard"}}), spelt_out.clone()].map(|settings| {
                let reply = nodes(0).with(world.objects.clone()).defaults().set(settings).admit(request.clone());
                Reply { calls: Vec::new(), ..reply }
            });
        assert!(others.iter().all(|other| *other == bare), "{request}");
        codes.extend(bare.audit.as_object().into_iter().flatten().map(|(code, _)| code.clone()));
    });
    let met = ["waits-for-room", "stop-first", "surge-first", "spread-added", "replicas-exceeded", "replicas-auto"];
    assert!(met.iter().all(|code| codes.contains(*code)), "{codes:?}");
}

/// Pods that run are never stopped for an update that cannot run, once any set of lookups has shown that.
#[wasm_bindgen_test(unsupported = test)]
fn more_lookups_never_give_a_worse_answer() {
    let mut held = 0;
    for seed in 0..SEEDS {
        let rng = &mut Rng::with_seed(seed);
        let (objects, old) = (generate::objects(rng), manifest(rng).strategy(rolling("25%", "25%")).ready());
        let new = if rng.bool() { mistyped(&old, "typo") } else { old.clone().needs("cpu", "800") };
        let mut kinds = every_kind();
        rng.shuffle(&mut kinds[1..]);
        let with = |count: usize| nodes(0).with(objects.clone()).lookups(&kinds[..count]).update(&old, &new);
        let keeps_serving = |reply: &Reply| reply.text().contains("keep serving");
        let mut before = with(1);
        for reply in [4, 8, 12, kinds.len()].map(with) {
            let story = || format!("seed {seed} {kinds:?} {new} {objects:?}: {}", reply.text());
            assert!(keeps_serving(&reply) || !keeps_serving(&before), "{}", story());
            assert!(reply.accepted || !before.accepted, "{}", story());
            before = reply;
        }
        held += u64::from(keeps_serving(&before));
    }
    assert!(held > SEEDS / 4, "only {held} updates kept their pods serving");
}

/// A lookup that fails proves nothing, so it can be no cause to tighten, or to reject.
#[wasm_bindgen_test(unsupported = test)]
fn a_failed_lookup_never_tightens_where_its_answer_would_not() {
    let mut withheld = 0;
    for seed in 0..SEEDS / 2 {
        let rng = &mut Rng::with_seed(seed);
        let (objects, old) = (generate::objects(rng), manifest(rng).spec(json!({"replicas": 4})));
        let old = old.strategy(rolling("25%", "25%"));
        let world = || nodes(0).with(objects.clone()).shipped().crowded();
        let whole = world().roll(&old);
        for kind in every_kind().into_iter().filter(|kind| whole.calls.iter().any(|(_, query)| query["kind"] == *kind))
        {
            let partial = world().interfering(move |_, query| (query["kind"] == kind).then(|| Err("timeout".into())));
            let reply = partial.roll(&old);
            let is_tight = |reply: &Reply| reply.text().contains("[surge-first]");
            assert!(reply.accepted && (is_tight(&whole) || !is_tight(&reply)), "seed {seed}, {kind}: {}", reply.text());
            withheld += u64::from(is_tight(&whole) && !is_tight(&reply));
        }
    }
    assert!(withheld > SEEDS / 20, "a failed lookup made a difference only {withheld} times");
}

#[wasm_bindgen_test(unsupported = test)]
fn the_order_of_a_list_never_shows() {
    for_each_write(|rng, world, request, reply| {
        let mut shuffled = nodes(0).with(world.objects.clone()).defaults().set(world.settings.clone());
        rng.shuffle(&mut shuffled.objects);
        assert_eq!(shuffled.admit(request.clone()), *reply, "{request} {}", world.settings);
    });
}

#[wasm_bindgen_test(unsupported = test)]
fn damaged_objects_settings_and_replies_never_trap() {
    for_each_write(|rng, world, request, _| {
        let mut damaged = nodes(0).with(world.objects.clone()).defaults().set(world.settings.clone());
        let mut request = request.clone();
        for _ in 0..3 {
            match rng.usize(..damaged.objects.len() + 8) {
                0 => damage(rng, &mut damaged.settings),
                1..8 => damage(rng, &mut request),
                index => damage(rng, &mut damaged.objects[index - 8]),
            }
        }
        let reply = damaged.admit(request);
        assert_eq!(reply.accepted, reply.message.is_empty());
        assert!(reply.accepted || !reply.mutated);
    });
}
