//! The `gpu` rule: an old pod must give up its device before the new one can start.

use super::{
    strategy::{Case, Choice},
    surge,
};
use crate::{
    cluster::Kind,
    finding::{Code, Finding, shown},
    history::Reason,
    planner::outlook::{Doubt, Outlook},
    scheduling::volumes::Sharing,
    settings::GpuStrategy,
    workload::{
        DRA_DEVICE,
        strategy::{Fencepost, Strategy},
    },
};

pub fn choose(case: &Case, device: &str) -> Choice {
    let adaptive = case.context.scope.gpu_strategy == GpuStrategy::Adaptive;
    let chosen = case.author.fenceposts().is_some_and(|(_, unavailable)| unavailable != Fencepost::DEFAULT);
    if chosen && case.author.unavailable(case.replicas) > 0 {
        // It frees its own device. Adaptive also checks that this is enough.
        let outlook = adaptive.then(case.outlook);
        if outlook.is_none_or(|outlook| !outlook.fits() || outlook.finishes(case.author)) {
            return Choice::authors(case.author);
        }
    }
    if adaptive { adapt(case, device, (case.outlook)()) } else { recreate(case, device) }
}

fn waits_for(device: &str) -> String {
    let device = if device == DRA_DEVICE { device.into() } else { shown(device).to_string() };
    format!("a new pod would wait for the old pod's {device}")
}

fn recreate(case: &Case, device: &str) -> Choice {
    let downtime = (case.replicas > 1).then(|| {
        let problem = format!("with Recreate, all {} replicas go down together in each rollout", case.replicas);
        Finding::note(Code::GpuDowntime, problem, "annotate rollout-guard/gpu-strategy: Adaptive, or set gpu.strategy")
    });
    Choice::new(Strategy::Recreate, Reason::Accelerator, Code::GpuRecreate, waits_for(device)).noting(downtime)
}

fn adapt(case: &Case, device: &str, outlook: &Outlook) -> Choice {
    let note = match &outlook.doubt {
        _ if !outlook.fits() => surge::do_not_fit(case, outlook),
        _ if outlook.room.needed > 0 => surge::blocked(outlook),
        Some(doubt) => Some(surge::unknown(doubt)),
        None => match unseen(case, outlook) {
            None => return surge::surge_first(case, outlook),
            note => note,
        },
    };
    if case.replicas == 1 {
        return Choice { from_cluster: true, ..recreate(case, device) }.noting(note);
    }
    let one_by_one = Choice::new(Strategy::stop_first(1), Reason::Accelerator, Code::StopFirst, waits_for(device));
    if !outlook.fits() || outlook.room.needed <= 1 {
        return Choice { from_cluster: true, ..one_by_one }.noting(note);
    }
    match surge::stop_first(case, outlook) {
        Ok(choice) => Choice { reason: Reason::Accelerator, ..choice },
        Err(note) => case.as_it_came().noting(Some(note)),
    }
}

/// Why a surge that nothing seems to block is still not known to fit.
fn unseen(case: &Case, outlook: &Outlook) -> Option<Finding> {
    let facts = case.context.facts;
    let new = &facts.subject.new;
    let (what, fix) = if matches!(facts.sharing(), Sharing::OneNode { .. }) && case.replicas == 1 {
        ("the ReadWriteOnce volume", "use ReadWriteMany".into())
    } else if facts.is_elastic() && outlook.informed {
        return None;
    } else if new.has_uncounted_device() || new.has_custom_scheduler() {
        ("the device", "choose a strategy yourself: DRA, device slices and custom schedulers are not modelled".into())
    } else if !outlook.informed || facts.occupancy().is_none() {
        (
            "the device",
            format!(
                "make sure that the {} and {} lookups are enabled and available",
                Kind::Node.name(),
                Kind::Pod.name()
            ),
        )
    } else {
        return None;
    };
    Some(surge::unknown(&Doubt { holds: what.into(), fix }))
}
