//! What a Deployment asks for.

mod accelerators;
mod limit_ranger;
mod limits;
mod plugins;
mod pod_info;
pub mod requests;
mod sidecar;
pub mod strangers;
pub mod strategy;
mod webhooks;

pub use accelerators::{DRA_DEVICE, accelerator};
pub use limits::{MOST_SPREADS, exceeded_limit};
pub use pod_info::{Addition, PodInfo, Refusal};
pub use webhooks::Difference;

use crate::{
    api::{Deployment, DeploymentStatus, FieldManager, LabelSelector, Metadata, PodSpec, TemplateMetadata, controller},
    json::{self, Unreadable, value_at},
    predicates::ports,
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

/// What a Deployment's status says of its pods.
#[derive(Clone, Copy, Default)]
pub struct Running {
    pub pods: i64,
    /// `None` where there is no status.
    pub unavailable: Option<i64>,
    pub ready: i64,
    /// Those that are sure to be of its present template.
    pub ready_of_old: i64,
    /// No pod is of an earlier template.
    pub is_settled: bool,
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

    pub fn field_managers(&self) -> Vec<FieldManager<'a>> {
        self.metadata.managed_fields.and_then(|raw| serde_json::from_str(raw.get()).ok()).unwrap_or_default()
    }

    /// Those that name the field at `keys` in a server-side apply.
    pub fn appliers(&self, keys: &[&str]) -> Vec<FieldManager<'a>> {
        let mut managers = self.field_managers();
        managers.retain(|it| it.operation == "Apply" && it.fields.is_some_and(|it| value_at(it.get(), keys).is_some()));
        managers
    }

    /// Whether a server-side apply names `rollingUpdate` alone. Only the policy could get that past a stored `Recreate`.
    pub fn applies_no_strategy_type(&self) -> bool {
        let is_applied = |key| !self.appliers(&["f:spec", "f:strategy", key]).is_empty();
        is_applied("f:rollingUpdate") && !is_applied("f:type")
    }

    /// Whether an operator or the like controls it.
    pub fn is_owned(&self) -> bool {
        controller(&self.metadata.owners).is_some()
    }

    pub fn has_status(&self) -> bool {
        self.status.replicas.is_some() || self.status.observed_generation.is_some()
    }

    /// `is_stored` says that it exists, so that no status means that all is well. Otherwise that means no pods.
    pub fn running(&self, is_stored: bool) -> Running {
        let status = &self.status;
        let pods = status.replicas.unwrap_or(if is_stored && !self.has_status() { self.replicas } else { 0 });
        let [pods, ready, updated] = [pods, status.available, status.updated].map(|count| i64::from(count.max(0)));
        let is_seen = !self.paused && status.observed_generation.is_none_or(|seen| seen >= self.metadata.generation);
        Running {
            pods,
            unavailable: self.has_status().then(|| (i64::from(self.replicas) - ready).max(0)),
            ready,
            ready_of_old: if is_seen { (ready - (pods - updated).max(0)).max(0) } else { 0 },
            is_settled: (is_stored || self.has_status()) && !self.may_run_earlier_pods(),
        }
    }

    /// Whether each new pod fits where one of `old` has gone, as their templates are the same to the scheduler.
    pub fn takes_the_place_of(&self, old: &Self) -> bool {
        self.replicas <= old.replicas
            && !old.may_run_earlier_pods()
            && self.pod.spreads.iter().all(|it| it.when_unsatisfiable != "DoNotSchedule")
            && self.fits_in_place_of(old)
    }

    /// Whether its pod is no larger than that of `old`, and is otherwise the same to the scheduler, spreads aside.
    pub fn fits_in_place_of(&self, old: &Workload) -> bool {
        const PLACING: [&str; 9] = [
            "affinity",
            "nodeName",
            "nodeSelector",
            "priorityClassName",
            "resourceClaims",
            "runtimeClassName",
            "schedulerName",
            "tolerations",
            "volumes",
        ];
        let is_same = |key: &&str| {
            let path = ["spec", "template", "spec", key];
            value_at(self.json, &path) == value_at(old.json, &path)
        };
        let is_no_larger = |name| requests::request(&self.pod, name) <= requests::request(&old.pod, name);
        requests::mentioned(&self.pod).all(is_no_larger)
            && ports::describe(&self.pod) == ports::describe(&old.pod)
            && PLACING.iter().all(is_same)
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

    pub fn is_replacing_pods(&self) -> bool {
        let unseen = self.status.observed_generation.is_some_and(|seen| seen < self.metadata.generation);
        unseen || self.status.replicas.is_some_and(|all| all > self.status.updated)
    }
}
