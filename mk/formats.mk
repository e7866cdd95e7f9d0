FUZZTIME ?= 2s

test-extra: fuzz

# Runs every fuzz target for FUZZTIME. go test takes one at a time.
.PHONY: fuzz
fuzz:
	@grep -rEo --exclude-dir=.tools --exclude-dir=build --include='*_test.go' '^func Fuzz[A-Za-z0-9_]*' . | sort | while IFS=': ' read -r file _ target; do \
		echo "$$(dirname $$file) $$target"; \
		go test "$$(dirname $$file)" -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 1s || exit 1; \
	done
