{{- if and .Values.clusterScoped .Values.flowSchema.enabled (include "pod-reaper.needs" . | fromYaml).lease }}
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: {{ include "pod-reaper.globalName" . }}
  labels:
    {{- include "pod-reaper.labels" . | nindent 4 }}
spec:
  matchingPrecedence: 200
  priorityLevelConfiguration:
    name: leader-election
  distinguisherMethod:
    type: ByUser
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount:
            name: {{ .Release.Name | quote }}
            namespace: {{ .Release.Namespace | quote }}
      resourceRules:
        - apiGroups: [coordination.k8s.io]
          resources: [leases]
          namespaces: [{{ .Release.Namespace | quote }}]
          verbs: [get, list, watch, create, update]
{{- end }}
