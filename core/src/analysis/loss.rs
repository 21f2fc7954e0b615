//! Who wanted a rollout to lose Ready pods.

use super::{Forecast, Manifest};
use crate::{
    cluster::Snapshot,
    finding::Code,
    settings::Settings,
    workload::{
        Workload,
        strategy::{IntOrPercent, Written},
    },
};

/// Why a strategy lets Ready pods go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Loss {
    /// The API server's default does, or the manifest resets a higher count.
    Unasked,
    /// Its author wrote so.
    Chosen,
    /// Its author wrote so, and the planner would ask for no less.
    Needed,
    /// The policy set the strategy, in place of its author's.
    Policy,
}

impl Manifest<'_> {
    /// At its own count, or at the most that its autoscaler may set.
    pub fn loss(&self, settings: &Settings, cluster: &Snapshot) -> Loss {
        if self.resets_count(cluster).is_some() {
            return Loss::Unasked;
        }
        let applied = self.as_applied(cluster);
        let this = applied.as_ref().unwrap_or(self);
        if this
            .note()
            .is_some_and(|note| note.set.unavailable(this.0.replicas) > note.author.unavailable(this.0.replicas))
        {
            return Loss::Policy;
        }
        let (written, unavailable) = (this.0.strategy, this.pace().unavailable);
        let is_default = written.unavailable.is_none_or(|it| it == IntOrPercent::DEFAULT);
        if !written.resolved().never_surges() && is_default {
            return Loss::Unasked;
        }
        let with = |replicas, surge, unavailable| {
            let strategy = Written { recreate: false, surge, unavailable, ..written };
            Some(Manifest(Workload { strategy, ..this.at(replicas)?.0 }))
        };
        let fewer = i32::try_from(unavailable - 1).ok().map(IntOrPercent::Pods);
        let needs_it = |replicas| {
            let forecast =
                with(replicas, Some(IntOrPercent::Pods(1)), fewer).map(|it| it.forecast_of_room(settings, cluster));
            !matches!(forecast, Some(Forecast::Finishes { .. }))
        };
        let gets_recreate = |it: Manifest| {
            let findings = it.judge(settings, cluster).findings;
            findings.iter().any(|it| matches!(it.code, Code::GpuRecreate | Code::VolumeRecreate))
        };
        let is_needed = needs_it(this.0.replicas)
            || self.autoscaler(cluster).is_some_and(|it| unavailable == 1 && needs_it(it.spec.max_replicas))
            || with(this.0.replicas, None, None).is_some_and(gets_recreate);
        if is_needed { Loss::Needed } else { Loss::Chosen }
    }
}
