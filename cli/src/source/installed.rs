//! Finds the policy among a cluster's Kubewarden policies.

use anyhow::{Result, bail};
use k8s_openapi::{
    api::admissionregistration::v1::RuleWithOperations,
    apimachinery::pkg::apis::meta::v1::{Condition, LabelSelector},
};
use rollout_guard_core::POLICY;
use rollout_guard_diagnosis::objects::items;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    live::{Filter, Live},
    object::{name, typed},
};

/// The fields of Kubewarden's resource that the command reads.
#[derive(Deserialize)]
pub struct ClusterAdmissionPolicy {
    #[serde(default)]
    pub spec: Spec,
    #[serde(default)]
    pub status: Status,
    /// The whole resource, from which the planner reads the settings and the selectors.
    #[serde(skip)]
    pub json: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    pub module: String,
    mode: String,
    pub mutating: bool,
    pub policy_server: String,
    rules: Vec<RuleWithOperations>,
    pub object_selector: Option<LabelSelector>,
    pub context_aware_resources: Vec<ContextAwareResource>,
    pub settings: Value,
    pub timeout_seconds: Option<u64>,
    pub timeout_eval_seconds: Option<u64>,
}

#[derive(Deserialize, Serialize, PartialEq, Eq)]
#[serde(rename_all = "camelCase")]
pub struct ContextAwareResource {
    pub api_version: String,
    pub kind: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub policy_status: String,
    pub conditions: Vec<Condition>,
}

impl ClusterAdmissionPolicy {
    pub fn read(json: Value) -> Result<Self> {
        let policy = typed(&json)?;
        Ok(Self { json, ..policy })
    }

    pub fn name(&self) -> &str {
        name(&self.json)
    }

    /// The `drain` rule has a policy of its own for evictions, whose settings repeat those of the main one.
    pub fn only_sees_evictions(&self) -> bool {
        let rules = &self.spec.rules;
        !rules.is_empty() && rules.iter().all(|rule| items(&rule.resources) == ["pods/eviction"])
    }

    /// Kubewarden drops the answers of a policy in this mode, as the audit twin is.
    pub fn only_monitors(&self) -> bool {
        self.spec.mode == "monitor"
    }

    fn looks_like_ours(&self) -> bool {
        [self.name(), &self.spec.module].iter().any(|name| name.contains("rollout-guard"))
            && !self.only_sees_evictions()
    }
}

/// The ClusterAdmissionPolicy named `wanted`, or else all that look like this one; those that act come first.
/// `None` if the cluster has no Kubewarden.
pub fn policies(live: &Live, wanted: Option<&str>) -> Result<Option<Vec<ClusterAdmissionPolicy>>> {
    let listed = match live.all(POLICY.api_version, None, POLICY.plural, Filter::default()) {
        Err(error) if Live::is_not_found(&error) => return Ok(None),
        listed => listed?,
    };
    let mut policies = listed.into_iter().map(ClusterAdmissionPolicy::read).collect::<Result<Vec<_>>>()?;
    policies.retain(|policy| wanted.map_or_else(|| policy.looks_like_ours(), |wanted| policy.name() == wanted));
    policies.sort_by_key(ClusterAdmissionPolicy::only_monitors);
    Ok(Some(policies))
}

/// The one policy whose settings count.
pub fn enforcing(live: &Live) -> Result<ClusterAdmissionPolicy> {
    let mut policies = policies(live, None)?.unwrap_or_default();
    if policies.first().is_some_and(|policy| !policy.only_monitors()) {
        policies.retain(|policy| !policy.only_monitors());
    }
    match policies.len() {
        1 => Ok(policies.remove(0)),
        0 => bail!("no ClusterAdmissionPolicy of rollout-guard is installed; leave out --installed"),
        _ => bail!(
            "several policies are installed ({}); save one with kubectl, and pass it to --settings",
            policies.iter().map(ClusterAdmissionPolicy::name).collect::<Vec<_>>().join(", ")
        ),
    }
}
