# The recommended profile. Set spec.module in base/policy.yaml and the image in controller/deployment.yaml first.
# base alone is the policy without its controller.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [base]
components: [controller]
