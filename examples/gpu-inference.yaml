# Settings for a GPU inference cluster: no downtime where a device is free, one replica at a time where none is.
gpu:
  strategy: Adaptive
  extraResources: [example.com/inference-card]
spread: {mode: "off"}
replicas: {mode: warn}
cluster:
  lookups:
    [Node, Deployment, Pod, PersistentVolumeClaim, ResourceQuota,
     LimitRange, RuntimeClass, Namespace, PriorityClass, PersistentVolume, NodePool, ConfigMap,
     ResourceClaimTemplate, ResourceClaim, ResourceSlice, DeviceClass]
  role: rollout-guard
  maxNodesForPods: 250
