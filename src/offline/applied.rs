//! The policy's record on a Deployment, in words.

use super::Manifest;
use crate::{
    finding::shown,
    history::{Reason, Record, SpreadKey, StrategyNote},
    workload::strategy::Strategy,
};

/// A Deployment's strategy, as the controller applies it.
pub struct Pace {
    /// Such as `maxSurge: 25%, maxUnavailable: 0`.
    pub words: String,
    /// All old pods go before any new one is made.
    pub is_recreate: bool,
    /// The extra pods that it starts.
    pub surge: i64,
    /// The Ready pods that it gives up.
    pub unavailable: i64,
    /// The policy lowered `maxUnavailable` to this.
    pub is_tightened: bool,
}

/// The strategy that is stored.
pub fn pace(Manifest(workload): &Manifest) -> Pace {
    let (strategy, replicas) = (workload.strategy.resolved(), workload.replicas);
    let lowers = |it: StrategyNote| it.author.unavailable(replicas) > it.set.unavailable(replicas);
    Pace {
        words: words(strategy),
        is_recreate: strategy == Strategy::Recreate,
        surge: strategy.surge(replicas),
        unavailable: strategy.unavailable(replicas),
        is_tightened: Record::of(workload).strategy.is_some_and(lowers),
    }
}

/// A clause for each change that the record shows, and that is still in force.
pub fn changes(Manifest(workload): &Manifest) -> Vec<String> {
    let record = Record::of(workload);
    let spread = |it: &SpreadKey| {
        let kind = if it.hard { "hard" } else { "soft" };
        format!("added a {kind} spread on {}, so that replicas do not pile up", shown(&it.key))
    };
    let replicas = record.replicas.filter(|it| it.set == workload.replicas && it.set != it.author);
    let replicas =
        replicas.map(|it| format!("set replicas: {} in place of {}, going by the eligible nodes", it.set, it.author));
    record.strategy.map(strategy).into_iter().chain(record.spread.iter().map(spread)).chain(replicas).collect()
}

fn strategy(StrategyNote { author, set, reason, before }: StrategyNote) -> String {
    let why = match reason {
        Reason::Surge => "so that no Ready pod stops before its replacement is Ready",
        Reason::Accelerator => "as a new pod would wait for the accelerator that an old one holds",
        Reason::Volume => "as a second pod could not mount the volume",
        Reason::NoRoom => "as there was no room for an extra pod",
        Reason::KeepServing => "as the new pods cannot run, so the old ones must keep serving",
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
