{{- define "pod-reaper.pod" -}}
{{- $once := or .once (eq .Values.mode "cronjob") -}}
metadata:
  labels:
    {{- merge (include "pod-reaper.selector" . | fromYaml) .Values.podLabels (include "pod-reaper.labels" . | fromYaml) | toYaml | nindent 4 }}
  annotations:
    {{- merge (dict "checksum/config" (include "pod-reaper.settings" . | sha256sum)) .Values.podAnnotations | toYaml | nindent 4 }}
spec:
  serviceAccountName: {{ include "pod-reaper.account" . | quote }}
  automountServiceAccountToken: true
  enableServiceLinks: false
  restartPolicy: {{ $once | ternary "Never" "Always" }}
  terminationGracePeriodSeconds: 10
  securityContext:
    {{- $restricted := dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault") }}
    {{- mergeOverwrite $restricted (default dict .Values.podSecurityContext) | toYaml | nindent 4 }}
  containers:
    - name: pod-reaper
      image: {{ include "pod-reaper.image" . | quote }}
      imagePullPolicy: {{ .Values.image.pullPolicy }}
      args:
        - run
        {{- if $once }}
        - --once
        {{- end }}
      env:
        - name: POD_REAPER_CONFIG
          value: /etc/pod-reaper/pod-reaper.yaml
        {{- range $field := list "namespace" "name" "uid" }}
        - name: POD_{{ upper $field }}
          valueFrom: {fieldRef: {fieldPath: metadata.{{ $field }}}}
        {{- end }}
        {{- with .Values.extraEnv }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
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
        {{- $restricted = dict "allowPrivilegeEscalation" false "readOnlyRootFilesystem" true "capabilities" (dict "drop" (list "ALL")) }}
        {{- mergeOverwrite $restricted (default dict .Values.securityContext) | toYaml | nindent 8 }}
      volumeMounts:
        - name: settings
          mountPath: /etc/pod-reaper
          readOnly: true
        {{- with .Values.extraVolumeMounts }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
  volumes:
    - name: settings
      configMap:
        name: {{ include "pod-reaper.name" . | quote }}
    {{- with .Values.extraVolumes }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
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
