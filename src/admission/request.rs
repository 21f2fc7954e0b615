//! The admission request.

use serde_json::value::RawValue;

use crate::json::{Text, value_at, view};

view! {
    struct Envelope<'a> {
        "request" request: Request<'a>,
        "settings" settings: Option<&'a RawValue>,
    }

    struct Request<'a> {
        "kind" kind: GroupKind<'a>,
        "resource" resource: GroupResource<'a>,
        "subResource" subresource: Text<'a>,
        "operation" operation: Text<'a>,
        "name" name: Text<'a>,
        "namespace" namespace: Text<'a>,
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

pub enum Target {
    Deployment,
    Scale,
    Other,
}

impl<'a> Request<'a> {
    /// Goes by `kind`, as an audit's `resource` is not the plural.
    pub fn target(&self) -> Target {
        let scales_deployment = self.resource.group == "apps" && self.resource.resource == "deployments";
        match (&*self.operation, &*self.kind.kind, &*self.subresource) {
            ("CREATE" | "UPDATE", "Deployment", "") if self.kind.group == "apps" => Target::Deployment,
            ("UPDATE", "Scale", "scale") if scales_deployment => Target::Scale,
            _ => Target::Other,
        }
    }

    pub fn object(&self) -> &'a str {
        self.new.map_or("null", RawValue::get)
    }

    /// `None` on a create.
    pub fn old_object(&self) -> Option<&'a str> {
        (self.operation == "UPDATE").then(|| self.old.map_or("null", RawValue::get))
    }

    /// Whether a write that cannot be read as a whole still shows that it must not be rejected.
    pub fn may_be_recovery(&self) -> bool {
        let replicas = |object| value_at(object, &["spec", "replicas"]).and_then(|count| count.parse::<u32>().ok());
        let lowers = |old| replicas(self.object()).is_some_and(|asked| Some(asked) < replicas(old));
        let same_spec = |old| value_at(old, &["spec"]) == value_at(self.object(), &["spec"]);
        replicas(self.object()) == Some(0)
            || value_at(self.object(), &["metadata", "deletionTimestamp"]).is_some()
            || self.old_object().is_some_and(|old| lowers(old) || same_spec(old))
    }
}
