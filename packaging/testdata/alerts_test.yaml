rule_files: [../monitoring/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="ebbd", instance="down"}', values: 0x70}
      - {series: 'up{job="ebbd", instance="well"}', values: 1x70}
      - {series: 'ebbd_last_tick_timestamp_seconds{instance="stuck"}', values: 0x70}
      - {series: 'ebbd_last_tick_timestamp_seconds{instance="well"}', values: 0+60x70}
      - {series: 'ebbd_problem{instance="stale", code="nodemetric-stale", severity="error"}', values: 1x70}
      - {series: 'ebbd_problem{instance="old", code="no-bpf", severity="warning"}', values: 1x70}
      - {series: 'ebbd_problem{instance="well", code="no-pod-list", severity="error"}', values: 0x70}
      - {series: 'ebbd_batch_budget_cores{instance="full"}', values: 0.25x70}
      - {series: 'ebbd_batch_floor_cores{instance="full"}', values: 0.25x70}
      - {series: 'ebbd_enforcing{instance="full"}', values: 1x70}
      - {series: 'ebbd_hold{instance="full"}', values: 0x70}
      - {series: 'ebbd_batch_budget_cores{instance="held"}', values: 0.25x70}
      - {series: 'ebbd_batch_floor_cores{instance="held"}', values: 0.25x70}
      - {series: 'ebbd_enforcing{instance="held"}', values: 1x70}
      - {series: 'ebbd_hold{instance="held"}', values: 1x70}
      - {series: 'ebbd_disk_cap_bytes_per_second{instance="full", disk="sda"}', values: 4194304x70}
      - {series: 'ebbd_disk_cap_bytes_per_second{instance="held", disk="sda"}', values: 4194304x70}
      - {series: 'ebbd_disk_service_late_seconds_total{instance="slow", disk="sda"}', values: 0+30x70}
      - {series: 'ebbd_disk_batch_bytes_per_second{instance="slow", disk="sda"}', values: 50000000x70}
      - {series: 'ebbd_disk_service_late_seconds_total{instance="well", disk="sda"}', values: 0+30x70}
      - {series: 'ebbd_disk_batch_bytes_per_second{instance="well", disk="sda"}', values: 0x70}
      - {series: 'ebbd_evictions_total{instance="short", result="accepted"}', values: 0+1x70}
      - {series: 'ebbd_drain{instance="short"}', values: 0x70}
      - {series: 'ebbd_evictions_total{instance="drained", result="accepted"}', values: 0+1x70}
      - {series: 'ebbd_drain{instance="drained"}', values: 1x70}
      - {series: 'ebbd_batch_starved{instance="starved"}', values: 1x20 0x1 1x48}
      - {series: 'ebbd_batch_starved{instance="well"}', values: 0x60 1x4 0x5}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 65m
        exp_samples:
          - {labels: '{alertname="EbbdDown", instance="down"}', value: 1}
          - {labels: '{alertname="EbbdLoopStale", instance="stuck"}', value: 1}
          - {labels: '{alertname="EbbdError", instance="stale"}', value: 1}
          - {labels: '{alertname="EbbdNodeMetricStale", instance="stale"}', value: 1}
          - {labels: '{alertname="EbbdWarning", instance="old"}', value: 1}
          - {labels: '{alertname="EbbdBatchAtFloor", instance="full"}', value: 1}
          - {labels: '{alertname="EbbdBatchStarved", instance="starved"}', value: 1}
          - {labels: '{alertname="EbbdDiskAtFloor", instance="full"}', value: 1}
          - {labels: '{alertname="EbbdDiskSlow", instance="slow"}', value: 1}
          - {labels: '{alertname="EbbdEvicting", instance="short"}', value: 1}
  - interval: 1m
    input_series:
      - {series: 'ebbd_advertising{instance="closed"}', values: 1x400}
      - {series: 'ebbd_enforcing{instance="closed"}', values: 1x400}
      - {series: 'ebbd_capacity_cpu_cores{instance="closed", figure="claimed"}', values: 0x400}
      - {series: 'ebbd_capacity_cpu_cores{instance="closed", figure="idle"}', values: 2x400}
      - {series: 'ebbd_advertising{instance="open"}', values: 1x400}
      - {series: 'ebbd_enforcing{instance="open"}', values: 1x400}
      - {series: 'ebbd_capacity_cpu_cores{instance="open", figure="claimed"}', values: 0x400}
      - {series: 'ebbd_capacity_cpu_cores{instance="open", figure="advertised"}', values: 2x400}
      - {series: 'ebbd_advertising{instance="claimed"}', values: 1x400}
      - {series: 'ebbd_enforcing{instance="claimed"}', values: 1x400}
      - {series: 'ebbd_capacity_cpu_cores{instance="claimed", figure="claimed"}', values: 2x400}
      - {series: 'ebbd_advertising{instance="observing"}', values: 1x400}
      - {series: 'ebbd_enforcing{instance="observing"}', values: 0x400}
      - {series: 'ebbd_capacity_cpu_cores{instance="observing", figure="claimed"}', values: 0x400}
      - {series: 'ebbd_advertising{instance="not-asked"}', values: 0x400}
      - {series: 'ebbd_enforcing{instance="not-asked"}', values: 1x400}
      - {series: 'ebbd_capacity_cpu_cores{instance="not-asked", figure="claimed"}', values: 0x400}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 370m
        exp_samples:
          - {labels: '{alertname="EbbdOffersNothing", instance="closed"}', value: 1}
