//! The `rollout-guard/applied` annotation: what the policy set, and what the author had.
//!
//! The format is stored in users' clusters, so every later release must read version 1.
//! A record only ever supplies values that an author could have written; the rules judge them all the same.

use serde_json::{Map, Value, json};

use super::Delay;
use crate::{
    json::text as json_text,
    workload::{
        Workload,
        strategy::{IntOrPercent, Strategy},
    },
};

pub const ANNOTATION: &str = "rollout-guard/applied";
pub const STAMP: &str = "over";
const VERSION: u64 = 1;
/// A true record is under 1 KiB, but for the names of containers.
const LONGEST: usize = 4096;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Record {
    pub strategy: Option<StrategyNote>,
    /// The policy's own constraints.
    pub spread: Vec<SpreadKey>,
    pub delay: Delay,
    /// The fingerprint of the template that ran before the policy first added to it. Its key is `beforeSpread`.
    pub before_additions: Option<String>,
    pub serving: Option<Serving>,
    pub replicas: Option<Derived>,
    pub count: Option<CountNote>,
    /// The revision whose rollout had yet to finish when the last one began.
    pub interrupts: Option<u64>,
}

/// The revision that ran when the last rollout began.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Serving {
    /// Of its template, with all that the policy added.
    pub fingerprint: String,
    pub additions: Additions,
}

/// What the policy has added to a pod template.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Additions {
    pub spread: Vec<SpreadKey>,
    pub delay: Delay,
}

impl Additions {
    pub fn is_empty(&self) -> bool {
        self.spread.is_empty() && self.delay.is_empty()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StrategyNote {
    pub author: Strategy,
    pub set: Strategy,
    pub reason: Reason,
    /// While pods are kept serving, the decision that this one interrupts. After a rescue, the author's strategy before.
    pub before: Option<Standing>,
}

/// A strategy, and the policy's reason for it if it is the policy's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Standing {
    pub strategy: Strategy,
    pub reason: Option<Reason>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    Surge,
    Accelerator,
    Volume,
    NoRoom,
    KeepServing,
    Rescue,
    /// The controller saw the rollout stick.
    Controller(Intervention),
}

/// The last thing that the controller did about the rollout that is under way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Intervention {
    /// It let more old pods stop, or fewer extra pods start.
    Corrected,
    /// It let one old pod stop, to see whether a new pod becomes Ready once that has gone.
    Trial,
    /// It brought the old pods back, and will go on once the new pods' image, Secrets and ConfigMaps exist.
    BroughtBack,
    /// It went on after that, and will not do so a second time.
    Retried,
    /// It brought the old pods back, and will stop none for this revision unless a new pod becomes Ready.
    GivenUp,
}

impl Reason {
    pub fn intervention(self) -> Option<Intervention> {
        if let Self::Controller(intervention) = self { Some(intervention) } else { None }
    }
}

const REASONS: [(&str, Reason); 11] = [
    ("surge", Reason::Surge),
    ("accelerator", Reason::Accelerator),
    ("volume", Reason::Volume),
    ("no-room", Reason::NoRoom),
    ("keep-serving", Reason::KeepServing),
    ("rescue", Reason::Rescue),
    ("corrected", Reason::Controller(Intervention::Corrected)),
    ("trial", Reason::Controller(Intervention::Trial)),
    ("brought-back", Reason::Controller(Intervention::BroughtBack)),
    ("retried", Reason::Controller(Intervention::Retried)),
    ("given-up", Reason::Controller(Intervention::GivenUp)),
];

/// What identifies a constraint among a pod's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SpreadKey {
    pub key: String,
    pub hard: bool,
}

impl SpreadKey {
    pub fn of(constraint: &Value) -> Option<Self> {
        let hard = constraint.get("whenUnsatisfiable")? == "DoNotSchedule";
        Some(Self { key: constraint.get("topologyKey")?.as_str()?.into(), hard })
    }

    pub fn when_unsatisfiable(&self) -> &'static str {
        if self.hard { "DoNotSchedule" } else { "ScheduleAnyway" }
    }
}

/// A replica count that the policy chose.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Derived {
    pub author: i32,
    pub set: i32,
}

/// What the last manifest said of the replica count, which an autoscaler overwrites.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CountNote {
    /// `None` if the manifest named no count.
    pub manifest: Option<i32>,
    /// The autoscaler's count, if the policy kept it in place of the manifest's.
    pub kept: Option<i32>,
}

impl Record {
    /// The parts of the workload's record that are well formed and true of it.
    pub fn of(workload: &Workload) -> Self {
        let mut record = workload.annotation(ANNOTATION).and_then(Self::parse).unwrap_or_default();
        record.strategy.take_if(|note| !workload.strategy.is(note.set));
        record.spread.retain(|placed| {
            let mut spreads = workload.pod.spreads.iter();
            spreads.any(|it| it.topology_key == &*placed.key && it.when_unsatisfiable == placed.when_unsatisfiable())
        });
        record.delay = record.delay.within(&workload.pod);
        record
    }

    pub fn additions(&self) -> Additions {
        Additions { spread: self.spread.clone(), delay: self.delay.clone() }
    }

    pub fn parse(text: &str) -> Option<Self> {
        let record: Value = serde_json::from_str(Some(text).filter(|text| text.len() <= LONGEST)?).ok()?;
        if record.get("version")?.as_u64() != Some(VERSION) {
            return None;
        }
        let count = |value: &Value, key: &str| i32::try_from(value.get(key)?.as_u64()?).ok();
        let text = |value: &Value, key: &str| value.get(key)?.as_str().map(String::from);
        let spread = |value: &Value| {
            value.get("spread").and_then(Value::as_array).into_iter().flatten().filter_map(SpreadKey::of).collect()
        };
        let delay = |value: &Value| value.get("delay").and_then(read_delay).unwrap_or_default();
        Some(Self {
            strategy: record.get("strategy").and_then(read_note),
            spread: spread(&record),
            delay: delay(&record),
            before_additions: text(&record, "beforeSpread"),
            serving: record.get("serving").and_then(|it| {
                Some(Serving {
                    fingerprint: text(it, "template")?,
                    additions: Additions { spread: spread(it), delay: delay(it) },
                })
            }),
            replicas: record
                .get("replicas")
                .and_then(|it| Some(Derived { author: count(it, "author")?, set: count(it, "set")? })),
            count: record
                .get("count")
                .map(|note| CountNote { manifest: count(note, "manifest"), kept: count(note, "kept") }),
            interrupts: record.get("interrupts").and_then(Value::as_u64),
        })
    }

    /// The annotation's value, or `None` if there is nothing to record. Keys are written in sorted order.
    pub fn text(&self, stamp: Option<&str>) -> Option<String> {
        let placed = |it: &SpreadKey| json!({"topologyKey": it.key, "whenUnsatisfiable": it.when_unsatisfiable()});
        let spread = |all: &[SpreadKey]| ("spread", (!all.is_empty()).then(|| all.iter().map(placed).collect()));
        let serving = |it: &Serving| {
            object(&[
                ("delay", write_delay(&it.additions.delay)),
                spread(&it.additions.spread),
                ("template", Some(it.fingerprint.as_str().into())),
            ])
        };
        let text = object(&[
            ("beforeSpread", self.before_additions.as_deref().map(Value::from)),
            ("count", self.count.map(write_count)),
            ("delay", write_delay(&self.delay)),
            ("interrupts", self.interrupts.map(Value::from)),
            (STAMP, stamp.map(Value::from)),
            ("replicas", self.replicas.map(|it| json!({"author": it.author, "set": it.set}))),
            ("serving", self.serving.as_ref().map(serving)),
            spread(&self.spread),
            ("strategy", self.strategy.as_ref().map(write_note)),
            ("version", Some(VERSION.into())),
        ]);
        (*self != Self::default()).then(|| json_text(&text))
    }
}

fn read_delay(note: &Value) -> Option<Delay> {
    let names = note.get("containers")?.as_array()?.iter().filter_map(Value::as_str);
    let containers = Vec::from_iter(names.map(String::from));
    let places = note.get("lifecycles").and_then(Value::as_array).into_iter().flatten();
    let name_at = |place: &Value| containers.get(usize::try_from(place.as_u64()?).ok()?).cloned();
    Some(Delay {
        with_lifecycle: places.filter_map(name_at).collect(),
        containers,
        seconds: note.get("seconds")?.as_i64()?,
        grace: note.get("grace").and_then(Value::as_i64),
    })
}

fn write_delay(delay: &Delay) -> Option<Value> {
    // Places in the list of containers are shorter than names.
    let place = |name| delay.containers.iter().position(|other| other == name);
    let lifecycles = Vec::from_iter(delay.with_lifecycle.iter().filter_map(place));
    let members = [
        ("containers", Some(delay.containers.clone().into())),
        ("grace", delay.grace.map(Value::from)),
        ("lifecycles", (!lifecycles.is_empty()).then(|| lifecycles.into())),
        ("seconds", Some(delay.seconds.into())),
    ];
    (!delay.is_empty()).then(|| object(&members))
}

/// The controller's ValidatingAdmissionPolicy looks for this very text.
fn write_count(note: CountNote) -> Value {
    object(&[("kept", note.kept.map(Value::from)), ("manifest", note.manifest.map(Value::from))])
}

fn read_note(note: &Value) -> Option<StrategyNote> {
    let reason =
        |value: &Value| REASONS.iter().find(|(name, _)| value.get("reason") == Some(&json!(name))).map(|it| it.1);
    let standing =
        |value: &Value| Some(Standing { strategy: read_strategy(value.get("set")?)?, reason: reason(value) });
    Some(StrategyNote {
        author: read_strategy(note.get("author")?)?,
        set: read_strategy(note.get("set")?)?,
        reason: reason(note)?,
        before: note.get("before").and_then(standing),
    })
}

fn write_note(note: &StrategyNote) -> Value {
    let reason = |reason: Option<Reason>| REASONS.iter().find(|it| Some(it.1) == reason).map(|it| Value::from(it.0));
    let standing = |it: Standing| object(&[("reason", reason(it.reason)), ("set", Some(write_strategy(it.strategy)))]);
    object(&[
        ("author", Some(write_strategy(note.author))),
        ("before", note.before.map(standing)),
        ("reason", reason(Some(note.reason))),
        ("set", Some(write_strategy(note.set))),
    ])
}

fn read_strategy(value: &Value) -> Option<Strategy> {
    if value == "Recreate" {
        return Some(Strategy::Recreate);
    }
    let field = |name: &str| IntOrPercent::from_json(value.get(name)?);
    Some(Strategy::Rolling { surge: field("maxSurge")?, unavailable: field("maxUnavailable")? })
        .filter(|it| it.is_valid())
}

fn write_strategy(strategy: Strategy) -> Value {
    match strategy {
        Strategy::Recreate => "Recreate".into(),
        Strategy::Rolling { surge, unavailable } => {
            json!({"maxSurge": surge.to_json(), "maxUnavailable": unavailable.to_json()})
        }
    }
}

fn object(members: &[(&str, Option<Value>)]) -> Value {
    let mut object = Map::new();
    object.extend(members.iter().filter_map(|(key, value)| Some(((*key).to_owned(), value.clone()?))));
    object.into()
}
