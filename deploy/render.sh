#!/bin/sh
# Prints deploy/plain/pod-reaper.yaml from the chart. A test fails when the two differ.
set -eu
echo "# Rendered from the chart by deploy/render.sh. Change it with a kustomization, not here."
printf 'apiVersion: v1\nkind: Namespace\nmetadata:\n  name: pod-reaper\n'
printf '  labels:\n    pod-security.kubernetes.io/enforce: restricted\n'
helm template pod-reaper "$(dirname "$0")/chart" --namespace pod-reaper | grep -v -e '^# Source: ' -e '^$'
