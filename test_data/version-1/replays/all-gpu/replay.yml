- type: Exchange
  request: |
    !KubernetesCanI {"disable_cache":false,"request":{"groups":["system:authenticated","system:serviceaccounts","system:serviceaccounts:kubewarden"],"resource_attributes":{"group":"","name":null,"namespace":null,"resource":"nodes","subresource":null,"verb":"list","version":null},"user":"system:serviceaccount:kubewarden:policy-server"}}
  response:
    type: Success
    payload: |
      {"allowed":true}
- type: Exchange
  request: |
    !KubernetesListResourceAll {"api_version":"v1","field_masks":["metadata.labels","metadata.name","spec.taints","spec.unschedulable","status.allocatable","status.conditions.status","status.conditions.type"],"field_selector":null,"kind":"Node","label_selector":null}
  response:
    type: Success
    payload: |
      {"apiVersion":"v1","kind":"NodeList","metadata":{},"items":[{"metadata":{"labels":{"kubernetes.io/hostname":"n0","topology.kubernetes.io/zone":"a"},"name":"n0"},"status":{"allocatable":{"cpu":"8","nvidia.com/gpu":"1"}}},{"metadata":{"labels":{"kubernetes.io/hostname":"n1","topology.kubernetes.io/zone":"b"},"name":"n1"},"status":{"allocatable":{"cpu":"8","nvidia.com/gpu":"1"}}},{"metadata":{"labels":{"kubernetes.io/hostname":"n2","topology.kubernetes.io/zone":"a"},"name":"n2"},"status":{"allocatable":{"cpu":"8","nvidia.com/gpu":"1"}}},{"metadata":{"labels":{"kubernetes.io/hostname":"n3","topology.kubernetes.io/zone":"b"},"name":"n3"},"status":{"allocatable":{"cpu":"8","nvidia.com/gpu":"1"}}}]}
