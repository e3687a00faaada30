# EbbdError covers a stale pod list, failing writes and a rejected reload: see its label code.
groups:
  - name: ebbd
    rules:
      - alert: EbbdDown
        expr: up{job="ebbd"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: ebbd on {{ $labels.instance }} does not answer, so nothing moves batch's limits.
          runbook: /usr/share/doc/ebbd/docs/troubleshooting.md#ebbd-is-down
      - alert: EbbdLoopStale
        expr: time() - ebbd_last_tick_timestamp_seconds > 120
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: ebbd on {{ $labels.instance }} has stopped reading the node.
          runbook: /usr/share/doc/ebbd/docs/troubleshooting.md#ebbd-is-down
      - alert: EbbdError
        expr: ebbd_problem{severity="error"} == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: ebbd on {{ $labels.instance }} reports {{ $labels.code }}.
          runbook: /usr/share/doc/ebbd/docs/troubleshooting.md#problems
      - alert: EbbdNodeMetricStale
        expr: ebbd_problem{code="nodemetric-stale"} == 1
        labels: {severity: critical}
        annotations:
          summary: koord-scheduler is about to stop using {{ $labels.instance }}.
          runbook: /usr/share/doc/ebbd/docs/troubleshooting.md#problems
      - alert: EbbdWarning
        expr: ebbd_problem{severity="warning"} == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: ebbd on {{ $labels.instance }} reports {{ $labels.code }}.
          runbook: /usr/share/doc/ebbd/docs/troubleshooting.md#problems
      - alert: EbbdBatchAtFloor
        expr: ebbd_batch_budget_cores <= ebbd_batch_floor_cores and ebbd_hold == 0 and ebbd_enforcing == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Batch on {{ $labels.instance }} has been at its floor for half an hour.
          runbook: /usr/share/doc/ebbd/docs/troubleshooting.md#a-job-is-slow
      - alert: EbbdBatchStarved
        # Evictions can end it for a moment.
        expr: avg_over_time(ebbd_batch_starved[15m]) > 0.5
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Batch pods on {{ $labels.instance }} get a small part of the CPU that they request.
          runbook: /usr/share/doc/ebbd/docs/troubleshooting.md#a-job-is-slow
      - alert: EbbdOffersNothing
        # A node whose room batch has claimed offers nothing either, and is doing its job.
        expr: ebbd_advertising == 1 and ebbd_enforcing == 1 unless on (instance) ebbd_capacity_cpu_cores{figure=~"advertised|claimed"} > 0
        for: 6h
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.instance }} has neither offered room for batch nor run any for six hours.'
          runbook: /usr/share/doc/ebbd/docs/troubleshooting.md#a-batch-pod-stays-pending
      - alert: EbbdDiskAtFloor
        expr: ebbd_disk_cap_bytes_per_second <= 4 * 2^20 and on (instance) (ebbd_hold == 0 and ebbd_enforcing == 1)
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Batch on {{ $labels.instance }} has been at its floor on disk {{ $labels.disk }} for half an hour.
          runbook: /usr/share/doc/ebbd/docs/troubleshooting.md#a-job-is-slow
      - alert: EbbdDiskSlow
        expr: rate(ebbd_disk_service_late_seconds_total[5m]) > 0.1 and avg_over_time(ebbd_disk_batch_bytes_per_second[5m]) > 8 * 2^20
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Services on {{ $labels.instance }} keep waiting for disk {{ $labels.disk }}, which batch uses too.
          runbook: /usr/share/doc/ebbd/docs/troubleshooting.md#is-batch-hurting-this-service
      - alert: EbbdEvicting
        expr: increase(ebbd_evictions_total{result="accepted"}[1h]) > 10 and on (instance) ebbd_drain == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: ebbd on {{ $labels.instance }} evicts more than ten pods an hour.
          runbook: /usr/share/doc/ebbd/docs/troubleshooting.md#a-pod-was-evicted
