//! Signs of systems that can keep a pod out, and that the planner does not model. Each leaves the room unknown.

use super::Workload;
use crate::{api::Namespace, known::Missing};

/// Kueue sets the second itself, where it also manages workloads that name no queue.
const QUEUE_LABELS: [&str; 2] = ["kueue.x-k8s.io/queue-name", "kueue.x-k8s.io/managed"];
/// OpenShift puts this on every namespace.
const OPENSHIFT_ANNOTATION: &str = "openshift.io/sa.scc.uid-range";

pub fn in_workload(workload: &Workload) -> Option<Missing> {
    let is_queued = [&workload.metadata.labels, &workload.template.labels]
        .iter()
        .any(|it| QUEUE_LABELS.iter().any(|key| it.get(key).is_some()));
    let signs = [
        (is_queued, "Kueue's queue"),
        (!workload.pod.gates.is_empty(), "a scheduling gate"),
        (workload.pod.group.is_some(), "the pod's scheduling group"),
    ];
    signs.into_iter().find(|(is_there, _)| *is_there).map(|(_, what)| Missing::Stranger(what))
}

pub fn in_namespace(namespace: &Namespace) -> Option<Missing> {
    namespace.metadata.annotations.get(OPENSHIFT_ANNOTATION).map(|_| Missing::Stranger("a ClusterResourceQuota"))
}

/// The annotation that pins the pod's addresses. Each CNI has its own, but all have "ip" or "networks" in the name and
/// addresses in the value. Lists of ranges, as for a mesh or a firewall, pin nothing.
pub fn pinned_addresses<'w>(workload: &'w Workload) -> Option<&'w str> {
    let is_address = |word: &str| {
        let has = |mark: u8| word.bytes().filter(|it| *it == mark).count();
        let is_v4 = has(b'.') == 3 && word.bytes().all(|it| it == b'.' || it.is_ascii_digit());
        is_v4
            || ((word.contains("::") || has(b':') == 7) && word.bytes().all(|it| it == b':' || it.is_ascii_hexdigit()))
    };
    let pins = |(key, value): &(&str, &str)| {
        let name = key.rsplit('/').next().unwrap_or(key).to_ascii_lowercase();
        let is_about_addresses = name == "networks" || name.split(['-', '_', '.']).any(|word| word.starts_with("ip"));
        let is_about_ranges = ["range", "cidr", "block", "pools"].iter().any(|word| name.contains(word));
        let mut words = value.split(|it: char| !(it.is_ascii_alphanumeric() || it == '.' || it == ':'));
        is_about_addresses && !is_about_ranges && words.any(is_address)
    };
    workload.template.annotations.iter().map(|(key, value)| (key, &**value)).find(pins).map(|(key, _)| key)
}
