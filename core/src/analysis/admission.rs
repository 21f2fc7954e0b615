//! Whether a Deployment's own pods must be running for its next pod to be admitted.

use super::Manifest;
use crate::{
    api::{LabelSelector, NAMESPACE, Namespace, Service},
    cluster::Store,
    json::{self, Text, TextSet, view},
    predicates::{labels, pod_affinity::may_select_namespace},
};

view! {
    struct WebhookConfiguration<'a> {
        "webhooks" webhooks: Vec<Webhook<'a>>,
    }

    struct Webhook<'a> {
        "name" name: Text<'a>,
        "failurePolicy" failure_policy: Text<'a>,
        "clientConfig" client: ClientConfig<'a>,
        "rules" rules: Vec<WebhookRule<'a>>,
        "namespaceSelector" namespace_selector: LabelSelector<'a>,
        "objectSelector" object_selector: LabelSelector<'a>,
    }

    struct ClientConfig<'a> {
        "service" service: ServiceReference<'a>,
    }

    struct ServiceReference<'a> {
        "namespace" namespace: Text<'a>,
        "name" name: Text<'a>,
    }

    struct WebhookRule<'a> {
        "apiGroups" groups: TextSet<'a>,
        "resources" resources: TextSet<'a>,
        "operations" operations: TextSet<'a>,
    }
}

impl WebhookRule<'_> {
    /// Whether the rule covers the creation of a pod, or of the ReplicaSet that makes it.
    fn covers_a_rollout(&self) -> bool {
        let has = |names: &TextSet, name| names.has(name) || names.has("*") || names.has("*/*");
        let covers = |(group, resource)| has(&self.groups, group) && has(&self.resources, resource);
        has(&self.operations, "CREATE") && [("", "pods"), ("apps", "replicasets")].into_iter().any(covers)
    }
}

impl Manifest<'_> {
    /// The name of a fail-closed webhook that this Deployment's pods serve, and that must admit its next pod. Once the
    /// last such pod has stopped, no pod can be made again.
    ///
    /// `configurations` are the cluster's webhook configurations, and `services` are the Services of the Deployment's
    /// namespace, each as JSON.
    pub fn own_webhook(&self, configurations: &[&str], services: &[&str], cluster: &Store) -> Option<String> {
        let (namespace, pod_labels) = (&*self.0.metadata.namespace, &self.0.template.labels);
        let services = services.iter().filter_map(|service| json::read::<Service>(service).ok());
        let own_services: Vec<Service> = services
            .filter(|service| !service.spec.selector.is_empty() && pod_labels.include(&service.spec.selector))
            .collect();
        let is_served = |ServiceReference { namespace: place, name }: &ServiceReference| {
            *place == namespace && own_services.iter().any(|service| service.metadata.name == *name)
        };
        let stored = cluster.text(NAMESPACE, "", namespace).and_then(|text| json::read::<Namespace>(text).ok());
        let selects_namespace = |selector: &LabelSelector| match &stored {
            Some(stored) => labels::selects(selector, &stored.metadata.labels),
            None => may_select_namespace(selector, namespace),
        };
        let must_admit = |webhook: &Webhook| {
            webhook.failure_policy != "Ignore"
                && is_served(&webhook.client.service)
                && webhook.rules.iter().any(WebhookRule::covers_a_rollout)
                && selects_namespace(&webhook.namespace_selector)
                && labels::selects(&webhook.object_selector, pod_labels)
        };
        let configurations = configurations.iter().filter_map(|text| json::read::<WebhookConfiguration>(text).ok());
        configurations
            .flat_map(|configuration| configuration.webhooks)
            .find(must_admit)
            .map(|webhook| webhook.name.to_string())
    }
}
