.PHONY: fakecuda gpu-check nocgo

FAKECUDA := internal/testkit/fakecuda/driver

test-deps: fakecuda gpu-check nocgo

# The strict stand-in for the CUDA driver. For tests only: it is never installed.
fakecuda: build/fakecuda/libcuda.so.1

build/fakecuda/libcuda.so.1: $(wildcard $(FAKECUDA)/*) | .tools/cuda/include/cuda.h
	mkdir -p $(@D)
	$(CC) -std=c11 -D_GNU_SOURCE -O2 -g -Wall -Wextra -Werror -shared -fPIC -pthread \
		-isystem .tools/cuda/include -Wl,-soname,libcuda.so.1 -o $@ $(FAKECUDA)/*.c

.tools/cuda/include/cuda.h:
	$(MAKE) setup

# A folder to copy to a host with a GPU.
gpu-check:
	rm -rf build/gpu-check
	mkdir -p build/gpu-check/ndfs
	go build -ldflags '-s -w -X main.version=$(VERSION)' -o build/gpu-check/bin/ndfs ./cmd/ndfs
	cp gpu-check/run gpu-check/*.py build/gpu-check
	cp python/ndfs/*.py build/gpu-check/ndfs

# The build that cannot stage, for the test that it says so.
nocgo:
	CGO_ENABLED=0 $(GO_BUILD) $(UNOPTIMIZED) -o build/nocgo/ndfs ./cmd/ndfs
