{{/*
The policy's settings, as JSON: what the profile and the values change of the module's defaults, the role and the Lease.
*/}}
{{- define "rollout-guard.settings" -}}
{{- $settings := dict "cluster" (dict "role" .Release.Name) -}}
{{- if eq .Values.profile "warn" -}}
  {{- $_ := set $settings "mode" "warn" -}}
{{- end -}}
{{- range $key, $value := .Values.settings -}}
  {{- if kindIs "map" $value -}}
    {{- $section := get $settings $key | default dict -}}
    {{- range $name, $setting := $value -}}
      {{- if kindIs "invalid" $setting -}}
        {{- $_ := unset $section $name -}}
      {{- else -}}
        {{- $_ := set $section $name $setting -}}
      {{- end -}}
    {{- end -}}
    {{- $_ := set $settings $key $section -}}
  {{- else if not (kindIs "invalid" $value) -}}
    {{- $_ := set $settings $key $value -}}
  {{- end -}}
{{- end -}}
{{- if ne $settings.cluster.role .Release.Name -}}
  {{- fail (printf "settings.cluster.role is %q, but the chart's ClusterRole is %q; leave that setting out" $settings.cluster.role .Release.Name) -}}
{{- end -}}
{{- if not (include "rollout-guard.whyNoController" .) -}}
  {{- $lease := printf "%s/%s" (include "rollout-guard.account" . | fromJson).namespace .Release.Name -}}
  {{- $_ := set $settings "controller" (merge ($settings.controller | default dict) (dict "lease" $lease)) -}}
  {{- if ne $settings.controller.lease $lease -}}
    {{- fail (printf "settings.controller.lease is %q, but the chart's Lease is %q; leave that setting out" $settings.controller.lease $lease) -}}
  {{- end -}}
{{- end -}}
{{- toJson $settings -}}
{{- end -}}

{{/*
The audit twin's settings, as JSON. The scanner reports only rejections, so every rule that is on validates, and a
failed lookup rejects.
*/}}
{{- define "rollout-guard.auditSettings" -}}
{{- $settings := include "rollout-guard.settings" . | fromJson -}}
{{- $_ := set $settings "mode" "validate" -}}
{{- $_ := unset $settings "controller" -}}
{{- range $rule := list "gpu" "surge" "spread" "replicas" "shutdown" "drain" -}}
  {{- $section := get $settings $rule | default dict -}}
  {{- if has (get $section "mode") (list "mutate" "warn") -}}
    {{- $_ := set $section "mode" "validate" -}}
  {{- end -}}
{{- end -}}
{{- $_ := set $settings.cluster "onUnavailable" "reject" -}}
{{- $_ := set $settings.cluster "role" (printf "%s-audit" .Release.Name) -}}
{{- toJson $settings -}}
{{- end -}}
