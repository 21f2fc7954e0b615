//! Deployment strategies, and what the controller makes of them.

use std::fmt;

use serde_json::{Value, json};

use crate::{
    api::StrategyFields,
    json::{Edit, Unreadable},
};

/// A value of `maxSurge` or `maxUnavailable`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IntOrPercent {
    Pods(i32),
    Percent(i32),
}

impl IntOrPercent {
    /// What the API server fills in. Admission cannot tell it from an author's own 25%.
    pub const DEFAULT: Self = Self::Percent(25);
    pub const ZERO: Self = Self::Pods(0);

    pub fn from_json(value: &Value) -> Option<Self> {
        match value.as_str() {
            Some(text) => {
                let digits =
                    text.strip_suffix('%').filter(|digits| digits.bytes().all(|byte| byte.is_ascii_digit()))?;
                digits.parse().ok().map(Self::Percent)
            }
            None => i32::try_from(value.as_u64()?).ok().map(Self::Pods),
        }
    }

    pub fn to_json(self) -> Value {
        match self {
            Self::Pods(pods) => pods.into(),
            Self::Percent(_) => self.to_string().into(),
        }
    }

    pub fn is_zero(self) -> bool {
        matches!(self, Self::Pods(0) | Self::Percent(0))
    }

    /// The number of pods, with `bias` hundredths added before a percentage is rounded down.
    pub fn resolve(self, replicas: i32, bias: i64) -> i64 {
        match self {
            Self::Pods(pods) => pods.into(),
            Self::Percent(percent) => (i64::from(percent) * i64::from(replicas) + bias) / 100,
        }
    }
}

impl fmt::Display for IntOrPercent {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Pods(pods) => write!(f, "{pods}"),
            Self::Percent(percent) => write!(f, "{percent}%"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Strategy {
    Recreate,
    Rolling { surge: IntOrPercent, unavailable: IntOrPercent },
}

/// What a strategy comes to at one replica count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Pace {
    /// The extra pods that the controller starts.
    pub surge: i64,
    /// The Ready pods that it gives up before any new one is Ready.
    pub unavailable: i64,
}

impl Pace {
    /// How many times the controller waits for new pods to become Ready.
    pub fn waves(self, replicas: i32) -> i64 {
        let at_once = (self.surge + self.unavailable).max(1);
        (i64::from(replicas) + at_once - 1) / at_once
    }
}

impl Strategy {
    pub const DEFAULT: Self = Self::Rolling { surge: IntOrPercent::DEFAULT, unavailable: IntOrPercent::DEFAULT };

    /// Stops `pods` old pods before it starts any new one.
    pub fn stop_first(pods: i32) -> Self {
        Self::Rolling { surge: IntOrPercent::ZERO, unavailable: IntOrPercent::Pods(pods) }
    }

    /// This strategy, changed as little as possible so that no Ready pod goes before its replacement is Ready.
    pub fn surge_first(self) -> Self {
        let (surge, unavailable) = self.rolling_update().unwrap_or((IntOrPercent::DEFAULT, IntOrPercent::DEFAULT));
        Self::Rolling { surge, unavailable: if unavailable.is_zero() { unavailable } else { IntOrPercent::ZERO } }
    }

    pub fn rolling_update(self) -> Option<(IntOrPercent, IntOrPercent)> {
        match self {
            Self::Recreate => None,
            Self::Rolling { surge, unavailable } => Some((surge, unavailable)),
        }
    }

    /// Whether two revisions' pods never add up to more than the replica count.
    pub fn never_surges(self) -> bool {
        self.rolling_update().is_none_or(|(surge, _)| surge.is_zero())
    }

    /// Whether the API server would accept it.
    pub fn is_valid(self) -> bool {
        self.rolling_update().is_none_or(|(surge, unavailable)| {
            let both_zero = surge.is_zero() && unavailable.is_zero();
            !both_zero && !matches!(unavailable, IntOrPercent::Percent(101..))
        })
    }

    /// How many extra pods the controller starts.
    pub fn surge(self, replicas: i32) -> i64 {
        self.rolling_update().map_or(0, |(surge, _)| surge.resolve(replicas, 99).min(replicas.into()))
    }

    /// How many Ready pods the controller gives up before any new one is Ready.
    pub fn unavailable(self, replicas: i32) -> i64 {
        let least = i64::from(self.surge(replicas) == 0);
        let pods = self.rolling_update().map_or(i64::MAX, |(_, unavailable)| unavailable.resolve(replicas, 0));
        pods.max(least).min(replicas.into())
    }

    pub fn pace(self, replicas: i32) -> Pace {
        Pace { surge: self.surge(replicas), unavailable: self.unavailable(replicas) }
    }

    /// Whether the author wrote a `maxUnavailable` that comes to at least `pods`.
    pub fn chose_to_stop(self, pods: i64, replicas: i32) -> bool {
        self.rolling_update().is_some_and(|(_, it)| it != IntOrPercent::DEFAULT) && self.unavailable(replicas) >= pods
    }

    /// Whether changing this into `other` alters a field whose value is not the default.
    pub fn has_choice_lost_in(self, other: Self) -> bool {
        let Some((surge, unavailable)) = self.rolling_update() else {
            return self != other;
        };
        let (new_surge, new_unavailable) = other.rolling_update().unzip();
        let lost = |old, new| old != IntOrPercent::DEFAULT && Some(old) != new;
        lost(surge, new_surge) || lost(unavailable, new_unavailable)
    }

    /// The words for the edit that turns `from` into this.
    pub fn describe_edit(self, from: Self) -> String {
        match (self, from) {
            (Self::Recreate, _) => "set strategy Recreate".into(),
            (Self::Rolling { surge, unavailable }, Self::Rolling { surge: old, .. }) if surge == old => {
                format!("set maxUnavailable: {unavailable}")
            }
            (Self::Rolling { surge, unavailable }, _) => {
                format!("set maxSurge: {surge}, maxUnavailable: {unavailable}")
            }
        }
    }
}

/// `spec.strategy` as it stands in an object. A client's merge can leave it incomplete or contradictory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Written {
    pub recreate: bool,
    pub has_type: bool,
    pub has_rolling: bool,
    pub surge: Option<IntOrPercent>,
    pub unavailable: Option<IntOrPercent>,
}

impl Written {
    pub fn read(fields: &StrategyFields) -> Result<Self, Unreadable> {
        if !matches!(&*fields.kind, "" | "RollingUpdate" | "Recreate") {
            return Err(Unreadable::new("spec.strategy.type", "expected RollingUpdate or Recreate"));
        }
        let amount = |name: &str, value: Option<&Value>| {
            let invalid = || {
                let path = format!("spec.strategy.rollingUpdate.{name}");
                Unreadable::new(&path, "expected a number of pods or a percentage")
            };
            value.map(|value| IntOrPercent::from_json(value).ok_or_else(invalid)).transpose()
        };
        let rolling = fields.rolling.as_ref();
        Ok(Self {
            recreate: fields.kind == "Recreate",
            has_type: !fields.kind.is_empty(),
            has_rolling: rolling.is_some(),
            surge: amount("maxSurge", rolling.and_then(|rolling| rolling.surge.as_ref()))?,
            unavailable: amount("maxUnavailable", rolling.and_then(|rolling| rolling.unavailable.as_ref()))?,
        })
    }

    pub fn resolved(self) -> Strategy {
        if self.recreate {
            return Strategy::Recreate;
        }
        let [surge, unavailable] = [self.surge, self.unavailable].map(|value| value.unwrap_or(IntOrPercent::DEFAULT));
        Strategy::Rolling { surge, unavailable }
    }

    /// Whether `rollingUpdate` stands beside `Recreate`, which the API server refuses.
    pub fn has_leftover(self) -> bool {
        self.recreate && self.has_rolling
    }

    pub fn is(self, strategy: Strategy) -> bool {
        self.resolved() == strategy && !self.has_leftover()
    }

    /// The edits that turn this into `target`, field by field so that unknown fields stay.
    pub fn edits(self, target: Strategy) -> Vec<Edit> {
        let mut edits = Vec::new();
        let mut set = |needed: bool, path, value| edits.extend(needed.then_some(Edit { path, value }));
        let kind = &["spec", "strategy", "type"][..];
        match target {
            Strategy::Recreate => {
                set(!self.recreate, kind, Some(json!("Recreate")));
                set(self.has_rolling, &["spec", "strategy", "rollingUpdate"], None);
            }
            Strategy::Rolling { surge, unavailable } => {
                set(self.recreate || !self.has_type, kind, Some(json!("RollingUpdate")));
                let path = &["spec", "strategy", "rollingUpdate", "maxSurge"];
                set(self.surge != Some(surge), path, Some(surge.to_json()));
                let path = &["spec", "strategy", "rollingUpdate", "maxUnavailable"];
                set(self.unavailable != Some(unavailable), path, Some(unavailable.to_json()));
            }
        }
        edits
    }
}
