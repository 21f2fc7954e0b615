//! Ten Deployments that are upgraded at once, in one pool whose nodes are each 90% full.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use fastrand::Rng;
use serde_json::{Value, json};

use super::{
    Rig,
    dice::pick,
    measurement::{Measurement, Meter},
    pod_hook::Orders,
    run::PATIENCE,
};
use crate::plane::{Sandbox, process::eventually};

/// Each has a sandbox of its own, and all use the first one's nodes.
pub fn upgrade(rig: &Rig, labels: &[&str], rng: &mut Rng, patience: Duration) -> Result<Vec<Measurement>> {
    let sandboxes = (0..10).map(|_| Sandbox::new(rig.plane, labels)).collect::<Result<Vec<_>>>()?;
    let (pool, mut loads, mut apps) = (&sandboxes[0], vec![0; rng.usize(3..6)], Vec::new());
    for sandbox in &sandboxes {
        let (millicpus, replicas) =
            (pick(rng, &[100, 250, 250, 500, 500, 1000, 2000]), pick(rng, &[1, 2, 2, 3, 4, 4, 5]));
        let mut place = |_| {
            let emptiest = (0..loads.len()).min_by_key(|at| loads[*at]).unwrap_or(0);
            loads[emptiest] += millicpus;
            pool.node_name(emptiest)
        };
        rig.hook.order(&sandbox.name, Orders { pins: (0..replicas).map(&mut place).collect(), ..Orders::default() });
        apps.push((sandbox, millicpus, replicas));
    }
    let node = |load: &i64| json!({"status": {"allocatable": {"cpu": format!("{}m", load * 10 / 9)}}});
    pool.add_nodes(0, &Vec::from_iter(loads.iter().map(node)))?;
    let write = |method: &str, image: &str| -> Result<Vec<Value>> {
        let each = |&(sandbox, millicpus, replicas): &(&Sandbox, i64, i64)| {
            let container = json!({"image": image, "resources": {"requests": {"cpu": format!("{millicpus}m")}}});
            let manifest = sandbox.deployment(replicas, json!({"nodeSelector": {"pool": pool.name}}), container);
            if method == "PUT" {
                rig.plane.api.send(method, &sandbox.path(), Some(&manifest))
            } else {
                sandbox.create(&manifest)
            }
        };
        apps.iter().map(each).collect()
    };
    for (sandbox, created) in sandboxes.iter().zip(write("POST", "app:1")?) {
        ensure!(
            rig.pulse.wait(sandbox, &created, PATIENCE, &mut || Ok(()))?.0.finished,
            "the first pods did not start"
        );
    }
    let meters: Vec<Meter> =
        apps.iter().map(|(sandbox, _, replicas)| Meter::start(sandbox, *replicas, Vec::new())).collect();
    let (start, written) = (Instant::now(), write("PUT", "app:2")?);
    let states = || sandboxes.iter().zip(&written).map(|(sandbox, update)| sandbox.progress(update));
    let last_change = || {
        sandboxes
            .iter()
            .filter_map(|it| rig.plane.kubelets.with(&it.name, |it| it.last_change))
            .fold(start, Instant::max)
    };
    eventually(patience * 20, || states().all(|it| it.finished) || last_change().elapsed() > patience);
    meters.iter().zip(&written).map(|(meter, update)| meter.read(update)).collect()
}
