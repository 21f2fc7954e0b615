# Adds the controller to a profile. It runs in the namespace of the subject in ../base/rbac.yaml.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [rbac.yaml, limits.yaml, moves.yaml, deployment.yaml, evictions.yaml]
patches:
  - target: {kind: ClusterAdmissionPolicy, name: rollout-guard}
    patch: |
      - {op: add, path: /spec/contextAwareResources/-, value: {apiVersion: coordination.k8s.io/v1, kind: Lease}}
      - {op: add, path: /spec/settings/controller, value: {lease: kubewarden/rollout-guard}}
replacements:
  - source: {kind: ClusterRoleBinding, name: rollout-guard, fieldPath: subjects.0.namespace}
    targets:
      - select: {namespace: kubewarden}
        fieldPaths: [metadata.namespace]
      - select: {kind: RoleBinding}
        fieldPaths: [subjects.0.namespace]
      - select: {kind: ClusterRoleBinding}
        fieldPaths: [subjects.0.namespace]
      - select: {kind: ClusterAdmissionPolicy, name: rollout-guard}
        fieldPaths: [spec.settings.controller.lease]
        options: {delimiter: /, index: 0}
      - select: {kind: ValidatingAdmissionPolicy}
        fieldPaths: [spec.matchConditions.0.expression]
        options: {delimiter: ":", index: 2}
  - source: {kind: ClusterRoleBinding, name: rollout-guard, fieldPath: subjects.0.name}
    targets:
      - select: {kind: RoleBinding, name: rollout-guard-lease}
        fieldPaths: [subjects.0.name]
  - source: {kind: ClusterAdmissionPolicy, name: rollout-guard, fieldPath: spec.module}
    targets: [{select: {name: rollout-guard-evictions}, fieldPaths: [spec.module]}]
  - source: {kind: ClusterAdmissionPolicy, name: rollout-guard, fieldPath: spec.policyServer}
    targets: [{select: {name: rollout-guard-evictions}, fieldPaths: [spec.policyServer]}]
  - source: {kind: ClusterAdmissionPolicy, name: rollout-guard, fieldPath: spec.namespaceSelector}
    targets: [{select: {name: rollout-guard-evictions}, fieldPaths: [spec.namespaceSelector]}]
  - source: {kind: ClusterAdmissionPolicy, name: rollout-guard, fieldPath: spec.settings}
    targets: [{select: {name: rollout-guard-evictions}, fieldPaths: [spec.settings]}]
