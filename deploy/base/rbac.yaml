# What the lookups need. Kubewarden's own role has only some of it.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: rollout-guard
rules:
  # Only an account that is bound to this role can read it, which is how the policy proves its rights.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: [rollout-guard]
    verbs: [get]
  - apiGroups: [""]
    resources: [nodes, pods, persistentvolumeclaims, resourcequotas, namespaces]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [limitranges]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [persistentvolumes]
    verbs: [get]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [cluster-autoscaler-status]
    verbs: [list, watch]
  # A scale request has no template, so the policy fetches that one Deployment.
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [get]
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [get]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [csinodes]
    verbs: [list, watch]
  - apiGroups: [autoscaling]
    resources: [horizontalpodautoscalers]
    verbs: [list, watch]
  - apiGroups: [karpenter.sh]
    resources: [nodepools]
    verbs: [list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaimtemplates]
    verbs: [get]
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses]
    verbs: [get, list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims, resourceslices, devicetaintrules]
    verbs: [list, watch]
  # That the API server has this kind shows that it accepts a preStop sleep.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicies]
    resourceNames: [rollout-guard-controller]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: rollout-guard
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: rollout-guard
subjects:
  # The policy server's account. Rancher's is in cattle-kubewarden-system.
  - kind: ServiceAccount
    name: policy-server
    namespace: kubewarden
