//! Whether the installed policy works.

mod controller;
mod dry_run;
pub mod report;
mod rights;
mod server;
mod surroundings;

use anyhow::{Context, Result};
use rollout_guard_core::{Rule, Settings};
use serde_json::{Value, json};

use crate::{
    shell::word,
    source::{
        connection::Connection,
        installed::{self, ClusterAdmissionPolicy},
        live::Live,
    },
};
use report::{Check, Report};

/// An installed policy, and the way to its cluster.
struct Installation<'p> {
    live: &'p Live,
    connection: &'p Connection,
    policy: &'p ClusterAdmissionPolicy,
}

/// Of the policy named `wanted`, or else of each that looks like this one. The dry run is made in `namespace`.
pub fn examine(live: &Live, connection: &Connection, wanted: Option<&str>, namespace: &str) -> Result<Report> {
    let mut report = Report::default();
    match installed::policies(live, wanted)? {
        None => report.add(None, vec![Check::failed("installed", "the cluster has no Kubewarden", "install it first")]),
        Some(policies) if policies.is_empty() => {
            let found = match wanted {
                Some(name) => format!("there is no ClusterAdmissionPolicy {name}"),
                None => "no ClusterAdmissionPolicy has rollout-guard in its name or its module's".into(),
            };
            report.add(None, vec![Check::failed("installed", found, "install the policy, or name it with --policy")]);
        }
        Some(policies) => {
            let has_enforcing = wanted.is_some() || !policies.iter().all(ClusterAdmissionPolicy::only_monitors);
            for policy in &policies {
                let installation = Installation { live, connection, policy };
                let checks = installation.examine(namespace, has_enforcing);
                report.add(Some(policy.name()), checks.with_context(|| format!("cannot check {}", policy.name()))?);
            }
        }
    }
    Ok(report)
}

impl Installation<'_> {
    fn kubectl(&self) -> String {
        self.connection.kubectl(None)
    }

    /// The command that applies a merge patch or a JSON patch to the policy.
    fn patch(&self, patch: &Value) -> String {
        let (target, kind) =
            (format!("clusteradmissionpolicy/{}", self.policy.name()), if patch.is_array() { "json" } else { "merge" });
        format!("{} patch {} --type={kind} -p {}", self.kubectl(), word(&target), word(&patch.to_string()))
    }

    fn examine(&self, namespace: &str, has_enforcing: bool) -> Result<Vec<Check>> {
        let mut checks = vec![self.activity(has_enforcing)];
        let settings = Settings::from_json(&self.policy.spec.settings.to_string());
        checks.push(match &settings {
            Ok(_) => self.mutation(),
            Err(error) => {
                Check::failed("settings", error.to_string(), "correct that; the server cannot load the policy")
            }
        });
        let (check, account) = or_unchecked("server", server::find(self).map(|(check, it)| (vec![check], it)))?;
        checks.extend(check);
        let Ok(settings) = settings else { return Ok(checks) };
        type Step<'s> = &'s dyn Fn() -> Result<Vec<Check>>;
        let steps: [(&str, Step); 5] = [
            ("grants", &|| Ok(rights::grants(self, &settings))),
            ("rbac", &|| account.as_ref().map_or(Ok(Vec::new()), |account| rights::rbac(self, &settings, account))),
            ("autoscaler", &|| surroundings::autoscaler(self, &settings).map(|it| vec![it])),
            ("timeout", &|| surroundings::timeout(self, &settings).map(|it| vec![it])),
            ("controller", &|| controller::check(self, &settings, account.as_ref()).map(|it| vec![it])),
        ];
        for (code, step) in steps {
            checks.extend(or_unchecked(code, step().map(|checks| (checks, ())))?.0);
        }
        if !self.policy.only_monitors() {
            checks.push(dry_run::check(self, namespace)?);
        }
        Ok(checks)
    }

    fn activity(&self, has_enforcing: bool) -> Check {
        let (status, module) = (&*self.policy.status.policy_status, &self.policy.spec.module);
        if module.contains("registry.example.com") {
            let fix = "publish the module with `make push`, and install with the command that it prints";
            return Check::failed("active", format!("its module is still the placeholder {module}"), fix);
        }
        let unmet = self.policy.status.conditions.iter().find(|condition| condition.status == "False");
        let why = unmet.map(|condition| format!(": {}", condition.message)).unwrap_or_default();
        match status {
            "active" if self.policy.only_monitors() && !has_enforcing => {
                Check::warned("active", "it only monitors, so it changes no write", "have it act on writes")
                    .by(self.patch(&json!({"spec": {"mode": "protect"}})))
            }
            "active" if self.policy.only_monitors() => Check::passed("active", format!("monitoring, from {module}")),
            "active" => Check::passed("active", format!("from {module}")),
            "" => Check::failed("active", "it has no status", "check that Kubewarden's controller is running"),
            _ => Check::failed(
                "active",
                format!("its status is {status}{why}"),
                "wait a minute; if it stays so, read the policy server's log, which says if it cannot pull the module",
            ),
        }
    }

    fn mutation(&self) -> Check {
        let settings = &self.policy.spec.settings;
        let mode = settings["mode"].as_str().unwrap_or("mutate");
        let mutates = mode == "mutate" || Rule::ALL.iter().any(|it| settings[it.name()]["mode"] == "mutate");
        if mutates && !self.policy.spec.mutating && !self.policy.only_monitors() {
            let found = "a rule's mode is mutate but spec.mutating is not true, so each change is a rejection";
            return Check::failed("settings", found, "allow it").by(self.patch(&json!({"spec": {"mutating": true}})));
        }
        Check::passed("settings", format!("valid, with mode {mode}"))
    }
}

/// What the user may not read is reported, and keeps no other check from running.
fn or_unchecked<T: Default>(code: &'static str, result: Result<(Vec<Check>, T)>) -> Result<(Vec<Check>, T)> {
    match result {
        Err(error) if Live::is_forbidden(&error) => Ok((vec![Check::unchecked(code, error.to_string())], T::default())),
        result => result,
    }
}
