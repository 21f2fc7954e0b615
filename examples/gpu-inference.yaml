# Settings for a GPU inference cluster: no downtime where a device is free, one replica at a time where none is.
# They need the grants and the RBAC of deploy/capacity.
gpu:
  strategy: Adaptive
  extraResources: [example.com/inference-card]
spread: {mode: "off"}
replicas: {mode: warn}
cluster:
  lookups: [Node, Deployment, Pod, PersistentVolumeClaim, ResourceQuota]
