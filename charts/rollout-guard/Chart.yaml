apiVersion: v2
name: rollout-guard
description: A Kubewarden policy that makes Deployment rollouts finish and keep their capacity
type: application
version: 0.4.0
appVersion: v0.4.0
# For matchLabelKeys in a topology spread.
kubeVersion: ">= 1.27.0-0"
keywords: [kubewarden, deployment, rollout, gpu, availability]
annotations:
  artifacthub.io/license: Apache-2.0
