//! Volume claims and quotas.

use super::{Metadata, Quantity};
use crate::json::{Pairs, Text, TextSet, view};

view! {
    struct Claim<'a> {
        "metadata" metadata: Metadata<'a>,
        "spec" spec: ClaimSpec<'a>,
    }

    struct ClaimSpec<'a> {
        "accessModes" access_modes: TextSet<'a>,
    }

    struct Quota<'a> {
        "metadata" metadata: Metadata<'a>,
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
