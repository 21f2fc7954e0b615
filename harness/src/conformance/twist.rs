//! What real clusters add to a rollout that its template does not show.

use fastrand::Rng;

use super::dice::{chance, pick};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Twist {
    /// The template names no CPU, and a LimitRange fills it in.
    LimitRange,
    /// Of a RuntimeClass, in millicores.
    Overhead(i64),
    /// Every node has a taint that only the RuntimeClass tolerates.
    RuntimeToleration,
    /// Every node has the taint of the pod's device, which admission tolerates.
    DeviceTaint,
    /// The namespace keeps its pods to the first zone.
    NamespaceSelector,
    /// A webhook adds a container of so many millicores. The namespace may have a label that shows it.
    Sidecar {
        millicpus: i64,
        announced: bool,
    },
    Autoscaler(Autoscaler),
    /// Once the first pods run, other pods take all the CPU that is left.
    Filled(Filler),
    /// Another workload's Pending pod waits for the room that an old pod would free.
    Rival,
    /// The pod claims its device through DRA.
    Dra,
    /// A shared volume that only the first zone can reach.
    ZonalVolume,
    /// The last node gets a taint that is meant to pass, and keeps it.
    PassingTaint,
    /// A quota of pods that counts the workload only for a preferred affinity to another namespace.
    ScopedQuota,
    /// A queue gates the pods, and has room for no extra one.
    Queue,
    /// cluster-autoscaler runs outside `kube-system`.
    AutoscalerElsewhere,
    /// The pods' priority is so low that cluster-autoscaler adds no node for them.
    Expendable,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Autoscaler {
    /// Otherwise it is cluster-autoscaler.
    pub is_karpenter: bool,
    /// The nodes that its limit leaves.
    pub spare: usize,
    pub backing_off: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Filler {
    Equals,
    Placeholders,
    /// Real work that the workload outranks.
    LowerWork,
    /// Pods whose spec has shrunk, while their status has not.
    Shrinking,
}

impl Autoscaler {
    pub fn can_grow(self) -> bool {
        self.spare > 0 && !self.backing_off
    }
}

impl Twist {
    /// One, or a few of different kinds.
    pub fn some(rng: &mut Rng) -> Vec<Self> {
        let mut twists: Vec<Self> = Vec::new();
        for _ in 0..pick(rng, &[1, 1, 1, 2, 2, 3]) {
            let twist = Self::any(rng);
            let is_new = twists.iter().all(|other| std::mem::discriminant(other) != std::mem::discriminant(&twist));
            twists.extend(is_new.then_some(twist));
        }
        twists
    }

    /// A system that the planner does not model. The seeds take the three kinds in turn.
    pub fn stranger(seed: u64) -> Vec<Self> {
        let autoscaler = Self::Autoscaler(Autoscaler { is_karpenter: false, spare: 3, backing_off: false });
        match seed % 3 {
            0 => vec![Self::Queue],
            1 => vec![autoscaler, Self::AutoscalerElsewhere],
            _ => vec![autoscaler, Self::Expendable],
        }
    }

    fn any(rng: &mut Rng) -> Self {
        match rng.u8(..20) {
            0 => Self::LimitRange,
            1 => Self::Overhead(pick(rng, &[250, 1000])),
            2 => Self::RuntimeToleration,
            3 => Self::DeviceTaint,
            4 => Self::NamespaceSelector,
            5..7 => Self::Sidecar { millicpus: pick(rng, &[100, 500, 1000]), announced: chance(rng, 60) },
            7..11 => {
                let is_karpenter = chance(rng, 50);
                let backing_off = !is_karpenter && chance(rng, 20);
                Self::Autoscaler(Autoscaler { is_karpenter, spare: pick(rng, &[0, 1, 3, 3]), backing_off })
            }
            11..15 => {
                use Filler::{Equals, LowerWork, Placeholders, Shrinking};
                Self::Filled(pick(rng, &[Equals, Placeholders, Placeholders, LowerWork, LowerWork, Shrinking]))
            }
            15 => Self::Rival,
            16..18 => Self::Dra,
            18 => Self::ZonalVolume,
            _ => pick(rng, &[Self::PassingTaint, Self::ScopedQuota]),
        }
    }
}
