# Settings for components that run one replica on each control-plane node, up to three.
# control-plane-component.yaml is such a component.
spread:
  selector: {matchLabels: {rollout-guard/highly-available: "true"}}
  # A pod whose node is out waits for that node, instead of doubling up on another.
  nodeTaintsPolicy: Ignore
replicas:
  selector: {matchLabels: {rollout-guard/highly-available: "true"}}
  nodeSelector: {node-role.kubernetes.io/control-plane: ""}
  auto: {max: 3, preferOdd: true}
cluster:
  lookups:
    [Node, Deployment, Pod, PersistentVolumeClaim, ResourceQuota,
     LimitRange, RuntimeClass, Namespace, PriorityClass, PersistentVolume, NodePool, ConfigMap,
     ResourceClaimTemplate, ResourceClaim, ResourceSlice, DeviceClass]
  role: rollout-guard
  maxNodesForPods: 250
