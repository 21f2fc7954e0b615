- type: Exchange
  request: |
    !KubernetesCanI {"disable_cache":false,"request":{"groups":["system:authenticated","system:serviceaccounts","system:serviceaccounts:kubewarden"],"resource_attributes":{"group":"","name":null,"namespace":null,"resource":"resourcequotas","subresource":null,"verb":"list","version":null},"user":"system:serviceaccount:kubewarden:policy-server"}}
  response:
    type: Success
    payload: |
      {"allowed":true}
- type: Exchange
  request: |
    !KubernetesListResourceAll {"api_version":"v1","field_masks":["metadata.name","metadata.namespace","spec","status"],"field_selector":null,"kind":"ResourceQuota","label_selector":null}
  response:
    type: Success
    payload: |
      {"apiVersion":"v1","kind":"ResourceQuotaList","metadata":{},"items":[{"metadata":{"name":"team","namespace":"tight"},"spec":{"hard":{"pods":"3"}}}]}
