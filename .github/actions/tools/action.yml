name: Tools
description: Installs Rust, and micromamba, with which scripts/install-tools fetches the rest from conda-forge

runs:
  using: composite
  steps:
    - if: runner.os == 'Linux'
      uses: mamba-org/setup-micromamba@d7c9bd84e824b79d2af72a2d4196c7f4300d3476 # v3.0.0
      with:
        micromamba-binary-path: ${{ runner.temp }}/bin/micromamba
    - shell: bash
      run: |
        echo "$RUNNER_TEMP/bin" >> "$GITHUB_PATH"
        echo "$GITHUB_WORKSPACE/.tools/bin" >> "$GITHUB_PATH"
        rustup toolchain install 1.95.0 --profile minimal --component clippy,rustfmt
        rustup default 1.95.0
