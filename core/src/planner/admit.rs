//! From an admission request to its verdict.

use super::{Plan, Scale, Step, Verdict, Write};
use crate::{
    api::{self, DEPLOYMENT, NODE},
    cluster::{Cluster, Effort, Fetch, Listing, Lists},
    facts::Lookups,
    finding::{Code, Demand, Finding, Rule},
    history::{ManifestCount, is_output_over},
    json::{self, Unreadable, value_at},
    pattern::any_matches,
    rules::{
        autoscaled::{self, Count},
        scope::Scope,
    },
    settings::{InvalidSettings, Mode, Settings},
    workload::Workload,
};

/// A write of a Deployment, or of its scale.
pub struct Request<'a> {
    /// Whether the objects are `Scale`s.
    pub is_scale: bool,
    /// The Deployment's.
    pub namespace: &'a str,
    /// The Deployment's.
    pub name: &'a str,
    /// Empty in an audit.
    pub user: &'a str,
    /// Empty if the client names none.
    pub field_manager: &'a str,
    /// As JSON.
    pub object: &'a str,
    /// `None` on a create.
    pub old_object: Option<&'a str>,
}

impl Verdict {
    /// For a request that cannot be read.
    pub fn of_unreadable(error: &Unreadable, settings: &Settings) -> Self {
        Self::of(unreadable(error, settings.mode))
    }

    /// For settings that should have been refused.
    pub fn of_invalid(error: &InvalidSettings) -> Self {
        let finding = Finding::note(Code::InvalidSettings, error.to_string(), "correct the policy's settings");
        Self::of(Plan::of_findings(vec![finding.demanding(Demand::Refusal)], Mode::Validate))
    }
}

impl Request<'_> {
    /// Runs the rules, with as few lookups as they can do with.
    pub fn judge(&self, settings: &Settings, lists: &dyn Lists) -> Verdict {
        let (kinds, max_nodes_for_pods) = (settings.cluster.lookups.clone(), settings.cluster.max_nodes_for_pods);
        let fetch = Fetch { kinds, hidden: Vec::new(), max_nodes_for_pods, effort: Effort::Least };
        let plan = if self.is_scale { plan_scale } else { plan_write }(self, settings, &Listing::of(lists), &fetch);
        Verdict::of(plan.unwrap_or_else(|error| match any_matches(&settings.exempt_namespaces, self.namespace) {
            true => Plan::default(),
            false => Plan { never_reject: self.may_be_recovery(), ..unreadable(&error, settings.mode) },
        }))
    }

    /// Whether a write that cannot be read as a whole still shows that it must not be rejected.
    fn may_be_recovery(&self) -> bool {
        let replicas = |object| value_at(object, &["spec", "replicas"]).and_then(|count| count.parse::<u32>().ok());
        let lowers = |old| replicas(self.object).is_some_and(|asked| Some(asked) < replicas(old));
        let same_spec = |old| value_at(old, &["spec"]) == value_at(self.object, &["spec"]);
        replicas(self.object) == Some(0)
            || value_at(self.object, &["metadata", "deletionTimestamp"]).is_some()
            || self.old_object.is_some_and(|old| lowers(old) || same_spec(old))
    }
}

/// In `mutate` the object passes, so that the API server can give its own error.
fn unreadable(error: &Unreadable, mode: Mode) -> Plan {
    let demand = if mode == Mode::Validate { Demand::Refusal } else { Demand::Note };
    let finding = Finding::note(Code::UnreadableObject, error.to_string(), "correct that field; no rule was checked");
    Plan::of_findings(vec![finding.demanding(demand)], mode)
}

fn plan_write(
    request: &Request,
    settings: &Settings,
    cluster: &dyn Cluster,
    fetch: &Fetch,
) -> Result<Plan, Unreadable> {
    let mut new = Workload::read(request.object, request.namespace)?;
    let old = match request.old_object.map(|old| Workload::read(old, request.namespace)).transpose() {
        Ok(old) => old,
        // The author cannot correct what is stored.
        Err(error) => {
            return Ok(unreadable(&Unreadable { path: format!("oldObject {}", error.path), ..error }, Mode::Warn));
        }
    };
    let mut plan = Plan::default();
    let manifest = ManifestCount::of_write(&new, old.as_ref(), request.field_manager);
    plan.count = manifest.map(|manifest| Count { manifest, kept: None });
    if let Some(manifest) = manifest
        && let Some(old) = old.as_ref().filter(|old| may_reset_count(&new, old, request.user, settings))
    {
        let lookups = Lookups::new(cluster, fetch);
        let mode = settings.surge.mode;
        let findings = autoscaled::keep_count(old, manifest, &lookups, mode);
        let kept = Some(old.replicas).filter(|_| mode == Mode::Mutate && findings.iter().any(Finding::is_change));
        let count = kept.unwrap_or(new.replicas);
        plan.add(Step { rule: Some(Rule::Surge), mode, findings, edits: super::replicas_edit(count, new.replicas) });
        plan.add_failures(&lookups, Mode::Warn, settings);
        plan.never_reject = true;
        plan.count = Some(Count { manifest, kept });
        new.replicas = count;
    }
    let write =
        Write { new: &new, old: old.as_ref(), running: None, user: request.user, field_manager: request.field_manager };
    Ok(super::plan(&write, plan, settings, cluster, fetch))
}

/// Whether it lowers the count, other than to zero or as an autoscaler or the controller.
fn may_reset_count(new: &Workload, old: &Workload, user: &str, settings: &Settings) -> bool {
    (1..old.replicas).contains(&new.replicas)
        && new.metadata.deletion_timestamp.is_none()
        && !super::is_autoscaler(user, settings)
        && !is_output_over(new, old)
        && Scope::of(new, settings).has(Rule::Surge)
}

fn plan_scale(
    request: &Request,
    settings: &Settings,
    cluster: &dyn Cluster,
    fetch: &Fetch,
) -> Result<Plan, Unreadable> {
    let asked = json::read::<api::Scale>(request.object)?.spec.replicas;
    let before =
        request.old_object.and_then(|old| json::read::<api::Scale>(old).ok()).map_or(0, |old| old.spec.replicas);
    let can_tell = [DEPLOYMENT, NODE].iter().all(|kind| settings.cluster.lookups.contains(kind));
    let is_on = [Rule::Gpu, Rule::Surge, Rule::Replicas].into_iter().any(|rule| settings.reach(rule).enabled);
    let applies = is_on && !any_matches(&settings.exempt_namespaces, request.namespace);
    if asked <= before.max(0) || !applies || !can_tell || settings.cluster.elastic {
        return Ok(Plan::default());
    }
    let from_autoscaler = super::is_autoscaler(request.user, settings);
    // A Scale has no labels, annotations or template.
    match cluster.get(DEPLOYMENT, Some(request.namespace), request.name) {
        Ok(None) => Ok(Plan::default()),
        Ok(Some(stored)) => Ok(match Workload::read(stored, request.namespace) {
            Ok(stored) => {
                super::plan_scale(&Scale { stored: &stored, before, asked, from_autoscaler }, settings, cluster, fetch)
            }
            Err(error) => unreadable(&error, Mode::Warn),
        }),
        Err(why) => {
            let mut plan = Plan { never_reject: before == 0 || from_autoscaler, ..Plan::default() };
            let reach = &settings.replicas.reach;
            plan.add_missed(DEPLOYMENT, &why, if reach.enabled { reach.mode } else { Mode::Warn }, settings);
            Ok(plan)
        }
    }
}
