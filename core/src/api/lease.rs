//! The controller's Lease, by which the policy knows that someone is there to undo a change.

use super::{Descriptor, GET, Kind, time::seconds};
use crate::json::{Cursor, Text, view};

/// Only the one that `controller.lease` names is ever read.
pub const LEASE: Kind =
    &Descriptor { namespaced: true, ..Descriptor::new("coordination.k8s.io/v1", "Lease", "leases", GET, &["spec"]) };

/// How long a renewal lasts. The clocks of the controller and the policy server may differ by nearly as much.
pub const LEASE_SECONDS: i64 = 15;

view! {
    struct LeaseSpec<'a> {
        "holderIdentity" holder: Text<'a>,
        "renewTime" renewed: Text<'a>,
    }
}

/// Whether a Lease, as JSON, has a holder that is alive at `now`, in seconds since 1970.
pub fn is_held(lease: &str, now: i64) -> bool {
    Cursor::at(lease, &["spec"]).and_then(|mut spec| spec.view::<LeaseSpec>()).is_some_and(|it| {
        !it.holder.is_empty() && seconds(&it.renewed).is_some_and(|then| (now - then).abs() < LEASE_SECONDS)
    })
}
