//! What a Deployment asks for.

mod accelerators;
mod limits;
pub mod requests;
mod shape;
pub mod strategy;

pub use accelerators::{DRA_DEVICE, accelerator};
pub use limits::exceeded_limit;
pub use shape::Shape;

use crate::{
    api::{Deployment, DeploymentStatus, LabelSelector, Metadata, PodSpec, TemplateMetadata},
    json::{self, Unreadable},
};
use strategy::Written;

/// A readable Deployment, with the API server's defaults applied.
pub struct Workload<'a> {
    /// The object as it came.
    pub json: &'a str,
    pub metadata: Metadata<'a>,
    pub replicas: i32,
    pub paused: bool,
    pub selector: LabelSelector<'a>,
    pub strategy: Written,
    pub template: TemplateMetadata<'a>,
    pub pod: PodSpec<'a>,
    pub status: DeploymentStatus,
}

impl<'a> Workload<'a> {
    /// Reads `json`. An object that names no namespace is in `namespace`, or else in `default`.
    pub fn read(json: &'a str, namespace: &'a str) -> Result<Self, Unreadable> {
        let missing = |path| Unreadable::new(path, "it is missing");
        let Deployment { mut metadata, spec, status } = json::read(json)?;
        let spec = spec.ok_or_else(|| missing("spec"))?;
        let template = spec.template.ok_or_else(|| missing("spec.template"))?;
        let replicas = spec.replicas.unwrap_or(1);
        if replicas < 0 {
            return Err(Unreadable::new("spec.replicas", "expected 0 or more"));
        }
        if metadata.namespace.is_empty() {
            metadata.namespace = if namespace.is_empty() { "default" } else { namespace }.into();
        }
        Ok(Self {
            json,
            metadata,
            replicas,
            paused: spec.paused,
            selector: spec.selector,
            strategy: Written::read(&spec.strategy)?,
            template: template.metadata,
            pod: template.spec.ok_or_else(|| missing("spec.template.spec"))?,
            status,
        })
    }

    pub fn annotation(&self, name: &str) -> Option<&str> {
        self.metadata.annotations.text(name)
    }

    pub fn has_status(&self) -> bool {
        self.status.replicas.is_some() || self.status.observed_generation.is_some()
    }

    /// Whether pods of a template earlier than this one may be running.
    pub fn may_run_earlier_pods(&self) -> bool {
        self.paused || self.is_replacing_pods()
    }

    /// Whether the status shows a rollout that `kubectl rollout status` would wait for.
    pub fn is_rolling_out(&self) -> bool {
        let short = self.status.updated < self.replicas || self.status.available < self.status.updated;
        self.has_status() && (short || self.is_replacing_pods())
    }

    fn is_replacing_pods(&self) -> bool {
        let unseen = self.status.observed_generation.is_some_and(|seen| seen < self.metadata.generation);
        unseen || self.status.replicas.is_some_and(|all| all > self.status.updated)
    }
}
