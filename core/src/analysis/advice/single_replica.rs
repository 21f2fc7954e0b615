//! A single replica whose strategy stops it first, for no reason that can be seen.

use super::advise;
use crate::{
    analysis::{Loss, Manifest},
    cluster::Snapshot,
    finding::{Code, Finding},
    settings::Settings,
    workload::strategy::IntOrPercent,
};

impl Manifest<'_> {
    /// `Recreate` and `maxSurge: 0` say that two pods must not run. `maxUnavailable: 1` alone says no such thing, and is
    /// often a chart's default for more replicas.
    pub(super) fn needless_outage(&self, settings: &Settings, cluster: &Snapshot) -> Option<Finding> {
        let strategy = self.0.strategy;
        let stops_first = !strategy.resolved().never_surges() && strategy.unavailable == Some(IntOrPercent::Pods(1));
        (stops_first && self.count(cluster) == 1 && self.loss(settings, cluster) == Loss::Chosen).then(|| {
            let problem = "maxUnavailable: 1 stops the only pod before its replacement is Ready".into();
            advise(Code::OnlyPodStopsFirst, problem, "set maxUnavailable: 0, or maxSurge: 0 if two pods must never run")
        })
    }
}
