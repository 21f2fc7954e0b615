//! PriorityClasses.

use super::{Descriptor, Kind, LIST, ObjectName};
use crate::json::{Text, view};

/// Listed, as only a list shows the default class.
pub const PRIORITY_CLASS: Kind = &Descriptor::new(
    "scheduling.k8s.io/v1",
    "PriorityClass",
    "priorityclasses",
    LIST,
    &["globalDefault", "metadata.name", "preemptionPolicy", "value"],
);

view! {
    struct PriorityClass<'a> {
        "metadata" metadata: ObjectName<'a>,
        "value" value: i32,
        "globalDefault" is_default: bool,
        "preemptionPolicy" preemption: Text<'a>,
    }
}
