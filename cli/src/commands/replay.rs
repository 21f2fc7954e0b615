//! `rollout-guard replay`.

use std::{cell::RefCell, fs, io::Write};

use anyhow::{Context, Result, bail, ensure};
use rollout_guard::Host;
use rollout_guard_core::{ADMISSION_POLICY, DEPLOYMENT, KINDS, Kind, Store};
use serde_json::{Value, json};

use super::Status;
use crate::{
    arguments::Replay,
    edit::replace_file,
    shell,
    source::{
        input::{Contents, Deployment},
        policy::Policy,
    },
    terminal,
};

pub fn run(arguments: &Replay) -> Result<Status> {
    let opened = arguments.sources.open()?;
    let Contents { deployments, problems, .. } = opened.contents(&arguments.sources, None)?;
    problems.iter().for_each(|problem| terminal::say(&format!("error: {problem}")));
    let request = request(choose(&deployments, arguments.name.as_deref())?)?;
    let settings = with_known_lookups(&opened.policy, &opened.store);
    let recorder = Recorder { cluster: &opened.store, exchanges: RefCell::default() };
    rollout_guard::validate(json!({"request": request, "settings": settings}).to_string().as_bytes(), &recorder);
    let exchanges = recorder.exchanges.into_inner();

    let files = [
        ("request.json", format!("{request:#}\n")),
        ("settings.json", format!("{settings:#}\n")),
        ("replay.yml", if exchanges.is_empty() { "[]\n".into() } else { exchanges }),
    ]
    .map(|(name, content)| (arguments.out.join(name), content));
    for (file, _) in &files {
        ensure!(!file.exists(), "{} exists already; name another folder with --out", file.display());
    }
    fs::create_dir_all(&arguments.out).with_context(|| format!("cannot create {}", arguments.out.display()))?;
    for (file, content) in &files {
        replace_file(file, None, content.as_bytes()).with_context(|| format!("cannot write {}", file.display()))?;
    }
    let [request, settings, replay] = files.map(|(file, _)| shell::word(&file.display().to_string()));
    let lookups = format!("--allow-context-aware --replay-host-capabilities-interactions {replay}");
    terminal::print(|out| writeln!(out, "kwctl run -r {request} -s {settings} {lookups} annotated-policy.wasm"))?;
    Ok(if problems.is_empty() { Status::Clean } else { Status::BadInput })
}

fn choose<'d>(deployments: &'d [Deployment], name: Option<&str>) -> Result<&'d Deployment> {
    let named: Vec<_> =
        deployments.iter().filter(|it| name.is_none_or(|name| it.name == name || it.to_string() == name)).collect();
    let some_of = |list: &[&Deployment]| list.iter().take(8).map(ToString::to_string).collect::<Vec<_>>().join(", ");
    match named[..] {
        [one] => Ok(one),
        [] if deployments.is_empty() => bail!("there is no Deployment to replay"),
        [] => bail!("no Deployment has that name; there are {}", some_of(&deployments.iter().collect::<Vec<_>>())),
        _ => bail!("choose one of {} Deployments with --name, such as {}", named.len(), some_of(&named)),
    }
}

/// A create with no user, as in an audit, so that a live object's own pods count once.
fn request(deployment: &Deployment) -> Result<Value> {
    Ok(json!({
        "uid": "rollout-guard-replay",
        "kind": {"group": "apps", "version": "v1", "kind": "Deployment"},
        "resource": {"group": "apps", "version": "v1", "resource": "deployments"},
        "operation": "CREATE",
        "name": deployment.name,
        "namespace": deployment.namespace,
        "userInfo": {},
        "object": serde_json::from_str::<Value>(&deployment.json)?,
    }))
}

/// `check` does without the lookups that the cluster cannot answer, and without a controller, so the module must too.
fn with_known_lookups(policy: &Policy, cluster: &Store) -> Value {
    let mut settings = policy.written.clone();
    settings.as_object_mut().map(|it| it.remove("controller"));
    let is_known = |kind: &&Kind| **kind == DEPLOYMENT || cluster.knows(kind) || cluster.hidden().contains(kind);
    if !policy.settings.lookups().iter().all(|kind| is_known(&kind)) {
        settings["cluster"]["lookups"] = policy.settings.lookups().iter().filter(is_known).map(|it| it.name).collect();
    }
    settings
}

/// Answers the module's host calls, and writes them down in kwctl's replay format.
struct Recorder<'c> {
    cluster: &'c Store,
    exchanges: RefCell<String>,
}

impl Host for Recorder<'_> {
    fn call(&self, operation: &str, payload: &[u8]) -> Result<Vec<u8>, String> {
        let query: Value = serde_json::from_slice(payload).map_err(|error| error.to_string())?;
        let [version, kind, name, namespace] =
            ["api_version", "kind", "name", "namespace"].map(|key| query[key].as_str().unwrap_or_default());
        let (tag, request, reply) =
            match (operation, KINDS.into_iter().find(|it| it.name == kind && self.cluster.knows(it))) {
                ("can_i", _) => {
                    let request =
                        json!({"request": query["subject_access_review"], "disable_cache": query["disable_cache"]});
                    ("KubernetesCanI", request, Ok(r#"{"allowed":true}"#.to_owned()))
                }
                ("list_resources_all", None) => {
                    ("KubernetesListResourceAll", query.clone(), Err(format!("no {kind} is known")))
                }
                ("list_resources_all", Some(known)) => {
                    let items = self.cluster.objects(known, None).join(",");
                    let reply = format!(
                        r#"{{"apiVersion":"{version}","kind":"{kind}List","metadata":{{}},"items":[{items}]}}"#
                    );
                    ("KubernetesListResourceAll", query.clone(), Ok(reply))
                }
                ("get_resource", _) if kind == "ClusterRole" => {
                    let role = json!({"rules": [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["list", "watch"]}]});
                    ("KubernetesGetResource", query.clone(), Ok(role.to_string()))
                }
                ("get_resource", _) if kind == ADMISSION_POLICY.name => {
                    let reply = match self.cluster.accepts_sleep() {
                        Some(false) => Err(format!("Cannot find resource {version}/{kind}")),
                        _ => Ok(json!({"metadata": {"name": name}}).to_string()),
                    };
                    ("KubernetesGetResource", query.clone(), reply)
                }
                ("get_resource", Some(known)) => {
                    let object = self.cluster.object(known, namespace, name).map(String::from);
                    let absent = || format!("Cannot find {version}/{kind} named '{name}'");
                    ("KubernetesGetResource", query.clone(), object.ok_or_else(absent))
                }
                _ => ("KubernetesGetResource", query.clone(), Err(format!("no {kind} is known"))),
            };
        // JSON is YAML, so each part can be written as JSON.
        let response = match &reply {
            Ok(payload) => format!("type: Success\n    payload: |\n      {payload}"),
            Err(message) => format!("type: Error\n    message: {}", json!(message)),
        };
        let exchange = format!("- type: Exchange\n  request: |\n    !{tag} {request}\n  response:\n    {response}\n");
        self.exchanges.borrow_mut().push_str(&exchange);
        reply.map(String::into_bytes)
    }
}
