//! What the rules want done with one write.

use crate::{
    api::Kind,
    cluster::Unavailable,
    facts::Facts,
    finding::{Code, Demand, Finding, Rule},
    history::{ANNOTATION, History, Record, STAMP},
    json::{Edit, value_at},
    settings::{Mode, Settings},
    workload::Workload,
};

#[derive(Default)]
pub struct Plan {
    pub steps: Vec<Step>,
    /// Each cause for which lookups failed, with the strictest mode among the rules that needed it.
    pub missed: Vec<(Mode, Finding)>,
    /// The write may be someone's way out of trouble.
    pub never_reject: bool,
}

/// One rule's findings and edits.
pub struct Step {
    pub rule: Option<Rule>,
    pub mode: Mode,
    pub findings: Vec<Finding>,
    pub edits: Vec<Edit>,
}

impl Plan {
    pub fn of_notes(findings: Vec<Finding>) -> Self {
        Self::of_findings(findings, Mode::Warn)
    }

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
        for (kind, why) in facts.lookups.take_missed() {
            self.add_missed(kind, &why, mode, facts.settings);
        }
        mode == Mode::Mutate
    }

    pub fn add_missed(&mut self, kind: Kind, why: &Unavailable, mode: Mode, settings: &Settings) {
        let fix = format!("an administrator can {}", why.fix);
        if let Some((strictest, _)) = self.missed.iter_mut().find(|(_, known)| known.fix == fix) {
            *strictest = mode.min(*strictest);
            return;
        }
        let finding = Finding::note(Code::LookupUnavailable, format!("the {} lookup is unavailable", kind.name), fix);
        let demand = if settings.cluster.reject_unavailable { Demand::Refusal } else { Demand::Note };
        self.missed.push((mode, finding.with_details(vec![why.cause.clone()]).demanding(demand)));
    }

    /// Keeps the lookups that have failed so far from rejecting the write, unless a later rule needs them too.
    pub fn excuse_missed(&mut self) {
        self.missed.iter_mut().for_each(|(mode, _)| *mode = Mode::Warn);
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

    /// Makes the annotation say `record`, unless no rule may mutate.
    pub fn add_record(&mut self, record: &Record, new: &Workload, history: Option<&History>) {
        let mutating = || self.steps.iter().filter(|step| step.mode == Mode::Mutate);
        let edited = mutating().any(|step| !step.edits.is_empty());
        let stored = history.and_then(|history| history.old.annotation(ANNOTATION));
        let stamp = history.and_then(History::stamp);
        let claimed =
            new.annotation(ANNOTATION).and_then(|text| value_at(text, &[STAMP])).map(|it| it.trim_matches('"'));
        let text = match history {
            // This write's own output, which knows more of what the author wrote than is left to see.
            Some(_) if !edited && stamp.is_some() && claimed == stamp.as_deref() => return,
            None if !edited => return,
            // Byte for byte, whatever release wrote it: a changed annotation is a new generation.
            Some(history) if *record == history.record && (!edited || *record != Record::default()) => {
                stored.map(String::from)
            }
            _ => record.text(stamp.as_deref()),
        };
        if mutating().next().is_none() || text.as_deref() == new.annotation(ANNOTATION) {
            return;
        }
        let findings = (!edited).then(|| {
            let problem = "they were out of date, as after a rollback; nothing to do";
            Finding::change(Code::RecordUpdated, problem, "updated its own notes")
        });
        let edits = vec![Edit { path: &["metadata", "annotations", ANNOTATION], value: text.map(Into::into) }];
        self.add(Step { rule: None, mode: Mode::Mutate, findings: findings.into_iter().collect(), edits });
    }
}
