# `make demo` shows ndfs at work, and `make test` installs what the tests need and
# runs them all. Each file in mk/ adds the targets of one part.

VERSION ?= $(shell git describe --tags --match 'v*' --dirty 2>/dev/null || echo 0.1.0)
TOOLS := $(CURDIR)/.tools
# With one set of flags, the dependencies are compiled once for the binary, the linters and the tests.
export GOFLAGS := $(shell go env GOFLAGS 2>/dev/null) -trimpath
# The linter's cache holds absolute paths under keys that -trimpath makes the same in every checkout.
export GOLANGCI_LINT_CACHE := $(CURDIR)/build/golangci-lint
GO_BUILD = go build -ldflags '-X main.version=$(VERSION)'
GO_TEST = NDFS_BINARY=$(CURDIR)/build/race/ndfs $(TOOLS)/bin/gotestsum --format pkgname -- -p 3 -count 1 -timeout 20m
# For builds that only show that they can be made.
UNOPTIMIZED := -gcflags 'all=-N -l -dwarf=false'

# The scripts that others build on come first.
SETUP_FIRST := scripts/setup/debian.sh scripts/setup/conda.sh scripts/setup/mxnet.sh
SETUP_REST := $(filter-out $(SETUP_FIRST) %/common.sh,$(wildcard scripts/setup/*.sh))

# BENCH narrows `make bench` to the benchmarks that match it.
BENCH ?= .

.DEFAULT_GOAL := build
.PHONY: build demo setup test test-deps test-extra lint lint-extra bench bench-deps clean
.NOTPARALLEL:

build:
	@command -v go >/dev/null || { echo 'building needs Go 1.26: https://go.dev/dl/' >&2; exit 1; }
	$(GO_BUILD) -o build/ndfs ./cmd/ndfs

demo: build
	@scripts/demo.sh

setup:
	@printf '%s\n' $(SETUP_FIRST) | xargs -n 1 sh -c 'echo "$$0"; bash "$$0" || exit 255'
	@printf '%s\n' $(SETUP_REST) | xargs -n 1 -P 3 sh -c 'echo "$$0"; bash "$$0"'

# The integration tests run a daemon that has the race detector, and need none themselves.
# Nor do the long comparisons of casts and views with NumPy, which the detector slows fourfold.
# Many tests wait out a timeout, so three packages at once fit on two cores. The soak runs
# alone, since it takes a store that gets no processor time for a hang.
test: setup test-deps
	go build -race -o build/race/ndfs ./cmd/ndfs
	$(GO_TEST) -race -skip '^TestAgainstNumPy$$' $$(go list ./... | grep -v '^ndfs/integration/')
	$(GO_TEST) ./internal/cast ./internal/view $$(go list ./integration/... | grep -v '/soak$$')
	$(GO_TEST) ./integration/soak
	@$(MAKE) --no-print-directory test-extra

lint: setup lint-extra
	go vet ./...
	$(TOOLS)/conda/bin/golangci-lint run

# One package at a time, since the figures need the machine to themselves.
bench: build setup bench-deps
	NDFS_BINARY=$(CURDIR)/build/ndfs go test -p 1 -run '^$$' -bench '$(BENCH)' -benchtime 1x -timeout 60m ./integration/...

clean:
	rm -rf build

include $(wildcard mk/*.mk)
