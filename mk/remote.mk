.PHONY: test-remote bench-remote

test-remote: build setup ## Test the stores and the cache alone, without the race detector
	NDFS_BINARY=$(CURDIR)/build/ndfs go test -count 1 ./remote/... ./internal/cache ./integration/remote

bench-remote: ## Run the benchmarks of S3 and HDFS alone
	@$(MAKE) --no-print-directory bench BENCH='^Benchmark(S3|HDFS|ScalePrefix)'
