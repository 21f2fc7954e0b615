//! Why a container runtime could not pull an image, mostly in the registry's words.

use super::look_up;

/// The meaning of the message of `ErrImagePull` or `ImagePullBackOff`, or of a `Failed` Event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum PullError {
    /// The registry has no such repository or tag.
    NotFound,
    /// The image was not built for the node's operating system and architecture.
    WrongPlatform,
    /// The name is malformed, is ambiguous without a registry, or names an image that may never be pulled.
    UnusableName,
    /// The registry wants credentials. Most registries say the same of a repository that does not exist.
    Denied,
    /// The message says only that the kubelet is backing off, as a kubelet before 1.32 does between tries.
    Unstated,
    /// Anything else, such as a rate limit, a network error or a fault in the node's own store.
    Other,
}

impl PullError {
    /// Reads the message.
    pub fn parse(message: &str) -> Self {
        if message.is_empty() || (message.starts_with("Back-off") && !message.contains(": ")) {
            return Self::Unstated;
        }
        let phrases = [
            // The node's own store has lost a layer or a snapshot.
            ("content digest", Self::Other),
            (" snapshot ", Self::Other),
            (" snapshot:", Self::Other),
            ("no match for platform", Self::WrongPlatform),
            ("no matching manifest for", Self::WrongPlatform),
            ("no image found in manifest list", Self::WrongPlatform),
            ("no image found in image index", Self::WrongPlatform),
            ("short name mode is enforcing", Self::UnusableName),
            ("did not resolve to an alias", Self::UnusableName),
            // A denial often says that the repository "does not exist or may require authorization".
            ("unauthorized", Self::Denied),
            ("denied", Self::Denied),
            ("403 forbidden", Self::Denied),
            ("authorization failed", Self::Denied),
            // The tag has resolved by then, and a registry's mirror may lack a layer for a moment.
            ("failed to copy", Self::Other),
            (": not found", Self::NotFound),
            ("manifest unknown", Self::NotFound),
            ("name unknown", Self::NotFound),
        ];
        look_up(&message.to_lowercase(), &phrases).unwrap_or(Self::Other)
    }
}
