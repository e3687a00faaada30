name: ebbd
arch: ${ARCH}
version: ${VERSION}
version_schema: none
section: admin
priority: optional
maintainer: The ebbd maintainers
description: |-
  Batch co-location for Kubernetes nodes and systemd hosts
  Lets batch work use the CPU, memory, disks and network that services leave
  idle, and takes them back when the services need them.
contents:
  - {src: "bin/${ARCH}/ebbd", dst: /usr/bin/ebbd, expand: true}
  - {src: packaging/ebbd.service, dst: /usr/lib/systemd/system/ebbd.service}
  - {src: packaging/*.slice, dst: /usr/lib/systemd/system/}
  - {src: packaging/ebbd.toml, dst: /etc/ebbd/ebbd.toml, type: config|noreplace}
  - {dst: /etc/ebbd/conf.d, type: dir}
  - {dst: /usr/share/ebbd, type: dir}
  - {src: packaging/kubernetes/*, dst: /usr/share/ebbd/}
  - {src: bin/batch-admission-v1.yaml, dst: /usr/share/ebbd/batch-admission-v1.yaml}
  - {src: packaging/examples, dst: /usr/share/ebbd/examples, type: tree}
  - {src: packaging/monitoring, dst: /usr/share/ebbd/monitoring, type: tree}
  - {src: docs, dst: /usr/share/doc/ebbd/docs, type: tree}
  - {src: README.md, dst: /usr/share/doc/ebbd/README.md}
  - {src: bin/manuals/man/*.gz, dst: /usr/share/man/man8/}
  - {src: bin/manuals/ebbd.bash, dst: /usr/share/bash-completion/completions/ebbd}
  - {src: bin/manuals/ebbd.fish, dst: /usr/share/fish/vendor_completions.d/ebbd.fish}
  - {src: bin/manuals/ebbd.zsh, dst: /usr/share/zsh/vendor-completions/_ebbd, packager: deb}
  - {src: bin/manuals/ebbd.zsh, dst: /usr/share/zsh/site-functions/_ebbd, packager: rpm}
umask: 0o022
overrides:
  deb:
    depends: [init-system-helpers]
    scripts: {postinstall: packaging/deb/postinst, preremove: packaging/deb/prerm, postremove: packaging/deb/postrm}
  rpm:
    scripts: {postinstall: packaging/rpm/post, preremove: packaging/rpm/preun, postremove: packaging/rpm/postun}
