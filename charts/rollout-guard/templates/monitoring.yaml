{{- if not (include "rollout-guard.whyNoController" .) -}}
{{- $wanted := .Values.monitoring | default dict -}}
{{- $namespace := (include "rollout-guard.account" . | fromJson).namespace -}}
{{- $labels := merge (include "rollout-guard.labels" . | fromYaml) ($wanted.labels | default dict) -}}
{{- if $wanted.podMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ quote .Release.Name }}
  namespace: {{ quote $namespace }}
  labels: {{ toJson $labels }}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: rollout-guard-controller, app.kubernetes.io/instance: {{ quote .Release.Name }}}
  podMetricsEndpoints:
    # The namespace of a stuck rollout must not give way to the controller's own.
    - {port: metrics, interval: 15s, honorLabels: true}
{{- end }}
{{- if $wanted.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ quote .Release.Name }}
  namespace: {{ quote $namespace }}
  labels: {{ toJson $labels }}
spec: {{- .Files.Get "data/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if $wanted.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ quote .Release.Name }}
  namespace: {{ quote $namespace }}
  labels: {{ toJson (merge (dict) $labels (dict "grafana_dashboard" "1")) }}
data:
  rollout-guard.json: {{ .Files.Get "data/dashboard.json" | quote }}
{{- end }}
{{- end }}
