# Tools that are not on PATH are installed under .tools; see scripts/install-tools.
export PATH := $(CURDIR)/.tools/bin:$(PATH)

TARGET_DIR ?= $(or $(CARGO_TARGET_DIR),target)
PROGRAMS := $(TARGET_DIR)/debug
COMMAND := $(TARGET_DIR)/release/rollout-guard
VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
LINUX := $(filter Linux,$(shell uname -s))
KWCTL ?= $(shell command -v kwctl)
# The image has a static build of the command for each of these.
ARCHITECTURES ?= amd64 arm64
STATIC_COMMANDS := $(ARCHITECTURES:%=$(TARGET_DIR)/static/%/rollout-guard)
# The programs that go into the image. Set it to nothing to push no image.
CONTROLLER ?= $(if $(LINUX),$(STATIC_COMMANDS))
# What `make push` publishes. A release names the module that `make dist` wrote.
MODULE ?= annotated-policy.wasm
DIST ?= dist
KUBERNETES_VERSIONS ?= 1.29.4 1.32.3 1.34.3
SOURCES := $(shell find src core/src -name '*.rs') Cargo.toml core/Cargo.toml Cargo.lock Makefile scripts/*-cargo

.DELETE_ON_ERROR:
.NOTPARALLEL:
.PHONY: all command programs packager demo demo-module test lint unit-tests wasm-tests e2e-tests integration-tests \
	node-tests drains releases demo-cluster playground argo-tests version-tests conformance rescues waits surprises \
	bench bench-module bench-load bench-command bench-controller static-commands dist push supply-chain version clean

all: annotated-policy.wasm

# Cargo skips link-time optimisation while it also builds the rlib.
policy.wasm: $(SOURCES)
	scripts/wasm-cargo wasm32-wasip1 rustc --locked --package rollout-guard --profile module --crate-type cdylib \
		-- -C link-arg=--compress-relocations
	cp $(TARGET_DIR)/wasm32-wasip1/module/rollout_guard.wasm $@

# `kwctl inspect` shows the page of settings.
annotated-policy.wasm: policy.wasm metadata.yml docs/settings.md $(if $(KWCTL),,| packager)
ifeq ($(KWCTL),)
	$(PROGRAMS)/packager annotate policy.wasm metadata.yml docs/settings.md $@
else
	$(KWCTL) annotate -m metadata.yml -u docs/settings.md -o $@ policy.wasm
endif

packager:
	cargo build --locked --package rollout-guard-packager

command:
	cargo build --locked --release --package rollout-guard-cli

static-commands:
	for architecture in $(ARCHITECTURES); do \
		scripts/build-static $$architecture $(TARGET_DIR)/static/$$architecture || exit; \
	done

# With the tests' features too, so that the dependencies are compiled only once.
programs:
	cargo build --locked --workspace --bins --tests

# Only Rust: the policy's code is compiled for this machine.
demo:
	cargo build --locked --package rollout-guard-demo
	@$(PROGRAMS)/demo

demo-module: programs annotated-policy.wasm
	@$(PROGRAMS)/demo-module

demo-cluster: programs annotated-policy.wasm
	scripts/install-tools nodes
	@$(PROGRAMS)/demo-cluster

# The cluster of docs/tutorial.md, and a shell for it.
playground: programs annotated-policy.wasm
	scripts/install-tools nodes
	@$(PROGRAMS)/playground

test: lint supply-chain unit-tests wasm-tests e2e-tests integration-tests $(if $(LINUX),node-tests)

lint:
	scripts/install-tools shellcheck
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	cargo fmt --manifest-path fuzz/Cargo.toml --check
	cargo clippy --locked --manifest-path fuzz/Cargo.toml --target-dir $(TARGET_DIR) --no-default-features -- -D warnings
	shellcheck .ci/run scripts/* harness/src/nodes/*.sh e2e.bats

unit-tests: programs
	cargo test --locked --workspace --lib --bins --test policy --test command --test explain

wasm-tests:
	scripts/install-tools node wasm-bindgen-test-runner
	NODE_PATH=$(CURDIR)/tests/node CARGO_TARGET_WASM32_UNKNOWN_UNKNOWN_RUNNER=wasm-bindgen-test-runner \
		scripts/wasm-cargo wasm32-unknown-unknown test --locked --package rollout-guard --package rollout-guard-core --tests

e2e-tests: programs annotated-policy.wasm
	scripts/install-tools bats jq
	KWCTL='$(KWCTL)' PROGRAMS='$(PROGRAMS)' bats e2e.bats

# These tests mostly wait.
integration-tests: programs annotated-policy.wasm
	scripts/install-tools control-plane helm oras docker-registry prometheus cosign
	cargo test --locked --workspace --no-fail-fast --test module --test stored --test packaging --test install \
		--test control_plane --test controller --test incident --test wait --test tools -- --test-threads=6

# Linux only, as are `drains`, `releases` and `demo-cluster`. Real nodes need user namespaces, and all but root need newuidmap.
node-tests: programs annotated-policy.wasm
	scripts/install-tools nodes
	cargo test --locked --workspace --no-fail-fast --test nodes --test tutorial -- --test-threads=8 --skip drain::matrix $(ARGS)

drains: programs annotated-policy.wasm
	scripts/install-tools nodes
	cargo test --locked --workspace --test nodes -- --test-threads=6 drain:: $(ARGS)

releases: programs annotated-policy.wasm
	scripts/install-tools nodes
	$(PROGRAMS)/releases $(ARGS)

# Linux only. In a network of its own, because Argo CD's controller listens on every interface that it has.
argo-tests: programs annotated-policy.wasm
	scripts/install-tools control-plane helm argocd redis-server bwrap
	bwrap --unshare-net --die-with-parent --dev-bind / / \
		cargo test --frozen --workspace --test argo -- --ignored --test-threads=4 $(ARGS)

version-tests: programs annotated-policy.wasm
	scripts/install-tools helm oras docker-registry
	scripts/test-versions '$(KUBERNETES_VERSIONS)' \
		cargo test --locked --workspace --no-fail-fast --test install --test control_plane -- --test-threads=6 $(ARGS)

conformance: programs annotated-policy.wasm
	scripts/install-tools control-plane
	$(PROGRAMS)/conformance $(ARGS)

surprises: programs annotated-policy.wasm
	scripts/install-tools control-plane
	$(PROGRAMS)/surprises $(ARGS)

rescues: programs annotated-policy.wasm
	scripts/install-tools control-plane
	$(PROGRAMS)/rescues $(ARGS)

waits: programs annotated-policy.wasm
	scripts/install-tools control-plane $(if $(filter --real-nodes,$(ARGS)),nodes)
	$(PROGRAMS)/waits $(ARGS)

bench: bench-module bench-load bench-command bench-controller

bench-module: programs annotated-policy.wasm
	scripts/wasm-cargo wasm32-wasip1 build --locked --package rollout-guard-baselines --examples --profile module
	$(PROGRAMS)/bench module $(TARGET_DIR)/wasm32-wasip1/module/examples $(ARGS)

bench-load: programs annotated-policy.wasm
	scripts/install-tools control-plane
	$(PROGRAMS)/bench load

bench-command: programs command
	$(PROGRAMS)/bench command $(COMMAND)

bench-controller: programs command annotated-policy.wasm
	scripts/install-tools control-plane
	$(PROGRAMS)/bench controller $(COMMAND) $(ARGS)
	$(PROGRAMS)/bench crowd $(COMMAND)

# The files of a release. See scripts/dist for the variables that it reads.
dist: policy.wasm packager
	$(if $(REGISTRY),,$(error name the registry, as in: make dist REGISTRY=registry.example.com/policies))
	KWCTL='$(KWCTL)' PACKAGER='$(PROGRAMS)/packager' scripts/dist '$(DIST)' '$(REGISTRY:/=)' '$(VERSION)'

# INSECURE=1 is for a registry that speaks plain HTTP.
push: $(MODULE) $(if $(KWCTL),,packager) $(if $(filter $(STATIC_COMMANDS),$(CONTROLLER)),static-commands)
	$(if $(REGISTRY),,$(error name the registry, as in: make push REGISTRY=registry.example.com/policies))
	KWCTL='$(KWCTL)' PACKAGER='$(PROGRAMS)/packager' INSECURE='$(INSECURE)' CONTROLLER='$(CONTROLLER)' \
		scripts/push '$(MODULE)' '$(REGISTRY:/=)' '$(VERSION)'

supply-chain:
	scripts/install-tools actionlint shellcheck cargo-deny
	actionlint .github/workflows/*.yml
	cargo deny --locked --workspace check licenses sources

version:
	@echo $(VERSION)

clean:
	cargo clean
	rm -rf policy.wasm annotated-policy.wasm dist
