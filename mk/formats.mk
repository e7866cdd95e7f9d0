FUZZTIME ?= 3s

# go test fuzzes one target of one package at a time.
.PHONY: fuzz
fuzz: ## Run every fuzz target for FUZZTIME
	@grep -rEo --include='*_test.go' '^func Fuzz[A-Za-z0-9_]*' . | sort | while IFS=': ' read -r file _ target; do \
		echo "$$(dirname $$file) $$target"; \
		go test "$$(dirname $$file)" -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 1s || exit 1; \
	done
