{{- if not (include "rollout-guard.whyNoController" .) -}}
{{- $account := include "rollout-guard.account" . | fromJson -}}
{{- $name := printf "%s-controller" .Release.Name | quote -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  labels: {{- include "rollout-guard.labels" . | nindent 4 }}
  namespace: {{ quote $account.namespace }}
spec:
  replicas: {{ .Values.controller.replicas }}
  # Its own rollout must not need room. With one replica, the policy works on proof meanwhile.
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  selector:
    matchLabels: {app.kubernetes.io/name: rollout-guard-controller, app.kubernetes.io/instance: {{ quote .Release.Name }}}
  template:
    metadata:
      labels: {app.kubernetes.io/name: rollout-guard-controller, app.kubernetes.io/instance: {{ quote .Release.Name }}}
    spec:
      serviceAccountName: {{ $name }}
      {{- range $key, $value := pick .Values.controller "imagePullSecrets" "nodeSelector" "tolerations" "priorityClassName" }}
      {{- with $value }}
      {{ $key }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      # The replicas take different nodes where there are several, and still run where there is one.
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels: {app.kubernetes.io/name: rollout-guard-controller, app.kubernetes.io/instance: {{ quote .Release.Name }}}
      # The image names a numeric user. OpenShift refuses a pod that names one itself.
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: controller
          image: {{ include "rollout-guard.image" . | quote }}
          args: [--policy, {{ quote .Release.Name }}, --metrics-address, "0.0.0.0:9465"]
          ports:
            - {name: metrics, containerPort: 9465}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
          resources: {{ toJson .Values.controller.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
{{- end }}
