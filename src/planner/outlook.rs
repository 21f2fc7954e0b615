//! The planner's one answer: will a rollout finish, and at what cost?

use super::facts::{Facts, Suppose};
use crate::{
    cluster::Kind,
    finding::{counted, shown},
    scheduling::{
        blocker::{Blocker, Obstacle},
        headroom::Headroom,
        room::{PLENTY, Room},
        spread,
        survey::{Access, Need, Subject},
        volumes::Sharing,
    },
    workload::{Shape, strategy::Strategy},
};

pub struct Outlook {
    pub replicas: i32,
    /// Nodes, quotas and volumes together. What is unknown counts as no limit.
    pub room: Headroom,
    /// The room with only the nodes that take pods right now.
    pub fit_today: i64,
    /// Whether the rollout could surge once the nodes that are out are back.
    pub surges_when_back: bool,
    /// The most extra pods that the quotas allow throughout.
    pub surge_limit: i64,
    /// Something exclusive whose room the policy cannot see.
    pub doubt: Option<Doubt>,
    /// The nodes are known, and no lookup failed.
    pub informed: bool,
}

pub struct Doubt {
    /// What is held.
    pub holds: String,
    /// How to find out.
    pub fix: String,
}

impl Outlook {
    pub fn of(facts: &Facts, replicas: i32) -> Self {
        let count = i64::from(replicas);
        let today = facts.headroom(count, Suppose::default());
        let nodes_known = today.is_some();
        let mut room = today.unwrap_or(Headroom::ample(count));
        let (mut fit_today, mut surges_when_back) = (room.fit, room.needed == 0);
        // A node that is out for now offers no room to surge, but a rollout can wait for it.
        let suppose = Suppose { with_all_back: true, ..Suppose::default() };
        if let Some(back) = (room.fit < count).then(|| facts.headroom(count, suppose)).flatten() {
            surges_when_back = back.needed == 0;
            let blocker = if back.fit < count { back.blocker } else { room.blocker };
            room = Headroom { needed: back.needed.max((fit_today > 0).into()), blocker, ..back };
        }
        let mut surge_limit = PLENTY;
        for allowance in facts.allowances() {
            let quota = allowance.room(facts.own_pods(), count);
            room.narrow(quota, count, || allowance.blocker(facts.own_pods(), count));
            fit_today = fit_today.min(quota.after);
            if quota.now < count {
                let slack = quota.worst.slack + i64::from(quota.worst.removed == quota.old);
                surge_limit = surge_limit.min(slack.max(0));
            }
        }
        if let Sharing::OnePod { volume } = facts.sharing() {
            let name = format!("ReadWriteOncePod claim {}", shown(volume));
            let problem = format!("{name} serves one pod, not {}", count + 1);
            room.narrow(Room::of(1, |gone| gone), count, || {
                Blocker::new(name, problem, "run one replica, or use a StatefulSet")
            });
        }
        let doubt = doubt(facts, nodes_known);
        Self {
            replicas,
            room,
            fit_today,
            surges_when_back,
            surge_limit,
            doubt,
            informed: nodes_known && !facts.lookups.any_failed(),
        }
    }

    /// Whether all the new pods have room in the end.
    pub fn fits(&self) -> bool {
        self.room.fit >= self.replicas.into()
    }

    /// Whether `strategy` finishes whichever old pods go first, as far as is known.
    ///
    /// A ReplicaSet that keeps asking for more pods than its quota allows backs off further with each refusal,
    /// up to 1,000 s, so a surge beyond the quota does not finish in any useful time.
    pub fn finishes(&self, strategy: Strategy) -> bool {
        self.fits()
            && strategy.unavailable(self.replicas) >= self.room.needed
            && strategy.surge(self.replicas) <= self.surge_limit
    }

    /// Whether fewer new pods provably fit than the `serving` old ones, so that stopping those gains nothing.
    pub fn loses_pods(&self, facts: &Facts, serving: i64) -> bool {
        let Subject { new, old, .. } = &facts.subject;
        let lost_for_good = self.room.fit < serving;
        // Where pods wait for a node to come back, keeping the old ones is right unless it would block them then.
        let lost_for_now = self.fit_today < serving && (self.fit_today == 0 || self.surges_when_back);
        // Old pods that a spread strands were counted as running.
        let by_spread = self.room.blocker.as_ref().is_some_and(|it| it.kind == Obstacle::Spread);
        let stranded_before = by_spread && self.room.fit > 0 && !old.spreads.is_empty();
        // Pods run on a device that no node advertises, so something else hands it out.
        let is_hidden = |need: &Need| need.old > 0 && need.new > 0 && !need.advertised && need.resource.contains('/');
        let hidden_device = || {
            facts.survey().is_some_and(|it| {
                it.sites.iter().any(|site| site.for_new != Access::Closed) && it.needs.iter().any(is_hidden)
            })
        };
        (lost_for_good || lost_for_now)
            && self.room.exact
            && !new.has_custom_scheduler()
            && !stranded_before
            && !hidden_device()
    }
}

/// What the pods hold that a second revision's pod could be kept from, as far as nodes decide that.
pub fn exclusive(new: &Shape, old: &Shape) -> Option<String> {
    let counts_old = |rule: &&&_| spread::counts(rule, new.identity(), old.identity());
    if !new.repelling_keys(old).is_empty() {
        Some("required anti-affinity".into())
    } else if !new.ports.is_empty() {
        Some(new.ports.describe())
    } else if let Some(resource) = new.scarce_resource() {
        Some(shown(resource).to_string())
    } else {
        new.spreads.iter().find(counts_old).map(|_| "a hard spread that is not per revision".into())
    }
}

fn doubt(facts: &Facts, nodes_known: bool) -> Option<Doubt> {
    let Subject { new, old, .. } = &facts.subject;
    let doubt = |holds: String, fix: &str| Some(Doubt { holds, fix: fix.into() });
    let lookup = |holds: String, kind: Kind| match facts.lookups.is_enabled(kind) {
        true => doubt(holds, &format!("make the {} lookup available", kind.name())),
        false => doubt(holds, &format!("add {} to cluster.lookups", kind.name())),
    };
    match facts.sharing() {
        Sharing::Unknown { claim, looked_up: false } => {
            return lookup(format!("volume claim {}", shown(claim)), Kind::Claim);
        }
        Sharing::Unknown { claim, .. } => {
            return doubt(
                format!("volume claim {}", shown(claim)),
                "create that PersistentVolumeClaim before the Deployment",
            );
        }
        Sharing::OneNode { volume, .. } if facts.pin().is_none() => {
            let fix = format!(
                "pin the {} to one node, or use ReadWriteMany",
                counted(facts.workload.replicas.into(), "replica")
            );
            return doubt(format!("ReadWriteOnce volume {}", shown(volume)), &fix);
        }
        _ => {}
    }
    let holds = exclusive(new, old)?;
    match new.scarce_resource() {
        _ if !nodes_known => lookup(holds, Kind::Node),
        _ if new.has_custom_scheduler() => {
            doubt(holds, "choose a strategy yourself: custom schedulers are not modelled")
        }
        Some(resource) if !facts.is_elastic() && facts.occupancy().is_none() => {
            lookup(shown(resource).to_string(), Kind::Pod)
        }
        _ => None,
    }
}
