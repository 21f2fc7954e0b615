//! The `gpu` rule: an old pod must give up its device before the new one can start.

use super::{
    choice::{Case, Choice, Observation, Symptom},
    surge,
};
use crate::{
    finding::{Code, Finding},
    history::Reason,
    known::Missing,
    settings::GpuStrategy,
    workload::strategy::Strategy,
};

pub fn choose(case: &Case, device: &str) -> Choice {
    let adaptive = case.context.scope.gpu_strategy == GpuStrategy::Adaptive;
    if case.author.chose_to_stop(1, case.replicas) {
        // It frees its own device, which is enough unless something else blocks it too.
        let estimate = case.estimate();
        if !(estimate.may_fit() && case.is_stuck(case.author)) {
            return Choice::authors(case.author);
        }
        let slower = surge::within_quota(case, case.author, estimate.fit.at_most.surge_limit);
        return slower.filter(|it| !case.is_stuck(it.strategy)).unwrap_or_else(|| adapt(case, device));
    }
    if adaptive { adapt(case, device) } else { recreate(case, device) }
}

fn recreate(case: &Case, device: &str) -> Choice {
    let downtime = (case.replicas > 1).then(|| {
        let problem = format!("with Recreate, all {} replicas go down together in each rollout", case.replicas);
        let fix = match case.context.facts.settings.allow_overrides {
            true => "annotate rollout-guard/gpu-strategy: Adaptive",
            false => "an administrator can set gpu.strategy: Adaptive",
        };
        Finding::tip(Code::GpuDowntime, problem, fix)
    });
    let problem = format!("that is asked for with {device}");
    Choice::new(Strategy::Recreate, Reason::Accelerator, Code::GpuRecreate, problem).noting(downtime)
}

/// Stops a pod for its device only where no other device is to be had.
fn adapt(case: &Case, device: &str) -> Choice {
    let estimate = case.estimate();
    if must_guess(case) {
        let choice = Choice::new(
            Strategy::stop_first(1),
            Reason::Accelerator,
            Code::StopFirst,
            format!("no free {device} is known"),
        );
        return recreate_single_replica(
            case,
            choice.resting_on_cluster().noting(Some(surge::unknown(case, &estimate.missing))),
        );
    }
    // With no device to spare, an extra pod only waits, so one pod at a time costs the least.
    let is_gentler = estimate.may_fit()
        && estimate.has_no_room_to_surge()
        && estimate.fit.at_most.needed <= case.author.unavailable(case.replicas);
    match if is_gentler { surge::stop_first(case) } else { surge::choose(case) } {
        choice if choice.code == Code::StopFirst => {
            recreate_single_replica(case, Choice { reason: Reason::Accelerator, ..choice })
        }
        choice => choice,
    }
}

/// Whether the fix applies as written, because nothing can count the devices. That is so for a policy without the
/// nodes, and for devices that only the scheduler counts, once it has kept saying that none is free.
fn must_guess(case: &Case) -> bool {
    let (facts, estimate) = (case.context.facts, case.estimate());
    match case.observation {
        None => !facts.settings.cluster.elastic && facts.has_no_node_lookup(),
        Some(Observation { symptom, has_lasted }) => {
            let is_uncounted = matches!(estimate.missing, Missing::UncountedDevice(_) | Missing::CustomScheduler);
            symptom == Symptom::NoDevice && has_lasted && is_uncounted && !estimate.has_no_room_to_surge()
        }
    }
}

/// For one replica, `Recreate` is the usual way to write that the old pod stops first.
fn recreate_single_replica(case: &Case, stop_first: Choice) -> Choice {
    match case.replicas == 1 && !case.context.facts.workload.applies_no_strategy_type() {
        true => Choice { strategy: Strategy::Recreate, code: Code::GpuRecreate, ..stop_first },
        false => stop_first,
    }
}
