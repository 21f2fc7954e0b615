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

{{/* Whether the drain rule covers a Deployment, in CEL over its labels and its skip annotation. */}}
{{- define "rollout-guard.isDrainCovered" -}}
{{- $settings := include "rollout-guard.settings" . | fromJson -}}
{{- $selector := dig "drain" "selector" (dict "matchLabels" (dict "rollout-guard/highly-available" "true")) $settings -}}
{{- $requirements := $selector.matchExpressions | default list -}}
{{- range $key, $value := $selector.matchLabels -}}
  {{- $requirements = append $requirements (dict "key" $key "operator" "In" "values" (list $value)) -}}
{{- end -}}
{{- $tests := list -}}
{{- range $requirements -}}
  {{- $test := printf "%s in variables.labels" (squote .key) -}}
  {{- if hasSuffix "In" .operator -}}
    {{- $test = printf "%s && variables.labels[%s] in ['%s']" $test (squote .key) (join "', '" .values) -}}
  {{- end -}}
  {{- $tests = append $tests (printf "%s(%s)" (ternary "!" "" (contains "Not" .operator)) $test) -}}
{{- end -}}
{{- if dig "allowOverrides" true $settings -}}
  {{- $tests = append $tests "!variables.skip.matches('(^|,) *(drain|all) *(,|$)')" -}}
{{- end -}}
{{- join " && " $tests | default "true" -}}
{{- end -}}
