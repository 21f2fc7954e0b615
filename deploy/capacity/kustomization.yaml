# The recommended profile with every lookup, and no GPU downtime where a device is free.
# docs/performance.md says up to what cluster size the Pod lookup is advisable.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../base, rbac.yaml]
patches:
  - target: {kind: ClusterAdmissionPolicy}
    patch: |
      - {op: add, path: /spec/contextAwareResources/-, value: {apiVersion: v1, kind: Pod}}
      - {op: add, path: /spec/contextAwareResources/-, value: {apiVersion: v1, kind: PersistentVolumeClaim}}
      - {op: add, path: /spec/contextAwareResources/-, value: {apiVersion: v1, kind: ResourceQuota}}
      - {op: add, path: /spec/settings/gpu, value: {strategy: Adaptive}}
      - op: add
        path: /spec/settings/cluster
        value: {lookups: [Node, Deployment, Pod, PersistentVolumeClaim, ResourceQuota]}
