{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- merge (include "pod-reaper.metadata" . | fromYaml) (dict "labels" .Values.serviceMonitor.labels) | toYaml | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "pod-reaper.selector" . | nindent 6 }}
  endpoints:
    - port: http
      interval: {{ .Values.serviceMonitor.interval }}
      # The label "namespace" is that of the pods concerned, and must not become the reaper's own.
      honorLabels: true
{{- end }}
{{- if .Values.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- merge (include "pod-reaper.metadata" . | fromYaml) (dict "labels" .Values.prometheusRule.labels) | toYaml | nindent 2 }}
spec:
  {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- $own := dict "name" (printf "%s-dashboard" .Release.Name) }}
  {{- merge $own (include "pod-reaper.metadata" . | fromYaml) (dict "labels" .Values.dashboard.labels) | toYaml | nindent 2 }}
data:
  pod-reaper.json: |
    {{- .Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
