# The recommended profile, with no GPU downtime where a device is free.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../base]
patches:
  - target: {kind: ClusterAdmissionPolicy}
    patch: |
      - {op: add, path: /spec/settings/gpu, value: {strategy: Adaptive}}
