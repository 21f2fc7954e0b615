# What the default lookups need. Kubewarden's own role cannot read Nodes or Deployments.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: rollout-guard
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch]
  # A scale request has no template, so the policy fetches that one Deployment.
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [get]
  # The policy asks before it lists, because a forbidden list never returns.
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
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
  # If your policy server runs as another account, set cluster.serviceAccount to match.
  - kind: ServiceAccount
    name: policy-server
    namespace: kubewarden
