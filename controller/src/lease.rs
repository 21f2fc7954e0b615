//! The controller's two Leases. One elects the leader. The other tells the policy that its changes will be undone if
//! they stick, so the leader renews that one only while its corrections can pass.

use std::{
    env, process,
    time::{Duration, Instant},
};

use anyhow::Result;
use k8s_openapi::{
    api::{
        authorization::v1::{ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec},
        coordination::v1::{Lease, LeaseSpec},
    },
    apimachinery::pkg::apis::meta::v1::MicroTime,
    jiff::Timestamp,
};
use kube::{
    Api, ResourceExt,
    api::{ObjectMeta, PostParams},
};
use rollout_guard_core::{LEASE_SECONDS, Policy, ROLE, is_held};
use serde_json::json;
use tracing::{info, warn};

use crate::{
    context::{Context, Role},
    patch::{MANAGER, if_unchanged},
    write::merge,
};

/// The election Lease has the name of the policy's Lease, with this after it.
const ELECTION: &str = "-leader";
/// These annotations of the election Lease say which settings are in force, and since when.
const REVISION: &str = "rollout-guard/settings";
const SINCE: &str = "rollout-guard/enforcing-since";
/// The policy server caches the Lease for 5 s, so it may see a renewal that is this much older again.
const RENEW: Duration = Duration::from_secs(4);
/// How soon to see whether the watches have caught up, which takes no request.
const POLL: Duration = Duration::from_millis(100);
/// A leader that cannot renew stops well before another may start.
const TERM: Duration = Duration::from_secs(10);
/// How long an answer about the controller's rights is believed.
const RIGHTS: Duration = Duration::from_secs(20);

/// This replica, in the election.
pub struct Candidate<'c> {
    context: &'c Context,
    leases: Api<Lease>,
    identity: String,
    /// Each Lease as it was last written, while it is this replica's.
    election: Option<Lease>,
    signal: Option<Lease>,
    /// Whether it may patch Deployments, and when that was asked.
    may_patch: Option<(bool, Instant)>,
}

impl<'c> Candidate<'c> {
    pub fn new(context: &'c Context) -> Self {
        let identity = format!("{}_{}", env::var("HOSTNAME").unwrap_or_default(), process::id());
        let leases = Api::default_namespaced(context.client.clone());
        Self { context, leases, identity, election: None, signal: None, may_patch: None }
    }

    /// Keeps the context's role current, for ever.
    pub async fn campaign(&mut self) {
        let mut last_status = String::new();
        loop {
            let is_in_sync = self.context.sync.stale().is_empty();
            let outcome = match is_in_sync {
                true => tokio::time::timeout(TERM, self.stand()).await.unwrap_or_else(|late| Err(late.into())),
                false => Ok((Role::Standby, "waiting for the watches".into())),
            };
            let (role, status) = outcome.unwrap_or_else(|cause| (self.context.role(), format!("{cause:#}")));
            let was_idle = self.context.role() == Role::Standby;
            self.context.set_role(role);
            if !matches!(role, Role::Leader { .. }) {
                self.resign().await;
            }
            if status != last_status || (was_idle && role != Role::Standby) {
                info!(identity = self.identity, "{status}");
                self.context.enqueue_all();
            }
            last_status = status;
            tokio::time::sleep(if is_in_sync { RENEW } else { POLL }).await;
        }
    }

    /// Gives both Leases up, so that the policy and the other replicas need not wait for them to run out.
    pub async fn resign(&mut self) {
        for lease in [self.signal.take(), self.election.take()] {
            self.release(lease).await;
        }
    }

    /// Returns this replica's role, and its status in words.
    async fn stand(&mut self) -> Result<(Role, String)> {
        let Some(policy) = self.context.policy() else { return Ok((Role::Standby, "waiting for the policy".into())) };
        if policy.only_monitors || !policy.settings.mutates() {
            return Ok((Role::Reporter, "only reporting, as no rule mutates".into()));
        }
        // The watches show the other rights that the controller cannot do without.
        if !self.may_patch_deployments().await? {
            return Ok((Role::Reporter, "only reporting, as it may not patch deployments in all namespaces".into()));
        }
        let until = Instant::now() + TERM;
        let name = policy.settings.lease().map_or(ROLE, |(_, name)| name);
        let Some(enforcing_since) = self.elect(&format!("{name}{ELECTION}"), &policy).await? else {
            return Ok((Role::Standby, "standing by, as another replica leads".into()));
        };
        let role = Role::Leader { until, enforcing_since };
        if let Some(refusal) = self.context.refusal.check(&self.context.client).await {
            let signal = self.signal.take();
            self.release(signal).await;
            return Ok((
                role,
                format!("leading, but the policy works on proof, as corrections are refused: {refusal}"),
            ));
        }
        let signal = self.signal.take();
        let signal = self.current(name, signal).await?;
        self.signal = Some(self.renew(signal).await?);
        let namespace = self.context.client.default_namespace();
        let caveat = match policy.settings.lease() == Some((namespace, name)) {
            true => "",
            false => "; the policy works on proof until its controller.lease names that",
        };
        Ok((role, format!("leading, with the Lease {namespace}/{name}{caveat}")))
    }

    async fn may_patch_deployments(&mut self) -> Result<bool> {
        if let Some((answer, _)) = self.may_patch.filter(|(_, asked)| asked.elapsed() < RIGHTS) {
            return Ok(answer);
        }
        let attributes = ResourceAttributes {
            group: Some("apps".into()),
            resource: Some("deployments".into()),
            verb: Some("patch".into()),
            ..ResourceAttributes::default()
        };
        let spec = SelfSubjectAccessReviewSpec { resource_attributes: Some(attributes), ..Default::default() };
        let review = SelfSubjectAccessReview { spec, ..Default::default() };
        let review = Api::all(self.context.client.clone()).create(&PostParams::default(), &review).await?;
        let answer = review.status.is_some_and(|status| status.allowed);
        self.may_patch = Some((answer, Instant::now()));
        Ok(answer)
    }

    /// Takes or renews the election Lease, unless another replica has it. Returns since when the policy's settings have
    /// been in force, which the Lease remembers from one leader to the next.
    async fn elect(&mut self, name: &str, policy: &Policy) -> Result<Option<Timestamp>> {
        let election = self.election.take();
        let (mut lease, now) = (self.current(name, election).await?, Timestamp::now());
        let holder = lease.spec.as_ref().and_then(|spec| spec.holder_identity.as_ref());
        if holder != Some(&self.identity) && is_held(&serde_json::to_string(&lease)?, now.as_second()) {
            self.signal = None;
            return Ok(None);
        }
        let annotations = lease.annotations_mut();
        let noted = annotations.get(SINCE).filter(|_| annotations.get(REVISION) == Some(&policy.revision));
        let since = noted.and_then(|since| since.parse().ok()).unwrap_or(now);
        annotations.extend([(REVISION.into(), policy.revision.clone()), (SINCE.into(), format!("{since:.0}"))]);
        self.election = Some(self.renew(lease).await?);
        Ok(Some(since))
    }

    /// The Lease of that name: the one that this replica last wrote, or else the stored one, or else a new one.
    async fn current(&self, name: &str, written: Option<Lease>) -> Result<Lease> {
        if let Some(lease) = written.filter(|lease| lease.name_any() == name) {
            return Ok(lease);
        }
        let new = || Lease { metadata: ObjectMeta { name: Some(name.into()), ..ObjectMeta::default() }, spec: None };
        Ok(self.leases.get_opt(name).await?.unwrap_or_else(new))
    }

    /// Fails with a conflict if another replica has written the Lease since it was read.
    async fn renew(&self, lease: Lease) -> Result<Lease> {
        let spec = LeaseSpec {
            holder_identity: Some(self.identity.clone()),
            renew_time: Some(MicroTime(Timestamp::now())),
            lease_duration_seconds: Some(LEASE_SECONDS.try_into()?),
            ..LeaseSpec::default()
        };
        let ObjectMeta { name, resource_version, annotations, .. } = lease.metadata;
        let metadata = ObjectMeta { name, resource_version, annotations, ..ObjectMeta::default() };
        let lease = Lease { metadata, spec: Some(spec) };
        if lease.metadata.resource_version.is_some() {
            return Ok(merge(&self.leases, &lease.name_any(), &lease).await?);
        }
        let parameters = PostParams { field_manager: Some(MANAGER.into()), ..PostParams::default() };
        Ok(self.leases.create(&parameters, &lease).await?)
    }

    async fn release(&self, lease: Option<Lease>) {
        let Some(lease) = lease else { return };
        let patch = if_unchanged(json!({"spec": {"holderIdentity": null}}), lease.metadata.resource_version.as_deref());
        let released = tokio::time::timeout(RENEW, merge(&self.leases, &lease.name_any(), &patch)).await;
        if !matches!(released, Ok(Ok(_))) {
            warn!(lease = lease.name_any(), "cannot give the Lease up, so it will run out by itself");
        }
    }
}
