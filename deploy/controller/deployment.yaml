apiVersion: apps/v1
kind: Deployment
metadata:
  name: rollout-guard-controller
  namespace: kubewarden
spec:
  replicas: 1
  # Its own rollout must not need room. Meanwhile the policy works on proof.
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  selector:
    matchLabels: {app.kubernetes.io/name: rollout-guard-controller, app.kubernetes.io/instance: rollout-guard}
  template:
    metadata:
      labels: {app.kubernetes.io/name: rollout-guard-controller, app.kubernetes.io/instance: rollout-guard}
    spec:
      serviceAccountName: rollout-guard-controller
      nodeSelector: {kubernetes.io/os: linux}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: controller
          # A placeholder: `make push` prints the value to put here.
          image: registry.example.com/policies/rollout-guard-controller:v0.3.0
          args: [--policy, rollout-guard, --metrics-address, "0.0.0.0:9465"]
          ports:
            - {name: metrics, containerPort: 9465}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
          resources:
            requests: {cpu: 50m, memory: 128Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
