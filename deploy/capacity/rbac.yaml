# What the Pod, PersistentVolumeClaim and ResourceQuota lookups need.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: rollout-guard-capacity
rules:
  - apiGroups: [""]
    resources: [pods, persistentvolumeclaims, resourcequotas]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: rollout-guard-capacity
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: rollout-guard-capacity
subjects:
  - kind: ServiceAccount
    name: policy-server
    namespace: kubewarden
