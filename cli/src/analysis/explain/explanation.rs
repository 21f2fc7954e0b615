//! What `explain` has to say. This is its JSON too, to which later releases only add.

use std::collections::BTreeMap;

use rollout_guard_diagnosis::{Code, PodCounts};
use serde::Serialize;

#[derive(Serialize)]
pub struct Report {
    pub version: u32,
    pub deployments: Vec<Explanation>,
    /// The Deployments that were left out as finished. `None` where one was asked for by name.
    pub finished: Option<usize>,
    /// Where the settings are from.
    pub settings: String,
    /// What could not be read.
    pub unseen: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    pub namespace: String,
    pub name: String,
    pub state: State,
    pub since: Option<String>,
    /// From then until the cluster was read.
    pub seconds: Option<i64>,
    pub pods: PodCounts,
    pub strategy: String,
    /// Why it is stuck, or what it is waiting for.
    pub cause: Option<Cause>,
    #[serde(flatten)]
    pub advice: Advice,
    pub managed_by: Vec<String>,
    /// What the policy changed.
    pub policy: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Finished,
    Progressing,
    Stuck,
}

#[derive(Serialize)]
pub struct Cause {
    pub code: Code,
    pub summary: String,
    pub details: Vec<String>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Advice {
    pub nodes: Vec<Node>,
    /// The nodes that the table leaves out.
    pub other_nodes: Vec<String>,
    pub way_out: Option<Way>,
    /// For the case that an old pod is in the way, where that can be neither shown nor ruled out.
    pub other_way: Option<Way>,
    pub lasting_fix: Vec<String>,
    /// Commands that only read, and tell more.
    pub inspect: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Node {
    pub name: String,
    pub free: BTreeMap<String, String>,
    pub old_pods: usize,
    pub new_pods: usize,
    pub obstacles: Vec<String>,
}

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Way {
    pub action: Action,
    pub summary: String,
    pub commands: Vec<String>,
    /// The fewest Ready pods from now on, where that can be told.
    pub fewest_ready: Option<i64>,
    /// Why it may not work.
    pub doubt: Option<String>,
    pub notes: Vec<String>,
    /// For when the lasting fix is in.
    pub afterwards: Vec<String>,
    /// The Helm release, as `NAMESPACE/NAME`, all of whose stuck Deployments have this one way.
    pub release: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Action {
    ChangeStrategy,
    Retry,
    Uncordon,
    DeletePod,
    Resume,
    RollBack,
}

impl Way {
    /// Whether it is a change of strategy that leaves no pod Ready.
    pub fn stops_all_pods(&self) -> bool {
        self.action == Action::ChangeStrategy && self.fewest_ready == Some(0)
    }

    pub fn new(action: Action, summary: impl Into<String>, commands: Vec<String>, fewest_ready: Option<i64>) -> Self {
        let summary = summary.into();
        Self {
            action,
            summary,
            commands,
            fewest_ready,
            doubt: None,
            notes: Vec::new(),
            afterwards: Vec::new(),
            release: None,
        }
    }
}
