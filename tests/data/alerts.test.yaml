# For `promtool test rules`. Replica a leads and b stands by, unless a case says otherwise.
rule_files:
  - ../../deploy/chart/files/alerts.yaml
evaluation_interval: 1m
tests:
  - name: a normal rotation with a handover fires nothing
    interval: 1m
    input_series:
      - {series: 'pod_reaper_leader{job="r",instance="a"}', values: 1x30 0x90}
      - {series: 'pod_reaper_leader{job="r",instance="b"}', values: 0x30 1x90}
      - {series: 'pod_reaper_overdue_pods{job="r",instance="a",namespace="shop",reason="RolloutInProgress"}', values: 3x30}
      - {series: 'pod_reaper_blocked_pods{job="r",instance="a",namespace="shop",reason="RolloutInProgress"}', values: 3x30}
      - {series: 'pod_reaper_blocked_pods{job="r",instance="b",namespace="shop",reason="OutsideWindow"}', values: _x30 9x90}
      - {series: 'pod_reaper_overdue_pods{job="r",instance="a",namespace="shop",reason="DisruptionBudget"}', values: 1x2 stale}
      - {series: 'pod_reaper_overdue_max_seconds{job="r",instance="a"}', values: 0+60x30 0x90}
      - {series: 'pod_reaper_last_sync_timestamp_seconds{job="r",instance="a"}', values: 0+60x120}
      - {series: 'pod_reaper_clock_skew_seconds{job="r",instance="a"}', values: 0.8x120}
    promql_expr_test:
      - {expr: 'max_over_time(ALERTS{alertstate="firing"}[2h])', eval_time: 2h, exp_samples: []}

  - name: overdue pods are counted once, even if two replicas report them
    interval: 1m
    input_series:
      - {series: 'pod_reaper_overdue_pods{job="r",instance="a",namespace="shop",reason="Degraded"}', values: 2x90}
      - {series: 'pod_reaper_overdue_pods{job="r",instance="b",namespace="shop",reason="Degraded"}', values: 2x90}
      - {series: 'pod_reaper_blocked_pods{job="r",instance="a",namespace="shop",reason="Degraded"}', values: 2x90}
      - {series: 'pod_reaper_overdue_max_seconds{job="r",instance="a"}', values: 0+60x90}
    alert_rule_test:
      - {alertname: PodReaperPodsOverdue, eval_time: 9m}
      - alertname: PodReaperPodsOverdue
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: r, namespace: shop, reason: Degraded, severity: critical}
            exp_annotations:
              summary: "Pods in shop are past their deadline, held by Degraded: 2"
              runbook: docs/monitoring.md#podreaperpodsoverdue
      - {alertname: PodReaperPodsBlocked, eval_time: 60m}
      - {alertname: PodReaperFallingBehind, eval_time: 60m}
      - alertname: PodReaperFallingBehind
        eval_time: 70m
        exp_alerts:
          - exp_labels: {job: r, severity: warning}
            exp_annotations:
              summary: A pod is more than an hour past its deadline
              runbook: docs/monitoring.md#podreaperfallingbehind

  - name: trouble with pods shows before the deadline
    interval: 1m
    input_series:
      - {series: 'pod_reaper_blocked_pods{job="r",instance="a",namespace="shop",reason="DisruptionBudget"}', values: 1x20}
      - {series: 'pod_reaper_invalid_annotations{job="r",instance="a",namespace="shop"}', values: 4x20}
    alert_rule_test:
      - {alertname: PodReaperPodsOverdue, eval_time: 20m}
      - alertname: PodReaperPodsBlocked
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: r, namespace: shop, reason: DisruptionBudget, severity: warning}
            exp_annotations:
              summary: Pods in shop will miss their deadline, held by DisruptionBudget
              runbook: docs/monitoring.md#podreaperpodsblocked
      - alertname: PodReaperInvalidAnnotations
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: r, namespace: shop, severity: warning}
            exp_annotations:
              summary: "Pods in shop have an invalid annotation: 4"
              runbook: docs/monitoring.md#podreaperinvalidannotations

  - name: nobody leads, and then nobody is left
    interval: 1m
    input_series:
      - {series: 'pod_reaper_leader{job="r",instance="a"}', values: 1 0x10}
      - {series: 'pod_reaper_leader{job="r",instance="b"}', values: 0 0x10}
    alert_rule_test:
      - alertname: PodReaperNoLeader
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: r, severity: critical}
            exp_annotations: &no-leader
              summary: No replica leads, so no pod is being replaced
              runbook: docs/monitoring.md#podreapernoleader
      - alertname: PodReaperNoLeader
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: *no-leader

  - name: trouble with the reaper itself
    interval: 1m
    input_series:
      - {series: 'pod_reaper_leader{job="r",instance="a"}', values: 1 0 1 0 1 0x30}
      - {series: 'pod_reaper_leader{job="r",instance="b"}', values: 0 1 0 1 0 1x30}
      - {series: 'pod_reaper_last_sync_timestamp_seconds{job="r",instance="a"}', values: 0+60x30}
      - {series: 'pod_reaper_last_sync_timestamp_seconds{job="r",instance="b"}', values: 60x30}
      - {series: 'pod_reaper_clock_skew_seconds{job="r",instance="b"}', values: -90+0x30}
    alert_rule_test:
      - {alertname: PodReaperLeaderFlapping, eval_time: 4m}
      - alertname: PodReaperLeaderFlapping
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: r, severity: warning}
            exp_annotations:
              summary: The leader changed more than four times in half an hour
              runbook: docs/monitoring.md#podreaperleaderflapping
      - alertname: PodReaperWatchStale
        eval_time: 25m
        exp_alerts:
          - exp_labels: {job: r, severity: warning}
            exp_annotations:
              summary: A watch of pods is not working, so deadlines may be missed
              runbook: docs/monitoring.md#podreaperwatchstale
      - alertname: PodReaperClockSkew
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: r, severity: warning}
            exp_annotations:
              summary: A replica's clock differs from the API server's by more than 5 seconds
              runbook: docs/monitoring.md#podreaperclockskew

  - name: the brake names what it holds
    interval: 1m
    input_series:
      - {series: 'pod_reaper_braked{job="r",instance="a"}', values: 0x5 1x5}
      - {series: 'pod_reaper_braked{job="r",instance="a",namespace="shop"}', values: _x5 1x5}
    alert_rule_test:
      - {alertname: PodReaperBraked, eval_time: 4m}
      - alertname: PodReaperBraked
        eval_time: 8m
        exp_alerts:
          - exp_labels: {job: r, severity: critical}
            exp_annotations:
              summary: New pods do not start, so the brake holds the cluster
              runbook: docs/monitoring.md#podreaperbraked
          - exp_labels: {job: r, namespace: shop, severity: critical}
            exp_annotations:
              summary: New pods do not start, so the brake holds shop
              runbook: docs/monitoring.md#podreaperbraked

  - name: certificates that run out or stay unread
    interval: 1m
    input_series:
      - {series: 'pod_reaper_certificate_min_remaining_seconds{job="r",namespace="shop"}', values: 1800-60x40}
      - {series: 'pod_reaper_certificates_unread{job="r",namespace="shop"}', values: 2x40}
    alert_rule_test:
      - {alertname: PodReaperCertificateExpiring, eval_time: 15m}
      - {alertname: PodReaperCertificatesUnread, eval_time: 15m}
      - alertname: PodReaperCertificateExpiring
        eval_time: 25m
        exp_alerts:
          - exp_labels: {job: r, namespace: shop, severity: critical}
            exp_annotations:
              summary: A pod's certificate in shop has expired or is about to
              runbook: docs/monitoring.md#podreapercertificateexpiring
      - alertname: PodReaperCertificatesUnread
        eval_time: 35m
        exp_alerts:
          - exp_labels: {job: r, namespace: shop, severity: warning}
            exp_annotations:
              summary: "Certificates in shop cannot be read: 2"
              runbook: docs/monitoring.md#podreapercertificatesunread

  - name: what people asked for alerts only when a pause makes pods late
    interval: 1m
    input_series:
      - {series: 'pod_reaper_overdue_pods{job="r",namespace="shop",reason="Paused"}', values: 2x70}
      - {series: 'pod_reaper_overdue_pods{job="r",namespace="shop",reason="Held"}', values: 1x70}
      - {series: 'pod_reaper_at_risk_pods{job="r",namespace="shop",reason="DisruptionBudget"}', values: 1x70}
      - {series: 'pod_reaper_at_risk_pods{job="r",namespace="shop",reason="GapInService"}', values: 1x70}
    alert_rule_test:
      - {alertname: PodReaperPodsOverdue, eval_time: 15m}
      - alertname: PodReaperPausedAndOverdue
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: r, namespace: shop, severity: critical}
            exp_annotations:
              summary: "A pause keeps pods in shop past their deadline: 2"
              runbook: docs/monitoring.md#podreaperpausedandoverdue
      - alertname: PodReaperPodsAtRisk
        eval_time: 65m
        exp_alerts:
          - exp_labels: {job: r, namespace: shop, reason: DisruptionBudget, severity: info}
            exp_annotations:
              summary: Pods in shop are due soon, and DisruptionBudget would hold them
              runbook: docs/monitoring.md#podreaperpodsatrisk

  - name: where honorLabels is overridden, each alert still names the pods' namespace
    interval: 1m
    input_series:
      - {series: 'pod_reaper_leader{job="r",namespace="reaper"}', values: 1x60}
      - {series: 'pod_reaper_braked{job="r",namespace="reaper"}', values: 1x60}
      - {series: 'pod_reaper_braked{job="r",namespace="reaper",exported_namespace="shop"}', values: 1x60}
      - {series: 'pod_reaper_overdue_pods{job="r",namespace="reaper",exported_namespace="shop",reason="Degraded"}', values: 2x60}
      - {series: 'pod_reaper_overdue_pods{job="r",namespace="reaper",exported_namespace="bank",reason="Degraded"}', values: 3x60}
      - {series: 'pod_reaper_overdue_pods{job="r",namespace="reaper",exported_namespace="shop",reason="Paused"}', values: 1x60}
      - {series: 'pod_reaper_blocked_pods{job="r",namespace="reaper",exported_namespace="shop",reason="NoRoom"}', values: 1x60}
      - {series: 'pod_reaper_at_risk_pods{job="r",namespace="reaper",exported_namespace="shop",reason="NoRoom"}', values: 1x60}
      - {series: 'pod_reaper_invalid_annotations{job="r",namespace="reaper",exported_namespace="shop"}', values: 1x60}
      - {series: 'pod_reaper_certificates_unread{job="r",namespace="reaper",exported_namespace="shop"}', values: 1x60}
      - {series: 'pod_reaper_certificate_min_remaining_seconds{job="r",namespace="reaper",exported_namespace="shop"}', values: 1x60}
    promql_expr_test:
      - expr: count by (namespace) (ALERTS{alertstate="firing"})
        eval_time: 60m
        exp_samples:
          - {labels: '{namespace="shop"}', value: 8}
          - {labels: '{namespace="bank"}', value: 1}
          - {labels: '{}', value: 1}
    alert_rule_test:
      - alertname: PodReaperBraked
        eval_time: 2m
        exp_alerts:
          - exp_labels: {job: r, severity: critical}
            exp_annotations:
              summary: New pods do not start, so the brake holds the cluster
              runbook: docs/monitoring.md#podreaperbraked
          - exp_labels: {job: r, namespace: shop, exported_namespace: shop, severity: critical}
            exp_annotations:
              summary: New pods do not start, so the brake holds shop
              runbook: docs/monitoring.md#podreaperbraked

  - name: with honorLabels, a brake on the reaper's own namespace is not the cluster's
    interval: 1m
    input_series:
      - {series: 'pod_reaper_leader{job="r",namespace="reaper"}', values: 1x5}
      - {series: 'pod_reaper_braked{job="r"}', values: 0x5}
      - {series: 'pod_reaper_braked{job="r",namespace="reaper"}', values: 1x5}
    promql_expr_test:
      - expr: count by (namespace) (ALERTS{alertstate="firing"})
        eval_time: 2m
        exp_samples: [{labels: '{namespace="reaper"}', value: 1}]
