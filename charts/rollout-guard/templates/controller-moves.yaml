{{- if not (include "rollout-guard.whyNoController" .) -}}
{{- $account := include "rollout-guard.account" . | fromJson -}}
{{- $isController := printf "request.userInfo.username == 'system:serviceaccount:%s:%s-controller'" $account.namespace .Release.Name -}}
{{- $moves := printf "%s-moves" .Release.Name | quote -}}
{{- $covered := printf "%s-moves-covered" .Release.Name | quote -}}
{{- $replaced := printf "%s-moves-replaced" .Release.Name | quote -}}
# RBAC alone would let the controller's account change or evict any pod. This policy limits what a move may write, and
# makes each such write carry the label by which the two policies after it find it.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $moves }}
  labels: {{- include "rollout-guard.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [UPDATE]}
      - {apiGroups: [""], apiVersions: [v1], resources: [pods/eviction], operations: [CREATE]}
  matchConditions:
    - name: controller
      expression: {{ $isController }}
  variables:
    - {name: isEviction, expression: request.operation == 'CREATE'}
    - {name: new, expression: dyn(object).metadata}
    - {name: old, expression: dyn(oldObject).metadata}
    - {name: newLabels, expression: "variables.new.?labels.orValue({})"}
    - {name: oldLabels, expression: "variables.old.?labels.orValue({})"}
    - {name: newOwners, expression: "variables.new.?ownerReferences.orValue([])"}
    - {name: oldOwners, expression: "variables.old.?ownerReferences.orValue([])"}
    - {name: newOwner, expression: "variables.newOwners.filter(owner, owner.?controller.orValue(false))"}
    - {name: oldOwner, expression: "variables.oldOwners.filter(owner, owner.?controller.orValue(false))"}
    - {name: newHash, expression: "variables.newLabels[?'pod-template-hash'].orValue('')"}
    - {name: oldHash, expression: "variables.oldLabels[?'pod-template-hash'].orValue('')"}
    # Apart from moves, the controller may take a pod that is already terminating away from its ReplicaSet.
    - name: isRelease
      expression: |-
        !variables.isEviction && has(variables.old.deletionTimestamp) && size(variables.newOwners) == 0 &&
        variables.oldOwners.all(owner, owner.kind == 'ReplicaSet') && variables.newLabels == variables.oldLabels
    # Each part is a map after and before the write, and the keys that may differ.
    - name: parts
      expression: |-
        [
          [dyn(object).spec, dyn(oldObject).spec, dyn([])],
          [variables.new, variables.old, dyn(['annotations', 'labels', 'ownerReferences', 'managedFields'])],
          [dyn(variables.newLabels), dyn(variables.oldLabels), dyn(['rollout-guard/move', 'pod-template-hash'])],
          [variables.new.?annotations.orValue({}), variables.old.?annotations.orValue({}), dyn([
            'rollout-guard/move', 'controller.kubernetes.io/pod-deletion-cost', 'cluster-autoscaler.kubernetes.io/safe-to-evict'])]
        ]
  validations:
    - message: it may change or evict a pod only as part of a move
      expression: |-
        variables.isRelease || 'rollout-guard/move' in variables.newLabels ||
        (!variables.isEviction && 'rollout-guard/move' in variables.oldLabels)
    - message: it may change only a pod's mark, its pod-template-hash and its owner
      expression: |-
        variables.isEviction || variables.parts.all(part,
          part[0].all(key, key in part[2] || (key in part[1] && part[0][key] == part[1][key])) &&
          part[1].all(key, key in part[2] || key in part[0]))
    - message: it may pass a pod only between a ReplicaSet and the Deployment of that ReplicaSet
      expression: |-
        variables.isEviction || variables.isRelease || (
          size(variables.oldOwner) == 1 && size(variables.newOwner) == 1 &&
          variables.oldOwner[0].kind in ['ReplicaSet', 'Deployment'] &&
          size(variables.newOwners) == size(variables.oldOwners) &&
          variables.oldOwners.all(owner, owner == variables.oldOwner[0] || owner in variables.newOwners) && (
            (variables.newOwner[0] == variables.oldOwner[0] && variables.newHash == variables.oldHash) ||
            (variables.oldOwner[0].kind == 'ReplicaSet' && variables.newOwner[0].kind == 'Deployment' && variables.newHash == '' &&
              variables.oldOwner[0].name == variables.newOwner[0].name + '-' + variables.oldHash) ||
            (variables.oldOwner[0].kind == 'Deployment' && variables.newOwner[0].kind == 'ReplicaSet' &&
              variables.newOwner[0].name == variables.oldOwner[0].name + '-' + variables.newHash)))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $moves }}
  labels: {{- include "rollout-guard.labels" . | nindent 4 }}
spec:
  policyName: {{ $moves }}
  validationActions: [Deny]
---
# A pod does not show whether the drain rule covers its Deployment, so this policy is run with each Deployment of the
# namespace as its parameter. A pod that is already detached, or that loses its mark, can always be handed back.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $covered }}
  labels: {{- include "rollout-guard.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  paramKind: {apiVersion: apps/v1, kind: Deployment}
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [UPDATE]}
  matchConditions:
    - name: controller
      expression: {{ $isController }}
    - name: marks-a-pod-of-this-deployment
      expression: |-
        'rollout-guard/move' in object.metadata.?labels.orValue({}) &&
        oldObject.metadata.?ownerReferences.orValue([]).exists(owner, owner.kind == 'ReplicaSet' &&
          owner.name == params.metadata.name + '-' + oldObject.metadata.?labels[?'pod-template-hash'].orValue(''))
  variables:
    - {name: labels, expression: "params.metadata.?labels.orValue({})"}
    - {name: skip, expression: "params.metadata.?annotations[?'rollout-guard/skip'].orValue('')"}
  validations:
    # This expression follows drain.selector.
    - message: it may move only the pods of a Deployment that the drain rule covers
      expression: {{ include "rollout-guard.isDrainCovered" . | quote }}
    - message: it may give a pod only to the Deployment that exists
      expression: |-
        object.metadata.?ownerReferences.orValue([]).all(owner, owner.kind != 'Deployment' || owner.uid == params.metadata.uid)
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $covered }}
  labels: {{- include "rollout-guard.labels" . | nindent 4 }}
spec:
  policyName: {{ $covered }}
  validationActions: [Deny]
  paramRef: {selector: {}, parameterNotFoundAction: Allow}
  matchResources:
    objectSelector:
      matchExpressions: [{key: rollout-guard/move, operator: Exists}]
---
# An eviction shows only the name of its pod, so this policy is run with each pod that has not been replaced.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $replaced }}
  labels: {{- include "rollout-guard.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  paramKind: {apiVersion: v1, kind: Pod}
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods/eviction], operations: [CREATE]}
  matchConditions:
    - name: controller
      expression: {{ $isController }}
  validations:
    - message: it may evict only a pod that has been replaced
      expression: params.metadata.name != request.name
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $replaced }}
  labels: {{- include "rollout-guard.labels" . | nindent 4 }}
spec:
  policyName: {{ $replaced }}
  validationActions: [Deny]
  paramRef:
    selector:
      matchExpressions: [{key: rollout-guard/move, operator: NotIn, values: [replaced]}]
    parameterNotFoundAction: Allow
  matchResources:
    objectSelector:
      matchExpressions: [{key: rollout-guard/move, operator: Exists}]
{{- end }}
