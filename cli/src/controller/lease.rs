//! The controller's two Leases. One elects the leader. The other tells the policy that its changes will be undone if
//! they stick, so the leader renews that one only while its corrections can pass.

use std::{
    env, process,
    sync::mpsc::{Receiver, RecvTimeoutError},
    time::{Duration, Instant},
};

use anyhow::Result;
use k8s_openapi::jiff::Timestamp;
use rollout_guard_core::{LEASE, LEASE_SECONDS, ROLE, is_held};
use serde_json::{Value, json};
use tracing::{info, warn};

use super::Controller;
use crate::source::{
    live::Live,
    object::{name, time},
};

/// The election Lease has the name of the policy's Lease, with this after it.
const ELECTION: &str = "-leader";
/// These annotations of the election Lease say which settings are in force, and since when.
const REVISION: &str = "rollout-guard/settings";
const SINCE: &str = "rollout-guard/enforcing-since";
const RENEW: Duration = Duration::from_secs(2);
/// How soon to see whether the watches have caught up, which takes no request.
const POLL: Duration = Duration::from_millis(100);
/// A leader that cannot renew stops well before another may start.
const TERM: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Leader {
        until: Instant,
        /// When a leader first had today's settings, in seconds since 1970.
        enforcing_since: i64,
    },
    /// No replica may act, so each writes Events and nothing else.
    Reporter,
    Standby,
}

struct Candidate<'c> {
    controller: &'c Controller,
    identity: String,
    /// Each Lease as it was last written, while it is ours.
    election: Option<Value>,
    signal: Option<Value>,
}

impl Controller {
    pub(super) fn role(&self) -> Role {
        match *self.role.lock() {
            Role::Leader { until, .. } if until < Instant::now() => Role::Standby,
            role => role,
        }
    }

    /// Gives the Lease up once `stop` gets a message.
    pub(super) fn campaign(&self, stop: &Receiver<()>) {
        let identity = format!("{}_{}", env::var("HOSTNAME").unwrap_or_default(), process::id());
        let (mut candidate, mut said, mut wait) =
            (Candidate { controller: self, identity, election: None, signal: None }, String::new(), POLL);
        while stop.recv_timeout(wait) == Err(RecvTimeoutError::Timeout) {
            let is_in_sync = self.freshness.stale().is_empty();
            let outcome =
                if is_in_sync { candidate.stand() } else { Ok((Role::Standby, "waiting for the watches".into())) };
            let (role, state) = outcome.unwrap_or_else(|cause| (self.role(), format!("{cause:#}")));
            let was_idle = self.role() == Role::Standby;
            *self.role.lock() = role;
            if !matches!(role, Role::Leader { .. }) {
                candidate.release();
            }
            if state != said || (was_idle && role != Role::Standby) {
                info!(identity = candidate.identity, "{state}");
                self.board.stir_all();
            }
            (said, wait) = (state, if is_in_sync { RENEW } else { POLL });
        }
        *self.role.lock() = Role::Standby;
        candidate.release();
        info!("stopped");
    }
}

impl Candidate<'_> {
    fn path(&self) -> Result<String> {
        Live::path(LEASE.api_version, Some(self.controller.live.namespace()), LEASE.plural)
    }

    /// With the role in words.
    fn stand(&mut self) -> Result<(Role, String)> {
        let (live, namespace) = (&self.controller.live, self.controller.live.namespace());
        let Some(policy) = self.controller.policy.read().clone() else {
            return Ok((Role::Standby, "waiting for the policy".into()));
        };
        if policy.only_monitors || !policy.settings.mutates() {
            return Ok((Role::Reporter, "only reporting, as no rule mutates".into()));
        }
        // The watches show the other rights that it cannot do without.
        for (verb, plural) in [("patch", "deployments"), ("list", "replicasets")] {
            if !may(live, verb, plural)? {
                return Ok((
                    Role::Reporter,
                    format!("only reporting, as it may not {verb} {plural} in all namespaces"),
                ));
            }
        }
        let (until, name) = (Instant::now() + TERM, policy.settings.lease().map_or(ROLE, |lease| lease.1));
        let Some(enforcing_since) = self.elect(&format!("{name}{ELECTION}"), &policy.revision)? else {
            return Ok((Role::Standby, "standing by, as another replica leads".into()));
        };
        let role = Role::Leader { until, enforcing_since };
        if let Some(refusal) = self.controller.refusal.check(live) {
            self.give_up(|candidate| &mut candidate.signal);
            return Ok((
                role,
                format!("leading, but the policy must work on proof, as corrections are refused: {refusal}"),
            ));
        }
        self.signal = Some(self.renew(name, live.get(&self.path()?, name)?.as_ref(), Value::Null)?);
        let unread = match policy.settings.lease() == Some((namespace, name)) {
            true => "",
            false => "; the policy works on proof until its controller.lease names that",
        };
        Ok((role, format!("leading, with the Lease {namespace}/{name}{unread}")))
    }

    /// Takes or renews the election Lease, unless another replica has it. Returns since when the settings of `revision`
    /// have been in force, which the Lease remembers from one leader to the next.
    fn elect(&mut self, name: &str, revision: &str) -> Result<Option<i64>> {
        let (stored, now) = (self.controller.live.get(&self.path()?, name)?, Timestamp::now().as_second());
        let is_anothers =
            |lease: &Value| lease["spec"]["holderIdentity"] != self.identity && is_held(&lease.to_string(), now);
        if stored.as_ref().is_some_and(is_anothers) {
            (self.election, self.signal) = (None, None);
            return Ok(None);
        }
        let noted = stored.as_ref().map(|lease| &lease["metadata"]["annotations"]);
        let since =
            noted.filter(|noted| noted[REVISION] == revision).and_then(|noted| time(&noted[SINCE])).unwrap_or(now);
        let annotations = json!({REVISION: revision, SINCE: Timestamp::from_second(since)?.to_string()});
        self.election = Some(self.renew(name, stored.as_ref(), annotations)?);
        Ok(Some(since))
    }

    /// Fails with a conflict if the Lease is no longer as `stored`.
    fn renew(&self, name: &str, stored: Option<&Value>, annotations: Value) -> Result<Value> {
        let version = stored.map(|lease| &lease["metadata"]["resourceVersion"]);
        let metadata = json!({"name": name, "resourceVersion": version, "annotations": annotations});
        let now = format!("{:.6}", Timestamp::now());
        let spec = json!({"holderIdentity": self.identity, "renewTime": now, "leaseDurationSeconds": LEASE_SECONDS});
        let lease = json!({"apiVersion": LEASE.api_version, "kind": LEASE.name, "metadata": metadata, "spec": spec});
        let (live, path) = (&self.controller.live, self.path()?);
        if stored.is_some() { live.patch(&path, name, lease) } else { live.create(&path, &lease) }
    }

    fn release(&mut self) {
        self.give_up(|candidate| &mut candidate.signal);
        self.give_up(|candidate| &mut candidate.election);
    }

    fn give_up(&mut self, which: fn(&mut Self) -> &mut Option<Value>) {
        let Some(lease) = which(self).take() else { return };
        let patch = json!({"metadata": {"resourceVersion": lease["metadata"]["resourceVersion"]}, "spec": {"holderIdentity": null}});
        if let Err(cause) = self.path().and_then(|path| self.controller.live.patch(&path, name(&lease), patch)) {
            warn!(cause = format!("{cause:#}"), "the Lease will run out by itself");
        }
    }
}

fn may(live: &Live, verb: &str, plural: &str) -> Result<bool> {
    let spec = json!({"resourceAttributes": {"group": "apps", "resource": plural, "verb": verb}});
    let review = json!({"apiVersion": "authorization.k8s.io/v1", "kind": "SelfSubjectAccessReview", "spec": spec});
    Ok(live.create("/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", &review)?["status"]["allowed"] == true)
}
