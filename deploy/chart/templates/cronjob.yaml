{{- if eq .Values.mode "cronjob" }}
apiVersion: batch/v1
kind: CronJob
metadata:
  {{- include "pod-reaper.metadata" . | nindent 2 }}
spec:
  schedule: {{ .Values.cronJob.schedule | quote }}
  {{- with .Values.cronJob.timeZone }}
  timeZone: {{ quote . }}
  {{- end }}
  {{- /* Left out when false, so that an upgrade does not undo a suspension by hand. */}}
  {{- if .Values.cronJob.suspend }}
  suspend: true
  {{- end }}
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      # The next run is the retry.
      backoffLimit: 0
      template:
        {{- include "pod-reaper.pod" . | nindent 8 }}
{{- end }}
