//! The policy's own ClusterRole, which it reads to learn its rights.

use super::{Descriptor, GET, Kind};
use crate::json::{TextSet, view};

/// The role that `deploy` and the chart make.
pub const ROLE: &str = "rollout-guard";
/// The policy server's account in a stock install, which `deploy/base/rbac.yaml` binds.
pub const STOCK_ACCOUNT: &str = "system:serviceaccount:kubewarden:policy-server";

/// Only ever fetched by name.
pub const CLUSTER_ROLE: Kind =
    &Descriptor::new("rbac.authorization.k8s.io/v1", "ClusterRole", "clusterroles", GET, &["rules"]);

view! {
    /// The rights that a role gives.
    struct ClusterRole<'a> {
        "rules" rules: Vec<PolicyRule<'a>>,
    }

    struct PolicyRule<'a> {
        "apiGroups" groups: TextSet<'a>,
        "resources" resources: TextSet<'a>,
        "resourceNames" names: TextSet<'a>,
        "verbs" verbs: TextSet<'a>,
    }
}

impl ClusterRole<'_> {
    /// Whether it allows `verb` on all that the policy reads of `kind`.
    pub fn allows(&self, verb: &str, kind: Kind) -> bool {
        let has = |set: &TextSet, wanted: &str| set.has(wanted) || set.has("*");
        self.rules.iter().any(|rule| {
            let names_it = rule.names.is_empty() || kind.only_name.is_some_and(|name| rule.names.has(name));
            has(&rule.groups, kind.group()) && has(&rule.resources, kind.plural) && has(&rule.verbs, verb) && names_it
        })
    }
}
