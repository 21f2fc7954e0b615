{{/* One policy with its role and binding, all named after its cluster.role. Takes root, settings and isTwin. */}}
{{- define "rollout-guard.policy" -}}
{{- $values := .root.Values -}}
{{- $name := .settings.cluster.role -}}
{{- $account := include "rollout-guard.account" .root | fromJson -}}
{{- $lookups := list -}}
{{- range .root.Files.Get "data/lookups.yaml" | fromYamlArray -}}
  {{- if or (not (hasKey $.settings.cluster "lookups")) (has .kind $.settings.cluster.lookups) -}}
    {{- $lookups = append $lookups . -}}
  {{- end -}}
{{- end -}}
{{- /* With any lookup at all, the shutdown rule asks for this kind to learn whether Kubernetes is 1.30 or later. */ -}}
{{- if $lookups -}}
  {{- $lookups = append $lookups (dict "kind" "ValidatingAdmissionPolicy" "apiVersion" "admissionregistration.k8s.io/v1" "resource" "validatingadmissionpolicies" "verbs" (list "get") "name" "rollout-guard-controller") -}}
{{- end -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ quote $name }}
  labels: {{- include "rollout-guard.labels" .root | nindent 4 }}
rules:
  # Only an account that is bound to this role can read it, which is how the policy proves its rights.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: [{{ quote $name }}]
    verbs: [get]
  {{- range $lookups }}
  - apiGroups: [{{ regexReplaceAll "/?[^/]*$" .apiVersion "" | quote }}]
    resources: [{{ .resource }}]
    {{- with .name }}
    resourceNames: [{{ . }}]
    {{- end }}
    verbs: [{{ join ", " .verbs }}]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ quote $name }}
  labels: {{- include "rollout-guard.labels" .root | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ quote $name }}
subjects:
  - kind: ServiceAccount
    name: {{ quote $account.name }}
    namespace: {{ quote $account.namespace }}
---
apiVersion: policies.kubewarden.io/v1
kind: ClusterAdmissionPolicy
metadata:
  name: {{ quote $name }}
  labels: {{- include "rollout-guard.labels" .root | nindent 4 }}
  annotations:
    io.kubewarden.policy.category: Resource validation
    io.kubewarden.policy.severity: medium
spec:
  module: {{ required "name the module with --set module=registry://HOST/PATH:TAG, or install the chart that `make push` publishes" $values.module | quote }}
  policyServer: {{ quote $values.kubewarden.policyServer }}
  {{- if .isTwin }}
  mode: monitor
  {{- end }}
  mutating: {{ not .isTwin }}
  backgroundAudit: {{ .isTwin }}
  failurePolicy: {{ ternary "Ignore" $values.failurePolicy .isTwin }}
  timeoutEvalSeconds: {{ int $values.timeoutEvalSeconds }}
  timeoutSeconds: {{ add1 $values.timeoutEvalSeconds }}
  rules:
    - apiGroups: [apps]
      apiVersions: [v1]
      resources: [deployments]
      operations: [CREATE, UPDATE]
    - apiGroups: [apps]
      apiVersions: [v1]
      resources: [deployments/scale]
      operations: [UPDATE]
  namespaceSelector: {{- include "rollout-guard.namespaceSelector" .root | nindent 4 }}
  contextAwareResources:
    {{- range $lookups }}
    - {apiVersion: {{ .apiVersion }}, kind: {{ .kind }}}
    {{- end }}
    - {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole}
    {{- if (.settings.controller | default dict).lease }}
    - {apiVersion: coordination.k8s.io/v1, kind: Lease}
    {{- end }}
  settings: {{- toYaml .settings | nindent 4 }}
{{- end -}}

{{- define "rollout-guard.namespaceSelector" -}}
{{- $account := include "rollout-guard.account" . | fromJson -}}
matchExpressions:
  - key: kubernetes.io/metadata.name
    operator: NotIn
    values: {{ append (.Values.excludedNamespaces | default list) $account.namespace | uniq | toJson }}
{{- end -}}

{{- define "rollout-guard.labels" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ quote .Release.Name }}
app.kubernetes.io/version: {{ quote .Chart.AppVersion }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}
