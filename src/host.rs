//! Lookups through Kubewarden's host calls.

use std::{cell::OnceCell, collections::BTreeSet};

use kubewarden_policy_sdk::host_capabilities::kubernetes::{
    CanIRequest, GetResourceRequest, ListAllResourcesRequest, ResourceAttributes, SubjectAccessReview,
};
use rollout_guard_core::{
    CLUSTER_ROLE, ClusterRole, DEPLOYMENT, Found, Kind, Lists, Settings, Unavailable, json::value_at, shown,
};

/// The `kubernetes` capabilities of a Kubewarden host.
pub trait Host {
    /// Runs `operation`, such as `list_resources_all`, and gives the reply or the host's error text.
    fn call(&self, operation: &str, payload: &[u8]) -> Result<Vec<u8>, String>;
}

const PROBE: &str = "rollout-guard-access-probe";

/// Makes each call at most once, and keeps the reply as text.
pub struct HostLists<'h> {
    host: &'h dyn Host,
    settings: &'h Settings,
    first: OnceCell<Box<Exchange>>,
}

/// A chain, as it must grow while earlier replies are borrowed.
struct Exchange {
    payload: Vec<u8>,
    reply: Result<String, String>,
    next: OnceCell<Box<Exchange>>,
}

impl<'h> HostLists<'h> {
    pub fn new(host: &'h dyn Host, settings: &'h Settings) -> Self {
        Self { host, settings, first: OnceCell::new() }
    }

    fn call(&self, operation: &str, payload: serde_json::Result<Vec<u8>>) -> Result<&str, &str> {
        let payload = payload.unwrap_or_default();
        let mut link = &self.first;
        while let Some(other) = link.get().filter(|exchange| exchange.payload != payload) {
            link = &other.next;
        }
        let exchange = link.get_or_init(|| {
            let reply = self.host.call(operation, &payload);
            let reply = reply.and_then(|bytes| String::from_utf8(bytes).map_err(|_| "the reply is not UTF-8".into()));
            Box::new(Exchange { payload, reply, next: OnceCell::new() })
        });
        exchange.reply.as_deref().map_err(String::as_str)
    }

    /// A list that RBAC forbids never returns: the host retries for ever, past the policy's timeout. One that it may
    /// not watch goes stale with no sign.
    fn make_sure_list_works(&self, kind: Kind) -> Found<()> {
        let Some(name) = self.settings.role() else { return self.ask_about_account(kind) };
        // The server reads this as itself, and only the role itself allows that. So an answer proves the binding.
        let unbound = || Unavailable {
            cause: format!("the policy server cannot read ClusterRole {}", shown(name)),
            fix: "create it, and bind it to the server's own service account".into(),
        };
        let role = match self.fetch(CLUSTER_ROLE, None, name, false) {
            Err(error) if error.contains("Forbidden") => None,
            reply => reply.map_err(|error| self.explain(CLUSTER_ROLE, "get_resource", error))?,
        };
        let role: ClusterRole = serde_json::from_str(role.ok_or_else(unbound)?).map_err(|_| Unavailable::garbled())?;
        match ["list", "watch"].iter().find(|verb| !role.allows(verb, kind)) {
            None => Ok(()),
            Some(verb) => {
                let cause = format!("ClusterRole {} lacks {verb}", shown(name));
                Err(Unavailable { cause, ..self.forbidden(kind) })
            }
        }
    }

    /// Without a role, all that can be asked is what `cluster.serviceAccount` may do.
    fn ask_about_account(&self, kind: Kind) -> Found<()> {
        if self.may("list", kind)? {
            return self.may("watch", kind)?.then_some(()).ok_or_else(|| self.forbidden(kind));
        }
        if self.may("get", kind)? {
            return Err(self.forbidden(kind));
        }
        // The account may do neither, so the server may be running as someone else. A get always returns.
        self.get(kind, kind.namespaced.then_some("default"), PROBE).map(drop)
    }

    fn may(&self, verb: &str, kind: Kind) -> Found<bool> {
        let account = self.settings.service_account();
        let mut groups = vec!["system:authenticated".to_owned()];
        if let Some((namespace, _)) = account.strip_prefix("system:serviceaccount:").and_then(|id| id.split_once(':')) {
            groups.extend(["system:serviceaccounts".into(), format!("system:serviceaccounts:{namespace}")]);
        }
        let resource_attributes = ResourceAttributes {
            group: Some(kind.group().into()),
            name: kind.only_name.map(String::from),
            resource: kind.plural.into(),
            verb: verb.into(),
            ..Default::default()
        };
        let review = SubjectAccessReview { groups: Some(groups), resource_attributes, user: account.into() };
        let request = CanIRequest { subject_access_review: review, disable_cache: false };
        let reply =
            self.call("can_i", serde_json::to_vec(&request)).map_err(|error| self.explain(kind, "can_i", error))?;
        Ok(value_at(reply, &["allowed"]) == Some("true"))
    }

    fn fetch(
        &self,
        kind: Kind,
        namespace: Option<&str>,
        name: &str,
        disable_cache: bool,
    ) -> Result<Option<&str>, &str> {
        let request = GetResourceRequest {
            api_version: kind.api_version.into(),
            kind: kind.name.into(),
            name: name.into(),
            namespace: namespace.map(String::from),
            disable_cache,
            field_masks: masks(kind),
        };
        // An unknown kind also gives "Cannot find", but names nothing.
        let is_absent =
            |error: &str| error.contains("Cannot find ") && error.contains(" named '") && !error.contains("Replay");
        match self.call("get_resource", serde_json::to_vec(&request)) {
            Err(error) if is_absent(error) || is_not_served(kind, error) => Ok(None),
            reply => reply.map(Some),
        }
    }

    fn forbidden(&self, kind: Kind) -> Unavailable {
        let cause = match self.settings.role() {
            Some(_) => "RBAC denies the policy server".into(),
            None => format!("RBAC denies {}", shown(self.settings.service_account())),
        };
        Unavailable { cause, fix: format!("grant the policy server {} on {}", kind.verbs.join(", "), kind.plural) }
    }

    fn explain(&self, kind: Kind, operation: &str, error: &str) -> Unavailable {
        let (cause, fix) = if error.contains("host capability. The violation") {
            ("a host capability is not granted".into(), format!("add kubernetes/{operation} to hostCapabilities"))
        } else if error.contains("not been granted access") {
            let grant = format!("{}/{}", kind.api_version, kind.name);
            ("the kind is not granted".into(), format!("add {grant} to the policy's contextAwareResources"))
        } else if error.contains("Forbidden") && operation == "can_i" {
            ("RBAC denies the access check".into(), "grant the policy server create on subjectaccessreviews".into())
        } else if error.contains("Forbidden") {
            return self.forbidden(kind);
        } else {
            let text = error.rsplit("evaluation failure: ").next().unwrap_or(error);
            (
                format!("{operation} failed with {}", shown(text)),
                "check that the policy server can reach the API server".into(),
            )
        };
        Unavailable { cause, fix }
    }
}

fn masks(kind: Kind) -> Option<BTreeSet<String>> {
    let mut set = BTreeSet::new();
    set.extend(kind.masks.iter().map(|mask| (*mask).to_owned()));
    Some(set)
}

/// The API server knows the group but not the kind, or neither.
fn is_not_served(kind: Kind, error: &str) -> bool {
    kind.optional
        && (error.contains("Cannot find resource ")
            || (error.contains("error finding resource ") && error.contains("404")))
}

impl Lists for HostLists<'_> {
    fn list(&self, kind: Kind) -> Found<&str> {
        self.make_sure_list_works(kind)?;
        let (field_selector, field_masks) = (kind.field_selector.map(String::from), masks(kind));
        let (api_version, name) = (kind.api_version.into(), kind.name.into());
        let request =
            ListAllResourcesRequest { api_version, kind: name, label_selector: None, field_selector, field_masks };
        match self.call("list_resources_all", serde_json::to_vec(&request)) {
            Err(error) if is_not_served(kind, error) => Ok(r#"{"items":[]}"#),
            reply => reply.map_err(|error| self.explain(kind, "list_resources_all", error)),
        }
    }

    /// The host's cache is stale for 5 s, which only a Deployment changes too often for.
    fn get(&self, kind: Kind, namespace: Option<&str>, name: &str) -> Found<Option<&str>> {
        let reply = self.fetch(kind, namespace, name, kind == DEPLOYMENT || name == PROBE);
        reply.map_err(|error| self.explain(kind, "get_resource", error))
    }
}
