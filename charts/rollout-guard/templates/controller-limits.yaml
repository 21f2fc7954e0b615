{{- if not (include "rollout-guard.whyNoController" .) -}}
{{- $account := include "rollout-guard.account" . | fromJson -}}
{{- $name := printf "%s-controller" .Release.Name | quote -}}
# RBAC alone would let the controller's account change any image, and delete any pod.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {{- include "rollout-guard.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [apps], apiVersions: [v1], resources: [deployments, replicasets/status], operations: [UPDATE]}
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [DELETE]}
  matchConditions:
    - name: controller
      expression: request.userInfo.username == 'system:serviceaccount:{{ $account.namespace }}:{{ .Release.Name }}-controller'
  variables:
    - {name: new, expression: dyn(object)}
    - {name: old, expression: dyn(oldObject)}
    # Each is a map after and before the write, and the keys that may differ.
    - name: parts
      expression: |-
        request.resource.resource == 'pods' ? [] : [
          [variables.new.spec, variables.old.spec, dyn(['strategy', 'replicas'])],
          [variables.new.metadata, variables.old.metadata, dyn(['annotations', 'generation', 'managedFields'])],
          [variables.new.metadata.?annotations.orValue({}), variables.old.metadata.?annotations.orValue({}), dyn(['rollout-guard/applied'])],
          [variables.new.?status.orValue({}), variables.old.?status.orValue({}), dyn(['conditions'])]
        ]
  validations:
    - message: it may change only the strategy, the replicas, rollout-guard/applied and a ReplicaSet's conditions
      expression: |-
        variables.parts.all(it,
          it[0].all(key, key in it[2] || (key in it[1] && it[0][key] == it[1][key])) &&
          it[1].all(key, key in it[2] || key in it[0]))
    - message: it may change only a count that is auto, and never to 0
      expression: |-
        request.resource.resource != 'deployments' || variables.new.spec.replicas == variables.old.spec.replicas ||
        (variables.new.spec.replicas > 0 && 'rollout-guard/replicas' in variables.parts[2][1])
    - message: it may delete only a ReplicaSet's pod that has no node
      expression: |-
        request.resource.resource != 'pods' || (!has(variables.old.spec.nodeName) &&
          variables.old.metadata.?ownerReferences.orValue([]).exists(it, it.kind == 'ReplicaSet'))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels: {{- include "rollout-guard.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}
