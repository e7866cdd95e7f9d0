SOAK ?= 30m

# `make test` runs the same test for a minute.
.PHONY: soak
soak: build setup ## Read from failing, changing stores for SOAK
	NDFS_BINARY=$(CURDIR)/build/ndfs NDFS_SOAK=$(SOAK) go test -v -count 1 -timeout 0 ./integration/soak
