{{- define "pod-reaper.selector" -}}
app.kubernetes.io/name: pod-reaper
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "pod-reaper.labels" -}}
{{ include "pod-reaper.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{- define "pod-reaper.metadata" -}}
name: {{ .Release.Name | quote }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "pod-reaper.labels" . | nindent 2 }}
{{- end }}

{{/* For objects outside the release's namespace, where another release may have the same name. */}}
{{- define "pod-reaper.globalName" -}}
{{ eq .Release.Name .Release.Namespace | ternary .Release.Name (printf "%s-%s" .Release.Name .Release.Namespace) | quote }}
{{- end }}

{{/* Two releases in one namespace must not share a Lease, or only one would ever act. */}}
{{- define "pod-reaper.settings" -}}
{{ merge (deepCopy .Values.settings) (dict "leaderElectResourceName" .Release.Name) | toYaml }}
{{- end }}

{{/* What the settings call for, as YAML. */}}
{{- define "pod-reaper.needs" -}}
{{- $settings := .Values.settings }}
{{- $force := not (empty $settings.forceAfter) }}
{{- $labels := false }}
{{- range $settings.policies }}
  {{- $force = or $force (not (empty .forceAfter)) }}
  {{- $labels = or $labels (not (empty .namespaceSelector)) }}
{{- end }}
{{- $listed := kindIs "slice" $settings.namespaces }}
{{- $namespaces := list }}
{{- if $listed }}
  {{- $excluded := default list $settings.excludeNamespaces | join "|" | replace "*" ".*" | replace "?" "." | printf "^(%s)$" }}
  {{- range uniq $settings.namespaces }}
    {{- if not (regexMatch $excluded .) }}
      {{- $namespaces = append $namespaces . }}
    {{- end }}
  {{- end }}
{{- end }}
{{- $presets := .Files.Get "files/presets.yaml" | fromYaml }}
{{- $operators := list }}
{{- range $settings.owners }}
  {{- range empty .preset | ternary (list .) (get $presets (default "" .preset)) }}
    {{- if .path }}
      {{- $operators = append $operators (dict "group" (dir .apiVersion) "resource" .resource) }}
    {{- end }}
  {{- end }}
{{- end }}
operators: {{ toJson $operators }}
acts: {{ not $settings.dryRun }}
force: {{ and $force (not $settings.dryRun) }}
certificates: {{ and (not (empty $settings.readCertificates)) (not $settings.dryRun) }}
lease: {{ and (dig "leaderElect" true $settings) (not $settings.dryRun) }}
namespaceLabels: {{ $labels }}
everywhere: {{ not $listed }}
namespaces: {{ toJson $namespaces }}
{{- end }}

{{- define "pod-reaper.pod" -}}
{{- $once := or .once (eq .Values.mode "cronjob") -}}
metadata:
  labels:
    {{- merge (include "pod-reaper.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 4 }}
  annotations:
    {{- merge (dict "checksum/config" (include "pod-reaper.settings" . | sha256sum)) .Values.podAnnotations | toYaml | nindent 4 }}
spec:
  serviceAccountName: {{ .Release.Name | quote }}
  enableServiceLinks: false
  restartPolicy: {{ $once | ternary "Never" "Always" }}
  terminationGracePeriodSeconds: 10
  securityContext:
    runAsNonRoot: true
    seccompProfile:
      type: RuntimeDefault
  containers:
    - name: pod-reaper
      image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
      imagePullPolicy: {{ .Values.image.pullPolicy }}
      args:
        - run
        {{- if $once }}
        - --once
        {{- end }}
      env:
        - name: POD_REAPER_CONFIG
          value: /etc/pod-reaper/pod-reaper.yaml
      {{- if not $once }}
      ports:
        - name: http
          containerPort: 8080
      livenessProbe:
        httpGet: {path: /healthz, port: http}
        timeoutSeconds: 5
        failureThreshold: 6
      readinessProbe:
        httpGet: {path: /readyz, port: http}
        periodSeconds: 5
        timeoutSeconds: 5
      {{- end }}
      resources:
        {{- toYaml .Values.resources | nindent 8 }}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities:
          drop: [ALL]
      volumeMounts:
        - name: settings
          mountPath: /etc/pod-reaper
          readOnly: true
  volumes:
    - name: settings
      configMap:
        name: {{ .Release.Name | quote }}
  {{- if not $once }}
  topologySpreadConstraints:
    {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
    - topologyKey: {{ . }}
      maxSkew: 1
      whenUnsatisfiable: ScheduleAnyway
      matchLabelKeys: [pod-template-hash]
      labelSelector:
        matchLabels:
          {{- include "pod-reaper.selector" $ | nindent 10 }}
    {{- end }}
  {{- end }}
  {{- range $key := list "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
  {{- with get $.Values $key }}
  {{- dict $key . | toYaml | nindent 2 }}
  {{- end }}
  {{- end }}
{{- end }}
