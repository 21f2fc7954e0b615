//! RuntimeClasses.

use super::{Descriptor, GET, Kind, Quantity, Toleration};
use crate::json::{Pairs, view};

pub const RUNTIME_CLASS: Kind = &Descriptor::new(
    "node.k8s.io/v1",
    "RuntimeClass",
    "runtimeclasses",
    GET,
    &["metadata.name", "overhead", "scheduling"],
);

view! {
    struct RuntimeClass<'a> {
        "overhead" overhead: Overhead<'a>,
        "scheduling" scheduling: Scheduling<'a>,
    }

    struct Overhead<'a> {
        "podFixed" fixed: Pairs<'a, Quantity>,
    }

    struct Scheduling<'a> {
        "nodeSelector" node_selector: Pairs<'a>,
        "tolerations" tolerations: Vec<Toleration<'a>>,
    }
}
