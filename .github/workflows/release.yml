name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: 1.95.0

jobs:
  test:
    uses: ./.github/workflows/ci.yml

  module:
    needs: test
    runs-on: ubuntu-24.04
    permissions:
      contents: read
      packages: write
      # For the keyless signatures.
      id-token: write
    steps:
      - uses: actions/checkout@v4
      - uses: oras-project/setup-oras@v1
      - uses: azure/setup-helm@v4
      - uses: sigstore/cosign-installer@v3
      - name: Build the module
        run: |
          test "$GITHUB_REF_NAME" = "v$(make --silent version)"
          rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --target wasm32-wasip1
          make annotated-policy.wasm
          mkdir dist
          cp annotated-policy.wasm dist/policy.wasm
      - name: Write the SBOM
        run: |
          cargo install --locked cargo-cyclonedx
          cargo cyclonedx --format json --target wasm32-wasip1 --override-filename sbom.cdx
          cp sbom.cdx.json dist/policy-sbom.cdx.json
      # The repository variable REGISTRY names where to push, such as registry.example.com/policies.
      - name: Push and sign
        env:
          REGISTRY: ${{ vars.REGISTRY }}
          USERNAME: ${{ secrets.REGISTRY_USERNAME || github.actor }}
          PASSWORD: ${{ secrets.REGISTRY_PASSWORD || github.token }}
        run: |
          oras login --username "$USERNAME" --password-stdin "${REGISTRY%%/*}" <<< "$PASSWORD"
          make push REGISTRY="$REGISTRY"
          for artifact in "rollout-guard:$GITHUB_REF_NAME" "rollout-guard-controller:$GITHUB_REF_NAME" \
            "charts/rollout-guard:${GITHUB_REF_NAME#v}"; do
            digest=$(oras resolve "$REGISTRY/$artifact")
            cosign sign --yes "$REGISTRY/${artifact%:*}@$digest"
          done
          cosign sign-blob --yes --bundle dist/policy-sbom.cdx.json.bundle dist/policy-sbom.cdx.json
      - uses: actions/upload-artifact@v4
        with:
          name: module
          path: dist

  command:
    needs: test
    strategy:
      matrix:
        include:
          - {runner: ubuntu-22.04, name: linux-amd64}
          - {runner: ubuntu-22.04-arm, name: linux-arm64}
          - {runner: macos-15, name: macos-arm64}
          - {runner: windows-2022, name: windows-amd64}
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - name: Build the command
        shell: bash
        env:
          NAME: ${{ matrix.name }}
        run: |
          rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
          cargo install --locked --path cli --root stage
          cp LICENSE stage/bin
          tar -C stage/bin -czf "rollout-guard-$GITHUB_REF_NAME-$NAME.tar.gz" .
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.name }}
          path: "*.tar.gz"

  release:
    needs: [module, command]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
          path: dist
      - name: Publish the release
        working-directory: dist
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          ../scripts/krew-manifest "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" "$GITHUB_REF_NAME" . > rollout-guard.yaml
          sha256sum -- * > "$RUNNER_TEMP/SHA256SUMS"
          gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --generate-notes ./* "$RUNNER_TEMP/SHA256SUMS"
