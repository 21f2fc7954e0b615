# The policy server is not bound to the role that cluster.role names.
- type: Exchange
  request: |
    !KubernetesGetResource
    api_version: rbac.authorization.k8s.io/v1
    kind: ClusterRole
    name: rollout-guard
    disable_cache: false
    field_masks: [rules]
  response:
    type: Error
    message: >-
      ApiError: clusterroles.rbac.authorization.k8s.io "rollout-guard" is forbidden:
      User "system:serviceaccount:kubewarden:policy-server" cannot get resource "clusterroles": Forbidden
