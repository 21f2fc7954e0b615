{{- if not (include "rollout-guard.whyNoController" .) -}}
# Holds the eviction of a pod until the controller has a replacement available. It is a policy of its own, so that the
# main one can be audited, and can fail closed.
apiVersion: policies.kubewarden.io/v1
kind: ClusterAdmissionPolicy
metadata:
  name: {{ printf "%s-evictions" .Release.Name | quote }}
  labels: {{- include "rollout-guard.labels" . | nindent 4 }}
spec:
  module: {{ quote .Values.module }}
  policyServer: {{ quote .Values.kubewarden.policyServer }}
  mutating: false
  backgroundAudit: false
  # A drain goes on while the policy server is down.
  failurePolicy: Ignore
  timeoutEvalSeconds: 9
  timeoutSeconds: 10
  rules:
    - apiGroups: [""]
      apiVersions: [v1]
      resources: [pods/eviction]
      operations: [CREATE]
  contextAwareResources:
    - {apiVersion: v1, kind: Pod}
    - {apiVersion: apps/v1, kind: Deployment}
    - {apiVersion: v1, kind: Node}
    - {apiVersion: coordination.k8s.io/v1, kind: Lease}
  namespaceSelector: {{- include "rollout-guard.namespaceSelector" . | nindent 4 }}
  settings: {{- include "rollout-guard.settings" . | fromJson | toYaml | nindent 4 }}
{{- end }}
