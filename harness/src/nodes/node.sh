#!/bin/sh
# Boots a node, in network, mount, UTS and IPC namespaces that the caller has made for it. The kubelet and all that
# it starts get a PID namespace too, so to kill this process is to lose the node.
#
# Usage: node.sh NAME ADDRESS POD_RANGE GATEWAY FOLDER [KUBELET_FLAG...]
set -eu
name=$1 address=$2 pods=$3 gateway=$4 folder=$5
shift 5

# Process 1 is in the bridge's network namespace.
outside() { nsenter --net=/proc/1/ns/net "$@"; }
port=node${address##*.}
ip link add eth0 type veth peer name "$port" netns 1
outside ip link set "$port" master nodes up
outside ip route replace "$pods" via "$address"
ip link set lo up
ip address add "$address/24" dev eth0
ip link set eth0 up
ip route add default via "$gateway"
echo 1 >/proc/sys/net/ipv4/ip_forward
busybox hostname "$name"

# The node gets a /run of its own, in which the harness's files stay where they were.
mount -t tmpfs tmpfs /var/log
mkdir /var/log/harness
mount --bind "$TMPDIR" /var/log/harness
mount -t tmpfs tmpfs /run
mkdir "$TMPDIR"
mount --move /var/log/harness "$TMPDIR"
mount -t tmpfs tmpfs /var/lib

# As under systemd, a kubelet or containerd that exits is started again.
# shellcheck disable=SC2016 # The inner shell expands these.
exec unshare --pid --kill-child --mount-proc sh -ec '
  mount --make-rshared /
  keep_running() { while :; do "$@" || echo "$1 exited with $?, and starts again"; sleep 1; done; }
  keep_running containerd --config "$0/containerd.toml" &
  until [ -S /run/containerd/containerd.sock ]; do sleep 0.1; done
  keep_running kubelet --config "$0/kubelet.json" "$@" &
  wait
' "$folder" "$@"
