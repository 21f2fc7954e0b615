//! What goes wrong during a rollout: a shortage, a volume that is held, or an image that is broken.

use fastrand::Rng;
use serde_json::Value;

use super::{
    dice::{chance, pick},
    scenario::{Scenario, Suite, Volume},
    shortage::Shortage,
};
use crate::{
    objects::GPU,
    plane::kubelets::{ABSENT_IMAGE, CRASHING_IMAGE},
};

/// Sets the draws of setbacks apart from those that made the rest of a seed's scenario.
const STREAM: u64 = 0x005e_7bac << 40;

#[derive(Clone, Copy)]
enum Setback {
    Shortage(Shortage),
    /// One replica holds the only GPU.
    OnlyDevice,
    /// One replica shares its ReadWriteOnce claim with another workload.
    HeldVolume,
    /// The image is broken, in a scenario that is otherwise as it was generated.
    BrokenImage,
}

/// The seeds take these in turn.
const SETBACKS: [Setback; 10] = [
    Setback::Shortage(Shortage::JobOnNodes),
    Setback::Shortage(Shortage::JobInQuota),
    Setback::Shortage(Shortage::CordonedNode),
    Setback::Shortage(Shortage::RebootingNode),
    Setback::Shortage(Shortage::FullNodes),
    Setback::Shortage(Shortage::FullQuota),
    Setback::OnlyDevice,
    Setback::HeldVolume,
    Setback::BrokenImage,
    Setback::BrokenImage,
];

pub fn stream(seed: u64) -> Rng {
    Rng::with_seed(seed ^ STREAM)
}

/// An image whose pods never become Ready.
pub fn broken_image(rng: &mut Rng) -> &'static str {
    pick(rng, &[ABSENT_IMAGE, CRASHING_IMAGE])
}

impl Scenario {
    /// The scenario that another suite has for this seed, with a setback.
    pub(super) fn with_setback(seed: u64) -> Self {
        let rng = &mut stream(seed);
        let setback = SETBACKS[(seed % SETBACKS.len() as u64) as usize];
        let is_only_broken = matches!(setback, Setback::BrokenImage);
        let suite = if is_only_broken { pick(rng, &[Suite::Plain, Suite::Real]) } else { Suite::Plain };
        // The seed decides the number of nodes in turn too, so it would always pair that number with one setback.
        let mut this = Self::generate(suite, rng.u64(..));
        this.broken_image = (is_only_broken || chance(rng, 30)).then(|| broken_image(rng));
        match setback {
            Setback::Shortage(shortage) => {
                this.shortage = Some(shortage);
                this.quota = None;
                this.cordon = None;
                this.allows_downtime = chance(rng, if shortage.passes() { 15 } else { 50 });
                if chance(rng, 70) {
                    this.remove_other_obstacles();
                }
                this.set_replicas(if chance(rng, 60) { 1 } else { this.before.replicas });
            }
            Setback::OnlyDevice => {
                this.remove_other_obstacles();
                this.set_replicas(1);
                this.tenants.clear();
                for (index, node) in this.nodes.iter_mut().enumerate() {
                    node.devices = i64::from(index == 0);
                }
                this.before.device = Some(GPU);
                this.after.device = Some(GPU);
            }
            Setback::HeldVolume => {
                this.remove_other_obstacles();
                this.set_replicas(1);
                this.volume = Some(Volume::Held);
                // If the author stopped the pod, the scheduler's luck would decide whether the service came back.
                if this.author_accepts_loss() {
                    this.strategy = Value::Null;
                }
            }
            Setback::BrokenImage => {}
        }
        this
    }

    fn set_replicas(&mut self, replicas: i64) {
        self.before.replicas = replicas;
        self.after.replicas = replicas;
    }

    /// Leaves pods that need only CPU and memory, and an update that changes only the image.
    fn remove_other_obstacles(&mut self) {
        self.before.device = None;
        self.before.port = None;
        self.before.anti_affinity = None;
        self.before.spread = None;
        self.after = self.before;
        self.volume = None;
        self.quota = None;
        self.cordon = None;
    }
}
