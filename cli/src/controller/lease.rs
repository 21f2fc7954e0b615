//! One Lease both elects the leader, and tells the policy that its changes will be undone if they stick. So it is
//! renewed only while the controller can act.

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
use crate::source::{live::Live, object::name};

const RENEW: Duration = Duration::from_secs(2);
/// How soon to see whether the watches have caught up, which takes no request.
const POLL: Duration = Duration::from_millis(100);
/// A leader that cannot renew stops well before another may start.
const TERM: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// Until this moment.
    Leader(Instant),
    /// No replica may act, so each writes Events and nothing else.
    Reporter,
    Standby,
}

struct Candidate<'c> {
    controller: &'c Controller,
    identity: String,
    /// As last written, while it is ours.
    held: Option<Value>,
}

impl Controller {
    pub(super) fn role(&self) -> Role {
        match *self.role.lock() {
            Role::Leader(until) if until < Instant::now() => Role::Standby,
            role => role,
        }
    }

    /// Gives the Lease up once `stop` gets a message.
    pub(super) fn campaign(&self, stop: &Receiver<()>) {
        let identity = format!("{}_{}", env::var("HOSTNAME").unwrap_or_default(), process::id());
        let (mut candidate, mut said, mut wait) =
            (Candidate { controller: self, identity, held: None }, String::new(), POLL);
        while stop.recv_timeout(wait) == Err(RecvTimeoutError::Timeout) {
            let is_in_sync = self.freshness.stale().is_empty();
            let outcome =
                if is_in_sync { candidate.stand() } else { Ok((Role::Standby, "waiting for the watches".into())) };
            let (role, state) = outcome.unwrap_or_else(|cause| (self.role(), format!("{cause:#}")));
            let was_idle = self.role() == Role::Standby;
            *self.role.lock() = role;
            if !matches!(role, Role::Leader(_)) {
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
        let (path, until, name) =
            (self.path()?, Instant::now() + TERM, policy.settings.lease().map_or(ROLE, |it| it.1));
        let (stored, now) = (live.get(&path, name)?, Timestamp::now());
        let is_anothers =
            |it: &Value| it["spec"]["holderIdentity"] != self.identity && is_held(&it.to_string(), now.as_second());
        if stored.as_ref().is_some_and(is_anothers) {
            self.held = None;
            return Ok((Role::Standby, "standing by, as another replica leads".into()));
        }
        let metadata =
            json!({"name": name, "resourceVersion": stored.as_ref().map(|it| &it["metadata"]["resourceVersion"])});
        let spec = json!({"holderIdentity": self.identity, "renewTime": format!("{now:.6}"), "leaseDurationSeconds": LEASE_SECONDS});
        let lease = json!({"apiVersion": LEASE.api_version, "kind": LEASE.name, "metadata": metadata, "spec": spec});
        self.held = Some(if stored.is_some() { live.patch(&path, name, lease) } else { live.create(&path, &lease) }?);
        let unread = match policy.settings.lease() == Some((namespace, name)) {
            true => "",
            false => "; the policy works on proof until its controller.lease names that",
        };
        Ok((Role::Leader(until), format!("leading, with the Lease {namespace}/{name}{unread}")))
    }

    fn release(&mut self) {
        let Some(lease) = self.held.take() else { return };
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
