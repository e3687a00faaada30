version: "2"
run:
  build-tags: [lab]
linters:
  default: standard
  enable: [bodyclose, copyloopvar, depguard, errorlint, gocritic, misspell, nilerr, nolintlint, revive, unconvert, unparam, usestdlibvars, wastedassign]
  settings:
    depguard:
      rules:
        everywhere:
          deny:
            - {pkg: k8s.io, desc: it would multiply the binary's size and memory}
            - {pkg: sigs.k8s.io, desc: it would multiply the binary's size and memory}
            - {pkg: github.com/rs/zerolog/log, desc: pass a logger}
        policy:
          files: ["**/policy/*.go", "!$test"]
          list-mode: strict
          allow: [cmp, fmt, maps, math, net/netip, path, slices, strconv, strings, time, github.com/ebbd/ebbd/topology]
        runc:
          files: ["!**/cgroupfs/*.go"]
          deny:
            - {pkg: github.com/opencontainers/runc, desc: only cgroupfs touches cgroups}
  exclusions:
    generated: strict
    presets: [std-error-handling]
formatters:
  enable: [gofmt, goimports]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
