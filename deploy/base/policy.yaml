apiVersion: policies.kubewarden.io/v1
kind: ClusterAdmissionPolicy
metadata:
  name: rollout-guard
  annotations:
    io.kubewarden.policy.category: Resource validation
    io.kubewarden.policy.severity: medium
spec:
  # A placeholder: `make push` prints the value to put here.
  module: registry://registry.example.com/policies/rollout-guard:v0.4.0
  policyServer: default
  mutating: true
  # An audit of a mutating policy passes whatever it would change. ../audit makes useful reports.
  backgroundAudit: false
  # Writes go on while the policy server is down. No rule here is a security boundary.
  failurePolicy: Ignore
  # The first request after a restart waits for the whole node list. The default of 2 s can mean 1 s.
  timeoutEvalSeconds: 9
  timeoutSeconds: 10
  rules:
    - apiGroups: [apps]
      apiVersions: [v1]
      resources: [deployments]
      operations: [CREATE, UPDATE]
    - apiGroups: [apps]
      apiVersions: [v1]
      resources: [deployments/scale]
      operations: [UPDATE]
  # Kubewarden drops matchLabels from a cluster-wide policy's namespace selector.
  namespaceSelector:
    matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: NotIn
        values: [kube-system, kube-public, kube-node-lease, kubewarden]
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
  settings:
    cluster:
      # Reading this role is how the policy proves its rights, with one cached call.
      role: rollout-guard
