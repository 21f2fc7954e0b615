#!/bin/sh
# The first process of the cluster's namespaces. It prepares them and runs a program, and all that runs in them ends
# when that program does, or when standard input closes.
#
# Usage: isolation.sh BRIDGE_ADDRESS SERVICE_RANGE PROGRAM [ARGUMENT...]
set -eu
bridge=$1 services=$2
shift 2

# The kubelets read the machine's cgroups, and must not change them.
while read -r _ folder type _; do
  case $type in cgroup | cgroup2) mount -o remount,bind,ro "$folder" ;; esac
done </proc/self/mounts

mount -t tmpfs tmpfs /run
mkdir "$TMPDIR" "$HOME"

ip link set lo up
# A bridge without an address of its own changes it as ports come and go.
ip link add nodes address 02:00:00:00:00:01 type bridge
ip address add "$bridge/24" dev nodes
ip link set nodes up
# kube-proxy rewrites the destination of a Service's packets, but only of those that have a route.
ip route add "$services" dev nodes
echo 1 >/proc/sys/net/ipv4/ip_forward

exec 3<&0
"$@" </dev/null 3<&- &
program=$!
{ read -r _ <&3 || kill -9 "$program"; } &
# The shell would report that kill, which is the usual end.
wait "$program" 2>/dev/null
