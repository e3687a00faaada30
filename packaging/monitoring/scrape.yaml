# For Prometheus. On each node set metrics.address = ":9731". The endpoint has no authentication.
# It shows the names of batch's namespaces, and of no pod.
scrape_configs:
  - job_name: ebbd
    kubernetes_sd_configs:
      - role: node
    relabel_configs:
      - source_labels: [__address__]
        regex: (.+):\d+
        replacement: $1:9731
        target_label: __address__
