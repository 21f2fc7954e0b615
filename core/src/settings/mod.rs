//! The policy's settings, with defaults resolved.

mod parse;
mod reader;

use crate::{
    api::{Kind, LabelSelector, Node},
    finding::Rule,
    json::Pairs,
};

pub use reader::InvalidSettings;

/// The modes that can reject come first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mode {
    Mutate,
    Validate,
    Warn,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GpuStrategy {
    Recreate,
    Adaptive,
}

impl GpuStrategy {
    pub const NAMES: &[(&str, Self)] = &[("Adaptive", Self::Adaptive), ("Recreate", Self::Recreate)];
}

/// What becomes of a strategy value that the author wrote.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExplicitStrategy {
    Replace,
    Keep,
    /// Replace it only where the rollout would stick.
    Unblock,
}

/// Valid settings of the policy.
#[derive(Clone, Debug)]
pub struct Settings {
    pub(crate) mode: Mode,
    pub(crate) explicit_strategy: ExplicitStrategy,
    pub(crate) allow_overrides: bool,
    pub(crate) allow_downtime: bool,
    pub(crate) exempt_namespaces: Vec<String>,
    pub(crate) exempt_owner_kinds: Vec<String>,
    pub(crate) gpu: Gpu,
    pub(crate) surge: Reach,
    pub(crate) spread: Spread,
    pub(crate) replicas: Replicas,
    pub(crate) shutdown: Shutdown,
    pub(crate) drain: Drain,
    pub(crate) cluster: Cluster,
    pub(crate) controller: Controller,
}

/// Where a rule applies, and how.
#[derive(Clone, Debug)]
pub struct Reach {
    pub enabled: bool,
    /// A rule that is off has the top-level mode, under which it looks after the changes it once made.
    pub mode: Mode,
    pub selector: LabelSelector<'static>,
}

/// The default selector of `spread`, `replicas` and `drain`.
pub fn opt_in() -> LabelSelector<'static> {
    LabelSelector {
        labels: Pairs(vec![("rollout-guard/highly-available".into(), "true".into())]),
        expressions: Vec::new(),
    }
}

#[derive(Clone, Debug)]
pub struct Gpu {
    pub reach: Reach,
    pub strategy: GpuStrategy,
    pub extra_resources: Vec<String>,
    pub ignore_resources: Vec<String>,
    pub resource_claims: bool,
}

#[derive(Clone, Debug)]
pub struct Spread {
    pub reach: Reach,
    pub topology_key: String,
    pub max_skew: i32,
    pub hard: bool,
    pub taints_policy: &'static str,
    pub per_revision: bool,
    pub zones: bool,
}

#[derive(Clone, Debug)]
pub struct Replicas {
    pub reach: Reach,
    pub node_selector: Pairs<'static>,
    pub max_per_node: i32,
    pub clamp: bool,
    pub autoscalers: Vec<String>,
    pub auto_max: i32,
    pub prefer_odd: bool,
}

#[derive(Clone, Debug)]
pub struct Shutdown {
    pub reach: Reach,
    pub delay_seconds: i32,
    /// Whether the rule also applies to a Deployment that an operator controls.
    pub include_owned: bool,
    /// Whether it may raise a grace period that the manifest names. No key sets this: only `fix` edits the manifest.
    pub raises_named_grace: bool,
}

#[derive(Clone, Debug)]
pub struct Drain {
    pub reach: Reach,
    pub timeout_seconds: i32,
    /// With 0, no pod is moved to mend a spread.
    pub rebalance_after_seconds: i32,
}

#[derive(Clone, Debug)]
pub struct Cluster {
    pub lookups: Vec<Kind>,
    pub reject_unavailable: bool,
    pub service_account: Option<String>,
    /// The ClusterRole that holds the policy server's rights.
    pub role: Option<String>,
    pub max_nodes_for_pods: usize,
    pub elastic: bool,
    pub pools: Vec<Pool>,
}

#[derive(Clone, Debug)]
pub struct Controller {
    /// Its namespace and name.
    pub lease: Option<(String, String)>,
    pub patience: i32,
}

/// Nodes that an autoscaler can add.
#[derive(Clone, Debug)]
pub struct Pool {
    /// The labels that mark an existing node as a member.
    pub labels: Pairs<'static>,
    /// What a new member looks like.
    pub node: Node<'static>,
    pub max_nodes: i32,
}

impl Settings {
    /// `cluster.lookups`.
    pub fn lookups(&self) -> &[Kind] {
        &self.cluster.lookups
    }

    /// `cluster.role`.
    pub fn role(&self) -> Option<&str> {
        self.cluster.role.as_deref()
    }

    /// `cluster.serviceAccount`.
    pub fn service_account(&self) -> Option<&str> {
        self.cluster.service_account.as_deref()
    }

    /// `cluster.maxNodesForPods`.
    pub fn max_nodes_for_pods(&self) -> usize {
        self.cluster.max_nodes_for_pods
    }

    /// `controller.lease`: a namespace and a name.
    pub fn lease(&self) -> Option<(&str, &str)> {
        self.controller.lease.as_ref().map(|(namespace, name)| (&**namespace, &**name))
    }

    /// `controller.patience`, in seconds.
    pub fn patience(&self) -> i64 {
        self.controller.patience.into()
    }

    /// Whether the `shutdown` rule is on, and may look up what the API server accepts.
    pub fn may_add_delay(&self) -> bool {
        self.shutdown.reach.enabled && !self.lookups().is_empty()
    }

    /// Whether the `drain` rule is on, and makes its changes.
    pub fn moves_pods(&self) -> bool {
        self.drain.reach.enabled && self.drain.reach.mode == Mode::Mutate
    }

    /// `drain.timeoutSeconds`.
    pub fn drain_timeout(&self) -> i64 {
        self.drain.timeout_seconds.into()
    }

    /// `drain.rebalanceAfterSeconds`, unless that turns such moves off.
    pub fn rebalance_after(&self) -> Option<i64> {
        Some(self.drain.rebalance_after_seconds.into()).filter(|seconds| *seconds > 0)
    }

    /// `drain.selector`, as the `labelSelector` of a list.
    pub fn drain_selector(&self) -> String {
        let LabelSelector { labels, expressions } = &self.drain.reach.selector;
        let expressions = expressions.iter().map(|requirement| {
            let (key, values) = (&*requirement.key, Vec::from_iter(requirement.values.iter().map(|value| &**value)));
            match &*requirement.operator {
                "Exists" => key.to_owned(),
                "DoesNotExist" => format!("!{key}"),
                operator => format!("{key} {} ({})", operator.to_ascii_lowercase(), values.join(",")),
            }
        });
        Vec::from_iter(labels.iter().map(|(key, value)| format!("{key}={}", &**value)).chain(expressions)).join(",")
    }

    /// Whether any rule makes its changes.
    pub fn mutates(&self) -> bool {
        Rule::ALL.into_iter().map(|rule| self.reach(rule)).any(|it| it.enabled && it.mode == Mode::Mutate)
    }

    pub(crate) fn reach(&self, rule: Rule) -> &Reach {
        match rule {
            Rule::Gpu => &self.gpu.reach,
            Rule::Surge => &self.surge,
            Rule::Spread => &self.spread.reach,
            Rule::Replicas => &self.replicas.reach,
            Rule::Shutdown => &self.shutdown.reach,
            Rule::Drain => &self.drain.reach,
        }
    }
}
