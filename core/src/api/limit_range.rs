//! LimitRanges.

use super::{Descriptor, Kind, LIST, ObjectName, Quantity};
use crate::json::{Pairs, Text, view};

/// LimitRanges.
pub const LIMIT_RANGE: Kind = &Descriptor {
    namespaced: true,
    ..Descriptor::new("v1", "LimitRange", "limitranges", LIST, &["metadata.name", "metadata.namespace", "spec.limits"])
};

view! {
    struct LimitRange<'a> {
        "metadata" metadata: ObjectName<'a>,
        "spec" spec: LimitRangeSpec<'a>,
    }

    struct LimitRangeSpec<'a> {
        "limits" items: Vec<LimitRangeItem<'a>>,
    }

    struct LimitRangeItem<'a> {
        "type" kind: Text<'a>,
        "default" default_limit: Pairs<'a, Quantity>,
        "defaultRequest" default_request: Pairs<'a, Quantity>,
        "min" min: Pairs<'a, Quantity>,
        "max" max: Pairs<'a, Quantity>,
        "maxLimitRequestRatio" max_ratio: Pairs<'a, Quantity>,
    }
}
