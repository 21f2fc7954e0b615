# Adds the controller to a profile. It runs in the namespace of the subject in ../base/rbac.yaml.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [rbac.yaml, limits.yaml, deployment.yaml]
patches:
  - target: {kind: ClusterAdmissionPolicy}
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
      - select: {kind: ClusterAdmissionPolicy}
        fieldPaths: [spec.settings.controller.lease]
        options: {delimiter: /, index: 0}
      - select: {kind: ValidatingAdmissionPolicy}
        fieldPaths: [spec.matchConditions.0.expression]
        options: {delimiter: ":", index: 2}
  - source: {kind: ClusterRoleBinding, name: rollout-guard, fieldPath: subjects.0.name}
    targets:
      - select: {kind: RoleBinding, name: rollout-guard-lease}
        fieldPaths: [subjects.0.name]
