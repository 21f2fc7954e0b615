//! Two pods on one node can share a ReadWriteOnce claim.

use anyhow::{Context, Result, ensure};
use harness::{
    nodes::{App, Cluster, Guard, Namespace},
    objects::{HOSTNAME, rolling},
};
use serde_json::json;

use crate::support::*;

/// The app on a bound claim of its own. The volume has no node affinity, as a network disk has none within its zone.
fn on_a_claim(cluster: &Cluster, team: &Namespace, app: App) -> Result<App> {
    let name = format!("{}-{}", team.name, app.name);
    let (modes, size) = (["ReadWriteOnce"], json!({"storage": "1Gi"}));
    let folder = json!({"path": format!("/var/lib/volumes/{name}"), "type": "DirectoryOrCreate"});
    let volume = json!({"accessModes": modes, "capacity": size, "hostPath": folder});
    let claim = json!({"accessModes": modes, "resources": {"requests": size}, "volumeName": name});
    let object = |kind, spec| json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, "spec": spec});
    cluster.plane.api.create(&object("PersistentVolume", volume))?;
    team.create(&object("PersistentVolumeClaim", claim))?;
    let is_bound = || Ok(team.get("v1", "PersistentVolumeClaim", &name)?["status"]["phase"] == "Bound");
    team.wait_until("the claim is bound", is_bound)?;
    let app = app.pod(json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]}));
    Ok(app.container(json!({"volumeMounts": [{"name": "data", "mountPath": "/data"}]})))
}

pub fn a_pod_that_must_land_beside_the_old_one_keeps_its_authors_strategy(
    cluster: &Cluster,
    guard: Guard,
) -> Result<()> {
    let pool = cluster.pool(2)?;
    pool.nodes[1].label("disk", "fast")?;
    let team = cluster.namespace(guard)?;
    let beside_itself = json!([{"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"app": "self-affinity"}}}]);
    let placements = [
        (
            "self-affinity",
            json!({"affinity": {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": beside_itself}}}),
        ),
        ("hostname", json!({"nodeSelector": {HOSTNAME: pool.nodes[0].name}})),
        ("one-eligible-node", json!({"nodeSelector": {"disk": "fast"}})),
    ];
    let mut apps = Vec::new();
    for (name, placement) in placements {
        let app = App::new(&cluster.images, &pool)?.named(name).pod(placement).with_own_pre_stop();
        let app = on_a_claim(cluster, &team, app.patched(json!({"spec": {"strategy": rolling(1, 0)}})))?;
        team.apply(&app)?;
        apps.push(app);
    }

    let mut clients = Vec::new();
    for app in &apps {
        team.wait_for_rollout(app)?;
        clients.push(team.traffic(app)?);
        team.apply(&next_version(cluster, app)?)?;
    }
    for (app, traffic) in apps.iter().zip(clients) {
        team.wait_for_rollout(app)?;
        let strategy = strategy(&team, app)?;
        ensure!(strategy == rolling(1, 0), "{}: the strategy is {strategy}", app.name);
        expect_no_failed_request(traffic).context(app.name.clone())?;
    }
    Ok(())
}
