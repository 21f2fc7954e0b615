# The recommended profile. Set spec.module in base/policy.yaml first.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [base]
