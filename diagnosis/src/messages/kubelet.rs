//! Why a kubelet, or the attach-detach controller on its behalf, does not run a pod or a container.

use super::{look_up, missing::MissingObject};

/// The meaning of the message in a container's status, or of a warning Event about a pod's volumes or sandbox.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SetupError {
    /// A Secret, ConfigMap or ServiceAccount does not exist.
    Missing(MissingObject),
    /// A Secret or ConfigMap lacks a key.
    MissingKey,
    /// The container would run as root, which its security context forbids.
    RunsAsRoot,
    /// The container's command is not in the image, or cannot be executed.
    BadCommand,
    /// The volume is attached to another node.
    MultiAttach,
    /// Something else was not found, such as a CSI driver.
    NotFound,
    /// Anything else.
    Other,
}

impl SetupError {
    /// Reads the message.
    pub fn parse(message: &str) -> Self {
        let phrases = [
            ("runAsNonRoot", Self::RunsAsRoot),
            ("couldn't find key", Self::MissingKey),
            ("references non-existent", Self::MissingKey),
            ("unable to start container process: exec:", Self::BadCommand),
            ("error during container init: exec:", Self::BadCommand),
            ("starting container process caused: exec:", Self::BadCommand),
            ("executable file", Self::BadCommand),
            ("no command specified", Self::BadCommand),
            ("Multi-Attach", Self::MultiAttach),
        ];
        let known = MissingObject::parse(message).map(Self::Missing).or_else(|| look_up(message, &phrases));
        known.unwrap_or(if message.ends_with("not found") { Self::NotFound } else { Self::Other })
    }
}

/// The meaning of the reason for which a container waits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Waiting {
    /// The image could not be pulled or inspected. The message says why.
    PullFailed,
    /// The kubelet does not even try to pull the image.
    UnusableImageName,
    /// The container could not be created.
    CreateFailed,
    /// The runtime could not start the container.
    RunFailed,
    /// The container was killed, as its `postStart` hook failed.
    PostStartHookFailed,
    /// The container has ended, and the kubelet waits before it starts it again.
    CrashLoopBackOff,
    /// The container is being set up, or does not wait at all.
    NoError,
}

impl Waiting {
    /// Reads the reason. An error that is not known by name counts as one of creating the container.
    pub fn parse(reason: &str) -> Self {
        match reason {
            "ErrImagePull"
            | "ImagePullBackOff"
            | "ImageInspectError"
            | "RegistryUnavailable"
            | "SignatureValidationFailed" => Self::PullFailed,
            "InvalidImageName" | "ErrImageNeverPull" => Self::UnusableImageName,
            "RunContainerError" => Self::RunFailed,
            "PostStartHookError" => Self::PostStartHookFailed,
            "CrashLoopBackOff" => Self::CrashLoopBackOff,
            _ if reason.starts_with("Err") || reason.ends_with("Error") => Self::CreateFailed,
            _ => Self::NoError,
        }
    }
}

/// A check of the pod's own whose failure makes the kubelet kill a container.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kill {
    /// The liveness probe.
    LivenessProbe,
    /// The startup probe.
    StartupProbe,
    /// The `postStart` hook.
    PostStartHook,
}

impl Kill {
    /// Reads the message of a `Killing`, `Unhealthy` or `FailedPostStartHook` Event. `None` for an ordinary stop, and
    /// for a readiness probe.
    pub fn parse(message: &str) -> Option<Self> {
        // A probe's own output follows the colon, and may say anything.
        let (own_words, _) = message.split_once(':').unwrap_or((message, ""));
        let phrases = [
            ("liveness probe", Self::LivenessProbe),
            ("startup probe", Self::StartupProbe),
            ("poststarthook", Self::PostStartHook),
        ];
        look_up(&own_words.to_lowercase(), &phrases)
    }

    /// The check's name in a sentence.
    pub fn name(self) -> &'static str {
        match self {
            Self::LivenessProbe => "liveness probe",
            Self::StartupProbe => "startup probe",
            Self::PostStartHook => "postStart hook",
        }
    }
}

/// Why a kubelet refused a pod that the scheduler had bound to its node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rejection {
    /// The node does not allow or support something in the pod's spec.
    Spec,
    /// The node lacks something that other pods may hold, or the reason is not known by name.
    Room,
}

impl Rejection {
    /// Reads a Failed pod's `status.reason` and `status.message`. `None` if the pod had been admitted.
    pub fn parse(reason: &str, message: &str) -> Option<Self> {
        let is_rejected =
            message.starts_with("Pod was rejected") || reason.starts_with("OutOf") || reason.ends_with("Error");
        let is_for_the_spec = matches!(reason, "SysctlForbidden" | "AppArmor" | "InitContainerRestartPolicyForbidden")
            || reason.ends_with("NotSupported")
            || reason.ends_with("Unsupported");
        is_rejected.then_some(if is_for_the_spec { Self::Spec } else { Self::Room })
    }
}
