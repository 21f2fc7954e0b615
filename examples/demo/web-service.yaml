# A web service that asks to be spread. As written, each rollout drops one of its four Ready pods.
apiVersion: apps/v1
kind: Deployment
metadata:
  labels: {rollout-guard/highly-available: "true"}
  name: web
spec:
  replicas: 4
  selector:
    matchLabels:
      app: web
  template:
    metadata:
      labels:
        app: web
    spec:
      containers:
        - name: web
          image: registry.example.com/web:1.0
          resources:
            requests:
              cpu: 500m
