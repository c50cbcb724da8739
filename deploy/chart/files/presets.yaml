# What `preset` stands for under the setting `owners`. The binary has this file built in, and the chart's roles read it.
cloudnative-pg:
  - apiVersion: postgresql.cnpg.io/v1
    kind: Cluster
    resource: clusters
    path: /metadata/annotations/kubectl.kubernetes.io~1restartedAt
eck:
  - apiVersion: elasticsearch.k8s.elastic.co/v1
    kind: Elasticsearch
    resource: elasticsearches
    path: /metadata/annotations/eck.k8s.elastic.co~1restart-trigger
strimzi:
  - apiVersion: core.strimzi.io/v1beta2
    kind: StrimziPodSet
    resource: strimzipodsets
    path: /metadata/annotations/strimzi.io~1manual-rolling-update
    value: "true"
crunchy:
  - apiVersion: postgres-operator.crunchydata.com/v1beta1
    kind: PostgresCluster
    resource: postgresclusters
    path: /spec/metadata/annotations/restarted
prometheus-operator:
  - {apiVersion: monitoring.coreos.com/v1, kind: Prometheus, strategy: restart}
  - {apiVersion: monitoring.coreos.com/v1, kind: Alertmanager, strategy: restart}
  - {apiVersion: monitoring.coreos.com/v1, kind: ThanosRuler, strategy: restart}
  - {apiVersion: monitoring.coreos.com/v1alpha1, kind: PrometheusAgent, strategy: restart}
