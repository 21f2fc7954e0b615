# Where the policy server pulls the module from. The chart that `make push` publishes has it filled in.
module: ""

kubewarden:
  # The PolicyServer that runs the policy.
  policyServer: default
  # Its namespace. If empty, Helm looks in kubewarden and cattle-kubewarden-system.
  # `helm template` and Argo CD cannot look, so name it there.
  namespace: ""
  # Its service account. If empty, the one that it runs as, or policy-server where Helm cannot look.
  serviceAccount: ""

# default: the policy's own defaults. capacity is another name for it.
# warn: the same, but it only warns.
profile: default

# Any of the policy's settings; `spread: {selector: {}}`, for example, spreads every Deployment. The grants and the
# ClusterRole follow cluster.lookups.
settings: {}

controller:
  # Corrects the rollouts that stick, and spares the policy its lists. It runs in Kubewarden's namespace.
  enabled: true
  # If empty, the one that `make push` published beside the module.
  image: ""
  imagePullSecrets: []
  # One leads. The other stands by, on another node if there is one, and takes over when the Lease lapses.
  replicas: 2
  # Enough for 5,000 nodes and 150,000 pods.
  resources:
    requests: {cpu: 50m, memory: 128Mi}
    limits: {memory: 512Mi}
  # The chart that `make push` publishes also names the architecture of the image that it pushed.
  nodeSelector: {kubernetes.io/os: linux}
  tolerations: []
  priorityClassName: ""

monitoring:
  # A PodMonitor and a PrometheusRule, for the Prometheus Operator.
  podMonitor: false
  alerts: false
  # A ConfigMap that Grafana's sidecar loads.
  dashboard: false
  # More labels for those three, by which your Prometheus selects them.
  labels: {}

audit:
  # A second policy that blocks nothing. Its audit reports list the Deployments that the first would change.
  enabled: false

# The API server sends the policy nothing from these namespaces, nor from Kubewarden's own.
excludedNamespaces: [kube-system, kube-public, kube-node-lease]

# With Ignore, writes go on while the policy server is down. No rule here is a security boundary.
failurePolicy: Ignore

# The first request after a restart waits for whole lists. The webhook waits one second longer than this.
timeoutEvalSeconds: 9
