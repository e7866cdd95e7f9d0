.PHONY: bench-link s5cmd

# Only this benchmark needs s5cmd, so `make setup` leaves it out.
SETUP_REST := $(filter-out %/s5cmd.sh,$(SETUP_REST))

bench-deps: s5cmd

s5cmd:
	@bash scripts/setup/s5cmd.sh

# integration/link/settings_test.go lists the variables that narrow it.
bench-link: build setup s5cmd ## Run the benchmark of loading from a store alone
	NDFS_BINARY=$(or $(NDFS_BINARY),$(CURDIR)/build/ndfs) go test -run '^$$' -bench . -benchtime 1x -timeout 60m ./integration/link
