{{- if .Values.audit.enabled -}}
{{- $settings := include "rollout-guard.auditSettings" . | fromJson -}}
{{ include "rollout-guard.policy" (dict "root" . "settings" $settings "isTwin" true) }}
{{- end }}
