//! Releases on real nodes, and what `rollout-guard wait` must say of each.

use std::{fs, process::Command, thread, time::Duration};

use anyhow::Result;
use harness::{
    nodes::{App, Cluster, NODE_MILLICORES, Namespace, Program},
    plane::process::run,
    project,
    registry::LOGIN,
};
use serde_json::{Value, json};

/// The progress deadline of a release that only the deadline shows to be broken.
const SHORT_DEADLINE: u32 = 30;

/// What is special about the new version.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Plot {
    Plain,
    StaysStable,
    SlowStart,
    SlowInitContainer,
    SlowPostStartHook,
    OneRestart,
    LateSecret,
    LatePullSecret,
    SlowEphemeralVolume,

    MissingImage,
    DeniedPull,
    WrongPlatform,
    MissingSecret,
    MissingVolume,
    MissingCommand,
    ForbiddenSysctl,
    OutOfCpu,
    CrashLoop,
    LivenessProbeKills,
    StartupProbeKills,
    PostStartHookKills,
    InitContainerHangs,
    PostStartHookHangs,
    NeverReady,
    CrashesWithinStableFor,
    CrashesWithinMinReady,
}

use Plot::*;

pub const PLOTS: [Plot; 26] = [
    SlowStart,
    DeniedPull,
    LatePullSecret,
    CrashLoop,
    LivenessProbeKills,
    StartupProbeKills,
    PostStartHookKills,
    InitContainerHangs,
    PostStartHookHangs,
    NeverReady,
    CrashesWithinStableFor,
    CrashesWithinMinReady,
    SlowEphemeralVolume,
    SlowInitContainer,
    SlowPostStartHook,
    StaysStable,
    OneRestart,
    LateSecret,
    Plain,
    MissingImage,
    WrongPlatform,
    MissingSecret,
    MissingVolume,
    MissingCommand,
    ForbiddenSysctl,
    OutOfCpu,
];

/// The verdict on a broken release.
pub struct Expected {
    pub code: &'static str,
    /// Phrases that the explanation must have.
    pub words: &'static [&'static str],
    /// Whether an old pod could be in the way, so that stopping it is offered besides a rollback.
    pub offers_a_stop: bool,
}

fn shell(script: &str) -> Value {
    json!(["busybox", "sh", "-c", script])
}

const SERVE: &str = "nginx -e stderr -c /etc/web.conf";

impl Plot {
    /// `None` if the release finishes.
    pub fn expected(self) -> Option<Expected> {
        let (code, words, offers_a_stop): (_, &[&str], _) = match self {
            Plain | StaysStable | SlowStart | SlowInitContainer | SlowPostStartHook | OneRestart | LateSecret
            | LatePullSecret | SlowEphemeralVolume => return None,
            DeniedPull => ("image-pull", &["401 Unauthorized"], false),
            MissingImage => ("image-pull", &["not found"], false),
            WrongPlatform => ("image-pull", &["which is linux/", "nodeSelector: {kubernetes.io/arch: "], false),
            MissingSecret => ("bad-config", &["not found"], false),
            MissingVolume => ("not-starting", &["MountVolume.SetUp failed"], false),
            MissingCommand => ("bad-config", &["/bin/nope", "no such file or directory"], false),
            ForbiddenSysctl => ("not-starting", &["SysctlForbidden", "net.core.somaxconn"], false),
            OutOfCpu => ("not-starting", &["OutOfcpu"], true),
            CrashLoop => ("crash-loop", &["code 1 (Error)"], true),
            LivenessProbeKills => ("crash-loop", &["as its liveness probe fails"], true),
            StartupProbeKills => ("crash-loop", &["as its startup probe fails"], true),
            PostStartHookKills => ("crash-loop", &["as its postStart hook fails"], true),
            InitContainerHangs => ("not-starting", &["init container migrate of"], true),
            PostStartHookHangs => ("not-starting", &["the postStart hook of container app"], true),
            NeverReady => ("not-ready", &["readiness probe", "connection refused"], true),
            // The old pods have gone by then.
            CrashesWithinStableFor => ("crash-loop", &["was Ready, and then crashed", "code 3"], false),
            CrashesWithinMinReady => ("crash-loop", &["was Ready, and then crashed", "code 3"], true),
        };
        Some(Expected { code, words, offers_a_stop })
    }

    /// Whether `kubectl rollout status` has a verdict within minutes.
    pub fn suits_kubectl(self) -> bool {
        self.expected().is_none() || self.has_short_deadline()
    }

    fn has_short_deadline(self) -> bool {
        matches!(self, InitContainerHangs | PostStartHookHangs | NeverReady)
    }

    /// The flags for `wait`.
    pub fn flags(self) -> &'static str {
        match self {
            StaysStable => "--stable-for=10s",
            CrashesWithinStableFor => "--stable-for=2m",
            _ => "",
        }
    }

    /// The new version of `app`.
    pub fn release(self, cluster: &Cluster, team: &Namespace, app: App) -> Result<App> {
        let images = &cluster.images;
        let image = match self {
            MissingImage => images.missing(),
            WrongPlatform => for_another_platform(cluster)?,
            DeniedPull | LatePullSecret => images.build_private(Program::Web)?,
            SlowStart => images.build(Program::SlowWeb(100))?,
            CrashLoop => images.build(Program::Crashing)?,
            NeverReady | LivenessProbeKills | StartupProbeKills => images.build(Program::Unready)?,
            _ => images.build(Program::Web)?,
        };
        let deadline = self.has_short_deadline().then_some(SHORT_DEADLINE);
        let app = app.image(&image).patched(json!({"spec": {"progressDeadlineSeconds": deadline}}));
        let init = |name: &str, script: &str| json!({"name": name, "image": image, "command": shell(script)});
        let post_start = |script: &str| json!({"lifecycle": {"postStart": {"exec": {"command": shell(script)}}}});
        let failing_probe = json!({"tcpSocket": {"port": 1}, "periodSeconds": 1, "failureThreshold": 1});
        let mounting = |app: App, mut volume: Value| {
            volume["name"] = "data".into();
            app.pod(json!({"volumes": [volume]}))
                .container(json!({"volumeMounts": [{"name": "data", "mountPath": "/data"}]}))
        };
        let crashing_later = json!({"command": shell(&format!("{SERVE} & busybox sleep 15; exit 3"))});
        Ok(match self {
            Plain | StaysStable | SlowStart | MissingImage | WrongPlatform | CrashLoop | NeverReady => app,
            DeniedPull | LatePullSecret => app.pod(json!({"imagePullSecrets": [{"name": "login"}]})),
            SlowInitContainer => app.pod(json!({"initContainers": [init("migrate", "busybox sleep 20")]})),
            SlowPostStartHook => app.container(post_start("busybox sleep 20")),
            OneRestart => {
                let script = format!("[ -e /data/ran ] && exec {SERVE}; : >/data/ran; exit 1");
                mounting(app, json!({"emptyDir": {}})).container(json!({"command": shell(&script)}))
            }
            LateSecret | MissingSecret => app.container(json!({"envFrom": [{"secretRef": {"name": "key"}}]})),
            SlowEphemeralVolume => {
                let class = json!({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": team.name},
                    "provisioner": "example.com/slow", "volumeBindingMode": "WaitForFirstConsumer"});
                cluster.plane.api.create(&class)?;
                let claim = json!({"storageClassName": team.name, "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}});
                mounting(app, json!({"ephemeral": {"volumeClaimTemplate": {"spec": claim}}}))
            }
            MissingVolume => mounting(app, json!({"configMap": {"name": "absent"}})),
            MissingCommand => app.container(json!({"command": ["/bin/nope"]})),
            ForbiddenSysctl => {
                app.pod(json!({"securityContext": {"sysctls": [{"name": "net.core.somaxconn", "value": "1024"}]}}))
            }
            // A pod that names its node bypasses the scheduler.
            OutOfCpu => app.millicores(NODE_MILLICORES * 2).pod(json!({"nodeName": cluster.shared_pool.nodes[0].name})),
            LivenessProbeKills => app.container(json!({"livenessProbe": failing_probe})),
            StartupProbeKills => app.container(json!({"startupProbe": failing_probe})),
            PostStartHookKills => app.container(post_start("exit 1")),
            InitContainerHangs => {
                let mut sidecar = init("proxy", "exec busybox sleep 600");
                sidecar["restartPolicy"] = "Always".into();
                app.pod(json!({"initContainers": [sidecar, init("migrate", "exec busybox sleep 600")]}))
            }
            PostStartHookHangs => app.container(post_start("exec busybox sleep 200")),
            CrashesWithinStableFor => app.container(crashing_later),
            CrashesWithinMinReady => app.container(crashing_later).patched(json!({"spec": {"minReadySeconds": 120}})),
        })
    }

    /// What the rest of the cluster does while the release rolls out.
    pub fn meanwhile(self, cluster: &Cluster, team: &Namespace) -> Result<()> {
        match self {
            LateSecret => {
                thread::sleep(Duration::from_secs(3));
                team.create(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "key"}})).map(drop)
            }
            LatePullSecret => {
                thread::sleep(Duration::from_secs(25));
                let (server, (user, password)) = (cluster.images.private_registry(), LOGIN);
                let login = json!({"auths": {server.to_string(): {"username": user, "password": password}}});
                let secret = json!({
                    "apiVersion": "v1",
                    "kind": "Secret",
                    "metadata": {"name": "login"},
                    "type": "kubernetes.io/dockerconfigjson",
                    "stringData": {".dockerconfigjson": login.to_string()},
                });
                team.create(&secret).map(drop)
            }
            SlowEphemeralVolume => provision(cluster, team),
            SlowStart => expect_to_be_progressing(team, 90, "has been starting"),
            SlowInitContainer => expect_to_be_progressing(team, 0, "init container migrate"),
            _ => Ok(()),
        }
    }
}

/// Checks that `explain` comes to say `words`, no sooner than `after` seconds, and offers no way out.
fn expect_to_be_progressing(team: &Namespace, after: u64, words: &str) -> Result<()> {
    thread::sleep(Duration::from_secs(after));
    team.wait_until(&format!("explain says `{words}`"), || {
        thread::sleep(Duration::from_secs(1));
        let output = team.rollout_guard("explain app")?;
        let said = String::from_utf8(output.stdout)?;
        Ok(output.status.success() && said.contains(words) && !said.contains("Way out"))
    })
}

/// Stands in for a provisioner that takes 15 s, and makes a folder of the node.
fn provision(cluster: &Cluster, team: &Namespace) -> Result<()> {
    expect_to_be_progressing(team, 15, "to be provisioned")?;
    for claim in team.list("v1", "PersistentVolumeClaim")? {
        let [name, uid] = ["name", "uid"].map(|key| &claim["metadata"][key]);
        let spec = json!({
            "storageClassName": team.name,
            "accessModes": ["ReadWriteOnce"],
            "capacity": {"storage": "1Mi"},
            "hostPath": {"path": format!("/var/lib/{}", team.name), "type": "DirectoryOrCreate"},
            "claimRef": {"namespace": team.name, "name": name, "uid": uid},
        });
        cluster.plane.api.create(
            &json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": team.name}, "spec": spec}),
        )?;
    }
    Ok(())
}

/// Pushes an index whose only image is for IBM Z, and gives its reference.
fn for_another_platform(cluster: &Cluster) -> Result<String> {
    let oras = |verb: &str| {
        let mut command = Command::new(project::tool("oras")?);
        command.args(["manifest", verb, "--plain-http"]);
        anyhow::Ok(command)
    };
    let mut image: Value = run(oras("fetch")?.arg("--descriptor").arg(cluster.images.build(Program::Web)?))?.parse()?;
    image["platform"] = json!({"os": "linux", "architecture": "s390x"});
    let index =
        json!({"schemaVersion": 2, "mediaType": "application/vnd.oci.image.index.v1+json", "manifests": [image]});
    let file = tempfile::NamedTempFile::new()?;
    fs::write(&file, index.to_string())?;
    let reference = cluster.images.missing();
    run(oras("push")?.arg(&reference).arg(file.path()))?;
    Ok(reference)
}
