//! The keys of the settings, their defaults and their bounds.

use serde_json::Value;

use super::{
    Cluster, Controller, Drain, ExplicitStrategy, Gpu, GpuStrategy, Mode, Pool, Reach, Replicas, Settings, Shutdown,
    Spread, opt_in,
    reader::{InvalidSettings, Parsed, Place},
};
use crate::{
    api::{HOSTNAME_LABEL, KINDS, LabelSelector, Node, Quantity, Requirement, Taint},
    json::{self, Pairs, Text},
};

/// The planner models each node that a pool can add.
const MOST_POOL_NODES: i64 = 100_000;
const MOST_POOLS: usize = 256;
/// The manual has the measurements behind this count.
const MAX_NODES_FOR_PODS: i32 = 250;
const AUTOSCALERS: [&str; 4] = [
    "system:serviceaccount:kube-system:horizontal-pod-autoscaler",
    "system:kube-controller-manager",
    // GKE's HPA.
    "system:vpa-recommender",
    "system:serviceaccount:*:keda-operator",
];

impl Settings {
    /// Reads and checks settings. `{}` and `null` give the defaults.
    pub fn from_json(text: &str) -> Result<Self, InvalidSettings> {
        let value: Value = serde_json::from_str(text)
            .map_err(|error| InvalidSettings(format!("the settings are not JSON: {error}")))?;
        let keys = [
            "mode",
            "explicitStrategy",
            "allowOverrides",
            "allowDowntime",
            "exempt",
            "gpu",
            "surge",
            "spread",
            "replicas",
            "shutdown",
            "drain",
            "cluster",
            "controller",
        ];
        let root = Place::root(&value).with_keys(&keys)?;
        let modes = [("mutate", Mode::Mutate), ("validate", Mode::Validate), ("warn", Mode::Warn)];
        let mode = root.at("mode").choice_or_first(&modes)?;
        let exempt = root.at("exempt").with_keys(&["namespaces", "ownerKinds"])?;
        Ok(Self {
            mode,
            explicit_strategy: root.at("explicitStrategy").choice_or_first(&[
                ("unblock", ExplicitStrategy::Unblock),
                ("replace", ExplicitStrategy::Replace),
                ("keep", ExplicitStrategy::Keep),
            ])?,
            allow_overrides: root.at("allowOverrides").flag(true)?,
            allow_downtime: root.at("allowDowntime").flag(false)?,
            exempt_namespaces: exempt.at("namespaces").list(pattern)?,
            exempt_owner_kinds: exempt.at("ownerKinds").list(pattern)?,
            gpu: gpu(root.at("gpu"), mode)?,
            surge: reach(root.at("surge").with_keys(&["mode", "selector"])?, mode, LabelSelector::default())?,
            spread: spread(root.at("spread"), mode)?,
            replicas: replicas(root.at("replicas"), mode)?,
            shutdown: shutdown(root.at("shutdown"), mode)?,
            drain: drain(root.at("drain"), mode)?,
            cluster: cluster(root.at("cluster"))?,
            controller: controller(root.at("controller"))?,
        })
    }
}

fn reach(rule: Place, default: Mode, usual: LabelSelector<'static>) -> Parsed<Reach> {
    let modes =
        [("mutate", Some(Mode::Mutate)), ("validate", Some(Mode::Validate)), ("warn", Some(Mode::Warn)), ("off", None)];
    let mode = rule.at("mode").or(Some(default), |mode| match mode.value {
        // YAML 1.1 reads a bare `off` as false.
        Value::Bool(false) => Ok(None),
        _ => mode.choice(&modes),
    })?;
    Ok(Reach {
        enabled: mode.is_some(),
        mode: mode.unwrap_or(default),
        selector: rule.at("selector").or(usual, selector)?,
    })
}

fn gpu(place: Place, mode: Mode) -> Parsed<Gpu> {
    let gpu =
        place.with_keys(&["mode", "selector", "strategy", "extraResources", "ignoreResources", "resourceClaims"])?;
    Ok(Gpu {
        reach: reach(gpu, mode, LabelSelector::default())?,
        strategy: gpu.at("strategy").choice_or_first(GpuStrategy::NAMES)?,
        extra_resources: gpu.at("extraResources").list(pattern)?,
        ignore_resources: gpu.at("ignoreResources").list(pattern)?,
        resource_claims: gpu.at("resourceClaims").flag(true)?,
    })
}

fn spread(place: Place, mode: Mode) -> Parsed<Spread> {
    let keys =
        ["mode", "selector", "topologyKey", "maxSkew", "whenUnsatisfiable", "nodeTaintsPolicy", "perRevision", "zones"];
    let spread = place.with_keys(&keys)?;
    Ok(Spread {
        reach: reach(spread, mode, opt_in())?,
        topology_key: spread.at("topologyKey").or(HOSTNAME_LABEL.into(), label_key)?,
        max_skew: spread.at("maxSkew").or(1, |skew| skew.number(1))?,
        hard: spread.at("whenUnsatisfiable").choice_or_first(&[("DoNotSchedule", true), ("ScheduleAnyway", false)])?,
        taints_policy: spread.at("nodeTaintsPolicy").choice_or_first(&[("Honor", "Honor"), ("Ignore", "Ignore")])?,
        per_revision: spread.at("perRevision").flag(true)?,
        zones: spread.at("zones").flag(true)?,
    })
}

fn replicas(place: Place, mode: Mode) -> Parsed<Replicas> {
    let replicas =
        place.with_keys(&["mode", "selector", "nodeSelector", "maxPerNode", "onExcess", "autoscalers", "auto"])?;
    let auto = replicas.at("auto").with_keys(&["max", "preferOdd"])?;
    let users = |list: Place| list.list(|user| user.text("a user name", |name| !name.is_empty()));
    Ok(Replicas {
        reach: reach(replicas, mode, opt_in())?,
        node_selector: labels(replicas.at("nodeSelector"))?,
        max_per_node: replicas.at("maxPerNode").or(1, |most| most.number(1))?,
        clamp: replicas.at("onExcess").choice_or_first(&[("reject", false), ("clamp", true)])?,
        autoscalers: replicas.at("autoscalers").or(AUTOSCALERS.map(String::from).into(), users)?,
        auto_max: auto.at("max").or(3, |most| most.number(1))?,
        prefer_odd: auto.at("preferOdd").flag(true)?,
    })
}

fn shutdown(place: Place, mode: Mode) -> Parsed<Shutdown> {
    let shutdown = place.with_keys(&["mode", "selector", "delaySeconds", "includeOwned"])?;
    Ok(Shutdown {
        reach: reach(shutdown, mode, LabelSelector::default())?,
        delay_seconds: shutdown.at("delaySeconds").or(5, |seconds| seconds.number(1))?,
        include_owned: shutdown.at("includeOwned").flag(false)?,
        raises_named_grace: false,
    })
}

fn drain(place: Place, mode: Mode) -> Parsed<Drain> {
    let drain = place.with_keys(&["mode", "selector", "timeoutSeconds", "rebalanceAfterSeconds"])?;
    Ok(Drain {
        reach: reach(drain, mode, opt_in())?,
        timeout_seconds: drain.at("timeoutSeconds").or(300, |seconds| seconds.number(1))?,
        rebalance_after_seconds: drain.at("rebalanceAfterSeconds").or(300, |seconds| seconds.number(0))?,
    })
}

fn cluster(place: Place) -> Parsed<Cluster> {
    let keys = ["lookups", "maxNodesForPods", "onUnavailable", "role", "serviceAccount", "elastic", "autoscaledPools"];
    let cluster = place.with_keys(&keys)?;
    let kinds = KINDS.map(|kind| (kind.name, kind));
    let pools = cluster.at("autoscaledPools").list(pool)?;
    if pools.len() > MOST_POOLS || pools.iter().map(|pool| i64::from(pool.max_nodes)).sum::<i64>() > MOST_POOL_NODES {
        return Err(cluster.at("autoscaledPools").invalid(&format!(
            "at most {MOST_POOLS} pools whose maxNodes add up to at most {MOST_POOL_NODES} (for no limit, set cluster.elastic)"
        )));
    }
    let account = |place: Place| {
        place.text("a user name such as system:serviceaccount:NAMESPACE:NAME", |name| !name.trim().is_empty())
    };
    Ok(Cluster {
        lookups: cluster.at("lookups").or(KINDS.into(), |list| list.list(|kind| kind.choice(&kinds)))?,
        reject_unavailable: cluster.at("onUnavailable").choice_or_first(&[("warn", false), ("reject", true)])?,
        service_account: cluster.at("serviceAccount").or(None, |it| account(it).map(Some))?,
        role: cluster.at("role").or(None, |role| role.text("the name of a ClusterRole", is_role_name).map(Some))?,
        max_nodes_for_pods: cluster.at("maxNodesForPods").or(MAX_NODES_FOR_PODS, |most| most.number(0))?.unsigned_abs()
            as usize,
        elastic: cluster.at("elastic").flag(false)?,
        pools,
    })
}

fn controller(place: Place) -> Parsed<Controller> {
    let controller = place.with_keys(&["lease", "patience"])?;
    let is_lease = |it: &str| it.contains('/') && is_label_key(it);
    let lease = controller.at("lease").or(String::new(), |it| it.text("NAMESPACE/NAME", is_lease))?;
    Ok(Controller {
        lease: lease.split_once('/').map(|(namespace, name)| (namespace.into(), name.into())),
        patience: controller.at("patience").or(60, |seconds| seconds.number(1))?,
    })
}

fn pool(place: Place) -> Parsed<Pool> {
    let pool = place.with_keys(&["labels", "taints", "allocatable", "maxNodes"])?;
    let labels = labels(pool.at("labels"))?;
    let mut node = Node::default();
    // Later pairs win, so what the user gave overrides these assumptions.
    node.metadata.labels.0.push(("kubernetes.io/os".into(), "linux".into()));
    node.metadata.labels.0.extend(labels.0.iter().cloned());
    node.status
        .allocatable
        .0
        .extend(["cpu", "memory", "ephemeral-storage"].map(|name| (name.into(), Quantity::UNLIMITED)));
    node.status.allocatable.0.extend(pool.at("allocatable").entries(|name, amount| {
        let text = amount.value.as_str().map_or_else(|| json::text(amount.value), String::from);
        let quantity = Quantity::parse(&text).ok_or_else(|| amount.invalid("a quantity such as 8 or 32Gi"))?;
        Ok((name.to_owned().into(), quantity))
    })?);
    node.spec.taints = pool.at("taints").list(taint)?;
    Ok(Pool { labels, node, max_nodes: pool.at("maxNodes").number(0)? })
}

fn taint(place: Place) -> Parsed<Taint<'static>> {
    let taint = place.with_keys(&["key", "value", "effect"])?;
    let effects = ["NoSchedule", "PreferNoSchedule", "NoExecute"].map(|effect| (effect, effect));
    Ok(Taint {
        key: label_key(taint.at("key"))?.into(),
        value: taint.at("value").or(Text::default(), label_value)?,
        effect: taint.at("effect").choice(&effects)?.into(),
    })
}

fn selector(place: Place) -> Parsed<LabelSelector<'static>> {
    let selector = place.with_keys(&["matchLabels", "matchExpressions"])?;
    Ok(LabelSelector {
        labels: labels(selector.at("matchLabels"))?,
        expressions: selector.at("matchExpressions").list(requirement)?,
    })
}

fn requirement(place: Place) -> Parsed<Requirement<'static>> {
    let requirement = place.with_keys(&["key", "operator", "values"])?;
    let key = label_key(requirement.at("key"))?.into();
    let operator =
        requirement.at("operator").choice(&["In", "NotIn", "Exists", "DoesNotExist"].map(|name| (name, name)))?;
    let values = requirement.at("values").list(label_value)?;
    match (operator.ends_with("In"), values.is_empty()) {
        (true, true) => Err(requirement.at("values").invalid(&format!("a list of one or more values with {operator}"))),
        (false, false) => Err(requirement.at("values").invalid(&format!("empty with {operator}"))),
        _ => Ok(Requirement { key, operator: operator.into(), values: values.into() }),
    }
}

fn labels(place: Place) -> Parsed<Pairs<'static>> {
    let label = |key: &str, value: Place| match is_label_key(key) {
        true => Ok((key.to_owned().into(), label_value(value)?)),
        false => Err(value.invalid("under a valid label name, such as example.com/tier")),
    };
    place.entries(label).map(Pairs)
}

fn pattern(place: Place) -> Parsed<String> {
    place.text("a name, with * as a wildcard", |pattern| !pattern.is_empty())
}

fn label_key(place: Place) -> Parsed<String> {
    place.text("a label name such as kubernetes.io/hostname", is_label_key)
}

fn label_value(place: Place) -> Parsed<Text<'static>> {
    let allowed = "a label value: a string of up to 63 letters, digits, '-', '_' and '.'";
    place.text(allowed, |value| value.is_empty() || is_name(value)).map(Text::from)
}

fn is_role_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:".contains(c))
}

fn is_label_key(key: &str) -> bool {
    let is_dns_label = |part: &str| is_name(part) && !part.contains(|c: char| c == '_' || c.is_ascii_uppercase());
    match key.split_once('/') {
        Some((prefix, name)) => prefix.len() <= 253 && prefix.split('.').all(is_dns_label) && is_name(name),
        None => is_name(key),
    }
}

fn is_name(name: &str) -> bool {
    let end = |c: char| c.is_ascii_alphanumeric();
    name.len() <= 63
        && name.starts_with(end)
        && name.ends_with(end)
        && name.chars().all(|c| end(c) || "-_.".contains(c))
}
