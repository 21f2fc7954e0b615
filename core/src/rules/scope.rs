//! Which rules apply to a Deployment, given the settings and its annotations.

use crate::{
    api::controller,
    finding::{Code, Finding, Rule, shown},
    pattern::any_matches,
    predicates::labels,
    settings::{GpuStrategy, Settings, opt_in},
    workload::Workload,
};

const SKIP: &str = "rollout-guard/skip";
const GPU_STRATEGY: &str = "rollout-guard/gpu-strategy";
pub const ALLOW_DOWNTIME: &str = "rollout-guard/allow-downtime";
pub const REPLICAS: &str = "rollout-guard/replicas";

pub fn is_auto(workload: &Workload) -> bool {
    workload.annotation(REPLICAS).map(str::trim_ascii) == Some("auto")
}

#[derive(PartialEq)]
pub struct Scope {
    active: Vec<Rule>,
    pub gpu_strategy: GpuStrategy,
    /// Whether the last Ready pod may be stopped for room that could also come in another way.
    pub allows_downtime: bool,
    pub auto_replicas: bool,
    /// Annotations that had no effect.
    pub findings: Vec<Finding>,
}

impl Scope {
    pub fn of(workload: &Workload, settings: &Settings) -> Self {
        let metadata = &workload.metadata;
        let exempt = any_matches(&settings.exempt_namespaces, &metadata.namespace)
            || controller(&metadata.owners).is_some_and(|owner| any_matches(&settings.exempt_owner_kinds, &owner.kind));
        let reaches = |rule: &Rule| {
            let reach = settings.reach(*rule);
            // A selector of the administrator's own is a limit, where the default one is only a way to ask.
            let asks = || *rule == Rule::Replicas && is_auto(workload) && labels::is_same(&reach.selector, &opt_in());
            let is_operators = *rule == Rule::Shutdown && workload.is_owned() && !settings.shutdown.include_owned;
            !exempt && !is_operators && reach.enabled && (labels::selects(&reach.selector, &metadata.labels) || asks())
        };
        let active = Rule::ALL.into_iter().filter(reaches).collect();
        let mut scope = Self {
            active,
            gpu_strategy: settings.gpu.strategy,
            allows_downtime: settings.allow_downtime,
            auto_replicas: false,
            findings: Vec::new(),
        };
        if !scope.is_empty() {
            scope.read_annotations(workload, settings.allow_overrides);
        }
        scope
    }

    pub fn has(&self, rule: Rule) -> bool {
        self.active.contains(&rule)
    }

    pub fn is_empty(&self) -> bool {
        self.active.is_empty()
    }

    fn read_annotations(&mut self, workload: &Workload, allow_overrides: bool) {
        for name in [SKIP, GPU_STRATEGY, ALLOW_DOWNTIME, REPLICAS] {
            let Some(value) = workload.annotation(name).map(str::trim_ascii) else { continue };
            let refused = match name {
                REPLICAS => {
                    self.auto_replicas = value == "auto";
                    (!self.auto_replicas).then_some((value, "auto"))
                }
                _ if !allow_overrides => {
                    let problem = format!("{name} has no effect, as allowOverrides is false");
                    self.findings.push(Finding::note(Code::AnnotationIgnored, problem, "remove it"));
                    None
                }
                SKIP => self.skip(value).map(|word| (word, "gpu, surge, spread, replicas, shutdown, drain or all")),
                ALLOW_DOWNTIME => {
                    let known = value.parse::<bool>().ok();
                    self.allows_downtime = known.unwrap_or(self.allows_downtime);
                    known.is_none().then_some((value, "true or false"))
                }
                _ => {
                    let known = GpuStrategy::NAMES.iter().find(|(name, _)| *name == value);
                    self.gpu_strategy = known.map_or(self.gpu_strategy, |(_, strategy)| *strategy);
                    known.is_none().then_some((value, "Recreate or Adaptive"))
                }
            };
            self.findings.extend(refused.map(|(value, allowed)| {
                Finding::note(
                    Code::AnnotationIgnored,
                    format!("{name} cannot be {}", shown(value)),
                    format!("use {allowed}"),
                )
            }));
        }
    }

    /// Returns the first word that names no rule.
    fn skip<'v>(&mut self, list: &'v str) -> Option<&'v str> {
        let mut unknown = None;
        for word in list.split(',').map(str::trim_ascii).filter(|word| !word.is_empty()) {
            let names = |rule: &Rule| word == "all" || word == rule.name();
            self.active.retain(|rule| !names(rule));
            unknown = unknown.or((!Rule::ALL.iter().any(names)).then_some(word));
        }
        unknown
    }
}
