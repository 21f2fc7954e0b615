//! The admission request.

use rollout_guard_core::{
    Eviction, Request,
    json::{Text, value_at, view},
};
use serde_json::value::RawValue;

view! {
    struct Envelope<'a> {
        "request" request: AdmissionRequest<'a>,
        "settings" settings: Option<&'a RawValue>,
    }

    struct AdmissionRequest<'a> {
        "kind" kind: GroupKind<'a>,
        "resource" resource: GroupResource<'a>,
        "subResource" subresource: Text<'a>,
        "operation" operation: Text<'a>,
        "name" name: Text<'a>,
        "namespace" namespace: Text<'a>,
        "dryRun" is_dry_run: bool,
        "userInfo" user: User<'a>,
        "options" options: Options<'a>,
        "object" new: Option<&'a RawValue>,
        "oldObject" old: Option<&'a RawValue>,
    }

    struct GroupKind<'a> {
        "group" group: Text<'a>,
        "kind" kind: Text<'a>,
    }

    struct GroupResource<'a> {
        "group" group: Text<'a>,
        "resource" resource: Text<'a>,
    }

    struct User<'a> {
        "username" name: Text<'a>,
    }

    struct Options<'a> {
        "fieldManager" field_manager: Text<'a>,
    }
}

impl AdmissionRequest<'_> {
    pub fn is_eviction(&self) -> bool {
        self.operation == "CREATE" && self.resource.resource == "pods" && self.subresource == "eviction"
    }

    /// `None` for a dry run, which an eviction can also ask for in its own `deleteOptions`.
    pub fn eviction(&self) -> Option<Eviction<'_>> {
        let stages = self.new.and_then(|eviction| value_at(eviction.get(), &["deleteOptions", "dryRun"]));
        let is_dry_run = self.is_dry_run || stages.is_some_and(|stages| stages.contains("All"));
        (!is_dry_run).then_some(Eviction { namespace: &self.namespace, name: &self.name })
    }

    /// `None` if it is about anything else. Goes by `kind`, as an audit's `resource` is not the plural.
    pub fn of_deployment(&self) -> Option<Request<'_>> {
        let scales_deployment = self.resource.group == "apps" && self.resource.resource == "deployments";
        let is_scale = match (&*self.operation, &*self.kind.kind, &*self.subresource) {
            ("CREATE" | "UPDATE", "Deployment", "") if self.kind.group == "apps" => false,
            ("UPDATE", "Scale", "scale") if scales_deployment => true,
            _ => return None,
        };
        Some(Request {
            is_scale,
            namespace: &self.namespace,
            name: &self.name,
            user: &self.user.name,
            field_manager: &self.options.field_manager,
            object: self.new.map_or("null", RawValue::get),
            old_object: (self.operation == "UPDATE").then(|| self.old.map_or("null", RawValue::get)),
        })
    }
}
