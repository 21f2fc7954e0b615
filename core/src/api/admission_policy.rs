//! ValidatingAdmissionPolicies, by which the policy learns how new the API server is.

use super::{Descriptor, GET, Kind};

/// The first minor version of Kubernetes that accepts a `preStop` sleep.
pub const FIRST_MINOR_WITH_SLEEP: u32 = 30;

/// This version of the kind is served from [`FIRST_MINOR_WITH_SLEEP`] on, and by no earlier release under any feature
/// gate. The name is that of the controller's, which a default install has, so that the host can cache the answer.
pub const ADMISSION_POLICY: Kind = &Descriptor {
    only_name: Some("rollout-guard-controller"),
    optional: true,
    ..Descriptor::new(
        "admissionregistration.k8s.io/v1",
        "ValidatingAdmissionPolicy",
        "validatingadmissionpolicies",
        GET,
        &["metadata.name"],
    )
};
