//! Namespaces.

use super::{Descriptor, GET_AND_LIST, Kind, Metadata};
use crate::json::view;

/// Listed only for a pod affinity term that selects other namespaces by label.
pub const NAMESPACE: Kind = &Descriptor::new(
    "v1",
    "Namespace",
    "namespaces",
    GET_AND_LIST,
    &["metadata.annotations", "metadata.labels", "metadata.name"],
);

view! {
    struct Namespace<'a> {
        "metadata" metadata: Metadata<'a>,
    }
}
