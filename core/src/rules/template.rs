//! When the `spread` and `shutdown` rules may touch the template: only where the pods are sure to be replaced anyway.

use serde_json::Value;

use super::{context::Context, shutdown, spread};
use crate::{
    api::DEFAULT_GRACE,
    capacity::rollout::Rollout,
    finding::{Code, Demand, Finding, Rule},
    history::{
        Additions, CONSTRAINTS, Delay, History, Overlay, Record, Serving, SpreadKey, Template, TemplateChange,
        constraints_of, fingerprint, is_among, may_restore,
    },
    json::Edit,
    settings::Mode,
    workload::strategy::Strategy,
};

/// What one rule adds to the template, the edits that this takes, and its findings.
#[derive(Default)]
pub struct Part<A> {
    pub addition: A,
    pub edits: Vec<Edit>,
    pub findings: Vec<Finding>,
}

/// What becomes of the template.
pub struct Outcome {
    pub spread: Part<Vec<SpreadKey>>,
    pub delay: Part<Delay>,
    /// Whether the write may replace the pods.
    is_rollout: bool,
}

pub fn decide(context: &Context, replicas: i32, strategy: Strategy) -> Outcome {
    let mut outcome = match context.history {
        Some(history) => of_update(context, history, replicas, strategy),
        None => planned(context, &Additions::default(), replicas, strategy),
    };
    outcome.delay.findings.extend(shutdown::missing_probe(context));
    outcome
}

fn of_update(context: &Context, history: &History, replicas: i32, strategy: Strategy) -> Outcome {
    let record = &history.record;
    let (ours, stored, incoming) = match &history.template {
        TemplateChange::None(delay) => {
            let spread = Part { addition: record.spread.clone(), ..Part::default() };
            let delay = Part { addition: delay.clone(), ..Part::default() };
            return Outcome { spread, delay, is_rollout: false };
        }
        TemplateChange::OnlyOurs => {
            let delay = record.delay.within(&context.facts.workload.pod);
            return keep(context, &delay, Overlay::of(history.old, &record.delay), record.spread.clone());
        }
        TemplateChange::Rollout { ours, stored, incoming } => (ours, stored, incoming),
    };
    if let Some((overlay, spread)) = roll_back(context, history, ours, incoming, replicas) {
        return Outcome { is_rollout: true, ..keep(context, &ours.delay, overlay, spread) };
    }
    let may_get_delay = context.scope.has(Rule::Shutdown) && context.facts.workload.pod.serves();
    let is_concerned = context.scope.has(Rule::Spread) || may_get_delay || !record.additions().is_empty();
    match is_concerned.then(|| repeat(context, history, ours, stored, incoming)).flatten() {
        Some(overlay) => keep(context, &ours.delay, overlay, record.spread.clone()),
        None => planned(context, ours, replicas, strategy),
    }
}

impl Outcome {
    /// Notes in `record` the additions that will be stored, and the templates that a rollback could return to.
    pub fn remember(&self, context: &Context, record: &mut Record) {
        // A create may bring a record of additions that it has already.
        let is_stored = |rule: Rule, edits: &[Edit]| {
            context.facts.settings.reach(rule).mode == Mode::Mutate && (context.history.is_some() || !edits.is_empty())
        };
        if is_stored(Rule::Spread, &self.spread.edits) {
            record.spread.clone_from(&self.spread.addition);
        }
        if is_stored(Rule::Shutdown, &self.delay.edits) {
            record.delay = self.delay.addition.clone();
        }
        match context.history {
            Some(history) if self.is_rollout => remember_earlier_templates(history, record),
            None if is_stored(Rule::Spread, &self.spread.edits) || is_stored(Rule::Shutdown, &self.delay.edits) => {
                record.before_additions = None;
                record.serving = None;
            }
            _ => {}
        }
    }
}

fn remember_earlier_templates(history: &History, record: &mut Record) {
    let History { record: before, old, template: TemplateChange::Rollout { stored, .. }, .. } = history else { return };
    let gets_first_spread = before.spread.is_empty() && !record.spread.is_empty();
    let gets_first_addition = before.additions().is_empty() && !record.additions().is_empty();
    if record.before_additions.is_none() && (gets_first_spread || gets_first_addition) {
        record.before_additions = Some(stored.fingerprint(&before.delay));
    }
    if record.serving.is_none() || !old.is_replacing_pods() {
        let has_additions = !(before.additions().is_empty() && record.additions().is_empty());
        let template = || fingerprint(stored.with(&Overlay::of(old, &before.delay)));
        record.serving = has_additions.then(|| Serving { fingerprint: template(), additions: before.additions() });
    }
}

/// A return to the template that still serves, or to the one from before the first addition, must find its ReplicaSet.
/// Gives the overlay that leads there, and the policy's constraints in it.
fn roll_back(
    context: &Context,
    history: &History,
    ours: &Additions,
    incoming: &Template,
    replicas: i32,
) -> Option<(Overlay, Vec<SpreadKey>)> {
    let (record, old) = (&history.record, history.old);
    let written = Overlay::of(context.facts.workload, &ours.delay);
    // A record that was forged at the create must not switch the spread off.
    let may_go_without = context.facts.settings.allow_overrides || !context.scope.has(Rule::Spread);
    let serving = record.serving.as_ref().filter(|serving| may_go_without || !serving.additions.spread.is_empty());
    let found = serving.filter(|_| old.is_replacing_pods() || !old.has_status()).and_then(|serving| {
        let Additions { spread, delay } = &serving.additions;
        let lists = [written.constraints.clone(), with_ours(context, &ours.spread, spread)];
        let mut overlays = lists.into_iter().map(|constraints| Overlay { constraints, delay: delay.clone() });
        Some((overlays.find(|overlay| fingerprint(incoming.with(overlay)) == serving.fingerprint)?, spread.clone()))
    });
    // Pods that have gone meanwhile must be able to start again.
    let is_whole = old.status.replicas.is_none_or(|all| all - old.status.updated >= replicas);
    let strands = |spread: &[SpreadKey]| spread.iter().any(|placed| placed.hard) && spread::strands(context, replicas);
    let found = found.filter(|(_, spread)| is_whole || !strands(spread));
    let is_first = || {
        may_go_without
            && record.before_additions.as_ref().is_some_and(|first| *first == incoming.fingerprint(&ours.delay))
    };
    // Nothing is noted of a Deployment that has had no addition, so any template may be the one that serves.
    let may_serve = old.is_replacing_pods() && record.serving.is_none() && record.additions().is_empty();
    found.or_else(|| (ours.spread.is_empty() && (may_serve || is_first())).then(|| (written, Vec::new())))
}

/// The overlay under which this write may leave the template as it is stored, once later webhooks have run.
fn repeat(
    context: &Context,
    history: &History,
    ours: &Additions,
    stored: &Template,
    incoming: &Template,
) -> Option<Overlay> {
    let authors = with_ours(context, &ours.spread, &[]);
    let whole = Overlay::of(history.old, &history.record.delay);
    let mut overlay = whole.clone();
    overlay
        .constraints
        .retain(|constraint| is_among(constraint, &history.record.spread) || authors.contains(constraint));
    // Where the fields' owners have been erased, dropping something exclusive is taken to be the author's doing.
    let Rollout { new, old, .. } = &context.facts.written;
    let may_be_filled_in = history.old.metadata.managed_fields.is_some() || new.exclusive(new) == old.exclusive(old);
    // The stored delay's grace period would hide one that the author has just written.
    let grace = context.facts.workload.pod.grace.filter(|_| ours.delay.grace.is_none());
    let keeps_grace = overlay.delay.grace.is_none() || grace.is_none_or(|grace| grace == DEFAULT_GRACE);
    let is_alike =
        may_be_filled_in && keeps_grace && authors.iter().all(|constraint| whole.constraints.contains(constraint));
    (is_alike && may_restore(&incoming.with(&overlay), &stored.with(&whole), history.old)).then_some(overlay)
}

/// Gives the incoming template, which has the delay `ours`, an overlay that a ReplicaSet has already.
fn keep(context: &Context, ours: &Delay, overlay: Overlay, spread: Vec<SpreadKey>) -> Outcome {
    let workload = context.facts.workload;
    let kept = |code, edit: &str| Finding::change(code, "any other would restart the pods", edit);
    let edits =
        Vec::from_iter((overlay.constraints != constraints_of(workload)).then(|| set_constraints(overlay.constraints)));
    let findings = edits.first().map(|_| kept(Code::SpreadKept, "set the pods' topology spread")).into_iter().collect();
    let spread = Part { addition: spread, edits, findings };

    let edits = ours.edits(&overlay.delay, workload);
    let finding = kept(Code::DelayKept, "set the pods' shutdown delay").demanding(Demand::GentleChange);
    let findings = edits.first().map(|_| finding).into_iter().collect();
    Outcome { spread, delay: Part { addition: overlay.delay, edits, findings }, is_rollout: false }
}

fn planned(context: &Context, ours: &Additions, replicas: i32, strategy: Strategy) -> Outcome {
    Outcome {
        spread: planned_spread(context, &ours.spread, replicas, strategy),
        delay: planned_delay(context, &ours.delay, replicas, strategy),
        is_rollout: true,
    }
}

fn planned_delay(context: &Context, ours: &Delay, replicas: i32, strategy: Strategy) -> Part<Delay> {
    let (mut wanted, finding) = shutdown::wanted(context, ours, replicas, strategy);
    // An earlier revision's delay leads back to its ReplicaSet, whatever the settings say by now.
    let is_earlier = context.history.is_some_and(|history| history.record.delay.seconds != ours.seconds);
    if is_earlier && ours.grace.is_some() && !wanted.is_empty() && wanted.containers == ours.containers {
        wanted = ours.clone();
    }
    let edits = ours.edits(&wanted, context.facts.workload);
    let mut findings = Vec::from_iter(finding.filter(|finding| !(finding.is_change() && edits.is_empty())));
    if wanted.is_empty() && !edits.is_empty() {
        let removed =
            Finding::change(Code::DelayRemoved, "it no longer applies", "removed the policy's shutdown delay");
        findings.push(removed.demanding(Demand::GentleChange));
    }
    Part { addition: wanted, edits, findings }
}

fn planned_spread(context: &Context, ours: &[SpreadKey], replicas: i32, strategy: Strategy) -> Part<Vec<SpreadKey>> {
    let (incoming, key) = (constraints_of(context.facts.workload), &context.facts.settings.spread.topology_key);
    let (mut wanted, mut findings) = spread::wanted(context, &with_ours(context, ours, &[]), replicas, strategy);
    let mut list = with_ours(context, ours, &wanted);
    // An earlier revision's constraints lead back to its ReplicaSet, and stay unless they are now too hard.
    let is_earlier = |history: &History| {
        let stored = constraints_of(history.old);
        incoming.iter().any(|it| is_among(it, ours) && !(is_among(it, &history.record.spread) && stored.contains(it)))
    };
    let hardness = |placed: &[SpreadKey]| placed.iter().find(|it| it.key == *key).map(|it| it.hard);
    if hardness(ours).is_some() && hardness(ours) <= hardness(&wanted) && context.history.is_some_and(is_earlier) {
        (wanted, list) = (ours.to_vec(), incoming.clone());
    }
    let same = list.len() == incoming.len() && list.iter().all(|it| incoming.contains(it));
    if same {
        findings.retain(|finding| finding.code == Code::EmptySelector);
    } else if wanted.is_empty() {
        let edit = "removed the policy's topology spread";
        findings.push(Finding::change(Code::SpreadRemoved, "it no longer applies", edit));
    }
    findings.extend(spread::misses(context));
    Part { addition: wanted, edits: Vec::from_iter((!same).then(|| set_constraints(list))), findings }
}

/// The incoming constraints, with `wanted` in place of the policy's own.
fn with_ours(context: &Context, ours: &[SpreadKey], wanted: &[SpreadKey]) -> Vec<Value> {
    let mut list = constraints_of(context.facts.workload);
    list.retain(|constraint| !is_among(constraint, ours));
    list.extend(wanted.iter().map(|placed| spread::constraint(context, placed)));
    list
}

pub fn set_constraints(list: Vec<Value>) -> Edit {
    Edit { path: CONSTRAINTS, value: (!list.is_empty()).then(|| list.into()) }
}
