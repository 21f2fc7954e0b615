# The first step: the recommended profile, but it only warns.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../base]
components: [../controller]
patches:
  - target: {kind: ClusterAdmissionPolicy}
    patch: |
      - {op: add, path: /spec/settings/mode, value: warn}
