# Settings that apply the three fixes to every Deployment, whatever its labels and its author's strategy.
# They go by the nodes alone, so a rollout can stick on a full node or quota, and each GPU rollout is an outage.
explicitStrategy: replace
gpu:
  strategy: Recreate
spread:
  selector: {}
replicas:
  selector: {}
  # To hold autoscalers to the bound too, and to lower a count rather than reject it:
  # onExcess: clamp
cluster:
  lookups: [Node, Deployment]
