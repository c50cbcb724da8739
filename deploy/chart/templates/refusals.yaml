{{- $needs := include "pod-reaper.needs" . | fromYaml }}
{{- $once := eq .Values.mode "cronjob" }}
{{- if and $needs.acts (not $needs.lease) (not $once) (gt (int .Values.replicas) 1) }}
  {{- fail "several replicas without an election would each act, and each spend the limits; set replicas=1 or settings.leaderElect=true" }}
{{- end }}
{{- if and (not $needs.everywhere) (empty $needs.namespaces) }}
  {{- fail "settings.excludeNamespaces leaves nothing of settings.namespaces; remove a name from it" }}
{{- end }}
{{- if and (not .Values.clusterScoped) .Values.rbac.create $needs.everywhere }}
  {{- fail "clusterScoped=false cannot cover all namespaces; list some in settings.namespaces" }}
{{- end }}
{{- if and (not .Values.clusterScoped) .Values.rbac.create $needs.namespaceLabels }}
  {{- fail "a policy's namespaceSelector needs a ClusterRole; set clusterScoped=true, or use the policy's namespaces" }}
{{- end }}
{{- if and $once (or .Values.serviceMonitor.enabled .Values.prometheusRule.enabled) }}
  {{- fail "mode=cronjob serves no metrics; turn off serviceMonitor and prometheusRule, or set mode=deployment" }}
{{- end }}
