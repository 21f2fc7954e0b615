//! Lookups through Kubewarden's host calls.

use std::{cell::OnceCell, collections::BTreeSet};

use kubewarden_policy_sdk::host_capabilities::kubernetes::{
    CanIRequest, GetResourceRequest, ListAllResourcesRequest, ResourceAttributes, SubjectAccessReview,
};
use serde::{Deserialize, Serialize};

use super::{Cluster, Kind, Listed, Unavailable, Visit};
use crate::{
    api::{Claim, Node, Pod, Quota},
    finding::shown,
    json::{for_each_item, view},
};

/// The `kubernetes` capabilities of a Kubewarden host.
pub trait Host {
    /// Runs `operation`, such as `list_resources_all`, and gives the reply or the host's error text.
    fn call(&self, operation: &str, payload: &[u8]) -> Result<Vec<u8>, String>;
}

view! {
    struct Access {
        "allowed" allowed: bool,
    }
}

/// Fetches each kind at most once, and keeps the reply as text.
pub struct HostCluster<'h> {
    host: &'h dyn Host,
    account: &'h str,
    replies: [OnceCell<Result<String, Unavailable>>; Kind::ALL.len()],
}

impl<'h> HostCluster<'h> {
    pub fn new(host: &'h dyn Host, account: &'h str) -> Self {
        Self { host, account, replies: Default::default() }
    }

    /// The Deployment as JSON, or `None` if there is none of that name.
    pub fn deployment(&self, namespace: &str, name: &str) -> Result<Option<String>, Unavailable> {
        self.get(Kind::Deployment, Some(namespace), name)
    }

    fn each<'c, T: Deserialize<'c>>(&'c self, kind: Kind, visit: Visit<T>) -> Listed {
        let reply = self.replies.get(kind as usize).ok_or_else(garbled)?.get_or_init(|| self.list(kind));
        for_each_item(reply.as_ref().map_err(Clone::clone)?, &mut |item| visit(&item)).ok_or_else(garbled)
    }

    fn list(&self, kind: Kind) -> Result<String, Unavailable> {
        self.make_sure_list_returns(kind)?;
        let request = ListAllResourcesRequest {
            api_version: kind.names().api_version.into(),
            kind: kind.name().into(),
            label_selector: None,
            field_selector: kind.field_selector().map(String::from),
            field_masks: Some(masks(kind)),
        };
        self.call("list_resources_all", &request).map_err(|error| self.explain(kind, "list_resources_all", &error))
    }

    /// A list that RBAC forbids never returns: the host retries for ever, past the policy's timeout.
    fn make_sure_list_returns(&self, kind: Kind) -> Result<(), Unavailable> {
        if self.may("list", kind)? {
            return Ok(());
        }
        if self.may("get", kind)? {
            return Err(self.forbidden(kind));
        }
        // The account may do neither, so the server may be running as someone else. A get always returns.
        let namespace = (kind != Kind::Node).then_some("default");
        self.get(kind, namespace, "rollout-guard-access-probe").map(drop)
    }

    fn may(&self, verb: &str, kind: Kind) -> Result<bool, Unavailable> {
        let mut groups = vec!["system:authenticated".to_owned()];
        if let Some((namespace, _)) =
            self.account.strip_prefix("system:serviceaccount:").and_then(|id| id.split_once(':'))
        {
            groups.extend(["system:serviceaccounts".into(), format!("system:serviceaccounts:{namespace}")]);
        }
        let resource_attributes = ResourceAttributes {
            group: Some(kind.names().group.into()),
            resource: kind.names().plural.into(),
            verb: verb.into(),
            ..Default::default()
        };
        let review = SubjectAccessReview { groups: Some(groups), resource_attributes, user: self.account.into() };
        let request = CanIRequest { subject_access_review: review, disable_cache: false };
        let reply = self.call("can_i", &request).map_err(|error| self.explain(kind, "can_i", &error))?;
        serde_json::from_str(&reply).map(|access: Access| access.allowed).map_err(|_| garbled())
    }

    fn get(&self, kind: Kind, namespace: Option<&str>, name: &str) -> Result<Option<String>, Unavailable> {
        let request = GetResourceRequest {
            api_version: kind.names().api_version.into(),
            kind: kind.name().into(),
            name: name.into(),
            namespace: namespace.map(String::from),
            // The cache is stale for 5 s, and holds one lock for the whole server while it fetches.
            disable_cache: true,
            field_masks: Some(masks(kind)),
        };
        match self.call("get_resource", &request) {
            Ok(object) => Ok(Some(object)),
            // An unknown kind also gives "Cannot find", but names nothing.
            Err(error) if error.contains("Cannot find ") && error.contains(" named '") && !error.contains("Replay") => {
                Ok(None)
            }
            Err(error) => Err(self.explain(kind, "get_resource", &error)),
        }
    }

    fn call(&self, operation: &str, request: &impl Serialize) -> Result<String, String> {
        let payload = serde_json::to_vec(request).map_err(|error| error.to_string())?;
        String::from_utf8(self.host.call(operation, &payload)?).map_err(|_| "the reply is not UTF-8".into())
    }

    fn forbidden(&self, kind: Kind) -> Unavailable {
        let verbs = if kind == Kind::Deployment { "get" } else { "get, list, watch" };
        Unavailable {
            cause: format!("RBAC denies {}", shown(self.account)),
            fix: format!("grant the policy server {verbs} on {}", kind.names().plural),
        }
    }

    fn explain(&self, kind: Kind, operation: &str, error: &str) -> Unavailable {
        let names = kind.names();
        let (cause, fix) = if error.contains("host capability. The violation") {
            ("a host capability is not granted".into(), format!("add kubernetes/{operation} to hostCapabilities"))
        } else if error.contains("not been granted access") {
            let grant = format!("{}/{}", names.api_version, names.kind);
            ("the kind is not granted".into(), format!("add {grant} to the policy's contextAwareResources"))
        } else if error.contains("Forbidden") && operation == "can_i" {
            ("RBAC denies the access check".into(), "grant the policy server create on subjectaccessreviews".into())
        } else if error.contains("Forbidden") {
            return self.forbidden(kind);
        } else {
            let text = error.rsplit("evaluation failure: ").next().unwrap_or(error);
            let fix = format!("check that the policy server can reach the API server and read {}", names.plural);
            (format!("{operation} failed with {}", shown(text)), fix)
        };
        Unavailable { cause, fix }
    }
}

fn masks(kind: Kind) -> BTreeSet<String> {
    let mut masks = BTreeSet::new();
    masks.extend(kind.field_masks().iter().map(|mask| (*mask).to_owned()));
    masks
}

fn garbled() -> Unavailable {
    Unavailable { cause: "the host's reply is unreadable".into(), fix: "check the policy server's log".into() }
}

impl Cluster for HostCluster<'_> {
    fn nodes<'c>(&'c self, visit: Visit<Node<'c>>) -> Listed {
        self.each(Kind::Node, visit)
    }

    fn pods<'c>(&'c self, visit: Visit<Pod<'c>>) -> Listed {
        self.each(Kind::Pod, visit)
    }

    fn claims<'c>(&'c self, visit: Visit<Claim<'c>>) -> Listed {
        self.each(Kind::Claim, visit)
    }

    fn quotas<'c>(&'c self, visit: Visit<Quota<'c>>) -> Listed {
        self.each(Kind::Quota, visit)
    }
}
