# Settings for pools that the policy cannot find by itself: they grow to a maximum, one of them from zero.
# Where the autoscaler has no practical limit, `cluster: {elastic: true}` is all that is needed.
cluster:
  autoscaledPools:
    - labels: {pool: general}
      allocatable: {cpu: 7910m, memory: 29Gi, pods: 110}
      maxNodes: 20
    - labels: {pool: gpu}
      taints: [{key: nvidia.com/gpu, value: present, effect: NoSchedule}]
      allocatable: {cpu: 11900m, memory: 78Gi, nvidia.com/gpu: 1}
      maxNodes: 4
