image:
  # The image that you built from deploy/Dockerfile and pushed.
  repository: pod-reaper
  # Empty for the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The controller's settings file, as in config/pod-reaper.yaml. The roles follow from it.
settings: {}
  # namespaces: [shop, billing]
  # leadTime: 12h
  # dryRun: true

# "deployment" acts the moment a pod is due. "cronjob" runs --once on a schedule, and has no metrics.
mode: deployment
replicas: 2
cronJob:
  schedule: "*/5 * * * *"

# Snapshots for `pod-reaper evidence`, under an account that only reads.
audit:
  enabled: false
  # Each proves as much time as its oldest pod has left of maxAge.
  schedule: "7 * * * *"
  maxAge: 30d
  # A PersistentVolumeClaim to save them in. Without one, each is one JSON line in the Job's log.
  claimName: ""
  # It holds all pods at once, which the controller never does.
  resources:
    requests:
      cpu: 10m
      memory: 64Mi
    limits:
      memory: 1Gi

# With false, nothing cluster-scoped is created. That needs a list in settings.namespaces.
clusterScoped: true
rbac:
  create: true
  # RBAC subjects that may read the settings, so that their plan and explain match the controller.
  readers: []
    # - {kind: Group, name: developers}
# Gives Lease calls the API server's leader-election priority, so that they do not queue behind lists.
flowSchema:
  enabled: true

# Enough for 150,000 pods; see docs/performance.md. No CPU limit, since throttling would delay renewals.
resources:
  requests:
    cpu: 10m
    memory: 48Mi
  limits:
    memory: 128Mi

priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
podAnnotations: {}
podLabels: {}

# These two need the Prometheus Operator.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
prometheusRule:
  enabled: false
  labels: {}
# A ConfigMap for Grafana's sidecar.
dashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"

networkPolicy:
  enabled: false
  # Peers that may read the metrics. Empty for any.
  metricsFrom: []
  # The addresses and ports in `kubectl get endpointslice kubernetes`. No addresses for any.
  apiServer:
    cidrs: []
    ports: [443, 6443]
