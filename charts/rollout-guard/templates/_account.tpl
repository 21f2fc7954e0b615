{{/*
The policy server's service account, as JSON with a namespace and a name.

Only Kubewarden's two usual namespaces are searched. Searching all of them would hand the role to whoever can create a
Deployment of that name.
*/}}
{{- define "rollout-guard.account" -}}
{{- $given := .Values.kubewarden -}}
{{- $usual := list "kubewarden" "cattle-kubewarden-system" -}}
{{- $deployment := printf "policy-server-%s" $given.policyServer -}}
{{- $found := list -}}
{{- if not (and $given.namespace $given.serviceAccount) -}}
  {{- range $namespace := ternary $usual (list $given.namespace) (empty $given.namespace) -}}
    {{- with lookup "apps/v1" "Deployment" $namespace $deployment -}}
      {{- $found = append $found (dict "namespace" $namespace "name" (.spec.template.spec.serviceAccountName | default "default")) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- $account := dict "namespace" "kubewarden" "name" "policy-server" -}}
{{- if gt (len $found) 1 -}}
  {{- fail (printf "%s runs in both %s; choose with --set kubewarden.namespace=NAME" $deployment (join " and " $usual)) -}}
{{- else if $found -}}
  {{- $account = first $found -}}
{{- else if has .Release.Namespace $usual -}}
  {{- $_ := set $account "namespace" .Release.Namespace -}}
{{- else if not $given.namespace -}}
  {{- /* Without a cluster, every lookup is empty. */ -}}
  {{- if lookup "v1" "Namespace" "" "kube-system" -}}
    {{- fail (printf "there is no Deployment %s in %s; install Kubewarden first, or name its namespace with --set kubewarden.namespace=NAME" $deployment (join " or " $usual)) -}}
  {{- end -}}
{{- end -}}
{{- dict "namespace" ($given.namespace | default $account.namespace) "name" ($given.serviceAccount | default $account.name) | toJson -}}
{{- end -}}
