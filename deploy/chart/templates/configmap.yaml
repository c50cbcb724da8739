apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "pod-reaper.metadata" . | nindent 2 }}
data:
  pod-reaper.yaml: |
    {{- include "pod-reaper.settings" . | nindent 4 }}
