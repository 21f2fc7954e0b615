//! What the rules want done with one write.

use crate::{
    api::Kind,
    cluster::Unavailable,
    facts::{Facts, Lookups},
    finding::{Code, Demand, Finding, Rule},
    history::{ANNOTATION, History, Record, is_output_over, stamp},
    json::Edit,
    rules::autoscaled::Count,
    settings::{Mode, Settings},
    workload::Workload,
};

#[derive(Default)]
pub struct Plan {
    pub steps: Vec<Step>,
    pub missed: Vec<Missed>,
    /// The write may be someone's way out of trouble.
    pub never_reject: bool,
    /// `None` unless the write applies a manifest.
    pub count: Option<Count>,
}

/// The lookups that failed and have one fix.
pub struct Missed {
    kinds: Vec<Kind>,
    why: Unavailable,
    /// The strictest among the rules that needed them.
    mode: Mode,
    demand: Demand,
}

impl Missed {
    pub fn step(self) -> Step {
        let listed = |name: fn(&Kind) -> String| self.kinds.iter().map(name).collect::<Vec<_>>().join(", ");
        let verb = if self.kinds.len() == 1 { "lookup is" } else { "lookups are" };
        let problem = format!("the {} {verb} unavailable", listed(|it| it.name.into()));
        let fix = self.why.fix.replace(Unavailable::KINDS, &listed(|it| format!("{}/{}", it.api_version, it.name)));
        let finding = Finding::note(Code::LookupUnavailable, problem, format!("an administrator can {fix}"));
        let findings = vec![finding.with_details(vec![self.why.cause]).demanding(self.demand)];
        Step { rule: None, mode: self.mode, findings, edits: Vec::new() }
    }
}

/// One rule's findings and edits.
pub struct Step {
    pub rule: Option<Rule>,
    pub mode: Mode,
    pub findings: Vec<Finding>,
    pub edits: Vec<Edit>,
}

impl Plan {
    pub fn of_findings(findings: Vec<Finding>, mode: Mode) -> Self {
        Self { steps: vec![Step { rule: None, mode, findings, edits: Vec::new() }], ..Self::default() }
    }

    pub fn add(&mut self, step: Step) {
        self.steps.push(step);
    }

    /// Returns whether the edits will be made, so that the next rule can build on them.
    pub fn add_rule(&mut self, rule: Rule, facts: &Facts, findings: Vec<Finding>, edits: Vec<Edit>) -> bool {
        self.add_in_mode(rule, facts.settings.reach(rule).mode, facts, findings, edits)
    }

    pub fn add_in_mode(
        &mut self,
        rule: Rule,
        mode: Mode,
        facts: &Facts,
        findings: Vec<Finding>,
        edits: Vec<Edit>,
    ) -> bool {
        self.add(Step { rule: Some(rule), mode, findings, edits });
        self.add_failures(&facts.lookups, mode, facts.settings);
        mode == Mode::Mutate
    }

    pub fn add_failures(&mut self, lookups: &Lookups, mode: Mode, settings: &Settings) {
        for (kind, why) in lookups.take_missed() {
            self.add_missed(kind, &why, mode, settings);
        }
    }

    pub fn add_missed(&mut self, kind: Kind, why: &Unavailable, mode: Mode, settings: &Settings) {
        if let Some(known) = self.missed.iter_mut().find(|known| known.why.fix == why.fix) {
            known.mode = mode.min(known.mode);
            known.kinds.retain(|other| *other != kind);
            return known.kinds.push(kind);
        }
        let demand = if settings.cluster.reject_unavailable { Demand::Refusal } else { Demand::Note };
        self.missed.push(Missed { kinds: vec![kind], why: why.clone(), mode, demand });
    }

    /// Keeps the lookups that have failed so far from rejecting the write, unless a later rule needs them too.
    pub fn excuse_missed(&mut self) {
        self.missed.iter_mut().for_each(|it| it.mode = Mode::Warn);
    }

    /// The replicas rule has the better words for pods that do not fit, when it has any.
    pub fn drop_repetition(&mut self) {
        let says_it = |it: &Finding| {
            matches!(it.code, Code::ReplicasExceeded | Code::GpuShortage | Code::NoEligibleNode | Code::SpreadStrands)
        };
        if self.steps.iter().any(|step| step.findings.iter().any(says_it)) {
            self.steps.iter_mut().for_each(|step| step.findings.retain(|it| it.code != Code::PodsDoNotFit));
        }
    }

    /// Spares the author the advice that only explains a change or a failed lookup, and all advice on a write that `is_same_case`.
    pub fn quieten(&mut self, is_same_case: impl FnOnce() -> bool) {
        let has_advice = self.steps.iter().flat_map(|step| &step.findings).any(|it| it.demand == Demand::Advice);
        let is_same_case = has_advice && is_same_case();
        for Step { findings, .. } in &mut self.steps {
            let has_change = findings.iter().any(Finding::is_change);
            for it in findings.iter_mut().filter(|it| it.demand == Demand::Advice) {
                let explains = matches!(it.code, Code::SurgeBlocked | Code::SurgeUnknown | Code::SpreadSoft);
                it.is_quiet = is_same_case || (explains && (has_change || !self.missed.is_empty()));
            }
        }
    }

    /// Makes the annotation say `record`, unless no rule may mutate.
    pub fn add_record(&mut self, record: &Record, new: &Workload, history: Option<&History>) {
        let mutating = || self.steps.iter().filter(|step| step.mode == Mode::Mutate);
        let edited = mutating().any(|step| !step.edits.is_empty());
        let stored = history.and_then(|history| history.old.annotation(ANNOTATION));
        let text = match history {
            // This write's own output, which knows more of what the author wrote than is left to see.
            Some(history) if !edited && is_output_over(new, history.old) => return,
            None if !edited => return,
            // Byte for byte, whatever release wrote it: a changed annotation is a new generation.
            Some(history) if *record == history.record && (!edited || *record != Record::default()) => {
                stored.map(String::from)
            }
            _ => record.text(history.map(|it| stamp(it.old)).as_deref()),
        };
        if mutating().next().is_none() || text.as_deref() == new.annotation(ANNOTATION) {
            return;
        }
        let findings = (!edited).then(|| {
            // Each rollout moves `serving` and `interrupts` on, and each new count its note, which is no news.
            let is_routine = |History { record: stored, .. }: &History| {
                let Record { serving, interrupts, count, .. } = stored.clone();
                *stored == Record { serving, interrupts, count, ..record.clone() }
            };
            let is_quiet = stored == new.annotation(ANNOTATION) && history.is_some_and(is_routine);
            let problem = "they were out of date; nothing to do";
            Finding { is_quiet, ..Finding::change(Code::RecordUpdated, problem, "updated its own notes") }
        });
        let edits = vec![Edit { path: &["metadata", "annotations", ANNOTATION], value: text.map(Into::into) }];
        self.add(Step { rule: None, mode: Mode::Mutate, findings: findings.into_iter().collect(), edits });
    }
}
