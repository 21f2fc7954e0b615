# A Deployment is judged with the claims, quotas and overlays around it, so the hooks read folders, not changed files.
- id: rollout-guard
  name: rollout-guard check
  description: Check the Deployments' next rollouts. Builds the command with cargo on first use.
  entry: scripts/pre-commit-hook build check
  language: script
  files: (?i)\.(ya?ml|json|tpl)$|(^|/)Kustomization$
  pass_filenames: false

- id: rollout-guard-fix
  name: rollout-guard fix
  description: Make the policy's changes in the manifests. Builds the command with cargo on first use.
  entry: scripts/pre-commit-hook build fix
  language: script
  files: (?i)\.(ya?ml|json|tpl)$|(^|/)Kustomization$
  pass_filenames: false

- id: rollout-guard-system
  name: rollout-guard check
  description: Check the Deployments' next rollouts, with the rollout-guard on PATH.
  entry: scripts/pre-commit-hook system check
  language: script
  files: (?i)\.(ya?ml|json|tpl)$|(^|/)Kustomization$
  pass_filenames: false

- id: rollout-guard-fix-system
  name: rollout-guard fix
  description: Make the policy's changes in the manifests, with the rollout-guard on PATH.
  entry: scripts/pre-commit-hook system fix
  language: script
  files: (?i)\.(ya?ml|json|tpl)$|(^|/)Kustomization$
  pass_filenames: false
