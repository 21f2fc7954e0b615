//! What the policy needs to know of a kind to look it up. Each kind's descriptor stands beside its view.

/// One of [`super::KINDS`].
pub type Kind = &'static Descriptor;

/// How a kind is looked up.
pub struct Descriptor {
    /// As in `cluster.lookups`.
    pub name: &'static str,
    /// Such as `apps/v1`.
    pub api_version: &'static str,
    /// As in a URL, and in RBAC.
    pub plural: &'static str,
    /// Whether its objects are in namespaces.
    pub namespaced: bool,
    /// The verbs that the policy server needs.
    pub verbs: &'static [&'static str],
    /// The one name that is ever read, which is all that RBAC has to allow.
    pub only_name: Option<&'static str>,
    /// A cluster need not serve it, and then has none.
    pub optional: bool,
    /// The fields to keep. Today's hosts keep all of `metadata` whatever these say.
    ///
    /// Masks and selectors are constants, because the policy server keeps a watch for ever for each distinct query.
    pub masks: &'static [&'static str],
    /// What keeps a list to the objects that are read.
    pub field_selector: Option<&'static str>,
}

pub const GET: &[&str] = &["get"];
pub const LIST: &[&str] = &["list", "watch"];
pub const GET_AND_LIST: &[&str] = &["get", "list", "watch"];

impl Descriptor {
    /// A cluster-scoped kind that every cluster serves.
    pub const fn new(
        api_version: &'static str,
        name: &'static str,
        plural: &'static str,
        verbs: &'static [&'static str],
        masks: &'static [&'static str],
    ) -> Self {
        Self {
            name,
            api_version,
            plural,
            namespaced: false,
            verbs,
            only_name: None,
            optional: false,
            masks,
            field_selector: None,
        }
    }

    /// Whether an object is of this kind, in a version that has the fields that are read.
    pub fn has(&self, object: &serde_json::Value) -> bool {
        let text = |key| object.get(key).and_then(serde_json::Value::as_str);
        let is_versioned =
            |it: &str| it == self.api_version || (self.group() == "autoscaling" && it.starts_with("autoscaling/"));
        text("kind") == Some(self.name) && text("apiVersion").is_none_or(is_versioned)
    }

    /// Empty for the core group.
    pub fn group(&self) -> &'static str {
        self.api_version.split_once('/').map_or("", |(group, _)| group)
    }
}

impl PartialEq for Descriptor {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl std::fmt::Debug for Descriptor {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(self.name)
    }
}
