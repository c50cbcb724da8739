# The reasons left out by name are those of a normal rotation, or asked for by a person. Only the leader reports pods,
# and `max` keeps the moment of a handover from counting them twice.
#
# Where honorLabels is overridden, `namespace` is the reaper's own and ours arrives as `exported_namespace`. It is
# copied back, and also kept, since such a Prometheus may overwrite `namespace` on the alerts too.
groups:
  - name: pod-reaper
    rules:
      - alert: PodReaperBraked
        expr: |
          max by (job, namespace, exported_namespace) (
            label_replace(
              # The cluster's series has no namespace, unless it was given the reaper's.
              label_replace(
                pod_reaper_braked{exported_namespace=""} and on (job, namespace) pod_reaper_leader
                  unless on (job) pod_reaper_braked{namespace=""},
                "namespace", "", "", ""
              ) or ignoring (namespace) pod_reaper_braked,
              "namespace", "$1", "exported_namespace", "(.+)"
            )
          ) > 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: 'New pods do not start, so the brake holds {{ or $labels.namespace "the cluster" }}'
          runbook: docs/monitoring.md#podreaperbraked
      - alert: PodReaperPodsOverdue
        expr: |
          max by (job, namespace, exported_namespace, reason) (
            label_replace(
              pod_reaper_overdue_pods{reason!~"RolloutInProgress|WaitingForReplacement|ReadingCertificate|Terminating|RateLimited|Cooldown|OutsideWindow|Paused|Held|Excepted"},
              "namespace", "$1", "exported_namespace", "(.+)"
            )
          ) > 0
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: "Pods in {{ $labels.namespace }} are past their deadline, held by {{ $labels.reason }}: {{ $value }}"
          runbook: docs/monitoring.md#podreaperpodsoverdue
      - alert: PodReaperPausedAndOverdue
        expr: |
          max by (job, namespace, exported_namespace) (
            label_replace(pod_reaper_overdue_pods{reason="Paused"}, "namespace", "$1", "exported_namespace", "(.+)")
          ) > 0
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: "A pause keeps pods in {{ $labels.namespace }} past their deadline: {{ $value }}"
          runbook: docs/monitoring.md#podreaperpausedandoverdue
      - alert: PodReaperPodsAtRisk
        expr: |
          max by (job, namespace, exported_namespace, reason) (
            label_replace(pod_reaper_at_risk_pods{reason!="GapInService"}, "namespace", "$1", "exported_namespace", "(.+)")
          ) > 0
        for: 1h
        labels:
          severity: info
        annotations:
          summary: "Pods in {{ $labels.namespace }} are due soon, and {{ $labels.reason }} would hold them"
          runbook: docs/monitoring.md#podreaperpodsatrisk
      - alert: PodReaperFallingBehind
        expr: max by (job) (pod_reaper_overdue_max_seconds) > 3600
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: A pod is more than an hour past its deadline
          runbook: docs/monitoring.md#podreaperfallingbehind
      - alert: PodReaperPodsBlocked
        expr: |
          max by (job, namespace, exported_namespace, reason) (
            label_replace(
              pod_reaper_blocked_pods{reason!~"RolloutInProgress|WaitingForReplacement|ReadingCertificate|Terminating|RateLimited|Cooldown|OutsideWindow|Paused|Held|Excepted"}
              unless pod_reaper_overdue_pods == pod_reaper_blocked_pods,
              "namespace", "$1", "exported_namespace", "(.+)"
            )
          ) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "Pods in {{ $labels.namespace }} will miss their deadline, held by {{ $labels.reason }}"
          runbook: docs/monitoring.md#podreaperpodsblocked
      - alert: PodReaperInvalidAnnotations
        expr: |
          max by (job, namespace, exported_namespace) (
            label_replace(pod_reaper_invalid_annotations, "namespace", "$1", "exported_namespace", "(.+)")
          ) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "Pods in {{ $labels.namespace }} have an invalid annotation: {{ $value }}"
          runbook: docs/monitoring.md#podreaperinvalidannotations
      - alert: PodReaperCertificateExpiring
        expr: |
          min by (job, namespace, exported_namespace) (
            label_replace(pod_reaper_certificate_min_remaining_seconds, "namespace", "$1", "exported_namespace", "(.+)")
          ) < 900
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "A pod's certificate in {{ $labels.namespace }} has expired or is about to"
          runbook: docs/monitoring.md#podreapercertificateexpiring
      - alert: PodReaperCertificatesUnread
        expr: |
          max by (job, namespace, exported_namespace) (
            label_replace(pod_reaper_certificates_unread, "namespace", "$1", "exported_namespace", "(.+)")
          ) > 0
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "Certificates in {{ $labels.namespace }} cannot be read: {{ $value }}"
          runbook: docs/monitoring.md#podreapercertificatesunread
      - alert: PodReaperNoLeader
        expr: max by (job) (pod_reaper_leader) == 0 or absent(pod_reaper_leader)
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: No replica leads, so no pod is being replaced
          runbook: docs/monitoring.md#podreapernoleader
      - alert: PodReaperLeaderFlapping
        expr: sum by (job) (changes(pod_reaper_leader[30m])) > 8
        labels:
          severity: warning
        annotations:
          summary: The leader changed more than four times in half an hour
          runbook: docs/monitoring.md#podreaperleaderflapping
      - alert: PodReaperWatchStale
        expr: time() - min by (job) (pod_reaper_last_sync_timestamp_seconds) > 600
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: A watch of pods is not working, so deadlines may be missed
          runbook: docs/monitoring.md#podreaperwatchstale
      - alert: PodReaperClockSkew
        expr: max by (job) (abs(pod_reaper_clock_skew_seconds)) > 5
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: A replica's clock differs from the API server's by more than 5 seconds
          runbook: docs/monitoring.md#podreaperclockskew
