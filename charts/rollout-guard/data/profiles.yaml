# The settings of each profile. The others are laid over default, which also has every kind of lookups.yaml.
default:
  mode: mutate
  explicitStrategy: unblock
  cluster:
    maxNodesForPods: 250
  spread:
    selector:
      matchLabels: {rollout-guard/highly-available: "true"}
  replicas:
    selector:
      matchLabels: {rollout-guard/highly-available: "true"}
warn:
  mode: warn
capacity:
  gpu: {strategy: Adaptive}
