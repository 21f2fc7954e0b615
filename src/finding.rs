//! What the rules have to say: a stable code, the problem and the fix.

use std::fmt::{self, Write};

macro_rules! codes {
    ($($variant:ident $name:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Code { $($variant,)* }

        /// Every finding code.
        pub const FINDING_CODES: &[&str] = &[$($name,)*];

        impl Code {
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
    RecreateWaits "recreate-waits",
    SurgeFirst "surge-first",
    StopFirst "stop-first",
    VolumeRecreate "volume-recreate",
    KeepServing "keep-serving",
    SurgeBlocked "surge-blocked",
    SurgeUnknown "surge-unknown",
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
    ReplicasExceeded "replicas-exceeded",
    ReplicasClamped "replicas-clamped",
    ReplicasAuto "replicas-auto",
    NoEligibleNode "no-eligible-node",
    LookupUnavailable "lookup-unavailable",
    AnnotationIgnored "annotation-ignored",
    RecordUpdated "record-updated",
    UnreadableObject "unreadable-object",
    LimitExceeded "limit-exceeded",
    InvalidSettings "invalid-settings",
}

/// What a finding asks for. The mode decides what comes of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Demand {
    /// Only tell the author.
    Note,
    /// The rule's edit; the finding's `fix` describes it.
    Change,
    /// As `Change`, but never a reason to reject.
    GentleChange,
    /// No edit can put this right.
    Refusal,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub code: Code,
    pub demand: Demand,
    pub problem: String,
    /// Further clauses of the problem, each short enough for one warning.
    pub details: Vec<String>,
    pub fix: String,
    /// Whether another cluster could have given another result.
    pub from_cluster: bool,
}

impl Finding {
    pub fn note(code: Code, problem: impl Into<String>, fix: impl Into<String>) -> Self {
        let (problem, fix) = (problem.into(), fix.into());
        Self { code, demand: Demand::Note, problem, details: Vec::new(), fix, from_cluster: false }
    }

    pub fn change(code: Code, problem: impl Into<String>, edit: impl Into<String>) -> Self {
        Self::note(code, problem, edit).demanding(Demand::Change)
    }

    pub fn demanding(self, demand: Demand) -> Self {
        Self { demand, ..self }
    }

    pub fn with_details(self, details: Vec<String>) -> Self {
        Self { details, ..self }
    }

    pub fn resting_on_cluster(self, from_cluster: bool) -> Self {
        Self { from_cluster, ..self }
    }

    /// The fix as something to do. An edit is worded as done, which for "set" reads the same.
    pub fn advice(&self) -> String {
        self.fix.strip_prefix("removed ").map_or_else(|| self.fix.clone(), |what| format!("remove {what}"))
    }

    /// The problem and its details.
    pub fn clauses(&self) -> Vec<String> {
        std::iter::once(&self.problem).chain(&self.details).cloned().collect()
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
pub fn counted(count: i64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
