.PHONY: fakecuda

FAKECUDA := internal/testkit/fakecuda/driver

test-deps: fakecuda

# The strict stand-in for the CUDA driver. For tests only: it is never installed.
fakecuda: build/fakecuda/libcuda.so.1

build/fakecuda/libcuda.so.1: $(wildcard $(FAKECUDA)/*) | .tools/cuda/include/cuda.h
	mkdir -p $(@D)
	$(CC) -std=c11 -D_GNU_SOURCE -O2 -g -Wall -Wextra -Werror -shared -fPIC -pthread \
		-isystem .tools/cuda/include -Wl,-soname,libcuda.so.1 -o $@ $(FAKECUDA)/*.c

.tools/cuda/include/cuda.h:
	$(MAKE) setup
