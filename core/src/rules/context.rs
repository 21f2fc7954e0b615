//! What every rule sees, and what it gives back.

use super::scope::Scope;
use crate::{
    facts::Facts,
    finding::{Finding, Rule},
    history::History,
};

#[derive(Clone, Copy)]
pub struct Context<'c, 'a> {
    pub facts: &'c Facts<'a>,
    pub scope: &'c Scope,
    /// `None` on a create.
    pub history: Option<&'c History<'c>>,
    /// What makes the pod an accelerator workload.
    pub accelerator: Option<&'c str>,
    pub from_autoscaler: bool,
}

impl Context<'_, '_> {
    /// The one rule that decides this workload's strategy.
    pub fn strategy_rule(&self) -> Rule {
        if self.accelerator.is_some() { Rule::Gpu } else { Rule::Surge }
    }
}

pub struct Decision<V, M> {
    /// What the field should hold.
    pub value: V,
    /// What the record should say of it.
    pub memory: M,
    pub findings: Vec<Finding>,
}
