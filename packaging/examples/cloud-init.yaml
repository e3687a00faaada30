#cloud-config
# Installs ebbd on a new node of a managed pool. Serve the tarball from `make packages` yourself, and put its address
# and its SHA-256 in the two lines below. ebbd waits for kubelet, so it may start before the node has joined.
write_files:
  - path: /etc/ebbd/conf.d/pool.toml
    permissions: "0644"
    content: |
      # On a new pool, start with mode = "observe".
      report.batch_capacity = true
      report.condition = true
      metrics.address = ":9731"
      # The rate that the provider sustains for this instance type. Without it, ebbd only measures the network.
      #network.bandwidth = "12.5Gbit"
runcmd:
  # A script of its own, so that a failure here skips no other command, such as the one that joins the cluster.
  - - sh
    - -euc
    - |
      url=https://example.com/ebbd_VERSION_linux_amd64.tar.gz
      sha256=SHA256
      file=$(mktemp)
      trap 'rm -f "$file"' EXIT
      curl --fail --silent --show-error --location --retry 5 --max-time 120 --output "$file" "$url"
      echo "$sha256  $file" | sha256sum --check
      tar -C /opt -xzf "$file"
      /opt/ebbd/install
