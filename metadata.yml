rules:
  - apiGroups: [apps]
    apiVersions: [v1]
    resources: [deployments]
    operations: [CREATE, UPDATE]
  # In a rule of its own: the audit scanner skips a whole policy that has a subresource in a CREATE rule.
  - apiGroups: [apps]
    apiVersions: [v1]
    resources: [deployments/scale]
    operations: [UPDATE]
mutating: true
backgroundAudit: true
executionMode: kubewarden-wapc
# Every kind that cluster.lookups can name, and those of cluster.role and controller.lease.
contextAwareResources:
  - {apiVersion: v1, kind: Node}
  - {apiVersion: apps/v1, kind: Deployment}
  - {apiVersion: v1, kind: Pod}
  - {apiVersion: v1, kind: PersistentVolumeClaim}
  - {apiVersion: v1, kind: ResourceQuota}
  - {apiVersion: v1, kind: LimitRange}
  - {apiVersion: node.k8s.io/v1, kind: RuntimeClass}
  - {apiVersion: v1, kind: Namespace}
  - {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass}
  - {apiVersion: v1, kind: PersistentVolume}
  - {apiVersion: storage.k8s.io/v1, kind: CSINode}
  - {apiVersion: karpenter.sh/v1, kind: NodePool}
  - {apiVersion: v1, kind: ConfigMap}
  - {apiVersion: resource.k8s.io/v1, kind: ResourceClaimTemplate}
  - {apiVersion: resource.k8s.io/v1, kind: ResourceClaim}
  - {apiVersion: resource.k8s.io/v1, kind: ResourceSlice}
  - {apiVersion: resource.k8s.io/v1, kind: DeviceClass}
  - {apiVersion: resource.k8s.io/v1, kind: DeviceTaintRule}
  - {apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler}
  - {apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy}
  - {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole}
  - {apiVersion: coordination.k8s.io/v1, kind: Lease}
hostCapabilities:
  - kubernetes/can_i
  - kubernetes/get_resource
  - kubernetes/list_resources_all
# The first release with field masks.
minimumKubewardenVersion: 1.33.0
annotations:
  io.artifacthub.displayName: Rollout Guard
  io.artifacthub.resources: Deployment
  io.artifacthub.keywords: deployment, rollout, gpu, availability, topology spread, capacity
  io.kubewarden.policy.title: rollout-guard
  io.kubewarden.policy.version: 0.4.0
  io.kubewarden.policy.description: Makes Deployment rollouts finish and keep their capacity
  io.kubewarden.policy.license: Apache-2.0
  # `make dist` adds the author, url, source and ociUrl annotations, from the repository that makes the release.
  io.kubewarden.policy.category: Resource validation
  io.kubewarden.policy.severity: medium
