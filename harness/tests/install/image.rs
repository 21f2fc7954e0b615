//! The controller's image, run as a kubelet would run the chart's Deployment. `unshare` stands in for the runtime.

use std::{fs, process::Command};

use harness::{
    kubewarden::{Kubewarden, RANCHER_NAMESPACE},
    plane::{controller::Controller, process::eventually},
    project,
    registry::{self, Registry},
};
use serde_json::Value;

use crate::{has_controller, kubectl, plane, succeeded};

#[test]
fn the_pulled_image_leads_with_only_what_a_pod_has_and_follows_the_installed_policy() {
    let plane = plane(registry::PROGRAMS);
    let mut kubewarden = Kubewarden::install(&plane, RANCHER_NAMESPACE).unwrap();
    let registry = Registry::start().unwrap();
    let install = registry.make_push().unwrap().lines().last().unwrap().to_owned();
    let shell = |command: &str| succeeded(plane.command("sh".as_ref()).args(["-c", command]).output().unwrap());
    let notes = shell(&install);
    if !has_controller() {
        return assert!(notes.contains("it needs Kubernetes 1.30"), "{notes}");
    }
    kubewarden.reconcile().unwrap();
    let doctor = || shell(&format!("{} doctor", project::sibling("rollout-guard").unwrap().display()));
    assert!(doctor().contains("nothing holds the Lease"));

    let path = format!("/apis/apps/v1/namespaces/{RANCHER_NAMESPACE}/deployments/rollout-guard-controller");
    let pod = plane.api.get(&path).unwrap()["spec"]["template"]["spec"].take();
    let container = &pod["containers"][0];
    let (image, root) = (container["image"].as_str().unwrap(), plane.credentials.file("root"));
    let config: Value =
        serde_json::from_slice(&registry::blob(image, &registry::manifest(image).unwrap()["config"]).unwrap()).unwrap();
    assert!(config["architecture"].is_string() && pod["nodeSelector"]["kubernetes.io/arch"] == config["architecture"]);
    // A kubelet can hold an image to `runAsNonRoot` only if its user is a number.
    assert!(!pod.to_string().contains("runAsUser") && config["config"]["User"] == "65532:65532");
    let (layer, secrets) =
        (plane.credentials.file("layer.tar.gz"), root.join("var/run/secrets/kubernetes.io/serviceaccount"));
    fs::create_dir_all(&secrets).unwrap();
    fs::write(&layer, registry::pull(image).unwrap()).unwrap();
    let digest = shell(&format!("gunzip -c {} | sha256sum", layer.display()));
    assert_eq!(config["rootfs"]["diff_ids"][0], format!("sha256:{}", &digest[..64]));
    succeeded(Command::new("tar").arg("-xf").arg(layer).arg("-C").arg(&root).output().unwrap());
    let token = plane.controller_token(RANCHER_NAMESPACE).unwrap();
    for (name, content) in
        [("token", &*token), ("ca.crt", &plane.credentials.authority), ("namespace", RANCHER_NAMESPACE)]
    {
        fs::write(secrets.join(name), content).unwrap();
    }
    let words =
        |list: &Value| Vec::from_iter(list.as_array().unwrap().iter().map(|it| it.as_str().unwrap().to_owned()));
    let controller = Controller::run(&plane, &project::tool("unshare").unwrap(), |command, address| {
        command.env_clear().envs(words(&config["config"]["Env"]).iter().filter_map(|it| it.split_once('=')));
        command
            .env("KUBERNETES_SERVICE_HOST", "127.0.0.1")
            .env("KUBERNETES_SERVICE_PORT", plane.url.rsplit(':').next().unwrap());
        command
            .args(["--map-user=65532", "--map-group=65532", "--root"])
            .arg(&root)
            .args(words(&config["config"]["Entrypoint"]));
        command.args(words(&container["args"]).iter().map(|it| it.replace("0.0.0.0:9465", address)));
    });
    let controller = controller.and_then(Controller::leading).unwrap();
    assert!(doctor().contains(&format!("holds the Lease {RANCHER_NAMESPACE}/rollout-guard\n")), "{}", doctor());
    // So many pods have no room, so nothing but the Lease lets the policy tighten.
    let probe = "create deployment probe --image=probe --replicas=999 --dry-run=server -o json";
    assert!(
        eventually(std::time::Duration::from_secs(30), || kubectl(&plane, probe).contains(r#""maxUnavailable": 0"#))
    );

    shell(&format!("{} --reset-then-reuse-values --set profile=warn", install.replacen(" install ", " upgrade ", 1)));
    let reports = || controller.shows(r#"rollout_guard_controller_role{role="reporter"} 1"#);
    assert!(eventually(std::time::Duration::from_secs(30), reports), "{}", controller.log());
}
