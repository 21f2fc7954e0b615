#!/usr/bin/env bats
# The annotated module, run with kwctl's own flags and replay files. `make e2e-tests` runs this.

bats_require_minimum_version 1.5.0

setup_file() {
  export PROGRAMS=${PROGRAMS:-$BATS_TEST_DIRNAME/target/debug}
  KWCTL=${KWCTL:-$(command -v kwctl || true)}
  if [[ -n $KWCTL ]]; then
    echo "# Running with $KWCTL" >&3
  else
    KWCTL=$PROGRAMS/dev-host
    echo "# Running with the development host, a stand-in for kwctl" >&3
  fi
  export KWCTL
  # An unusable trust file keeps kwctl from contacting Sigstore.
  echo '{}' >"$BATS_FILE_TMPDIR/no-trust.json"
}

setup() {
  cd "$BATS_TEST_DIRNAME" || return
  request=$BATS_TEST_TMPDIR/request.json
  response=$BATS_TEST_TMPDIR/response.json
  errors=$BATS_TEST_TMPDIR/errors
  settings='{}'
  replay=$BATS_TEST_TMPDIR/replay.yml
  given create .
  record
}

# given FILE FILTER: the request is test_data/FILE.json after a jq filter.
given() {
  jq "def pod: .object.spec.template.spec;
    def labelled: .object.metadata.labels[\"rollout-guard/highly-available\"] = \"true\"; $2" "test_data/$1.json" >"$request"
}

# The replay is of the lookups that a create of the request's object makes in the demo's cluster.
record() {
  rm -rf "$BATS_TEST_TMPDIR/case"
  echo "$settings" >"$BATS_TEST_TMPDIR/settings.json"
  jq .object "$request" | "$PROGRAMS/rollout-guard" replay - --settings "$BATS_TEST_TMPDIR/settings.json" \
    --cluster examples/demo/cluster.yaml test_data/cluster.yaml --out "$BATS_TEST_TMPDIR/case" >/dev/null
  cp "$BATS_TEST_TMPDIR/case/replay.yml" "$replay"
}

evaluate() {
  local grant=(--allow-context-aware)
  [[ -z ${ungranted:-} ]] || grant=()
  "$KWCTL" run --sigstore-trust-config "$BATS_FILE_TMPDIR/no-trust.json" -r "$request" --settings-json "$settings" \
    --replay-host-capabilities-interactions "$replay" ${grant[@]+"${grant[@]}"} annotated-policy.wasm \
    >"$response" 2>"$errors"
}

# expect FILTER JSON: a jq filter of the response gives JSON. `patch` is the decoded patch, `changes` its part
# under spec, and `codes` the findings.
expect() {
  # shellcheck disable=SC2016
  local actual helpers='
    def patch: .patch // "W10=" | @base64d | fromjson;
    def changes: [patch[] | select(.path | startswith("/spec"))] | sort_by(.path);
    def codes: .auditAnnotations // {} | keys;
    def says($words): [.status.message // empty, .warnings[]?] | any(contains($words));'
  actual=$(jq -cS "$helpers $1" "$response")
  [[ $actual == "$(jq -cS . <<<"$2")" ]] || { echo "$1 is $actual in $(cat "$response")"; return 1; }
}

@test "one replica on the only GPU gets Recreate" {
  given create '.object.spec.replicas = 1 | pod.tolerations = [{operator: "Exists"}]
    | pod.containers[0].resources.limits["nvidia.com/gpu"] = "1"'
  record
  evaluate
  expect '[.allowed, codes]' '[true, ["gpu-recreate", "surge-blocked"]]'
  expect changes '[{"op": "remove", "path": "/spec/strategy/rollingUpdate"},
    {"op": "replace", "path": "/spec/strategy/type", "value": "Recreate"}]'
}

@test "a web service gets surge alone, in one line that names it" {
  evaluate
  expect '[.allowed, (changes | map([.path, .value]))]' '[true, [["/spec/strategy/rollingUpdate/maxUnavailable", 0]]]'
  expect .warnings '["rollout-guard [surge-first] web: set maxUnavailable: 0 because 1 of 4 Ready pods would stop early; 4 waves, not 2"]'
}

@test "a labelled one gets surge, spread and a record, and nothing else" {
  given create 'labelled | .object.spec.fromTheFuture = {a: [1]}'
  record
  evaluate
  expect '[.allowed, codes]' '[true, ["spread-added", "surge-first"]]'
  expect 'patch | map([.op, .path]) | sort' '[["add", "/metadata/annotations"],
    ["add", "/spec/template/spec/topologySpreadConstraints"], ["replace", "/spec/strategy/rollingUpdate/maxUnavailable"]]'
  expect 'changes[0].value' 0
  expect 'changes[1].value[0]' '{"topologyKey": "kubernetes.io/hostname", "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule",
    "labelSelector": {"matchLabels": {"app": "web"}}, "matchLabelKeys": ["pod-template-hash"], "nodeTaintsPolicy": "Honor"}'
}

@test "a host port on every node is spared a deadlock, and its pod gets the shutdown delay" {
  given create 'pod.containers[0].ports = [{containerPort: 80, hostPort: 80}]
    | .object.spec.strategy.rollingUpdate.maxUnavailable = 0'
  record
  evaluate
  expect codes '["no-prestop-delay", "no-readiness-probe", "stop-first", "surge-blocked"]'
  expect 'changes | map([.path, .value])' '[["/spec/strategy/rollingUpdate/maxSurge", 1],
    ["/spec/strategy/rollingUpdate/maxUnavailable", 1],
    ["/spec/template/spec/containers/0/lifecycle", {"preStop": {"sleep": {"seconds": 5}}}],
    ["/spec/template/spec/terminationGracePeriodSeconds", 35]]'
}

@test "too many replicas are rejected with the reason" {
  given create 'labelled | .object.spec.replicas = 6'
  record
  evaluate
  expect '[.allowed, patch, says("6 replicas exceed the bound of 4"), says("untolerated taint")]' '[false, [], true, true]'
}

@test "validate rejects what mutate would change, and warn only says so" {
  given create labelled
  record
  settings='{"mode": "validate"}' evaluate
  expect '[.allowed, patch, codes]' '[false, [], ["spread-added", "surge-first"]]'
  settings='{"mode": "warn"}' evaluate
  expect '[.allowed, patch, codes]' '[true, [], ["spread-added", "surge-first"]]'
}

@test "a label on a Deployment older than the policy changes nothing, and looks nothing up" {
  given create '.operation = "UPDATE" | .oldObject = .object | .object.metadata.labels.team = "shop"'
  echo "[]" >"$replay"
  evaluate
  expect '[.allowed, patch, codes]' '[true, [], []]'
}

@test "a scale past the bound is rejected, and an autoscaler's is clamped only on request" {
  given create 'labelled | .object.spec.replicas = 6'
  # A scale lists no pods, and a replay must have the calls in their order.
  settings=$(jq -c '{cluster: {lookups: (.properties.cluster.properties.lookups.items.enum - ["Pod"])}}' settings.schema.json) record
  cat test_data/deployment.yml "$BATS_TEST_TMPDIR/case/replay.yml" >"$replay"
  given scale .
  evaluate
  expect '[.allowed, codes]' '[false, ["replicas-exceeded"]]'
  given scale '.userInfo.username = "system:kube-controller-manager"'
  evaluate
  expect '[.allowed, patch, codes]' '[true, [], ["replicas-exceeded"]]'
  settings='{"replicas": {"onExcess": "clamp"}}' evaluate
  expect '[.allowed, patch]' '[true, [{"op": "replace", "path": "/spec/replicas", "value": 4}]]'
}

@test "without RBAC no list is made, and the command that grants it is named" {
  cp test_data/no-rbac.yml "$replay"
  settings='{"cluster": {"lookups": ["Node"], "role": "rollout-guard"}}' evaluate
  expect '[.allowed, patch, says("kubectl apply -f deploy/base/rbac.yaml")]' '[true, [], true]'
  settings='{"cluster": {"lookups": ["Node"], "role": "rollout-guard", "onUnavailable": "reject"}}' evaluate
  expect '[.allowed, says("kubectl apply -f deploy/base/rbac.yaml")]' '[false, true]'
}

@test "without a grant the missing grants are named" {
  ungranted=1 evaluate
  expect '[.allowed, patch, says("v1/Node"), says("contextAwareResources")]' '[true, [], true, true]'
}

@test "an unreadable object passes with a warning, or in validate is rejected with its path" {
  given create '.object.spec.replicas = "three"'
  evaluate
  expect '[.allowed, patch, says("spec.replicas")]' '[true, [], true]'
  settings='{"mode": "validate"}' evaluate
  expect '[.allowed, says("spec.replicas")]' '[false, true]'
}

@test "invalid settings name the key and what is allowed" {
  settings='{"gpu": {"strategy": "Rolling"}}'
  run ! evaluate
  grep -F 'gpu.strategy must be one of Adaptive, Recreate' "$errors"
}
