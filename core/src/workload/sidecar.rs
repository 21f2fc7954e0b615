//! The room that is left for a sidecar which a pod asks for, until a running pod shows its size.

use super::{PodInfo, pod_info::Addition};
use crate::{api::Quantity, json::Pairs, known::Bounds};

/// For each resource: the request and the limit that are allowed for, and the annotation with which Istio asks for
/// more. The common meshes need less.
const USUAL: [(&str, i64, i64, &str); 2] =
    [("cpu", 1000, 2000, "sidecar.istio.io/proxyCPU"), ("memory", 1 << 30, 1 << 30, "sidecar.istio.io/proxyMemory")];

/// Keys that ask for a sidecar without the word "inject".
const OTHER_KEYS: [&str; 3] = ["istio.io/rev", "dapr.io/enabled", "gke-gcsfuse/volumes"];

const MOST_INJECTORS: usize = 16;

impl PodInfo<'_> {
    /// `marks` are the annotations and labels of the pod, and then of its namespace.
    pub fn expect_sidecar(&mut self, marks: &[&Pairs]) {
        let (mut is_asked, mut declined) = (false, Vec::new());
        for marks in marks {
            let words = || marks.iter().filter_map(|(key, value)| Some((injector(key)?, is_refusal(value))));
            declined
                .extend(words().filter(|(_, declines)| *declines).map(|(injector, _)| injector).take(MOST_INJECTORS));
            is_asked |= words().any(|(injector, _)| !declined.contains(&injector));
        }
        let size = |(resource, usual, _, key): (&str, i64, i64, &str)| {
            let asked = marks.iter().find_map(|marks| Quantity::parse(marks.text(key)?));
            asked.map_or(usual, |asked| asked.of(resource).max(usual))
        };
        self.sidecar = is_asked.then(|| USUAL.map(size));
        self.allow_for_sidecar();
    }

    pub(super) fn allow_for_sidecar(&mut self) {
        for ((resource, _, limit, _), request) in USUAL.into_iter().zip(self.sidecar.into_iter().flatten()) {
            if !self.added.iter().any(|it| it.resource == resource) {
                let (request, limit) = (Bounds::default(), Bounds::default());
                self.added.push(Addition { resource: resource.into(), request, limit });
            }
            for it in self.added.iter_mut().filter(|it| it.resource == resource) {
                it.request.at_least = it.request.at_least.saturating_add(request);
                it.limit.at_least = it.limit.at_least.saturating_add(limit.max(request));
            }
        }
    }
}

/// Whose business the key is. Istio has several keys, and the others use the same on a pod as on a namespace.
fn injector(key: &str) -> Option<&str> {
    let is_about_it = key.contains("inject") || key.contains("Inject") || OTHER_KEYS.contains(&key);
    is_about_it.then_some(if key.contains("istio") { "istio" } else { key })
}

fn is_refusal(value: &str) -> bool {
    ["false", "disabled", "no", "off"].iter().any(|no| value.eq_ignore_ascii_case(no))
}
