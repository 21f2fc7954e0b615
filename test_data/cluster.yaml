# With examples/demo/cluster.yaml: one object of each other kind, so that a replay can be made for all lookups.
kind: List
items:
  - {kind: Namespace, metadata: {name: shop}}
  - {kind: Pod, metadata: {name: other, namespace: other}, spec: {nodeName: worker-1}}
  - {kind: PersistentVolumeClaim, metadata: {name: other, namespace: other}}
  - {kind: ResourceQuota, metadata: {name: other, namespace: other}}
  - {kind: LimitRange, metadata: {name: other, namespace: other}}
  - {kind: RuntimeClass, metadata: {name: other}}
  - {kind: PriorityClass, metadata: {name: other}}
  - {kind: PersistentVolume, metadata: {name: other}}
  - {kind: CSINode, metadata: {name: other}}
  - {kind: NodePool, metadata: {name: static}, spec: {replicas: 0}}
  - {kind: ConfigMap, metadata: {name: cluster-autoscaler-status, namespace: kube-system}, data: {status: "clusterWide: {}"}}
  - {kind: ResourceClaimTemplate, metadata: {name: other, namespace: other}}
  - {kind: ResourceClaim, metadata: {name: other, namespace: other}}
  - {kind: ResourceSlice, metadata: {name: other}}
  - {kind: DeviceClass, metadata: {name: other}}
  - {kind: DeviceTaintRule, metadata: {name: other}}
  - {kind: HorizontalPodAutoscaler, metadata: {name: other, namespace: other}}
