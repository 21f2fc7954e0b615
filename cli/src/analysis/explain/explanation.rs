//! What `explain` has to say. This is its JSON too, to which later releases only add.

use std::collections::{BTreeMap, HashSet};

use rollout_guard_core::{Correction, Manifest};
use serde::Serialize;
use serde_json::json;

use crate::source::{object::text, rollout::Pods};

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
    pub pods: Pods,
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
    /// When it began, if the objects tell.
    #[serde(skip)]
    pub since: Option<i64>,
    #[serde(skip)]
    pub help: Help,
    #[serde(skip)]
    pub chance: Chance,
    /// It is proven that no old pod is in the way.
    #[serde(skip)]
    pub is_own: bool,
    /// Why rollout-guard stops no pod for it, and how to have it do so. The details say this too.
    #[serde(skip)]
    pub restraint: Option<String>,
}

/// Whether it may go away while nobody acts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Chance {
    Open,
    /// If it does, then soon.
    Slim,
    None,
}

/// Whether it would help to stop an old pod.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Help {
    /// The rollout moves by itself, or the new pods cannot run whatever stops.
    No,
    /// Room is on its way.
    NotYet,
    /// Something holds the new pods back, and nothing shows what.
    Perhaps,
    /// The planner and the scheduler, or the quota, agree that nothing else will.
    Yes,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Code {
    /// The only one that is not stuck.
    Waiting,
    NoRoom,
    Quota,
    BackingOff,
    VolumeInUse,
    NodesOut,
    DoesNotFit,
    Unschedulable,
    OldPodLingers,
    ImagePull,
    CrashLoop,
    BadConfig,
    NotReady,
    NotStarting,
    Gated,
    Refused,
    Paused,
    Unknown,
}

impl Code {
    /// As in the JSON.
    pub fn name(self) -> String {
        text(&json!(self)).into()
    }
}

impl Cause {
    pub fn new(code: Code, summary: impl Into<String>) -> Self {
        Self {
            code,
            summary: summary.into(),
            details: Vec::new(),
            since: None,
            help: Help::No,
            chance: Chance::Open,
            is_own: false,
            restraint: None,
        }
    }

    pub fn own(self, is_own: bool) -> Self {
        Self { is_own, ..self }
    }

    pub fn chance(self, chance: Chance) -> Self {
        Self { chance, ..self }
    }

    pub fn helped(self, help: Help) -> Self {
        Self { help, ..self }
    }

    /// [`Help::Perhaps`], if that `may` be.
    pub fn perhaps_helped(self, may: bool) -> Self {
        self.helped(if may { Help::Perhaps } else { Help::No })
    }

    /// Adds those that are not empty.
    pub fn with(mut self, details: impl IntoIterator<Item = String>) -> Self {
        self.details.extend(details.into_iter().filter(|it| !it.is_empty()));
        self
    }

    pub fn restrained(self, restraint: Option<String>) -> Self {
        Self { restraint: restraint.clone(), ..self.with(restraint) }
    }

    pub fn since(self, since: Option<i64>) -> Self {
        Self { since, ..self }
    }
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
    /// The way out is an earlier revision, which is looked for last.
    #[serde(skip)]
    pub goes_back: bool,
    pub lasting_fix: Vec<String>,
    /// Commands that only read, and tell more.
    pub inspect: Vec<String>,
    #[serde(skip)]
    pub room: Option<Room>,
}

impl Advice {
    pub fn going_back(lasting_fix: impl IntoIterator<Item = String>) -> Self {
        Self { goes_back: true, lasting_fix: Vec::from_iter(lasting_fix), ..Self::default() }
    }
}

/// What the controller needs to know of a rollout that waits for room.
#[derive(Default)]
pub struct Room {
    /// For [`Help::Yes`].
    pub correction: Option<Correction>,
    /// The correction for a rollout that has stayed stuck, and how long that must be for.
    pub late_correction: Option<(Correction, Help)>,
    /// Those that its pods use, or may.
    pub nodes: HashSet<String>,
    /// Another rollout on them could free what it lacks.
    pub is_shared: bool,
    /// One in its namespace could.
    pub is_over_quota: bool,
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

/// The correction that the controller would make, if there is one.
pub fn correction(help: Help, room: Option<&Room>, manifest: &Manifest) -> Option<(Correction, Help)> {
    let late = || room.and_then(|room| room.late_correction.clone());
    match (help, room.and_then(|room| room.correction.clone())) {
        (Help::No, _) => None,
        (Help::Yes, Some(proven)) => Some((proven, Help::Yes)),
        (Help::NotYet, _) => manifest.take_back().or_else(|| Some(late()?.0)).map(|correction| (correction, help)),
        _ => manifest.take_back().map(|correction| (correction, Help::Perhaps)).or_else(late),
    }
}
