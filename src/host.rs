//! Lookups through Kubewarden's host calls.

use std::{cell::OnceCell, collections::BTreeSet};

use kubewarden_policy_sdk::host_capabilities::kubernetes::{
    CanIRequest, GetResourceRequest, ListAllResourcesRequest, ResourceAttributes, SubjectAccessReview,
};
use rollout_guard_core::{DEPLOYMENT, Found, Kind, Lists, Settings, Unavailable, json::value_at, shown};

/// The `kubernetes` capabilities of a Kubewarden host.
pub trait Host {
    /// Runs `operation`, such as `list_resources_all`, and gives the reply or the host's error text.
    fn call(&self, operation: &str, payload: &[u8]) -> Result<Vec<u8>, String>;

    /// In seconds since 1970. With no clock, no Lease is read.
    fn now(&self) -> Option<i64> {
        None
    }
}

/// Makes each call at most once, and keeps the reply as text.
pub struct HostLists<'h> {
    host: &'h dyn Host,
    pub settings: &'h Settings,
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

    pub fn may(&self, account: &str, verb: &str, kind: Kind) -> Result<bool, &str> {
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
        Ok(value_at(self.call("can_i", serde_json::to_vec(&request))?, &["allowed"]) == Some("true"))
    }

    pub fn fetch(
        &self,
        kind: Kind,
        namespace: Option<&str>,
        name: &str,
        disable_cache: bool,
    ) -> Result<Option<&str>, &str> {
        match self.get_resource(kind, namespace, name, disable_cache) {
            Err(error) if is_absent(error) || is_not_served(kind, error) => Ok(None),
            reply => reply.map(Some),
        }
    }

    fn get_resource(&self, kind: Kind, namespace: Option<&str>, name: &str, disable_cache: bool) -> Result<&str, &str> {
        let request = GetResourceRequest {
            api_version: kind.api_version.into(),
            kind: kind.name.into(),
            name: name.into(),
            namespace: namespace.map(String::from),
            disable_cache,
            field_masks: masks(kind),
        };
        self.call("get_resource", serde_json::to_vec(&request))
    }

    pub fn explain(&self, kind: Kind, operation: &str, error: &str) -> Unavailable {
        let ungranted = |cause, fix| Unavailable { is_ungranted: true, ..Unavailable::new(cause, fix) };
        if error.contains("host capability. The violation") {
            ungranted("a host capability is not granted", format!("add kubernetes/{operation} to hostCapabilities"))
        } else if error.contains("not been granted access") {
            ungranted(
                "access is not granted",
                format!("add {} to the policy's contextAwareResources", Unavailable::KINDS),
            )
        } else if is_forbidden(error) {
            self.denied(kind, user_in(error))
        } else {
            let text = error.rsplit("evaluation failure: ").next().unwrap_or(error);
            let cause = format!("{operation} failed with {}", shown(text));
            Unavailable::new(cause, "check that the policy server can reach the API server")
        }
    }
}

fn masks(kind: Kind) -> Option<BTreeSet<String>> {
    let mut set = BTreeSet::new();
    set.extend(kind.masks.iter().map(|mask| (*mask).to_owned()));
    Some(set)
}

/// An unknown kind also gives "Cannot find", but names nothing.
fn is_absent(error: &str) -> bool {
    error.contains("Cannot find ") && error.contains(" named '") && !error.contains("Replay")
}

pub fn is_forbidden(error: &str) -> bool {
    error.contains("Forbidden")
}

/// The API server's refusal names whoever asked. The name goes into a command, so it must be a plain one.
pub fn user_in(error: &str) -> Option<&str> {
    let quoted = error.split_once("User ").filter(|_| is_forbidden(error))?.1.trim_start_matches(['\\', '"']);
    Some(quoted.split(['\\', '"']).next()?).filter(|user| is_plain(user))
}

pub fn is_plain(user: &str) -> bool {
    user.starts_with(char::is_alphanumeric)
        && user.bytes().all(|it| it.is_ascii_alphanumeric() || b"._-:@/".contains(&it))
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
        let reply = self.fetch(kind, namespace, name, kind == DEPLOYMENT);
        reply.map_err(|error| self.explain(kind, "get_resource", error))
    }

    /// The host finds a kind by discovery before it asks for an object. So any answer about the object is proof, even
    /// a refusal.
    fn serves(&self, kind: Kind) -> Found<bool> {
        if self.settings.lookups().is_empty() {
            return Ok(false);
        }
        match self.get_resource(kind, None, kind.only_name.unwrap_or_default(), false) {
            Ok(_) => Ok(true),
            Err(error) if is_not_served(kind, error) => Ok(false),
            Err(error) if is_absent(error) || (is_forbidden(error) && error.contains(kind.plural)) => Ok(true),
            Err(error) => Err(self.explain(kind, "get_resource", error)),
        }
    }

    fn now(&self) -> Option<i64> {
        self.host.now()
    }
}
