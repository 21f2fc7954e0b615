groups:
  - name: rollout-guard
    rules:
      - alert: RolloutStuck
        expr: max by (namespace, deployment, cause) (rollout_guard_rollout_stuck{cause!="paused"}) == 1
        for: 45s
        labels:
          severity: warning
        annotations:
          summary: "The rollout of {{ $labels.namespace }}/{{ $labels.deployment }} is stuck: {{ $labels.cause }}"
          description: "For the way out, run: rollout-guard explain -n {{ $labels.namespace }} {{ $labels.deployment }}"
      - alert: RolloutGuardControllerIdle
        expr: absent(rollout_guard_controller_role{role!="standby"} == 1)
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: No rollout-guard controller is watching rollouts
          description: "The policy works on proof, and nothing is corrected. Run: rollout-guard doctor"
