//! What a rollout is explained from.

use anyhow::{Result, anyhow};
use rollout_guard_core::{Manifest, Pace};
use rollout_guard_diagnosis::{Question, Rollout};

use super::managers::Managers;
use crate::source::{connection::Connection, policy::Policy, rollouts::Source};

/// What all rollouts of one run are explained with.
#[derive(Clone, Copy)]
pub struct Context<'c> {
    pub source: &'c Source,
    pub policy: &'c Policy,
    pub connection: &'c Connection,
    /// The names of the pods that `wait` has seen be Ready and then crash. They may look healthy again.
    pub crashed_pods: &'c [String],
}

impl Context<'_> {
    /// Calls `ask` with the question about one rollout, which borrows the planner's reading of its Deployment.
    pub fn with_question<T>(&self, rollout: &Rollout, ask: impl FnOnce(Question) -> Result<T>) -> Result<T> {
        let json = serde_json::to_string(&*rollout.deployment)?;
        let manifest = &Manifest::read(&json, rollout.namespace())
            .map_err(|error| anyhow!("{}/{}: {error}", rollout.namespace(), rollout.name()))?;
        ask(Question { rollout, manifest, settings: &self.policy.settings, cluster: self.source, yielding: &[] })
    }
}

/// The one rollout for which a way out is being written.
pub struct Subject<'s> {
    pub rollout: &'s Rollout,
    pub question: Question<'s>,
    /// What its strategy comes to, in pods.
    pub pace: Pace,
    pub managers: Managers<'s>,
    pub context: Context<'s>,
}

impl<'s> Subject<'s> {
    pub fn new(question: Question<'s>, context: Context<'s>) -> Self {
        let Question { rollout, manifest, .. } = question;
        Self { rollout, question, pace: manifest.pace(), managers: Managers::of(&rollout.deployment), context }
    }
}
