{{- if dig "create" true (default dict .Values.serviceAccount) }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- merge (dict "name" (include "pod-reaper.account" .)) (include "pod-reaper.metadata" . | fromYaml) | toYaml | nindent 2 }}
  {{- with (.Values.serviceAccount).annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
