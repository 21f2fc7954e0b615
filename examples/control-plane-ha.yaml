# Settings for components that run one replica on each control-plane node, up to three.
# control-plane-component.yaml is such a component.
spread:
  # A pod whose node is out waits for that node, instead of doubling up on another.
  nodeTaintsPolicy: Ignore
replicas:
  nodeSelector: {node-role.kubernetes.io/control-plane: ""}
  auto: {max: 3, preferOdd: true}
