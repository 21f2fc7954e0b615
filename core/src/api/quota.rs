//! ResourceQuotas.

use super::{Descriptor, GET_AND_LIST, Kind, ObjectName, Quantity};
use crate::json::{Pairs, Text, TextSet, view};

const MASKS: &[&str] = &["metadata.name", "metadata.namespace", "spec", "status"];

/// ResourceQuotas.
pub const QUOTA: Kind =
    &Descriptor { namespaced: true, ..Descriptor::new("v1", "ResourceQuota", "resourcequotas", GET_AND_LIST, MASKS) };

view! {
    struct Quota<'a> {
        "metadata" metadata: ObjectName<'a>,
        "spec" spec: QuotaSpec<'a>,
        "status" status: QuotaStatus<'a>,
    }

    struct QuotaSpec<'a> {
        "hard" hard: Pairs<'a, Quantity>,
        "scopes" scopes: Vec<Text<'a>>,
        "scopeSelector" scope_selector: ScopeSelector<'a>,
    }

    struct ScopeSelector<'a> {
        "matchExpressions" expressions: Vec<ScopeRequirement<'a>>,
    }

    struct ScopeRequirement<'a> {
        "scopeName" scope: Text<'a>,
        "operator" operator: Text<'a>,
        "values" values: TextSet<'a>,
    }

    struct QuotaStatus<'a> {
        "hard" hard: Pairs<'a, Quantity>,
        "used" used: Pairs<'a, Quantity>,
    }
}
