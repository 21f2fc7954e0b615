//! Runs the rules over one write, in the order in which they depend on each other.

mod admit;
mod plan;
mod verdict;

pub use admit::Request;
use plan::{Plan, Step};
pub use verdict::Verdict;

use crate::{
    api::POD,
    cluster::{Cluster, Fetch},
    facts::{Depth, Facts, Lookups, Question, Stage},
    finding::{Code, Demand, Finding, Rule},
    history::{ANNOTATION, Change, History, Record, TemplateChange},
    json::Edit,
    pattern::any_matches,
    rules::{self, context::Context, scope::Scope},
    settings::{Mode, Settings},
    workload::{Workload, accelerator, exceeded_limit, strategy::Strategy},
};

/// A create or an update of a Deployment.
pub struct Write<'a> {
    pub new: &'a Workload<'a>,
    pub old: Option<&'a Workload<'a>>,
    /// For a manifest that is judged with no history: the Deployment whose pods it will replace.
    pub running: Option<&'a Workload<'a>>,
    /// Empty in an audit.
    pub user: &'a str,
    pub field_manager: &'a str,
}

impl Write<'_> {
    pub fn judge(&self, settings: &Settings, cluster: &dyn Cluster, fetch: &Fetch) -> Verdict {
        Verdict::of(plan(self, Plan::default(), settings, cluster, fetch))
    }
}

/// Adds to what is in `plan` already.
fn plan(write: &Write, mut plan: Plan, settings: &Settings, cluster: &dyn Cluster, fetch: &Fetch) -> Plan {
    let Write { new, old, .. } = *write;
    let scope = Scope::of(new, settings);
    let has_record = old.is_some_and(|old| old.annotation(ANNOTATION).is_some());
    let earlier = old.map(|old| Scope::of(old, settings));
    let is_old_news = |it: &Finding| earlier.as_ref().is_some_and(|earlier| earlier.findings.contains(it));
    let findings = scope.findings.iter().map(|it| Finding { is_quiet: is_old_news(it), ..it.clone() }).collect();
    plan.add(Step { rule: None, mode: Mode::Warn, findings, edits: Vec::new() });
    if new.metadata.deletion_timestamp.is_some() || (scope.is_empty() && !has_record) {
        return plan;
    }
    let history = old.map(|old| History::of(new, old, write.field_manager));
    let history = history.as_ref();
    let before = old.map(|old| old.replicas);
    let from_autoscaler = is_autoscaler(write.user, settings) && before.is_some_and(|before| before < new.replicas);
    plan.never_reject |= new.replicas == 0 || before > Some(new.replicas) || from_autoscaler;

    let asks_more = |history: &History| {
        let edits_strategy = history.author_changed() && history.change != Change::Rescue;
        history.template.starts_rollout() || edits_strategy || before < Some(new.replicas)
    };
    let too_large = over_limit(new).filter(|_| !scope.is_empty());
    // A stored object can be past a limit too. Its pods are then taken to be like the new ones.
    let old = old.or(write.running).filter(|old| exceeded_limit(old).is_none());
    let nothing = Fetch { kinds: Vec::new(), hidden: Vec::new(), ..*fetch };
    let lookups = Lookups::new(cluster, if too_large.is_some() { &nothing } else { fetch });
    if let Some(finding) = too_large.filter(|_| history.is_none_or(asks_more)) {
        plan.add(Step {
            rule: None,
            mode: strictest_mode(&scope, settings),
            findings: vec![finding],
            edits: Vec::new(),
        });
        return plan;
    }

    let candidate = scope.has(Rule::Spread).then(|| rules::spread::candidate(new, settings));
    let ours = match history.map(|history| (&history.template, &history.record)) {
        Some((TemplateChange::Rollout { ours, .. }, _)) => &ours.spread[..],
        Some((_, record)) => &record.spread,
        None => &[],
    };
    let most_replicas = new.replicas.max(if scope.auto_replicas { settings.replicas.auto_max } else { 1 });
    // Only an audit sends a live object as a create; a restore from backup has neither its uid nor its pods.
    let live = write.old.or(old).or(Some(new).filter(|_| write.user.is_empty() || !new.metadata.uid.is_empty()));
    let accelerator = accelerator(new, &settings.gpu);
    let (stage, needs_device) = (Stage::Ahead(live), accelerator.is_some());
    let question = Question { new, old, stage, ours, candidate, most_replicas, needs_device };
    let (facts, accelerator) = (&Facts::new(question, settings, lookups), accelerator.as_deref());
    let strategy = run_rules(&Context { facts, scope: &scope, history, accelerator, from_autoscaler }, &mut plan);
    let is_same_case = |it: &History| it.old.strategy.is(strategy) && !it.author_changed() && it.is_placed_alike(new);
    plan.quieten(|| earlier.as_ref() == Some(&scope) && history.is_some_and(is_same_case));
    plan
}

/// Returns the strategy that will be stored.
fn run_rules(context: &Context, plan: &mut Plan) -> Strategy {
    let Context { facts, history, .. } = *context;
    let new = facts.workload;
    let mut record = history.map_or_else(|| Record::of(new), |history| history.record.clone());

    let decision = rules::replicas::decide(context, new.replicas, history.map(|history| history.old.replicas));
    let edits = replicas_edit(decision.value, new.replicas);
    let applied = plan.add_rule(Rule::Replicas, facts, decision.findings, edits);
    let replicas = if applied { decision.value } else { new.replicas }.max(1);
    if applied {
        record.replicas = decision.memory.or(record.replicas);
    }
    if history.is_some() && context.scope.auto_replicas && new.replicas == 1 {
        plan.excuse_missed();
    }

    if history.is_some_and(|it| it.old.replicas < replicas && new.replicas > 0 && !it.template.starts_rollout()) {
        warn_of_scale_up(context, replicas, plan);
    }

    let rule = context.strategy_rule();
    let decision = rules::strategy::decide(context, replicas);
    let edits = if new.strategy.is(decision.value) { Vec::new() } else { new.strategy.edits(decision.value) };
    let changes = !edits.is_empty();
    let applied = plan.add_rule(rule, facts, decision.findings, edits);
    let strategy = if applied { decision.value } else { new.strategy.resolved() };
    if applied && (history.is_some() || changes) {
        record.strategy = decision.memory;
    }

    let template = rules::template::decide(context, replicas, strategy);
    template.remember(context, &mut record);
    plan.add_rule(Rule::Spread, facts, template.spread.findings, template.spread.edits);
    plan.add_rule(Rule::Shutdown, facts, template.delay.findings, template.delay.edits);

    record.count = rules::autoscaled::note(new, history, &record, plan.count);
    if let Some(history) = history.filter(|history| history.template.starts_rollout()) {
        // Only the controller reads this, and only of a rollout whose strategy is ours.
        record.interrupts = record.strategy.and_then(|_| history.unfinished_revision());
    }
    plan.drop_repetition();
    plan.add_record(&record, new, history);
    strategy
}

/// What a create would be told of pods that do not fit. Autoscalers scale often, so no pod is listed for it.
fn warn_of_scale_up(context: &Context, replicas: i32, plan: &mut Plan) {
    let rule = context.strategy_rule();
    if context.scope.has(rule) && replicas > 1 {
        let findings = rules::surge::do_not_fit(&context.facts.estimate(replicas, Depth::Nodes)).into_iter().collect();
        plan.add_in_mode(rule, Mode::Warn, context.facts, findings, Vec::new());
    }
}

/// A change of the replica count through `deployments/scale`, which can change nothing else.
pub struct Scale<'a> {
    pub stored: &'a Workload<'a>,
    pub before: i32,
    pub asked: i32,
    pub from_autoscaler: bool,
}

impl Scale<'_> {
    pub fn judge(&self, settings: &Settings, cluster: &dyn Cluster, fetch: &Fetch) -> Verdict {
        Verdict::of(plan_scale(self, settings, cluster, fetch))
    }
}

fn plan_scale(scale: &Scale, settings: &Settings, cluster: &dyn Cluster, fetch: &Fetch) -> Plan {
    let Scale { stored, before, asked, from_autoscaler } = *scale;
    let mut scope = Scope::of(stored, settings);
    scope.auto_replicas = false;
    let mut plan = Plan { never_reject: from_autoscaler || before == 0, ..Plan::default() };
    if stored.metadata.deletion_timestamp.is_some() || scope.is_empty() {
        return plan;
    }
    if let Some(finding) = over_limit(stored) {
        let mode = if scope.has(Rule::Replicas) { settings.replicas.reach.mode } else { Mode::Warn };
        plan.add(Step { rule: None, mode, findings: vec![finding], edits: Vec::new() });
        return plan;
    }
    let history = History::of(stored, stored, "");
    let accelerator = accelerator(stored, &settings.gpu);
    let question = Question {
        new: stored,
        old: None,
        stage: Stage::Ahead(Some(stored)),
        ours: &history.record.spread,
        candidate: Some(rules::spread::candidate(stored, settings)),
        most_replicas: asked,
        needs_device: false,
    };
    let mut fetch = fetch.clone();
    fetch.kinds.retain(|kind| *kind != POD);
    let (facts, accelerator) = (&Facts::new(question, settings, Lookups::new(cluster, &fetch)), accelerator.as_deref());
    let context = Context { facts, scope: &scope, history: Some(&history), accelerator, from_autoscaler };
    let decision = rules::replicas::decide(&context, asked, Some(before));
    let applied = plan.add_rule(Rule::Replicas, facts, decision.findings, replicas_edit(decision.value, asked));
    warn_of_scale_up(&context, if applied { decision.value } else { asked }, &mut plan);
    plan.drop_repetition();
    plan
}

fn is_autoscaler(user: &str, settings: &Settings) -> bool {
    any_matches(&settings.replicas.autoscalers, user)
}

fn replicas_edit(replicas: i32, asked: i32) -> Vec<Edit> {
    (replicas != asked)
        .then(|| Edit { path: &["spec", "replicas"], value: Some(replicas.into()) })
        .into_iter()
        .collect()
}

/// The `shutdown` and `drain` rules never reject a Deployment.
fn strictest_mode(scope: &Scope, settings: &Settings) -> Mode {
    let mode = |rule| if matches!(rule, Rule::Shutdown | Rule::Drain) { Mode::Warn } else { settings.reach(rule).mode };
    Rule::ALL.into_iter().filter(|rule| scope.has(*rule)).map(mode).min().unwrap_or(settings.mode)
}

pub fn over_limit(workload: &Workload) -> Option<Finding> {
    exceeded_limit(workload).map(|it| {
        let problem = format!("the pod has {} {}, past the limit of {}", it.count, it.what, it.limit);
        Finding::note(Code::LimitExceeded, problem, "use fewer, or have an administrator exempt the Deployment")
            .demanding(Demand::Refusal)
    })
}
