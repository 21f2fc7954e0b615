//! What the rules have to say: a stable code, the problem and the fix.

use std::fmt::{self, Write};

macro_rules! codes {
    ($($variant:ident $name:literal,)*) => {
        /// A finding's stable code. The manual has each one's meaning.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Code { $(#[doc = $name] $variant,)* }

        impl Code {
            /// Every one.
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            /// As users see it.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }
        }
    };
}

codes! {
    GpuRecreate "gpu-recreate",
    GpuDowntime "gpu-downtime",
    GpuShortage "gpu-shortage",
    Downtime "downtime",
    RecreateWaits "recreate-waits",
    SurgeFirst "surge-first",
    StopFirst "stop-first",
    VolumeRecreate "volume-recreate",
    KeepServing "keep-serving",
    SurgeBlocked "surge-blocked",
    SurgeUnknown "surge-unknown",
    WaitsForRoom "waits-for-room",
    VolumeHeld "volume-held",
    NeedsRecreate "needs-recreate",
    PodsDoNotFit "pods-do-not-fit",
    StrategyLeftover "strategy-leftover",
    StrategyKept "strategy-kept",
    StrategyRestored "strategy-restored",
    StrategyRescue "strategy-rescue",
    SpreadAdded "spread-added",
    SpreadSoft "spread-soft",
    SpreadKept "spread-kept",
    SpreadRemoved "spread-removed",
    SpreadStrands "spread-strands",
    SpreadMisses "spread-misses",
    EmptySelector "empty-selector",
    DelayKept "delay-kept",
    DelayRemoved "delay-removed",
    ReplicasExceeded "replicas-exceeded",
    ReplicasClamped "replicas-clamped",
    ReplicasAuto "replicas-auto",
    ReplicasKept "replicas-kept",
    AutoscalerPastBound "autoscaler-past-bound",
    NoEligibleNode "no-eligible-node",
    EvictionHeld "eviction-held",
    LookupUnavailable "lookup-unavailable",
    AnnotationIgnored "annotation-ignored",
    RecordUpdated "record-updated",
    UnreadableObject "unreadable-object",
    LimitExceeded "limit-exceeded",
    InvalidSettings "invalid-settings",
    ReplicasBesideAutoscaler "replicas-beside-autoscaler",
    AutoscalerRangeStuck "autoscaler-range-stuck",
    BudgetBlocksDrain "budget-blocks-drain",
    DrainDowntime "drain-downtime",
    NoReadinessProbe "no-readiness-probe",
    NoPreStopDelay "no-prestop-delay",
    ServiceSelectsVersion "service-selects-version",
    ProbePastDeadline "probe-past-deadline",
    ProbePortUnknown "probe-port-unknown",
    OnlyPodStopsFirst "only-pod-stops-first",
    RecreateNeedsPatch "recreate-needs-patch",
}

/// One of the rules.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    /// The strategy of accelerator workloads.
    Gpu,
    /// The strategy of all others.
    Surge,
    /// The topology spread.
    Spread,
    /// The replica count.
    Replicas,
    /// The delay before a pod's containers are stopped.
    Shutdown,
    /// The replacement that starts before a pod is evicted.
    Drain,
}

impl Rule {
    /// Every one.
    pub const ALL: [Self; 6] = [Self::Gpu, Self::Surge, Self::Spread, Self::Replicas, Self::Shutdown, Self::Drain];

    /// As users see it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Gpu => "gpu",
            Self::Surge => "surge",
            Self::Spread => "spread",
            Self::Replicas => "replicas",
            Self::Shutdown => "shutdown",
            Self::Drain => "drain",
        }
    }
}

/// What a finding asks for. The mode decides what comes of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Demand {
    /// Only tell the author.
    Note,
    /// The same, but it predicts no stall, so once is enough.
    Advice,
    /// The rule's edit; the finding's `fix` describes it.
    Change,
    /// As `Change`, but never a reason to reject.
    GentleChange,
    /// No edit can put this right.
    Refusal,
}

/// What came of a finding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// The object is edited.
    Changed,
    /// The write is refused.
    Rejected,
    /// The author is told, and nothing else happens.
    Warned,
    /// Only `check` says it.
    Advised,
}

/// One thing that the policy has to say.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    /// What it is about.
    pub code: Code,
    pub(crate) demand: Demand,
    /// What is wrong, with the numbers.
    pub problem: String,
    /// Further clauses of that, each short enough for one warning.
    pub details: Vec<String>,
    /// What to do about it, or the edit. It may be empty.
    pub fix: String,
    /// What the edit costs, if anything.
    pub price: Option<Price>,
    /// Whether another cluster could have given another result.
    pub from_cluster: bool,
    /// It takes no warning: a change says enough of it, or an earlier write got the same.
    pub is_quiet: bool,
    /// `None` if it concerns the whole object. The verdict fills this in.
    pub rule: Option<Rule>,
    /// The verdict fills this in too.
    pub outcome: Outcome,
}

impl Finding {
    pub(crate) fn note(code: Code, problem: impl Into<String>, fix: impl Into<String>) -> Self {
        let (problem, fix, demand, outcome) = (problem.into(), fix.into(), Demand::Note, Outcome::Warned);
        Self {
            code,
            demand,
            problem,
            details: Vec::new(),
            fix,
            price: None,
            from_cluster: false,
            is_quiet: false,
            rule: None,
            outcome,
        }
    }

    pub(crate) fn tip(code: Code, problem: impl Into<String>, fix: impl Into<String>) -> Self {
        Self::note(code, problem, fix).demanding(Demand::Advice)
    }

    /// Whether it is an edit, made or not.
    pub fn is_change(&self) -> bool {
        matches!(self.demand, Demand::Change | Demand::GentleChange)
    }

    pub(crate) fn change(code: Code, problem: impl Into<String>, edit: impl Into<String>) -> Self {
        Self::note(code, problem, edit).demanding(Demand::Change)
    }

    pub(crate) fn demanding(self, demand: Demand) -> Self {
        Self { demand, ..self }
    }

    pub(crate) fn with_details(self, details: Vec<String>) -> Self {
        Self { details, ..self }
    }

    pub(crate) fn resting_on_cluster(self, from_cluster: bool) -> Self {
        Self { from_cluster, ..self }
    }

    /// The fix as something to do. An edit is worded as done, which for "set" reads the same.
    pub fn advice(&self) -> String {
        self.fix.strip_prefix("removed ").map_or_else(|| self.fix.clone(), |what| format!("remove {what}"))
    }

    /// The problem, its details and the price.
    pub fn clauses(&self) -> Vec<String> {
        std::iter::once(&self.problem)
            .chain(&self.details)
            .chain(self.price.as_ref().map(|price| &price.brief))
            .cloned()
            .collect()
    }
}

/// Makes text from a request, the settings or the cluster safe to put in a message.
///
/// A plain name is shown as it is. Anything else is quoted, with all but printable ASCII escaped. Long text is cut.
pub fn shown(text: &str) -> impl fmt::Display {
    const LONGEST: usize = 64;
    fmt::from_fn(move |f| {
        let plain = |c: char| c.is_ascii_alphanumeric() || "._-/:*%".contains(c);
        let quote = if !text.is_empty() && text.chars().take(LONGEST).all(plain) { "" } else { "\"" };
        f.write_str(quote)?;
        let mut width = 0;
        for c in text.chars() {
            if width >= LONGEST {
                f.write_str("...")?;
                break;
            }
            width += c.escape_default().len();
            c.escape_default().try_for_each(|c| f.write_char(c))?;
        }
        f.write_str(quote)
    })
}

/// `count` and `noun`, in the plural unless the count is one.
pub fn counted<N: fmt::Display + PartialEq + From<u8>>(count: N, noun: &str) -> String {
    format!("{count} {noun}{}", if count == N::from(1) { "" } else { "s" })
}

/// Whether `c` is a control code, or a mark that reorders text.
pub fn is_active(c: char) -> bool {
    c.is_control() || matches!(c, '\u{200e}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// `text` on one line, with control codes and marks that reorder text written as escapes.
pub fn plain(text: &str) -> String {
    let mut plain = String::with_capacity(text.len());
    for c in text.chars() {
        if is_active(c) { plain.extend(c.escape_default()) } else { plain.push(c) }
    }
    plain
}

/// What an edit costs, in two lengths.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Price {
    /// The words that follow the edit and its reason on one line.
    pub brief: String,
    /// The same as a sentence that can stand alone.
    pub sentence: String,
}
