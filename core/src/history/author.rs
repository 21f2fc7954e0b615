//! Tells the author's values from the policy's in an object that a client has merged.

use serde_json::{Value, value::RawValue};

use super::{CONSTRAINTS, CONTAINERS, Delay, GRACE, SpreadKey, StrategyNote};
use crate::{
    json::value_at,
    workload::{
        Workload,
        strategy::{IntOrPercent, Strategy},
    },
};

pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// The evidence of who wrote what in an update.
pub struct Authorship<'w> {
    pub new: &'w Workload<'w>,
    pub old: &'w Workload<'w>,
    /// The request's field manager, or empty.
    pub manager: &'w str,
}

impl Authorship<'_> {
    /// The author's strategy: each field that still holds the policy's value stands for the recorded one.
    pub fn recover(&self, note: &StrategyNote) -> Strategy {
        let written = self.new.strategy;
        let kept_recreate = written.recreate && note.set == Strategy::Recreate;
        if written.recreate && (!kept_recreate || self.wrote(&["spec", "strategy", "type"], &"Recreate".into())) {
            return Strategy::Recreate;
        }
        let Some((author_surge, author_unavailable)) = note.author.rolling_update() else {
            return written.resolved();
        };
        let (set_surge, set_unavailable) = note.set.rolling_update().unzip();
        let field =
            |name: &str, value: Option<IntOrPercent>, set: Option<IntOrPercent>, recorded: IntOrPercent| match value {
                // Under the policy's Recreate, the API server fills in no defaults.
                None if kept_recreate => recorded,
                None => IntOrPercent::DEFAULT,
                Some(value) if Some(value) != set || value == recorded => value,
                Some(value) if self.wrote(&["spec", "strategy", "rollingUpdate", name], &value.to_json()) => value,
                Some(_) => recorded,
            };
        let recovered = Strategy::Rolling {
            surge: field("maxSurge", written.surge, set_surge, author_surge),
            unavailable: field("maxUnavailable", written.unavailable, set_unavailable, author_unavailable),
        };
        if recovered.is_valid() { recovered } else { written.resolved() }
    }

    /// Whether the author's manifest has a constraint in the place of `placed`.
    pub fn wrote_constraint(&self, placed: &SpreadKey) -> bool {
        let applied = self.last_applied(CONSTRAINTS);
        let entry =
            format!(r#"k:{{"topologyKey":"{}","whenUnsatisfiable":"{}"}}"#, placed.key, placed.when_unsatisfiable());
        applied
            .as_ref()
            .and_then(Value::as_array)
            .into_iter()
            .flatten()
            .any(|it| SpreadKey::of(it).as_ref() == Some(placed))
            || self.applies(CONSTRAINTS, Some(&entry))
    }

    /// As much of `delay` as the author's manifest does not have itself.
    pub fn unwritten(&self, delay: &Delay) -> Delay {
        // Nearly no manifest has either, and this is far quicker than to look for them.
        let managers = self.new.metadata.managed_fields.map(RawValue::get);
        let mentions = |text: &str| text.contains("sleep") || text.contains("terminationGracePeriodSeconds");
        let may_be_applied = managers.is_some_and(|managers| managers.contains(r#""Apply""#) && mentions(managers));
        if delay.is_empty() || !(may_be_applied || self.new.annotation(LAST_APPLIED).is_some_and(mentions)) {
            return delay.clone();
        }
        let applied = self.last_applied(CONTAINERS);
        let wrote_sleep = |name: &str| {
            let has_it = |container: &Value| {
                container.get("name").is_some_and(|own| own == name)
                    && container.pointer("/lifecycle/preStop/sleep/seconds").is_some_and(|own| *own == delay.seconds)
            };
            let entry = format!(r#"k:{{"name":"{name}"}}"#);
            applied.as_ref().and_then(Value::as_array).is_some_and(|containers| containers.iter().any(has_it))
                || self.applies_within(CONTAINERS, &[&entry, "f:lifecycle", "f:preStop", "f:sleep"])
        };
        delay.keeping(&|name| !wrote_sleep(name), &|grace| !self.wrote(GRACE, &grace.into()))
    }

    fn wrote(&self, path: &[&str], value: &Value) -> bool {
        self.last_applied(path).as_ref() == Some(value) || self.applies(path, None)
    }

    fn last_applied(&self, path: &[&str]) -> Option<Value> {
        serde_json::from_str(value_at(self.new.annotation(LAST_APPLIED)?, path)?).ok()
    }

    /// Whether this write is a server-side apply that names the field.
    ///
    /// Owning the field is not enough: a manager that applied 25% still owns it after the policy made it 0, and
    /// that 0 comes back in every other client's patch.
    pub fn applies(&self, path: &[&str], entry: Option<&str>) -> bool {
        self.applies_within(path, entry.as_slice())
    }

    /// `below` continues the path with keys as `managedFields` spells them.
    fn applies_within(&self, path: &[&str], below: &[&str]) -> bool {
        let keys: Vec<String> = path.iter().map(|key| format!("f:{key}")).collect();
        let keys: Vec<&str> = keys.iter().map(String::as_str).chain(below.iter().copied()).collect();
        let before = self.old.appliers(&keys);
        self.new.appliers(&keys).iter().any(|now| {
            now.name == self.manager || !before.iter().any(|then| then.name == now.name && then.time == now.time)
        })
    }
}

/// Whether the manifest may name a grace period, which the API server's default of 30 s does not show.
pub fn names_grace(workload: &Workload) -> bool {
    let last_applied = workload.annotation(LAST_APPLIED);
    let keys = ["f:spec", "f:template", "f:spec", "f:terminationGracePeriodSeconds"];
    // With `Replace=true`, Argo CD leaves no trace of what Git says.
    let is_replaced_by_argo = || {
        last_applied.is_none()
            && workload.appliers(&[]).is_empty()
            && workload.field_managers().iter().any(|manager| manager.name.contains("argocd"))
    };
    last_applied.is_some_and(|manifest| value_at(manifest, GRACE).is_some())
        || !workload.appliers(&keys).is_empty()
        || is_replaced_by_argo()
}
