//! The policy's record on a Deployment, in words.

use super::Manifest;
use crate::{
    finding::shown,
    history::{Intervention, Reason, Record, SpreadKey, StrategyNote},
    workload::strategy::{Pace, Strategy},
};

impl Manifest<'_> {
    /// The strategy, as `Recreate` or as in `maxSurge: 25%, maxUnavailable: 0`.
    pub fn strategy(&self) -> String {
        words(self.0.strategy.resolved())
    }

    /// What the controller makes of the strategy.
    pub fn pace(&self) -> Pace {
        self.0.strategy.resolved().pace(self.0.replicas)
    }

    /// Whether the policy lowered `maxUnavailable`.
    pub fn is_tightened(&self) -> bool {
        let lowers = |it: StrategyNote| it.author.unavailable(self.0.replicas) > it.set.unavailable(self.0.replicas);
        self.note().is_some_and(lowers)
    }

    /// A clause for each change that the record shows, and that is still in force.
    pub fn changes(&self) -> Vec<String> {
        let record = Record::of(&self.0);
        let spread = |it: &SpreadKey| {
            let kind = if it.hard { "hard" } else { "soft" };
            format!("added a {kind} spread on {}, so that replicas do not pile up", shown(&it.key))
        };
        let replicas = record.replicas.filter(|it| it.set == self.0.replicas && it.set != it.author);
        let replicas = replicas
            .map(|it| format!("set replicas: {} in place of {}, going by the eligible nodes", it.set, it.author));
        let delay = (!record.delay.containers.is_empty()).then(|| {
            format!("added a {} s preStop sleep, so that a stopping pod fails no request", record.delay.seconds)
        });
        record
            .strategy
            .map(strategy)
            .into_iter()
            .chain(record.spread.iter().map(spread))
            .chain(delay)
            .chain(replicas)
            .collect()
    }
}

fn strategy(StrategyNote { author, set, reason, before }: StrategyNote) -> String {
    let why = match reason {
        Reason::Surge => "so that no Ready pod stops before its replacement is Ready",
        Reason::Accelerator => "as a new pod would wait for the accelerator that an old one holds",
        Reason::Volume => "as a second pod could not mount the volume",
        Reason::NoRoom => "as there was no room for an extra pod",
        Reason::KeepServing => "as the new pods cannot run, so the old ones must keep serving",
        Reason::Controller(Intervention::BroughtBack | Intervention::GivenUp) => {
            return format!("brought the old pods back under {}, as the new ones were broken", words(set));
        }
        Reason::Controller(_) if set == author => {
            return format!("went back to {}, as the rollout had stuck", words(set));
        }
        Reason::Controller(Intervention::Trial) => "to see whether a new pod becomes Ready once an old one has stopped",
        Reason::Controller(Intervention::Corrected | Intervention::Retried) => "as the rollout had stuck",
        Reason::Rescue => {
            let replaced = before.map(|it| format!(" in place of {}", words(it.strategy))).unwrap_or_default();
            return format!("kept {}{replaced}, which someone set to rescue a rollout", words(set));
        }
    };
    match set == author {
        true => format!("kept {}, {why}", words(set)),
        false => format!("set {} in place of {}, {why}", words(set), words(author)),
    }
}

fn words(strategy: Strategy) -> String {
    match strategy {
        Strategy::Recreate => "Recreate".into(),
        Strategy::Rolling { surge, unavailable } => format!("maxSurge: {surge}, maxUnavailable: {unavailable}"),
    }
}
