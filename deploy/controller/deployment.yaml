# scripts/render-controller writes this file from the chart.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: "rollout-guard-controller"
  namespace: "kubewarden"
spec:
  replicas: 2
  # Its own rollout must not need room. With one replica, the policy works on proof meanwhile.
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  selector:
    matchLabels: {app.kubernetes.io/name: rollout-guard-controller, app.kubernetes.io/instance: "rollout-guard"}
  template:
    metadata:
      labels: {app.kubernetes.io/name: rollout-guard-controller, app.kubernetes.io/instance: "rollout-guard"}
    spec:
      serviceAccountName: "rollout-guard-controller"
      nodeSelector: {"kubernetes.io/os":"linux"}
      # The replicas take different nodes where there are several, and still run where there is one.
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels: {app.kubernetes.io/name: rollout-guard-controller, app.kubernetes.io/instance: "rollout-guard"}
      # The image names a numeric user. OpenShift refuses a pod that names one itself.
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: controller
          image: "registry.example.com/policies/rollout-guard-controller:v0.4.0"
          args: [--policy, "rollout-guard", --metrics-address, "0.0.0.0:9465"]
          ports:
            - {name: metrics, containerPort: 9465}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
          resources: {"limits":{"memory":"512Mi"},"requests":{"cpu":"50m","memory":"128Mi"}}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
