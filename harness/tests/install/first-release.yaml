# What `kubectl apply -k deploy/capacity` made in release 0.1.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: rollout-guard
rules:
- apiGroups:
  - ""
  resources:
  - nodes
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - apps
  resources:
  - deployments
  verbs:
  - get
- apiGroups:
  - authorization.k8s.io
  resources:
  - subjectaccessreviews
  verbs:
  - create
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: rollout-guard-capacity
rules:
- apiGroups:
  - ""
  resources:
  - pods
  - persistentvolumeclaims
  - resourcequotas
  verbs:
  - get
  - list
  - watch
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
- kind: ServiceAccount
  name: policy-server
  namespace: kubewarden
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
---
apiVersion: policies.kubewarden.io/v1
kind: ClusterAdmissionPolicy
metadata:
  annotations:
    io.kubewarden.policy.category: Resource validation
    io.kubewarden.policy.severity: medium
  name: rollout-guard
spec:
  backgroundAudit: false
  contextAwareResources:
  - apiVersion: v1
    kind: Node
  - apiVersion: apps/v1
    kind: Deployment
  - apiVersion: v1
    kind: Pod
  - apiVersion: v1
    kind: PersistentVolumeClaim
  - apiVersion: v1
    kind: ResourceQuota
  failurePolicy: Ignore
  module: registry://registry.example.com/policies/rollout-guard:v0.1.0
  mutating: true
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - kube-system
      - kube-public
      - kube-node-lease
      - kubewarden
  rules:
  - apiGroups:
    - apps
    apiVersions:
    - v1
    operations:
    - CREATE
    - UPDATE
    resources:
    - deployments
  - apiGroups:
    - apps
    apiVersions:
    - v1
    operations:
    - UPDATE
    resources:
    - deployments/scale
  settings:
    cluster:
      lookups:
      - Node
      - Deployment
      - Pod
      - PersistentVolumeClaim
      - ResourceQuota
    gpu:
      strategy: Adaptive
    mode: mutate
    replicas:
      selector:
        matchLabels:
          rollout-guard/highly-available: "true"
    spread:
      selector:
        matchLabels:
          rollout-guard/highly-available: "true"
  timeoutEvalSeconds: 9
  timeoutSeconds: 10
