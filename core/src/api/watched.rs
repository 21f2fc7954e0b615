//! The kinds that only the command and the controller read, to diagnose a rollout.

use super::{Descriptor, Kind, LIST};

const ADMISSION: &str = "admissionregistration.k8s.io/v1";
const WEBHOOK_MASKS: &[&str] = &[
    "webhooks.clientConfig.service",
    "webhooks.failurePolicy",
    "webhooks.name",
    "webhooks.namespaceSelector",
    "webhooks.objectSelector",
    "webhooks.rules",
];

/// ReplicaSets.
pub const REPLICA_SET: Kind =
    &Descriptor { namespaced: true, ..Descriptor::new("apps/v1", "ReplicaSet", "replicasets", LIST, &[]) };

/// Events.
pub const EVENT: Kind = &Descriptor { namespaced: true, ..Descriptor::new("v1", "Event", "events", LIST, &[]) };

/// The mutating and the validating webhook configurations.
pub const WEBHOOK_CONFIGURATIONS: [Kind; 2] = [
    &Descriptor::new(ADMISSION, "MutatingWebhookConfiguration", "mutatingwebhookconfigurations", LIST, WEBHOOK_MASKS),
    &Descriptor::new(
        ADMISSION,
        "ValidatingWebhookConfiguration",
        "validatingwebhookconfigurations",
        LIST,
        WEBHOOK_MASKS,
    ),
];
