# Settings that never overwrite a strategy or a replica count that stands in Git; see docs/gitops.md.
explicitStrategy: keep
replicas:
  onExcess: reject
cluster:
  lookups:
    [Node, Deployment, Pod, PersistentVolumeClaim, ResourceQuota,
     LimitRange, RuntimeClass, Namespace, PriorityClass, PersistentVolume, NodePool, ConfigMap,
     ResourceClaimTemplate, ResourceClaim, ResourceSlice, DeviceClass]
  role: rollout-guard
  maxNodesForPods: 250
