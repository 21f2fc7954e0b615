//! What someone who knows kubectl expects.

use std::{fs, os::unix::fs::symlink};

use harness::{
    objects::{HOSTNAME, anti_affinity},
    plane::{credentials::STRANGER, process::eventually},
    project,
};
use serde_json::{Value, json};

use crate::{
    apply, finish, paste, run, sandbox, shared_stage,
    stage::{PATIENT, commands, shell},
    stuck, with_image,
};

#[test]
fn it_takes_kubectls_options_and_says_what_it_can_with_few_rights() {
    let stage = shared_stage();
    let (sandbox, plane) = (sandbox(&stage, &[], 3), &stage.plane);
    let (name, folder) = (&sandbox.name, tempfile::tempdir().unwrap());
    let manifest = sandbox.deployment(3, anti_affinity(HOSTNAME, false), json!({}));
    apply(&sandbox, "", &manifest);
    finish(&sandbox);
    assert!(
        paste(plane, &format!("rollout-guard explain -n {name} app")).starts_with(&format!("{name}/app is finished"))
    );
    apply(&sandbox, "", &with_image(&manifest, "app:2"));
    let whole = stuck(&sandbox);
    let report = |line: &str| {
        let output = shell(plane, &format!("{line} -o json")).unwrap();
        serde_json::from_slice::<Value>(&output.stdout).unwrap_or_else(|_| panic!("{line}: {output:?}"))
    };

    for (words, error) in [
        (format!("explain -n {name} deploy/absent"), "there is no Deployment \"absent\""),
        ("explain -n absent app".into(), "there is no namespace \"absent\""),
        ("explain -n absent".into(), "there is no namespace \"absent\""),
        ("check --live -n absent".into(), "there is no namespace \"absent\""),
        (format!("explain -n {name} app --installed"), "no ClusterAdmissionPolicy"),
    ] {
        let (code, said) = run(plane, &format!("rollout-guard {words}"));
        assert!(code == 2 && said.contains(error), "{words}: {said}");
    }

    let at = folder.path().display();
    symlink(project::sibling("rollout-guard").unwrap(), folder.path().join("kubectl-rollout_guard")).unwrap();
    let all = report(&format!("PATH={at}:$PATH kubectl rollout-guard explain -A"));
    assert!(all["deployments"].as_array().unwrap().iter().any(|it| it["namespace"] == *name && it["state"] == "stuck"));

    paste(plane, &format!("kubectl -n {name} get nodes,pods,deployments,replicasets -o yaml > {at}/saved.yaml"));
    let saved = report(&format!("rollout-guard explain -n {name} app --cluster {at}/saved.yaml"));
    // The rest of the cause is the scheduler's count of all nodes, to which other tests add.
    for part in ["/cause/code", "/cause/summary", "/cause/details/0", "/nodes", "/wayOut", "/pods"] {
        assert_eq!(saved["deployments"][0].pointer(part).unwrap(), whole.pointer(part).unwrap());
    }

    // A developer who may edit one namespace, and whose context names it.
    let config = format!("{at}/config");
    fs::copy(plane.credentials.kubeconfig(&plane.url, STRANGER).unwrap(), &config).unwrap();
    paste(
        plane,
        &format!("kubectl --kubeconfig {config} config set-context dev --cluster=test --user=test --namespace={name}"),
    );
    paste(plane, &format!("kubectl -n {name} create role dev --verb=get,list,patch --resource=deploy,rs,pods"));
    paste(plane, &format!("kubectl -n {name} create rolebinding dev --role=dev --user={STRANGER}"));
    let line = format!("rollout-guard explain app --kubeconfig {config} --context dev");
    assert!(eventually(PATIENT, || run(plane, &line).0 == 1));
    let mut partial = report(&line);
    for unseen in ["nodes", "pods of other namespaces", "resourcequotas"] {
        assert!(partial["unseen"].as_array().unwrap().contains(&json!(unseen)), "{partial:#}");
    }
    let partial = partial["deployments"][0].take();
    assert_eq!(partial["wayOut"]["doubt"], "not all nodes and pods could be read");
    let [command] = commands(&partial)[..] else { panic!("{partial:#}") };
    assert!(command.starts_with(&format!("kubectl --kubeconfig {config} --context dev -n {name} patch")));
    paste(plane, command);
    assert_eq!((finish(&sandbox), &partial["wayOut"]["fewestReady"]), (2, &json!(2)));
}
