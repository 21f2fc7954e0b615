# The repository variable REGISTRY names where to push, such as registry.example.com/policies. The variables AUTHORS
# and ARTIFACT_HUB_ID are optional; scripts/dist describes them.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  test:
    uses: ./.github/workflows/ci.yml

  module:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: ./.github/actions/tools
      - name: Write the module, its SBOM and the files for Artifact Hub
        env:
          REGISTRY: ${{ vars.REGISTRY }}
          AUTHORS: ${{ vars.AUTHORS }}
          ARTIFACT_HUB_ID: ${{ vars.ARTIFACT_HUB_ID }}
        run: |
          test "$GITHUB_REF_NAME" = "v$(make --silent version)"
          make dist
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: module
          path: dist

  command:
    strategy:
      matrix:
        include:
          - {runner: ubuntu-24.04, name: linux-amd64}
          - {runner: ubuntu-24.04-arm, name: linux-arm64}
          - {runner: macos-15, name: macos-arm64}
          - {runner: windows-2022, name: windows-amd64}
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: ./.github/actions/tools
      - name: Build the command, and see that it starts
        shell: bash
        env:
          NAME: ${{ matrix.name }}
        run: |
          case $NAME in
            linux-*) scripts/build-static "${NAME#linux-}" stage/bin ;;
            *) scripts/build-command stage ;;
          esac
          stage/bin/rollout-guard --version
          cp LICENSE stage/bin
          tar -C stage/bin -czf "rollout-guard-$GITHUB_REF_NAME-$NAME.tar.gz" .
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: ${{ matrix.name }}
          path: "*.tar.gz"

  push:
    needs: [test, module, command]
    runs-on: ubuntu-24.04
    permissions:
      contents: read
      packages: write
      # For the keyless signatures.
      id-token: write
    env:
      REGISTRY: ${{ vars.REGISTRY }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: ./.github/actions/tools
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          merge-multiple: true
          path: dist
      - name: Log in to the registry
        env:
          USERNAME: ${{ secrets.REGISTRY_USERNAME || github.actor }}
          PASSWORD: ${{ secrets.REGISTRY_PASSWORD || github.token }}
        run: |
          scripts/install-tools oras helm cosign
          oras login --username "$USERNAME" --password-stdin "${REGISTRY%%/*}" <<< "$PASSWORD"
      - name: Push the module, the chart and an image of the two Linux builds
        run: |
          for architecture in amd64 arm64; do
            mkdir -p "stage/$architecture"
            tar -C "stage/$architecture" -xzf "dist/rollout-guard-$GITHUB_REF_NAME-linux-$architecture.tar.gz"
          done
          make push MODULE=dist/policy.wasm CONTROLLER="stage/amd64/rollout-guard stage/arm64/rollout-guard"
      - name: Sign them, and the SBOM
        run: scripts/sign dist "$REGISTRY" "${GITHUB_REF_NAME#v}"
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: signature
          path: dist/*.sigstore

  release:
    needs: push
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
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
      - name: Update the branch that Artifact Hub reads
        run: scripts/push-listing dist "${GITHUB_REF_NAME#v}"
