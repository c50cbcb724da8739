{{- range $kind, $monitor := dict "ServiceMonitor" .Values.serviceMonitor "PodMonitor" (default dict .Values.podMonitor) }}
{{- if $monitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: {{ $kind }}
metadata:
  {{- merge (include "pod-reaper.metadata" $ | fromYaml) (dict "labels" (default dict $monitor.labels)) | toYaml | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "pod-reaper.selector" $ | nindent 6 }}
  {{ eq $kind "PodMonitor" | ternary "podMetricsEndpoints" "endpoints" }}:
    - port: http
      interval: {{ $monitor.interval | default "30s" }}
      # The label "namespace" is that of the pods concerned, and should not become the reaper's own.
      honorLabels: true
{{- end }}
{{- end }}
{{- if .Values.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- merge (include "pod-reaper.metadata" . | fromYaml) (dict "labels" .Values.prometheusRule.labels) | toYaml | nindent 2 }}
spec:
  {{- $alerts := .Files.Get "files/alerts.yaml" | fromYaml }}
  {{- with $page := .Values.prometheusRule.runbookUrl }}
    {{- range (first $alerts.groups).rules }}
      {{- $url := printf "%s#%s" $page (lower .alert) }}
      {{- /* Most receivers make a link of runbook_url. */}}
      {{- $_ := set .annotations "runbook" $url }}
      {{- $_ := set .annotations "runbook_url" $url }}
    {{- end }}
  {{- end }}
  {{- toYaml $alerts | nindent 2 }}
{{- end }}
{{- if .Values.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- $own := dict "name" (printf "%s-dashboard" (include "pod-reaper.name" .)) }}
  {{- merge $own (include "pod-reaper.metadata" . | fromYaml) (dict "labels" .Values.dashboard.labels) | toYaml | nindent 2 }}
data:
  pod-reaper.json: |
    {{- .Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
