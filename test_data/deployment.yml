# What a scale request looks up first.
- type: Exchange
  request: |
    !KubernetesGetResource
    api_version: apps/v1
    kind: Deployment
    name: web
    namespace: shop
    disable_cache: true
    field_masks: [metadata, spec, status]
  response:
    type: Success
    payload: |
      {"metadata": {"name": "web", "namespace": "shop", "labels": {"rollout-guard/highly-available": "true"}},
       "spec": {"replicas": 2, "template": {"spec": {}}}}
