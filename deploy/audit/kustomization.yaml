# A validating twin that blocks nothing. Its audit reports list the Deployments that the policy would change.
# Its settings must be the mutating policy's, so make your own in ../base.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../base]
nameSuffix: -audit
patches:
  - target: {kind: ClusterAdmissionPolicy}
    patch: |
      - {op: add, path: /spec/mode, value: monitor}
      - {op: replace, path: /spec/mutating, value: false}
      - {op: replace, path: /spec/backgroundAudit, value: true}
      - {op: add, path: /spec/settings/mode, value: validate}
      - {op: replace, path: /spec/settings/cluster/role, value: rollout-guard-audit}
      # The scanner drops warnings, so a failed lookup would pass.
      - {op: add, path: /spec/settings/cluster/onUnavailable, value: reject}
  - target: {kind: ClusterRole}
    patch: |
      - {op: replace, path: /rules/0/resourceNames, value: [rollout-guard-audit]}
