{{- $settings := include "rollout-guard.settings" . | fromJson -}}
{{ include "rollout-guard.policy" (dict "root" . "settings" $settings "isTwin" false) }}
