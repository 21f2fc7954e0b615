# The policy server may neither list nor get nodes.
- type: Exchange
  request: |
    !KubernetesCanI
    request:
      user: system:serviceaccount:kubewarden:policy-server
      groups: [system:authenticated, system:serviceaccounts, system:serviceaccounts:kubewarden]
      resource_attributes: {verb: list, group: "", resource: nodes}
    disable_cache: false
  response:
    type: Success
    payload: '{"allowed": false}'
- type: Exchange
  request: |
    !KubernetesCanI
    request:
      user: system:serviceaccount:kubewarden:policy-server
      groups: [system:authenticated, system:serviceaccounts, system:serviceaccounts:kubewarden]
      resource_attributes: {verb: get, group: "", resource: nodes}
    disable_cache: false
  response:
    type: Success
    payload: '{"allowed": false}'
- type: Exchange
  request: |
    !KubernetesGetResource
    api_version: v1
    kind: Node
    name: rollout-guard-access-probe
    disable_cache: true
    field_masks: [metadata.labels, metadata.name, spec.taints, spec.unschedulable, status.allocatable,
      status.conditions.status, status.conditions.type, status.capacity, status.volumesAttached.name]
  response:
    type: Error
    message: 'ApiError: nodes "rollout-guard-access-probe" is forbidden: Forbidden'
