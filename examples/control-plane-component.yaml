# Under control-plane-ha.yaml this gets three replicas on three control-plane nodes, and one on a single node.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: coordinator
  labels: {rollout-guard/highly-available: "true"}
  annotations: {rollout-guard/replicas: auto}
spec:
  selector:
    matchLabels: {app: coordinator}
  template:
    metadata:
      labels: {app: coordinator}
    spec:
      nodeSelector: {node-role.kubernetes.io/control-plane: ""}
      tolerations:
        - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
      containers:
        - {name: coordinator, image: "registry.example.com/coordinator:1.0"}
