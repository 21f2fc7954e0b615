# scripts/render-controller writes this file from the chart.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "rollout-guard-controller"
  namespace: "kubewarden"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "rollout-guard-controller"
rules:
  # What the planner reads.
  - apiGroups: [""]
    resources: [nodes, pods, persistentvolumeclaims, persistentvolumes, resourcequotas, limitranges, namespaces]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [cluster-autoscaler-status]
    verbs: [list, watch]
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [list, watch]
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
    resources: [resourceclaims, resourceclaimtemplates, resourceslices, deviceclasses, devicetaintrules]
    verbs: [list, watch]
  # These show which pods serve a webhook that must admit their own replacements.
  - apiGroups: [""]
    resources: [services]
    verbs: [list, watch]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    verbs: [list, watch]
  - apiGroups: [policies.kubewarden.io]
    resources: [clusteradmissionpolicies]
    resourceNames: ["rollout-guard"]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [replicasets]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [list, watch, create]
  # The ValidatingAdmissionPolicy narrows the writes below.
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [list, watch, patch]
  # These bring an old version back, hold room for a pod, and end the back-offs of a ReplicaSet and of the scheduler.
  - apiGroups: [apps]
    resources: [replicasets, replicasets/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, delete]
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
  # These move a pod: off a node that is being drained, or to mend a spread.
  - apiGroups: [""]
    resources: [pods]
    verbs: [patch]
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "rollout-guard-controller"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "rollout-guard-controller"}
subjects:
  - {kind: ServiceAccount, name: "rollout-guard-controller", namespace: "kubewarden"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: "rollout-guard-controller"
  namespace: "kubewarden"
rules:
  # RBAC cannot limit a create by name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  # The first Lease is the signal to the policy, and the second elects the leader.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: ["rollout-guard", "rollout-guard-leader"]
    verbs: [get, patch]
---
# The policy server reads the Lease.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: "rollout-guard-lease"
  namespace: "kubewarden"
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: ["rollout-guard"]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: "rollout-guard-controller"
  namespace: "kubewarden"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "rollout-guard-controller"}
subjects:
  - {kind: ServiceAccount, name: "rollout-guard-controller", namespace: "kubewarden"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: "rollout-guard-lease"
  namespace: "kubewarden"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "rollout-guard-lease"}
subjects:
  - {kind: ServiceAccount, name: "policy-server", namespace: "kubewarden"}
