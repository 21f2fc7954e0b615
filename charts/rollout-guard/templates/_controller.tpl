{{/* `make push` puts the image beside the module. Empty if that place cannot be told. */}}
{{- define "rollout-guard.image" -}}
{{- $beside := regexReplaceAll "^registry://(.+/rollout-guard)(:[^/@]+)$" .Values.module "${1}-controller${2}" -}}
{{- (.Values.controller | default dict).image | default (ternary "" $beside (eq $beside .Values.module)) -}}
{{- end -}}

{{/* Empty if the controller is installed. */}}
{{- define "rollout-guard.whyNoController" -}}
{{- if not (.Values.controller | default dict).enabled -}}
controller.enabled is false
{{- else if semverCompare "< 1.30.0-0" .Capabilities.KubeVersion.Version -}}
it needs Kubernetes 1.30, whose ValidatingAdmissionPolicy limits what it can write
{{- else if not (include "rollout-guard.image" .) -}}
controller.image is empty, and the module is not where make push puts it
{{- end -}}
{{- end -}}

{{/* The labels by which the settings' selectors choose Deployments, as a JSON list. */}}
{{- define "rollout-guard.selectorKeys" -}}
{{- $keys := list -}}
{{- range $section := .Values.settings -}}
  {{- if kindIs "map" $section -}}
    {{- $selector := $section.selector | default dict -}}
    {{- $keys = concat $keys (keys ($selector.matchLabels | default dict)) -}}
    {{- range $selector.matchExpressions -}}
      {{- $keys = append $keys .key -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- $keys | uniq | sortAlpha | toJson -}}
{{- end -}}
