# Installing and packaging. docs/install.md describes these targets.

PREFIX ?= /usr/local
# mount(8) looks for its helpers in /sbin, whatever PREFIX is.
SBINDIR ?= /sbin
DIST ?= build/dist
NFPM ?= .tools/bin/nfpm
DIST_PYTHON ?= python3
VULNDB ?= https://vuln.go.dev

.PHONY: install uninstall wheel dist arm64 vulncheck

# sudo's PATH often lacks Go, so `make && sudo make install` takes what was built.
install: $(shell [ -x build/ndfs ] && ! command -v go >/dev/null || echo build)

# The helper is no symbolic link, since none is right both inside DESTDIR and
# on a host where /sbin is itself a link.
install:
	packaging/layout.sh build/ndfs "$(DESTDIR)" "$(PREFIX)"
	@install -D -v -m 755 build/ndfs "$(DESTDIR)$(SBINDIR)/mount.ndfs" || \
		{ echo "mount -t ndfs needs its helper in /sbin: run as root, or set SBINDIR to do without" >&2; exit 1; }

uninstall:
	rm -f "$(DESTDIR)$(SBINDIR)/mount.ndfs"
	cd "$(DESTDIR)$(PREFIX)" && rm -f bin/ndfs lib/systemd/system/ndfs@.service \
		share/bash-completion/completions/ndfs share/fish/vendor_completions.d/ndfs.fish share/zsh/site-functions/_ndfs \
		share/man/man1/ndfs.1.gz share/man/man1/ndfs-*.1.gz share/man/man8/mount.ndfs.8.gz

wheel: build
	PYTHON="$(DIST_PYTHON)" PIP_FLAGS="$(PIP_FLAGS)" packaging/wheel.sh build/ndfs "$(DIST)"

dist: wheel $(NFPM)
	NFPM="$(NFPM)" packaging/dist.sh build/ndfs "$(DIST)"

.tools/bin/%:
	scripts/setup/$*.sh

# Without cgo, which would need a cross compiler, and so without CUDA. This only
# shows that the code compiles and links, which is quicker unoptimized.
arm64:
	GOOS=linux GOARCH=arm64 CGO_ENABLED=0 go build $(UNOPTIMIZED) -o /dev/null ./cmd/ndfs

test-extra: arm64

vulncheck: .tools/bin/govulncheck
	scripts/vulncheck.sh "$(VULNDB)" ./...
