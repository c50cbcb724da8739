{{- if eq .Values.mode "deployment" }}
{{- $needs := include "pod-reaper.needs" . | fromYaml }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "pod-reaper.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    type: RollingUpdate
    rollingUpdate:
      {{- /* Without an election, the old pod has to go before the new one starts. */}}
      {{- $alone := and $needs.acts (not $needs.lease) }}
      maxSurge: {{ $alone | ternary 0 1 }}
      maxUnavailable: {{ $alone | ternary 1 0 }}
  selector:
    matchLabels:
      {{- include "pod-reaper.selector" . | nindent 6 }}
  template:
    {{- include "pod-reaper.pod" . | nindent 4 }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "pod-reaper.metadata" . | nindent 2 }}
spec:
  # A replica that cannot sync is the one whose metrics matter.
  publishNotReadyAddresses: true
  selector:
    {{- include "pod-reaper.selector" . | nindent 4 }}
  ports:
    - name: http
      port: 8080
      targetPort: http
{{- if gt (int .Values.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "pod-reaper.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "pod-reaper.selector" . | nindent 6 }}
{{- end }}
{{- end }}
