//! The API server's "not found", which kubelets and admission plugins pass on inside their own messages.

/// An object that a pod refers to, and that does not exist.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct MissingObject {
    /// The plural by which the API server serves its kind: `secrets`, `configmaps` or `serviceaccounts`.
    pub resource: &'static str,
    /// The object's name.
    pub name: String,
}

impl MissingObject {
    /// Finds a phrase such as `secret "tls" not found`.
    pub(super) fn parse(message: &str) -> Option<Self> {
        ["secrets", "configmaps", "serviceaccounts"].into_iter().find_map(|resource| {
            let (_, quoted) = message.split_once(&format!("{} \"", resource.trim_end_matches('s')))?;
            let (name, rest) = quoted.split_once('"')?;
            rest.starts_with(" not found").then(|| Self { resource, name: name.into() })
        })
    }
}
