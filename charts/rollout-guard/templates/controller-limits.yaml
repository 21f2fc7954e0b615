{{- if not (include "rollout-guard.whyNoController" .) -}}
{{- $account := include "rollout-guard.account" . | fromJson -}}
{{- $name := printf "%s-controller" .Release.Name | quote -}}
# RBAC alone would let the controller's account change any image, and create or delete any pod.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {{- include "rollout-guard.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [apps], apiVersions: [v1], resources: [deployments, replicasets, replicasets/status], operations: [UPDATE]}
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE, DELETE]}
      - {apiGroups: [""], apiVersions: [v1], resources: [pods/status], operations: [UPDATE]}
  matchConditions:
    - name: controller
      expression: request.userInfo.username == 'system:serviceaccount:{{ $account.namespace }}:{{ .Release.Name }}-controller'
  variables:
    - {name: new, expression: dyn(object)}
    - {name: old, expression: dyn(oldObject)}
    - {name: isUpdate, expression: request.operation == 'UPDATE'}
    - {name: isPod, expression: request.resource.resource == 'pods'}
    - {name: isDeployment, expression: request.resource.resource == 'deployments'}
    - {name: oldAnnotations, expression: "variables.old.metadata.?annotations.orValue({})"}
    - name: isOfReplicaSet
      expression: variables.old.metadata.?ownerReferences.orValue([]).exists(owner, owner.kind == 'ReplicaSet')
    # Each part is a map after and before the write, and the keys that may differ.
    - name: parts
      expression: |-
        !variables.isUpdate ? [] : [
          [variables.new.spec, variables.old.spec, dyn(variables.isPod ? [] : ['strategy', 'replicas'])],
          [variables.new.metadata, variables.old.metadata, dyn(['annotations', 'labels', 'generation', 'managedFields'])],
          [variables.new.?status.orValue({}), variables.old.?status.orValue({}), dyn([variables.isPod ? 'nominatedNodeName' : 'conditions'])]
        ]
    # The keys of the annotations and of the labels that the write adds, changes or removes.
    - name: changedKeys
      expression: |-
        !variables.isUpdate ? [] : [
          [variables.new.metadata.?annotations.orValue({}), variables.oldAnnotations],
          [variables.new.metadata.?labels.orValue({}), variables.old.metadata.?labels.orValue({})]
        ].map(pair,
          pair[0].filter(key, !(key in pair[1]) || pair[0][key] != pair[1][key]) +
          pair[1].filter(key, !(key in pair[0])))
  validations:
    - message: it may change only the strategy, the replicas, a ReplicaSet's conditions and a pod's nominated node
      expression: |-
        variables.parts.all(part,
          part[0].all(key, key in part[2] || (key in part[1] && part[0][key] == part[1][key])) &&
          part[1].all(key, key in part[2] || key in part[0]))
    # Another webhook may stamp each write, and what it adds cannot be told from the controller's own change.
    - message: it may change no annotation or label that steers rollout-guard, Kubernetes or a deploy tool
      expression: |-
        variables.changedKeys.all(keys, keys.all(key, variables.isDeployment && (
          key in ['rollout-guard/applied', 'kubernetes.io/change-cause'] || !(
            key.matches('^(rollout-guard|([^/]+[.])?((kubernetes|k8s|x-k8s|argoproj|fluxcd)[.]io|helm[.]sh))/')
            {{- with include "rollout-guard.selectorKeys" . | fromJsonArray }} || key in {{ toJson . }}{{ end }}))))
    - message: it may change only a count that is auto or was kept for an autoscaler, and never to 0
      expression: |-
        !variables.isDeployment || variables.new.spec.replicas == variables.old.spec.replicas ||
        (variables.new.spec.replicas > 0 && (
          'rollout-guard/replicas' in variables.oldAnnotations ||
          ('rollout-guard/applied' in variables.oldAnnotations &&
            variables.oldAnnotations['rollout-guard/applied'].contains(
              '{"kept":' + string(variables.old.spec.replicas) + ',"manifest":' + string(variables.new.spec.replicas) + '}'))))
    - message: it may only raise the count of a Deployment's ReplicaSet, and not past that of the Deployment
      expression: |-
        request.resource.resource != 'replicasets' || variables.new.spec.replicas == variables.old.spec.replicas || (
          variables.new.spec.replicas > variables.old.spec.replicas &&
          variables.new.spec.replicas <= int(variables.oldAnnotations[?'deployment.kubernetes.io/desired-replicas'].orValue('0')))
    - message: it may nominate a node only for a ReplicaSet's pod that has none
      expression: |-
        !variables.isPod || !variables.isUpdate || (!has(variables.old.spec.nodeName) && variables.isOfReplicaSet)
    - message: it may delete only a probe pod, or a ReplicaSet's pod that is not Ready
      expression: |-
        request.operation != 'DELETE' || 'rollout-guard/probe-of' in variables.oldAnnotations || (variables.isOfReplicaSet &&
          !variables.old.status.?conditions.orValue([]).exists(condition, condition.type == 'Ready' && condition.status == 'True'))
    # A kubelet creates no container whose environment refers to a missing ConfigMap, and the command is no file.
    - message: it may create only a probe pod, whose containers never start
      expression: |-
        request.operation != 'CREATE' || (
          'rollout-guard/probe-of' in variables.new.metadata.?annotations.orValue({}) &&
          ['initContainers', 'volumes', 'resourceClaims', 'hostNetwork', 'hostPID', 'hostIPC', 'nodeName'].all(field,
            !(field in variables.new.spec)) &&
          variables.new.spec.containers.all(container,
            container.?command.orValue([]) == ['/dev/null/never-starts'] && !has(container.ports) &&
            container.?env.orValue([]).exists(variable,
              variable.?valueFrom.?configMapKeyRef.?name.orValue('') == 'rollout-guard-never-starts' &&
              !variable.valueFrom.configMapKeyRef.?optional.orValue(false))))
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
