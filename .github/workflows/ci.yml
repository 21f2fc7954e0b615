name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        command: [.ci/run, make argo-tests, make version-tests]
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      # The control plane and the other tools come from conda-forge.
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: ${{ runner.temp }}/bin/micromamba
      - name: Set up the tools
        run: |
          echo "$RUNNER_TEMP/bin" >> "$GITHUB_PATH"
          rustup toolchain install 1.95.0 --profile minimal --component clippy,rustfmt
          rustup default 1.95.0
          sudo apt-get update
          sudo apt-get install --yes uidmap
      - name: Let the tests of the image, of real nodes and of Argo CD have namespaces of their own
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: ${{ matrix.command }}
