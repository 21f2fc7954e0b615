# The listing for Artifact Hub. A test keeps it in step with metadata.yml and questions-ui.yml.
# `make dist` adds the maintainers, the links and the date, and puts the release's registry in the placeholder's place.
version: 0.4.0
name: rollout-guard
displayName: Rollout Guard
createdAt: 2027-01-02T00:00:00Z
description: Makes Deployment rollouts finish and keep their capacity
license: Apache-2.0
keywords: [deployment, rollout, gpu, availability, topology spread, capacity]
containersImages:
  - name: policy
    image: registry.example.com/policies/rollout-guard:v0.4.0
install: |
  The policy reads Nodes and more, which Kubewarden's default role does not allow. Its Helm chart has the RBAC:

  ```sh
  helm install rollout-guard oci://registry.example.com/policies/charts/rollout-guard --set profile=warn
  ```
annotations:
  kubewarden/mutation: "true"
  kubewarden/resources: Deployment
  kubewarden/rules: |
    - {apiGroups: [apps], apiVersions: [v1], resources: [deployments], operations: [CREATE, UPDATE]}
    - {apiGroups: [apps], apiVersions: [v1], resources: [deployments/scale], operations: [UPDATE]}
  kubewarden/contextAwareResources: |
    - {apiVersion: v1, kind: Node}
    - {apiVersion: apps/v1, kind: Deployment}
    - {apiVersion: v1, kind: Pod}
    - {apiVersion: v1, kind: PersistentVolumeClaim}
    - {apiVersion: v1, kind: ResourceQuota}
    - {apiVersion: v1, kind: LimitRange}
    - {apiVersion: node.k8s.io/v1, kind: RuntimeClass}
    - {apiVersion: v1, kind: Namespace}
    - {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass}
    - {apiVersion: v1, kind: PersistentVolume}
    - {apiVersion: storage.k8s.io/v1, kind: CSINode}
    - {apiVersion: karpenter.sh/v1, kind: NodePool}
    - {apiVersion: v1, kind: ConfigMap}
    - {apiVersion: resource.k8s.io/v1, kind: ResourceClaimTemplate}
    - {apiVersion: resource.k8s.io/v1, kind: ResourceClaim}
    - {apiVersion: resource.k8s.io/v1, kind: ResourceSlice}
    - {apiVersion: resource.k8s.io/v1, kind: DeviceClass}
    - {apiVersion: resource.k8s.io/v1, kind: DeviceTaintRule}
    - {apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler}
    - {apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy}
    - {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole}
    - {apiVersion: coordination.k8s.io/v1, kind: Lease}
  kubewarden/questions-ui: |
    # The form that Rancher shows. Selectors and autoscaled pools are edited as YAML.
    # A field that is left empty has the policy's own default. Only a checkbox, which cannot be empty, states one.
    questions:
      - variable: mode
        label: Mode
        description: Change Deployments, reject those that would be changed, or only warn. The default is mutate.
        group: General
        type: enum
        options: [mutate, validate, warn]
      - variable: explicitStrategy
        label: Explicit strategy
        description: What happens to a strategy value that the author wrote. With unblock it is replaced only where the rollout would stick. The default is unblock.
        group: General
        type: enum
        options: [unblock, replace, keep]
      - variable: allowOverrides
        label: Allow overrides
        description: Whether the skip, gpu-strategy and allow-downtime annotations count.
        group: General
        type: boolean
        default: true
      - variable: allowDowntime
        label: Allow downtime
        description: Whether the last Ready pod may be stopped to make room for its replacement.
        group: General
        type: boolean
      - variable: exempt.namespaces
        label: Namespaces
        description: Exempt namespaces, with * as a wildcard.
        group: Exemptions
        type: array[
      - variable: exempt.ownerKinds
        label: Owner kinds
        description: Exempt kinds of controlling owner, with * as a wildcard.
        group: Exemptions
        type: array[
      - variable: gpu.mode
        label: Mode
        description: This rule's own mode. Leave it empty to follow the top-level mode.
        group: GPU
        type: enum
        options: [mutate, validate, warn, 'off']
      - variable: gpu.strategy
        label: Strategy
        description: Adaptive surges where a device is known to be free, and else replaces one pod at a time. The default is Adaptive.
        group: GPU
        type: enum
        options: [Adaptive, Recreate]
      - variable: gpu.extraResources
        label: Extra resources
        description: More resources that are accelerators, with * as a wildcard.
        group: GPU
        type: array[
      - variable: gpu.ignoreResources
        label: Ignore resources
        description: Resources that are not accelerators, with * as a wildcard.
        group: GPU
        type: array[
      - variable: gpu.resourceClaims
        label: Resource claims
        description: Whether a pod with DRA resourceClaims is an accelerator workload.
        group: GPU
        type: boolean
        default: true
      - variable: surge.mode
        label: Mode
        description: This rule's own mode. Leave it empty to follow the top-level mode.
        group: Surge
        type: enum
        options: [mutate, validate, warn, 'off']
      - variable: spread.mode
        label: Mode
        description: This rule's own mode. Leave it empty to follow the top-level mode.
        group: Spread
        type: enum
        options: [mutate, validate, warn, 'off']
      - variable: spread.topologyKey
        label: Topology key
        description: The node label to spread over. The default is kubernetes.io/hostname.
        group: Spread
        type: string
      - variable: spread.maxSkew
        label: Max skew
        description: How many more pods one domain may have than the emptiest. The default is 1.
        group: Spread
        type: int
      - variable: spread.whenUnsatisfiable
        label: When unsatisfiable
        description: DoNotSchedule falls back to ScheduleAnyway where it would strand a pod. The default is DoNotSchedule.
        group: Spread
        type: enum
        options: [DoNotSchedule, ScheduleAnyway]
      - variable: spread.nodeTaintsPolicy
        label: Node taints policy
        description: Ignore keeps a lost node's pod Pending instead of doubling up. The default is Honor.
        group: Spread
        type: enum
        options: [Honor, Ignore]
      - variable: spread.perRevision
        label: Per revision
        description: Count each revision's pods apart.
        group: Spread
        type: boolean
        default: true
      - variable: spread.zones
        label: Zones
        description: Also add a soft spread over zones.
        group: Spread
        type: boolean
        default: true
      - variable: replicas.mode
        label: Mode
        description: This rule's own mode. Leave it empty to follow the top-level mode.
        group: Replicas
        type: enum
        options: [mutate, validate, warn, 'off']
      - variable: replicas.nodeSelector
        label: Node selector
        description: Count only nodes with these labels.
        group: Replicas
        type: map[
      - variable: replicas.maxPerNode
        label: Max per node
        description: Replicas allowed for each eligible node. The default is 1.
        group: Replicas
        type: int
      - variable: replicas.onExcess
        label: On excess
        description: What happens to a count past the bound. The default is reject.
        group: Replicas
        type: enum
        options: [reject, clamp]
      - variable: replicas.autoscalers
        label: Autoscalers
        description: Users whose scale-ups are never rejected. The default is the HPA and KEDA.
        group: Replicas
        type: array[
      - variable: replicas.auto.max
        label: Auto max
        description: The most replicas that auto gives. The default is 3.
        group: Replicas
        type: int
      - variable: replicas.auto.preferOdd
        label: Auto prefer odd
        description: Round auto down to an odd number.
        group: Replicas
        type: boolean
        default: true
      - variable: shutdown.mode
        label: Mode
        description: This rule's own mode. Leave it empty to follow the top-level mode.
        group: Shutdown
        type: enum
        options: [mutate, validate, warn, 'off']
      - variable: shutdown.delaySeconds
        label: Delay in seconds
        description: The length of the preStop sleep. The grace period grows by as much. The default is 5.
        group: Shutdown
        type: int
      - variable: shutdown.includeOwned
        label: Include operators' Deployments
        description: Also delay the pods of Deployments that an operator controls.
        group: Shutdown
        type: boolean
      - variable: drain.mode
        label: Mode
        description: This rule's own mode. Leave it empty to follow the top-level mode.
        group: Drain
        type: enum
        options: [mutate, validate, warn, 'off']
      - variable: drain.timeoutSeconds
        label: Timeout in seconds
        description: The longest that an eviction is held for a replacement. The default is 300.
        group: Drain
        type: int
      - variable: drain.rebalanceAfterSeconds
        label: Mend the spread after
        description: The seconds that a node must have been back before a pod is moved there. 0 is never. The default is 300.
        group: Drain
        type: int
      - variable: cluster.lookups
        label: Lookups
        description: The kinds to look up. Each needs a grant and RBAC. The default is all of them.
        group: Cluster
        type: array[
      - variable: cluster.maxNodesForPods
        label: Max nodes for pods
        description: The node count past which pods are not listed. The default is 250.
        group: Cluster
        type: int
      - variable: cluster.role
        label: Role
        description: The ClusterRole that holds the policy server's rights. deploy/base/rbac.yaml creates rollout-guard.
        group: Cluster
        type: string
      - variable: cluster.onUnavailable
        label: On unavailable
        description: What happens when a needed lookup fails. The default is warn.
        group: Cluster
        type: enum
        options: [warn, reject]
      - variable: cluster.serviceAccount
        label: Service account
        description: The user that the policy server runs as. Only used without a role.
        group: Cluster
        type: string
      - variable: cluster.elastic
        label: Elastic
        description: An autoscaler adds whatever node a pod needs.
        group: Cluster
        type: boolean
      - variable: controller.lease
        label: Lease
        description: The controller's Lease, as NAMESPACE/NAME. Leave it empty unless you run the controller.
        group: Controller
        type: string
      - variable: controller.patience
        label: Patience
        description: The seconds that the controller waits where nothing shows why pods are held back. The default is 60.
        group: Controller
        type: int
