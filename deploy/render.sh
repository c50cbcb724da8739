#!/bin/sh
# Prints a file of deploy/plain from the chart: render.sh [admission-policy]. A test fails when they differ.
set -eu
render() {
  helm template pod-reaper "$(dirname "$0")/chart" --namespace pod-reaper "$@" | grep -v -e '^# Source: ' -e '^$'
}
echo "# Rendered from the chart by deploy/render.sh. Change it with a kustomization, not here."
if [ "${1:-}" = admission-policy ]; then
  render --set admissionPolicy.enabled=true --show-only templates/admissionpolicy.yaml
else
  printf 'apiVersion: v1\nkind: Namespace\nmetadata:\n  name: pod-reaper\n'
  printf '  labels:\n    pod-security.kubernetes.io/enforce: restricted\n'
  render
fi
