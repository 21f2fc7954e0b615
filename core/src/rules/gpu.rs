//! The `gpu` rule: an old pod must give up its device before the new one can start.

use super::{
    choice::{Case, Choice},
    surge,
};
use crate::{
    finding::{Code, Finding},
    history::Reason,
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

fn adapt(case: &Case, device: &str) -> Choice {
    let estimate = case.estimate();
    let mut problem = format!("no free {device} is known");
    let note = match estimate.fit.at_most.blocker.as_ref() {
        _ if estimate.has_room_to_surge() || estimate.has_spare_device => return surge::choose(case),
        _ if !estimate.may_fit() => surge::do_not_fit(estimate).filter(|_| case.context.facts.workload.replicas > 0),
        _ if estimate.may_lose_room() && case.replicas > 1 => {
            return case.leave().noting(Some(surge::unknown(case, &estimate.missing)));
        }
        Some(blocker) if estimate.has_no_room_to_surge() => {
            problem = blocker.brief();
            surge::blocked(estimate)
        }
        _ if let Some(choice) = surge::free_the_volume(case) => return choice,
        _ => Some(surge::unknown(case, &estimate.missing)),
    };
    if case.replicas > 1 && estimate.may_fit() && estimate.fit.at_most.needed > 1 {
        return match surge::stop_first(case) {
            choice if choice.code == Code::StopFirst => Choice { reason: Reason::Accelerator, ..choice },
            left => left,
        };
    }
    let (strategy, code) = match case.replicas == 1 && !case.context.facts.workload.applies_no_strategy_type() {
        true => (Strategy::Recreate, Code::GpuRecreate),
        false => (Strategy::stop_first(1), Code::StopFirst),
    };
    Choice::new(strategy, Reason::Accelerator, code, problem).resting_on_cluster().noting(note)
}
