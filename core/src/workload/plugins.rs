//! What Kubernetes' own admission plugins, other than LimitRanger, do to a pod.

use super::{PodInfo, Refusal};
use crate::{
    api::{Namespace, PriorityClass, RuntimeClass, Toleration},
    json::{Cursor, Text},
};

const NODE_SELECTOR: &str = "scheduler.alpha.kubernetes.io/node-selector";
const TOLERATIONS: &str = "scheduler.alpha.kubernetes.io/defaultTolerations";

impl<'a> PodInfo<'a> {
    /// RuntimeClass admission. `None` is a class that does not exist.
    pub fn apply_runtime_class(&mut self, class: Option<RuntimeClass<'a>>) {
        let Some(class) = class else {
            self.refusal =
                Some(Refusal::NoSuchClass { kind: "RuntimeClass", name: self.spec.runtime_class.to_string() });
            return;
        };
        self.spec.overhead = class.overhead.fixed;
        self.spec.node_selector.0.extend(class.scheduling.node_selector.0);
        self.spec.tolerations.extend(class.scheduling.tolerations);
    }

    /// Priority admission. Of several default classes the lowest counts.
    pub fn apply_priority(&mut self, classes: &[PriorityClass<'a>]) {
        let name = self.spec.priority_class.clone();
        let is_it =
            |class: &&PriorityClass| if name.is_empty() { class.is_default } else { class.metadata.name == name };
        if let Some(class) = classes.iter().filter(is_it).min_by_key(|class| (class.value, &class.metadata.name)) {
            self.spec.priority_class = class.metadata.name.clone();
            (self.spec.priority, self.spec.preemption) = (class.value, class.preemption.clone());
        } else if name.starts_with("system-") {
            // Every cluster has these, whether or not a saved list does.
            self.spec.priority = 2_000_000_000;
        } else if !name.is_empty() {
            self.refusal = Some(Refusal::NoSuchClass { kind: "PriorityClass", name: name.to_string() });
        }
    }

    /// PodNodeSelector and PodTolerationRestriction, which may be off.
    pub fn apply_namespace(&mut self, namespace: &Namespace<'a>) {
        self.namespace_labels = Some(namespace.metadata.labels.clone());
        let pairs = namespace.metadata.annotations.text(NODE_SELECTOR).unwrap_or_default().split(',');
        let owned = |text: &str| Text::from(text.trim_ascii().to_owned());
        let pairs = pairs.filter_map(|pair| pair.split_once('=')).map(|(key, value)| (owned(key), owned(value)));
        self.perhaps.node_selector.0.extend(pairs);
        let listed = namespace.metadata.annotations.text(TOLERATIONS).and_then(|text| Cursor::new(text).read());
        let own = |Toleration { key, operator, value, effect }: Toleration| {
            let [key, operator, value, effect] = [key, operator, value, effect].map(|text| owned(&text));
            Toleration { key, operator, value, effect }
        };
        self.perhaps.tolerations.extend(listed.into_iter().flat_map(|all: Vec<_>| all).map(own));
    }

    /// ExtendedResourceToleration, which may be off.
    pub fn apply_extended_resource_tolerations(&mut self) {
        let toleration = |name: &str| Toleration {
            key: name.to_owned().into(),
            operator: "Exists".into(),
            effect: "NoSchedule".into(),
            value: Text::default(),
        };
        let tolerations: Vec<_> =
            self.resources().into_iter().filter(|name| name.contains('/')).map(toleration).collect();
        self.perhaps.tolerations.extend(tolerations);
    }
}
