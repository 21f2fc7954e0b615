//! What shows on a node that it is being drained.

use serde_json::value::RawValue;

use crate::{
    api::{FieldManager, Taint, time::seconds},
    json::{Cursor, Text, view},
};

/// For this many seconds after a sign has appeared, the policy waits for the controller to mark the node's pods.
const TIME_TO_ANSWER: i64 = 20;
/// cluster-autoscaler gives a node up after two minutes, and tries an eviction every 10 s.
const LONGEST_UNDER_CLUSTER_AUTOSCALER: i64 = 100;

/// Who is taking the pods off a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Drainer {
    /// cluster-autoscaler.
    ClusterAutoscaler,
    /// Karpenter.
    Karpenter,
    /// kubectl or a node upgrade. A cordon looks the same whether or not evictions follow it.
    Cordon,
}

impl Drainer {
    /// The autoscalers come first, because they may cordon the node too.
    const ALL: [Self; 3] = [Self::ClusterAutoscaler, Self::Karpenter, Self::Cordon];

    pub(super) fn taint(self) -> Taint<'static> {
        let key = match self {
            Self::ClusterAutoscaler => "ToBeDeletedByClusterAutoscaler",
            Self::Karpenter => "karpenter.sh/disrupted",
            Self::Cordon => "node.kubernetes.io/unschedulable",
        };
        Taint { key: key.into(), value: Text::default(), effect: "NoSchedule".into() }
    }

    /// What has happened to the node, as words that follow "is".
    pub fn words(self) -> &'static str {
        match self {
            Self::ClusterAutoscaler => "being removed by cluster-autoscaler",
            Self::Karpenter => "being disrupted by Karpenter",
            Self::Cordon => "cordoned",
        }
    }
}

/// The sign of a drain on one node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sign {
    /// Whose sign it is.
    pub drainer: Drainer,
    /// When the drainer last took a step, in seconds since 1970, if the node shows that.
    pub since: Option<i64>,
}

view! {
    struct NodeMetadata<'a> {
        "deletionTimestamp" deleted: Text<'a>,
        "managedFields" managers: Option<&'a RawValue>,
    }

    struct NodeSpec<'a> {
        "unschedulable" unschedulable: bool,
        "taints" taints: Vec<DatedTaint<'a>>,
    }

    struct DatedTaint<'a> {
        "key" key: Text<'a>,
        "value" value: Text<'a>,
        "timeAdded" added: Text<'a>,
    }
}

impl Sign {
    /// Reads a Node's JSON.
    pub fn of(node: &str) -> Option<Self> {
        let spec: NodeSpec = Cursor::at(node, &["spec"])?.view()?;
        let taint_of = |drainer: Drainer| spec.taints.iter().find(|taint| taint.key == drainer.taint().key);
        let is_there = |drainer: &Drainer| match drainer {
            Drainer::Cordon => spec.unschedulable,
            _ => taint_of(*drainer).is_some(),
        };
        let drainer = Drainer::ALL.into_iter().find(is_there)?;
        let metadata: NodeMetadata = Cursor::at(node, &["metadata"])?.view()?;
        let of_taint = taint_of(drainer).and_then(|taint| match drainer {
            Drainer::ClusterAutoscaler => taint.value.parse().ok(),
            _ => seconds(&taint.added),
        });
        // Karpenter's taint has no time, and a cordon gets its taint only a moment later.
        let field = if drainer == Drainer::Cordon { r#""f:unschedulable""# } else { r#""f:taints""# };
        let since = of_taint.or_else(|| last_write(&metadata, field));
        // Karpenter may taint a node minutes before it deletes the node, and it evicts only then.
        Some(Self { drainer, since: since.max(seconds(&metadata.deleted)) })
    }

    /// Whether the sign is so new that the controller may not have marked the node's pods yet.
    pub fn is_new(self, now: i64) -> bool {
        let is_recent = |since: i64| now.saturating_sub(since).saturating_abs() < TIME_TO_ANSWER;
        self.since.map_or(self.drainer == Drainer::Cordon, is_recent)
    }

    /// Until when the eviction of a pod may be held, if its move is asked for `now`.
    pub fn deadline(self, now: i64, timeout: i64) -> i64 {
        let of_drainer = match self.drainer {
            Drainer::ClusterAutoscaler => self.since.unwrap_or(now).saturating_add(LONGEST_UNDER_CLUSTER_AUTOSCALER),
            Drainer::Karpenter | Drainer::Cordon => i64::MAX,
        };
        of_drainer.min(now + timeout)
    }
}

/// When the manager of `field` last wrote to the node.
fn last_write(metadata: &NodeMetadata, field: &str) -> Option<i64> {
    let managers: Vec<FieldManager> = Cursor::new(metadata.managers?.get()).view()?;
    let owners = managers.iter().filter(|manager| manager.fields.is_some_and(|fields| fields.get().contains(field)));
    owners.filter_map(|owner| seconds(&owner.time)).max()
}
