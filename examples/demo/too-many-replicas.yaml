# Six replicas that should each have a node, in a cluster with four nodes for them.
apiVersion: apps/v1
kind: Deployment
metadata:
  labels: {rollout-guard/highly-available: "true"}
  name: api
spec:
  replicas: 6
  selector:
    matchLabels:
      app: api
  template:
    metadata:
      labels:
        app: api
    spec:
      containers:
        - name: api
          image: registry.example.com/api:1.0
          resources:
            requests:
              cpu: 500m
