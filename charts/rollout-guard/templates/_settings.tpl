{{/*
The policy's settings, as JSON: the default profile, then the chosen one, then the values.

Sections are merged, but a setting is replaced whole. Helm's own merge would add a selector's labels to the profile's.
*/}}
{{- define "rollout-guard.settings" -}}
{{- $profiles := .Files.Get "data/profiles.yaml" | fromYaml -}}
{{- $kinds := list -}}
{{- range .Files.Get "data/lookups.yaml" | fromYamlArray -}}
  {{- $kinds = append $kinds .kind -}}
{{- end -}}
{{- $settings := dict "cluster" (dict "lookups" $kinds "role" .Release.Name) -}}
{{- range $layer := list $profiles.default (get $profiles .Values.profile) (.Values.settings | default dict) -}}
  {{- range $key, $value := $layer -}}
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
{{- end -}}
{{- if ne $settings.cluster.role .Release.Name -}}
  {{- fail (printf "settings.cluster.role is %q, but the chart's ClusterRole is %q; leave that setting out" $settings.cluster.role .Release.Name) -}}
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
{{- range $rule := list "gpu" "surge" "spread" "replicas" -}}
  {{- $section := get $settings $rule | default dict -}}
  {{- if has (get $section "mode") (list "mutate" "warn") -}}
    {{- $_ := set $section "mode" "validate" -}}
  {{- end -}}
{{- end -}}
{{- $_ := set $settings.cluster "onUnavailable" "reject" -}}
{{- $_ := set $settings.cluster "role" (printf "%s-audit" .Release.Name) -}}
{{- toJson $settings -}}
{{- end -}}
