#!/usr/bin/env bash
# The playground's `traffic` command. It hands its arguments to the cluster's process, which has the client.
set -euo pipefail

exec 3<>"/dev/tcp/127.0.0.1/$TRAFFIC_PORT"
echo "$*" >&3
read -r answer <&3
echo "$answer"
[[ $answer != error:* ]]
