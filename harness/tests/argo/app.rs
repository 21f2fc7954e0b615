//! An Application with self-heal on, its Git repository, and the one Deployment in it.

use std::{fs, path::PathBuf, process::Command};

use harness::{
    api::Api,
    objects::merged,
    plane::{Sandbox, process::eventually},
    project,
};
use serde_json::{Value, json};

use crate::{PATIENCE, stage::STAGE};

pub struct App {
    /// The Application has the namespace's name.
    pub sandbox: Sandbox<'static>,
    pub repository: PathBuf,
}

fn api() -> &'static Api {
    &STAGE.plane.api
}

impl App {
    /// Commits `manifest`, and waits for its pods. `options` is merged into the Application.
    pub fn start(name: &str, manifest: &Value, options: Value) -> Self {
        let plane = STAGE.plane;
        let repository = plane.credentials.file(&format!("{name}-repository"));
        fs::create_dir(&repository).unwrap();
        let this = Self { sandbox: Sandbox { plane, name: name.into() }, repository };
        this.git("init --initial-branch=main");
        this.write(manifest);
        this.record();
        api().create(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})).unwrap();
        let application = json!({
            "apiVersion": "argoproj.io/v1alpha1",
            "kind": "Application",
            "metadata": {"name": name, "namespace": "argocd"},
            "spec": {
                "project": "default",
                "source": {"repoURL": format!("file://{}", this.repository.display()), "path": ".", "targetRevision": "main"},
                "destination": {"server": plane.url, "namespace": name},
                "syncPolicy": {"automated": {"selfHeal": true}},
            },
        });
        api().create(&merged(application, options)).unwrap();
        this.wait_for_sync();
        this
    }

    /// Commits `manifest`, and waits until Argo CD has applied it and the rollout is over.
    #[track_caller]
    pub fn deliver(&self, manifest: &Value) {
        self.commit(manifest);
        self.wait_for_sync();
    }

    /// Commits `manifest`, and has Argo CD look at it.
    #[track_caller]
    pub fn commit(&self, manifest: &Value) {
        self.write(manifest);
        self.commit_files();
    }

    #[track_caller]
    pub fn commit_files(&self) {
        self.record();
        self.compare();
    }

    /// `Synced` or `OutOfSync`, from a new comparison with the last commit.
    #[track_caller]
    pub fn compare(&self) -> String {
        const REFRESH: &str = "argocd.argoproj.io/refresh";
        api().patch(&self.path(), &json!({"metadata": {"annotations": {REFRESH: "hard"}}})).unwrap();
        let head = self.git("rev-parse HEAD");
        let is_fresh =
            |it: &Value| it["metadata"]["annotations"][REFRESH].is_null() && it["status"]["sync"]["revision"] == head;
        self.wait_until("compared", is_fresh)["status"]["sync"]["status"].as_str().unwrap().into()
    }

    /// Checks that it is Synced, and that self-heal has not kept writing. Argo CD often heals once just after a sync,
    /// even in a cluster with no webhook.
    #[track_caller]
    pub fn check_calm(&self) {
        let (status, application) = (self.compare(), self.application());
        assert!(status == "Synced" && heals(&application) <= 1, "{application:#}\n{:#}", self.stored());
    }

    /// Checks that self-heal writes again and again to no effect, and restarts nothing.
    #[track_caller]
    pub fn check_drifts(&self) {
        let before = self.stored()["spec"].take();
        self.wait_until("healed twice", |it| heals(it) >= 2 && it["status"]["operationState"]["phase"] == "Succeeded");
        assert_eq!(self.compare(), "OutOfSync");
        assert_eq!(self.stored()["spec"], before);
    }

    /// How many syncs in a row self-heal has started, by Argo CD's own count.
    pub fn heals(&self) -> u64 {
        let state = self.application()["status"]["operationState"].take();
        state["operation"]["sync"]["autoHealAttemptsCount"].as_u64().unwrap_or(0)
    }

    pub fn stored(&self) -> Value {
        self.sandbox.stored().unwrap()
    }

    pub fn strategy(&self) -> Value {
        self.stored()["spec"]["strategy"].take()
    }

    pub fn revisions(&self) -> usize {
        api().list(&format!("/apis/apps/v1/namespaces/{}/replicasets", self.sandbox.name)).unwrap().len()
    }

    #[track_caller]
    fn wait_for_sync(&self) {
        let head = self.git("rev-parse HEAD");
        self.wait_until("synced", |it| {
            let last = &it["status"]["operationState"];
            last["phase"] == "Succeeded" && last["syncResult"]["revision"] == head
        });
        assert!(self.sandbox.wait(&self.stored(), PATIENCE).finished, "stuck: {:#}", self.stored());
    }

    #[track_caller]
    fn wait_until(&self, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        let mut application = Value::Null;
        let look = || {
            std::thread::sleep(std::time::Duration::from_millis(200));
            application = self.application();
            holds(&application)
        };
        assert!(eventually(PATIENCE, look), "Argo CD never {what}: {:#}", application["status"]);
        application
    }

    fn path(&self) -> String {
        format!("/apis/argoproj.io/v1alpha1/namespaces/argocd/applications/{}", self.sandbox.name)
    }

    fn application(&self) -> Value {
        merged(api().get(&self.path()).unwrap(), json!({"metadata": {"managedFields": null}}))
    }

    fn write(&self, manifest: &Value) {
        let manifest = merged(manifest.clone(), json!({"metadata": {"namespace": self.sandbox.name}}));
        fs::write(self.repository.join("app.yaml"), yaml_serde::to_string(&manifest).unwrap()).unwrap();
    }

    fn record(&self) {
        self.git("add --all");
        self.git("-c user.name=author -c user.email=author@example.com commit --message=change");
    }

    fn git(&self, words: &str) -> String {
        let mut git: Command = STAGE.plane.command(&project::tool("git").unwrap());
        let output = git.args(words.split_whitespace()).current_dir(&self.repository).output().unwrap();
        assert!(output.status.success(), "git {words}: {output:?}");
        String::from_utf8(output.stdout).unwrap().trim().into()
    }
}

impl Drop for App {
    /// Or self-heal would bring back what the sandbox removes.
    fn drop(&mut self) {
        let _ = api().send("DELETE", &self.path(), None);
    }
}

/// How often self-heal has synced the current commit.
fn heals(application: &Value) -> i64 {
    let count = |operation: &Value| operation["sync"]["autoHealAttemptsCount"].as_i64().unwrap_or(0);
    count(&application["operation"]).max(count(&application["status"]["operationState"]["operation"]))
}
