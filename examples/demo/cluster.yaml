# Four workers and one GPU node, as `kubectl get nodes -o yaml` lists them, but shorter.
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Node
    metadata:
      name: worker-1
      labels: {kubernetes.io/hostname: worker-1, topology.kubernetes.io/zone: a}
    status:
      allocatable: {cpu: "8", memory: 32Gi, pods: "110"}
  - apiVersion: v1
    kind: Node
    metadata:
      name: worker-2
      labels: {kubernetes.io/hostname: worker-2, topology.kubernetes.io/zone: b}
    status:
      allocatable: {cpu: "8", memory: 32Gi, pods: "110"}
  - apiVersion: v1
    kind: Node
    metadata:
      name: worker-3
      labels: {kubernetes.io/hostname: worker-3, topology.kubernetes.io/zone: a}
    status:
      allocatable: {cpu: "8", memory: 32Gi, pods: "110"}
  - apiVersion: v1
    kind: Node
    metadata:
      name: worker-4
      labels: {kubernetes.io/hostname: worker-4, topology.kubernetes.io/zone: b}
    status:
      allocatable: {cpu: "8", memory: 32Gi, pods: "110"}
  - apiVersion: v1
    kind: Node
    metadata:
      name: gpu-1
      labels: {kubernetes.io/hostname: gpu-1, topology.kubernetes.io/zone: a}
    spec:
      taints: [{key: nvidia.com/gpu, effect: NoSchedule}]
    status:
      allocatable: {cpu: "16", memory: 64Gi, pods: "110", nvidia.com/gpu: "1"}
