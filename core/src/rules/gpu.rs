//! The `gpu` rule: an old pod must give up its device before the new one can start.

use super::{
    choice::{Case, Choice},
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
        let is_blocked = case.estimate().may_fit() && case.is_stuck(case.author);
        return if is_blocked { adapt(case, device) } else { Choice::authors(case.author) };
    }
    if adaptive { adapt(case, device) } else { recreate(case, device) }
}

fn waits_for(device: &str) -> String {
    format!("a new pod would wait for the old pod's {device}")
}

fn recreate(case: &Case, device: &str) -> Choice {
    let downtime = (case.replicas > 1).then(|| {
        let problem = format!("with Recreate, all {} replicas go down together in each rollout", case.replicas);
        let fix = match case.context.facts.settings.allow_overrides {
            true => "annotate rollout-guard/gpu-strategy: Adaptive",
            false => "an administrator can set gpu.strategy: Adaptive",
        };
        Finding::note(Code::GpuDowntime, problem, fix)
    });
    Choice::new(Strategy::Recreate, Reason::Accelerator, Code::GpuRecreate, waits_for(device)).noting(downtime)
}

fn adapt(case: &Case, device: &str) -> Choice {
    let estimate = case.estimate();
    let note = match &estimate.missing {
        _ if estimate.has_room_to_surge() => return surge::surge_first(case),
        _ if !estimate.may_fit() => surge::do_not_fit(estimate).filter(|_| case.context.facts.workload.replicas > 0),
        _ if estimate.may_lose_room() && case.replicas > 1 => {
            return case.leave().noting(Some(surge::unknown(case, &estimate.missing)));
        }
        _ if estimate.has_no_room_to_surge() => surge::blocked(estimate),
        // The scheduler will make the room, or a device is free: reason enough not to stop a pod for it.
        Missing::LowerPriority | Missing::UnmadeVolume(_) => {
            return case.leave().noting(Some(surge::unknown(case, &estimate.missing)));
        }
        missing => Some(surge::unknown(case, missing)),
    };
    if case.replicas == 1 {
        return recreate(case, device).resting_on_cluster().noting(note);
    }
    if estimate.may_fit() && estimate.fit.at_most.needed > 1 {
        return match surge::stop_first(case) {
            choice if choice.code == Code::StopFirst => Choice { reason: Reason::Accelerator, ..choice },
            left => left,
        };
    }
    Choice::new(Strategy::stop_first(1), Reason::Accelerator, Code::StopFirst, waits_for(device))
        .resting_on_cluster()
        .noting(note)
}
