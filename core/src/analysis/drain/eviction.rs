//! The policy's answer to an eviction. It makes gets only, and whatever it cannot find out lets the eviction pass.

use super::{MOVE, Move, Sign};
use crate::{
    analysis::Manifest,
    api::{Condition, DEPLOYMENT, Descriptor, Kind, LEASE, LEASE_SECONDS, Metadata, NODE, POD, controller, is_held},
    finding::shown,
    json::{Cursor, Text, view},
    pattern::any_matches,
    settings::Settings,
};

const EVICTED_POD: Kind = &Descriptor { masks: &["metadata", "spec.nodeName", "status.conditions"], ..*POD };
const DRAINED_NODE: Kind = &Descriptor { masks: &["metadata", "spec.taints", "spec.unschedulable"], ..*NODE };

view! {
    struct EvictedPod<'a> {
        "metadata" metadata: Metadata<'a>,
        "spec" spec: EvictedSpec<'a>,
        "status" status: EvictedStatus<'a>,
    }

    struct EvictedSpec<'a> {
        "nodeName" node: Text<'a>,
    }

    struct EvictedStatus<'a> {
        "conditions" conditions: Vec<Condition<'a>>,
    }
}

/// A request to evict a pod, which is not a dry run.
pub struct Eviction<'a> {
    /// The pod's namespace.
    pub namespace: &'a str,
    /// The pod's name.
    pub name: &'a str,
}

/// Why an eviction has to wait.
pub struct Hold {
    /// The reason in words.
    pub words: String,
}

impl Eviction<'_> {
    /// `get` gives the object of a kind, namespace and name as it is now. A copy from before the cordon would let the
    /// pod go.
    pub fn hold<'c>(
        &self,
        settings: &Settings,
        now: i64,
        get: impl Fn(Kind, Option<&str>, &str) -> Option<&'c str>,
    ) -> Option<Hold> {
        let (lease_namespace, lease) = settings.lease()?;
        let may_look = [POD, DEPLOYMENT, NODE].iter().all(|kind| settings.lookups().contains(kind));
        if !settings.moves_pods() || !may_look || any_matches(&settings.exempt_namespaces, self.namespace) {
            return None;
        }
        let pod: EvictedPod = Cursor::new(get(EVICTED_POD, Some(self.namespace), self.name)?).view()?;
        let is_ready = pod.status.conditions.iter().any(|state| state.kind == "Ready" && state.status == "True");
        if !is_ready || pod.metadata.deletion_timestamp.is_some() {
            return None;
        }
        let owner = controller(&pod.metadata.owners)?;
        let deployment = owner.deployment()?;
        let manifest = Manifest::read(get(DEPLOYMENT, Some(self.namespace), deployment)?, self.namespace).ok()?;
        if !manifest.has_its_pods_moved(settings) {
            return None;
        }
        let sign = Sign::of(get(DRAINED_NODE, None, &pod.spec.node)?)?;
        let mark = pod.metadata.annotations.text(MOVE).and_then(Move::parse).filter(|mark| !mark.ended_before(sign));
        let name = shown(self.name);
        let words = match mark {
            Some(mark) => {
                // A deadline that is further off than the settings allow is not the controller's.
                let left = mark.until - now;
                let is_due = (1..=settings.drain_timeout() + LEASE_SECONDS).contains(&left);
                (mark.phase.holds_eviction() && is_due)
                    .then(|| format!("pod {name} serves until its replacement is available, for {left} s more at most"))
            }
            None => (sign.is_new(now) && manifest.never_moves(Some(sign.drainer)).is_none())
                .then(|| format!("a replacement for pod {name} is about to start")),
        }?;
        is_held(get(LEASE, Some(lease_namespace), lease)?, now).then_some(Hold { words })
    }
}
