//! Unless a comment says otherwise, the messages are those of Kubernetes 1.34 and containerd 1.6, with shorter names.

use super::{
    api_server::Refusal,
    kubelet::{Kill, Rejection, SetupError, Waiting},
    missing::MissingObject,
    registry::PullError,
    scheduler::{Reason, Verdict},
};

fn missing(resource: &'static str, name: &str) -> MissingObject {
    MissingObject { resource, name: name.into() }
}

#[test]
fn the_scheduler_gives_a_reason_for_each_group_of_nodes() {
    let verdict = Verdict::parse(
        "0/50 nodes are available: 2 Insufficient cpu, 2 node(s) had untolerated taint(s), 2 node(s) were unschedulable, \
         44 node(s) didn't match Pod's node affinity/selector. no new claims to deallocate, preemption: 0/50 nodes are \
         available: 2 No preemption victims found for incoming pod, 48 Preemption is not helpful for scheduling.",
    );
    let cpu = Reason::Insufficient("cpu".into());
    assert_eq!(verdict.reasons, [cpu, Reason::Taint, Reason::Cordoned, Reason::NodeAffinity]);
    assert!(verdict.text.ends_with("affinity/selector."), "{}", verdict.text);
    assert!(verdict.may_be_held_by_old_pod() && verdict.lacks_shared_resource());
    assert!(!verdict.closes_every_node() && !verdict.lacks_device());
}

#[test]
fn each_of_the_schedulers_reasons_says_whether_an_old_pod_could_be_in_the_way() {
    for (words, reason, may_be_held) in [
        ("1 Insufficient nvidia.com/gpu", Reason::Insufficient("nvidia.com/gpu".into()), true),
        ("1 Too many pods", Reason::TooManyPods, true),
        ("1 node(s) didn't have free ports for the requested pod ports", Reason::HostPorts, true),
        ("1 node(s) didn't match pod anti-affinity rules", Reason::AntiAffinity, true),
        ("1 node(s) didn't satisfy existing pods anti-affinity rules", Reason::ExistingPodsAntiAffinity, true),
        ("1 node(s) didn't match pod topology spread constraints", Reason::TopologySpread, true),
        ("1 cannot allocate all claims", Reason::DeviceClaims, true),
        ("1 node(s) didn't match pod affinity rules", Reason::Other, false),
        ("persistentvolumeclaim \"data\" not found", Reason::NotFound, false),
        ("pod has unbound immediate PersistentVolumeClaims. not found", Reason::UnboundClaim, false),
        (
            "waiting for ephemeral volume controller to create the persistentvolumeclaim \"a\"",
            Reason::UnboundClaim,
            false,
        ),
    ] {
        let verdict = Verdict::parse(&format!("0/1 nodes are available: {words}."));
        assert_eq!((verdict.may_be_held_by_old_pod(), verdict.reasons), (may_be_held, vec![reason]), "{words}");
    }
}

#[test]
fn a_denial_or_a_fault_of_the_node_is_not_taken_for_a_missing_image() {
    let pull =
        |rest: &str| format!("rpc error: code = NotFound desc = failed to pull and unpack image \"r/app:2\": {rest}");
    let not_found = pull("failed to resolve reference \"r/app:2\": r/app:2: not found");
    let resolve = |rest: &str| {
        format!("failed to pull and unpack image \"r/app:2\": failed to resolve reference \"r/app:2\": {rest}")
    };
    for (message, error) in [
        (format!("Back-off pulling image \"r/app:2\": ErrImagePull: {not_found}"), PullError::NotFound),
        (not_found, PullError::NotFound),
        (pull("no match for platform in manifest: not found"), PullError::WrongPlatform),
        (resolve("pulling from host r failed with status code [manifests 2]: 401 Unauthorized"), PullError::Denied),
        // The rest are as other registries, runtimes and older kubelets are known to put it.
        ("Back-off pulling image \"r/app:2\"".into(), PullError::Unstated),
        (
            pull(
                "failed to copy: httpReadSeeker: failed open: content at https://r/v2/app/blobs/sha256:0 not found: not found",
            ),
            PullError::Other,
        ),
        (
            pull("failed to prepare extraction snapshot \"x\": parent snapshot sha256:0 does not exist: not found"),
            PullError::Other,
        ),
        (pull("failed to create snapshot: missing parent \"k8s.io/2/sha256:0\" bucket: not found"), PullError::Other),
        (
            resolve(
                "pull access denied, repository does not exist or may require authorization: server message: insufficient_scope: authorization failed",
            ),
            PullError::Denied,
        ),
        (pull("content digest sha256:0: not found"), PullError::Other),
        (pull("429 Too Many Requests"), PullError::Other),
        ("short name mode is enforcing, but image name nginx returns ambiguous list".into(), PullError::UnusableName),
    ] {
        assert_eq!(PullError::parse(&message), error, "{message}");
    }
}

#[test]
fn a_kubelet_says_what_a_container_lacks() {
    for (message, error) in [
        ("secret \"key\" not found", SetupError::Missing(missing("secrets", "key"))),
        (
            "MountVolume.SetUp failed for volume \"data\" : configmap \"absent\" not found",
            SetupError::Missing(missing("configmaps", "absent")),
        ),
        (
            "failed to create containerd task: failed to create shim task: OCI runtime create failed: runc create failed: \
             unable to start container process: exec: \"/bin/nope\": stat /bin/nope: no such file or directory: unknown",
            SetupError::BadCommand,
        ),
        ("couldn't find key password in Secret shop/key", SetupError::MissingKey),
        ("Multi-Attach error for volume \"data\" Volume is already used by pod(s) app-1", SetupError::MultiAttach),
        ("failed to sync secret cache: timed out waiting for the condition", SetupError::Other),
    ] {
        assert_eq!(SetupError::parse(message), error, "{message}");
    }
    let reasons = ["ContainerCreating", "PodInitializing", "ImageInspectError", "PreStartHookError"];
    assert_eq!(
        reasons.map(Waiting::parse),
        [Waiting::NoError, Waiting::NoError, Waiting::PullFailed, Waiting::CreateFailed]
    );
}

#[test]
fn a_kubelet_says_why_it_kills_a_container_or_rejects_a_pod() {
    for (message, kill) in [
        ("Container app failed liveness probe, will be restarted", Some(Kill::LivenessProbe)),
        ("Startup probe failed: dial tcp 10.201.2.14:1: connect: connection refused", Some(Kill::StartupProbe)),
        ("PostStartHook failed", Some(Kill::PostStartHook)),
        ("Readiness probe failed: the liveness probe has not passed", None),
        ("Stopping container app", None),
    ] {
        assert_eq!(Kill::parse(message), kill, "{message}");
    }
    for (reason, message, rejection) in [
        (
            "SysctlForbidden",
            "Pod was rejected: forbidden sysctl: \"net.core.somaxconn\" not allowlisted",
            Some(Rejection::Spec),
        ),
        ("OutOfcpu", "Pod was rejected: Node didn't have enough resource: cpu", Some(Rejection::Room)),
        ("Evicted", "Pod was rejected: The node had condition: [DiskPressure]. ", Some(Rejection::Room)),
        ("Evicted", "The node was low on resource: memory. ", None),
    ] {
        assert_eq!(Rejection::parse(reason, message), rejection, "{message}");
    }
}

#[test]
fn the_api_server_says_why_it_refuses_a_pod() {
    for (words, refusal) in [
        ("exceeded quota: team, requested: pods=1, used: pods=3, limited: pods=3", Refusal::QuotaExceeded),
        ("exceeded quota: team, requested: count/replicasets.apps=1", Refusal::TooManyReplicaSets),
        ("no PriorityClass with name absent was found", Refusal::NoPriorityClass),
        ("violates PodSecurity \"baseline:latest\": non-default capabilities", Refusal::InvalidSpec),
        (
            "error looking up service account shop/web: serviceaccount \"web\" not found",
            Refusal::Missing(missing("serviceaccounts", "web")),
        ),
    ] {
        assert_eq!(Refusal::parse(&format!("pods \"app-1\" is forbidden: {words}")), refusal, "{words}");
    }
    assert_eq!(Refusal::parse("admission webhook \"a.example.com\" denied the request: no"), Refusal::Denied);
}
