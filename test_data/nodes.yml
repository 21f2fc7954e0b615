# Four workers and one tainted GPU node.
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
    payload: '{"allowed": true}'
- type: Exchange
  request: |
    !KubernetesCanI
    request:
      user: system:serviceaccount:kubewarden:policy-server
      groups: [system:authenticated, system:serviceaccounts, system:serviceaccounts:kubewarden]
      resource_attributes: {verb: watch, group: "", resource: nodes}
    disable_cache: false
  response:
    type: Success
    payload: '{"allowed": true}'
- type: Exchange
  request: |
    !KubernetesListResourceAll
    api_version: v1
    kind: Node
    field_masks: [metadata.labels, metadata.name, spec.taints, spec.unschedulable, status.allocatable,
      status.conditions.status, status.conditions.type, status.capacity, status.volumesAttached.name]
  response:
    type: Success
    payload: |
      {"apiVersion": "v1", "kind": "NodeList", "metadata": {}, "items": [
        {"metadata": {"name": "worker-1", "labels": {"kubernetes.io/hostname": "worker-1", "topology.kubernetes.io/zone": "a"}}, "status": {"allocatable": {"cpu": "8", "memory": "32Gi", "pods": "110"}}},
        {"metadata": {"name": "worker-2", "labels": {"kubernetes.io/hostname": "worker-2", "topology.kubernetes.io/zone": "b"}}, "status": {"allocatable": {"cpu": "8", "memory": "32Gi", "pods": "110"}}},
        {"metadata": {"name": "worker-3", "labels": {"kubernetes.io/hostname": "worker-3", "topology.kubernetes.io/zone": "a"}}, "status": {"allocatable": {"cpu": "8", "memory": "32Gi", "pods": "110"}}},
        {"metadata": {"name": "worker-4", "labels": {"kubernetes.io/hostname": "worker-4", "topology.kubernetes.io/zone": "b"}}, "status": {"allocatable": {"cpu": "8", "memory": "32Gi", "pods": "110"}}},
        {"metadata": {"name": "gpu-1", "labels": {"kubernetes.io/hostname": "gpu-1", "topology.kubernetes.io/zone": "a"}}, "spec": {"taints": [{"key": "nvidia.com/gpu", "effect": "NoSchedule"}]}, "status": {"allocatable": {"cpu": "16", "memory": "64Gi", "pods": "110", "nvidia.com/gpu": "1"}}}
      ]}
