//! A single replica whose new pod cannot have its volume until the old pod has stopped.

use super::{
    choice::{Case, Choice, Restraint, Symptom},
    restraint,
};
use crate::{
    api::HOSTNAME_LABEL,
    capacity::{limits::volumes::Sharing, rollout::Rollout},
    facts::Depth,
    finding::{Code, shown},
    history::Reason,
    known::Known,
    predicates::pod_affinity,
    workload::strategy::Strategy,
};

/// `None` unless a volume is known to keep the new pod from starting.
pub(super) fn choose(case: &Case) -> Option<Choice> {
    let facts = case.context.facts;
    let is_claim = |name: &str| {
        let mut claims = facts.workload.pod.volumes.iter().flat_map(|volume| &volume.claim);
        claims.any(|claim| claim.name == name)
    };
    let volume = match facts.sharing() {
        _ if case.replicas > 1 => return None,
        Sharing::Free | Sharing::Unknown { .. } => return None,
        // Two pods on one node can both mount a ReadWriteOnce claim, and it stays on a node while any pod there does.
        Sharing::OneNode { volume, .. } if is_claim(volume) => {
            let holder = may_land_elsewhere(case).then(|| facts.holder_of(volume))?;
            match holder {
                Known::Yes(Some(pod)) => return Some(restraint::wait(case, Restraint::VolumeHeld(pod))),
                Known::Failed(_) => return None,
                Known::Yes(None) | Known::Disabled => volume,
            }
        }
        Sharing::OneNode { volume, .. } | Sharing::OnePod { volume } => volume,
    };
    let problem = format!("a second pod could not mount volume {}", shown(volume));
    let recreate = Choice::new(Strategy::Recreate, Reason::Volume, Code::VolumeRecreate, problem);
    Some(recreate.resting_on_cluster()).filter(|_| !case.estimate().may_lose_room())
}

/// Whether the new pod may get, or has got, another node than the old pod's.
fn may_land_elsewhere(case: &Case) -> bool {
    let facts = case.context.facts;
    if case.observation.is_some_and(|observation| observation.symptom == Symptom::VolumeInUse) {
        return true;
    }
    !is_bound_to_the_old_pod(facts.admitted()) && facts.state(Depth::Pods).may_land_elsewhere()
}

/// Whether the templates alone show that both pods share a node.
fn is_bound_to_the_old_pod(Rollout { new, old, .. }: &Rollout) -> bool {
    let [new_node, old_node] = [new, old].map(|pod| {
        let node_name = Some(&*pod.spec.node_name).filter(|name| !name.is_empty());
        node_name.or(pod.spec.node_selector.text(HOSTNAME_LABEL))
    });
    let mut attracting_keys = pod_affinity::matching_keys(new.affinity(), new.identity(), old.identity());
    new.is_tied_to_a_node()
        || (new_node.is_some() && new_node == old_node)
        || attracting_keys.any(|key| key == HOSTNAME_LABEL)
}
