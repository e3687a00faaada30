VERSION ?= 0.1.0$(shell git log -1 --date=format:%Y%m%d%H%M%S --format=+git%cd.%h 2>/dev/null)
PREFIX  ?= /usr
ARCHES  ?= amd64 arm64
FORMATS ?= deb rpm tar

# sudo drops Go's usual place from the path.
export PATH := $(PATH):/usr/local/go/bin
GO    := env go
BUILD := CGO_ENABLED=0 $(GO) build -trimpath -ldflags '-s -w -X main.version=$(VERSION)'
# Pinned here, because in go.mod their many dependencies would raise ours.
NFPM := $(GO) run github.com/goreleaser/nfpm/v2/cmd/nfpm@v2.48.0
LINT := $(GO) run github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0

SHARED := packaging/kubernetes/* bin/batch-admission-v1.yaml packaging/examples packaging/monitoring

.PHONY: build manuals manifests packages tarball install demo test lint fuzz generate e2e bench soak clean

build:
	$(BUILD) -o bin/ebbd ./cmd/ebbd

manuals:
	rm -rf bin/manuals
	$(GO) run ./scripts/manuals $(VERSION) bin/manuals
	gzip -n bin/manuals/man/*

# The policy's schema is the same in both versions.
manifests:
	mkdir -p bin
	sed '/^apiVersion:/s/v1beta1$$/v1/' packaging/kubernetes/batch-admission.yaml >bin/batch-admission-v1.yaml

packages: manuals manifests
	rm -rf dist && mkdir dist
	set -e; for arch in $(ARCHES); do \
		GOARCH=$$arch $(BUILD) -o bin/$$arch/ebbd ./cmd/ebbd; \
		$(if $(filter tar,$(FORMATS)),$(MAKE) tarball ARCH=$$arch;) \
		for format in $(filter-out tar,$(FORMATS)); do ARCH=$$arch VERSION=$(VERSION) $(NFPM) package -f packaging/nfpm.yaml -p $$format -t dist; done; \
	done

# A step of `packages`.
tarball:
	rm -rf bin/tarball && mkdir -p $(addprefix bin/tarball/ebbd/,bin systemd share)
	cp bin/$(ARCH)/ebbd bin/tarball/ebbd/bin/
	cp packaging/ebbd.service packaging/*.slice bin/tarball/ebbd/systemd/
	cp -r $(SHARED) bin/tarball/ebbd/share/
	cp -r packaging/tarball/install packaging/ebbd.toml README.md docs bin/tarball/ebbd/
	tar -C bin/tarball --owner=0 --group=0 --mode=go=rX -czf dist/ebbd_$(VERSION)_linux_$(ARCH).tar.gz ebbd

install: build manuals manifests
	install -D bin/ebbd $(DESTDIR)$(PREFIX)/bin/ebbd
	install -d $(DESTDIR)$(PREFIX)/lib/systemd/system $(DESTDIR)$(PREFIX)/share/ebbd $(DESTDIR)/etc/ebbd/conf.d
	sed 's|/usr/bin/ebbd|$(PREFIX)/bin/ebbd|' packaging/ebbd.service >$(DESTDIR)$(PREFIX)/lib/systemd/system/ebbd.service
	install -m 644 packaging/*.slice $(DESTDIR)$(PREFIX)/lib/systemd/system/
	test -e $(DESTDIR)/etc/ebbd/ebbd.toml || install -m 644 packaging/ebbd.toml $(DESTDIR)/etc/ebbd/
	cp -r $(SHARED) $(DESTDIR)$(PREFIX)/share/ebbd/
	install -D -m 644 -t $(DESTDIR)$(PREFIX)/share/doc/ebbd/docs docs/*
	install -D -m 644 -t $(DESTDIR)$(PREFIX)/share/man/man8 bin/manuals/man/*
	install -D -m 644 bin/manuals/ebbd.bash $(DESTDIR)$(PREFIX)/share/bash-completion/completions/ebbd
	install -D -m 644 bin/manuals/ebbd.zsh $(DESTDIR)$(PREFIX)/share/zsh/site-functions/_ebbd
	install -D -m 644 bin/manuals/ebbd.fish $(DESTDIR)$(PREFIX)/share/fish/vendor_completions.d/ebbd.fish
	@echo 'Start it with: systemctl daemon-reload && systemctl enable --now ebbd'

demo: build
	$(BUILD) -o bin/demo ./scripts/demo
	bin/demo bin/ebbd

# The race detector needs cgo. Through GOFLAGS it also reaches the daemon that the tests build.
test:
	$(if $(RACE),CGO_ENABLED=1 GOFLAGS="$$($(GO) env GOFLAGS) -race") $(GO) test ./...

lint:
	$(GO) vet -tags lab ./...
	$(LINT) run

FUZZTIME ?= 20s
fuzz:
	set -e; for file in $$(grep -rl --include='*_test.go' '^func Fuzz' .); do \
		for name in $$(grep -o '^func Fuzz[A-Za-z]*' $$file | cut -c6-); do \
			$(GO) test $$(dirname $$file) -run '^$$' -fuzz "^$$name$$" -fuzztime $(FUZZTIME); \
		done; \
	done

# Needs clang, llvm and libbpf's headers.
generate:
	$(GO) generate ./...

# These three run on the lab node. docs/development.md lists their variables.
e2e bench soak:
	$(MAKE) packages ARCHES=amd64 FORMATS='deb tar'
	scripts/lab/suite $@

clean:
	rm -rf bin dist
