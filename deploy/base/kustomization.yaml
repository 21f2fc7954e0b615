# Every profile takes the module from policy.yaml, and the policy server's account from the subject in rbac.yaml.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [rbac.yaml, policy.yaml]
replacements:
  # The last of the excluded namespaces is Kubewarden's own.
  - source: {kind: ClusterRoleBinding, fieldPath: subjects.0.namespace}
    targets:
      - select: {kind: ClusterAdmissionPolicy}
        fieldPaths: [spec.namespaceSelector.matchExpressions.0.values.3]
