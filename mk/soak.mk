SOAK ?= 30m

# `make test` runs the same test for a minute. From 10m on, memory is held to 1.1.
.PHONY: soak
soak: build setup ## Read and save through failing stores, disks and daemons for SOAK
	NDFS_BINARY=$(CURDIR)/build/ndfs NDFS_SOAK=$(SOAK) go test -v -count 1 -timeout 0 ./integration/soak
