name: rollout-guard
description: Find the Deployments whose next rollout will get stuck, or wait for a rollout and say why it will not finish
branding:
  icon: shield
  color: blue

inputs:
  command:
    description: check, or wait after a deploy
    default: check
  paths:
    description: Manifest files and folders, one a line
    default: .
  deployments:
    description: For wait, in place of paths. Names, one a line.
  selector:
    description: For wait, in place of paths. Labels, such as app=web.
  timeout:
    description: The longest wait, such as 10m
  namespace:
    description: The namespace of Deployments that name none
  render:
    description: Whether to render charts and kustomizations with the runner's helm, and its kustomize or kubectl
    default: "false"
  cluster:
    description: Files with a cluster's saved objects, one a line
  settings:
    description: The policy's settings, as a file or a profile's folder
  fail-on:
    description: What fails the step, separated by commas. If it is empty, any change or rejection does.
    default: stuck,reject
  baseline:
    description: A file of known problems, from --write-baseline
  exclude:
    description: Globs of files and folders to leave out, one a line
  arguments:
    description: More arguments for the command, one a line, such as --ignore=spread-added
  sarif-file:
    description: Where to write the report as SARIF too
  program:
    description: A rollout-guard that is installed already. Without it, the action builds its own with cargo.

outputs:
  exit-code:
    description: That of the command
    value: ${{ steps.check.outputs.exit-code }}

runs:
  using: composite
  steps:
    # hashFiles sees only the workspace, and a branch's name does not say what it holds.
    - id: source
      if: inputs.program == ''
      shell: bash
      run: |
        cd "$GITHUB_ACTION_PATH"
        hash=$(find Cargo.toml Cargo.lock src core controller diagnosis cli/Cargo.toml cli/src docs -type f |
          LC_ALL=C sort | xargs git hash-object | git hash-object --stdin)
        echo "key=rollout-guard-$RUNNER_OS-$RUNNER_ARCH-${ImageOS:-}-$hash" >>"$GITHUB_OUTPUT"
    - id: cache
      if: inputs.program == ''
      uses: actions/cache/restore@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
      with:
        path: ${{ runner.temp }}/rollout-guard
        key: ${{ steps.source.outputs.key }}
    - if: inputs.program == '' && steps.cache.outputs.cache-hit != 'true'
      shell: bash
      run: bash "$GITHUB_ACTION_PATH/scripts/build-command" "$RUNNER_TEMP/rollout-guard"
    # Now rather than after the job, which saves nothing once the check has failed.
    - if: inputs.program == '' && steps.cache.outputs.cache-hit != 'true'
      uses: actions/cache/save@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
      with:
        path: ${{ runner.temp }}/rollout-guard
        key: ${{ steps.source.outputs.key }}
    - id: check
      shell: bash
      run: bash "$GITHUB_ACTION_PATH/scripts/github-action"
      env:
        PROGRAM: ${{ inputs.program || format('{0}/rollout-guard/bin/rollout-guard', runner.temp) }}
        INPUT_COMMAND: ${{ inputs.command }}
        INPUT_DEPLOYMENTS: ${{ inputs.deployments }}
        INPUT_SELECTOR: ${{ inputs.selector }}
        INPUT_TIMEOUT: ${{ inputs.timeout }}
        INPUT_NAMESPACE: ${{ inputs.namespace }}
        INPUT_PATHS: ${{ inputs.paths }}
        INPUT_RENDER: ${{ inputs.render }}
        INPUT_CLUSTER: ${{ inputs.cluster }}
        INPUT_SETTINGS: ${{ inputs.settings }}
        INPUT_FAIL_ON: ${{ inputs.fail-on }}
        INPUT_BASELINE: ${{ inputs.baseline }}
        INPUT_EXCLUDE: ${{ inputs.exclude }}
        INPUT_ARGUMENTS: ${{ inputs.arguments }}
        INPUT_SARIF_FILE: ${{ inputs.sarif-file }}
