// The real driver keeps these names for older ABIs, so a loader that asks for
// one by mistake finds it and goes wrong later. Here it goes wrong at once.
// This file must not include cuda.h, whose macros rename them.
#include <stdio.h>
#include <stdlib.h>

#define SUPERSEDED(name)                                                           \
	void name(void) {                                                              \
		fputs("fakecuda: " #name " is superseded\n", stderr);                      \
		abort();                                                                   \
	}

SUPERSEDED(cuCtxCreate)
SUPERSEDED(cuCtxPopCurrent)
SUPERSEDED(cuCtxPushCurrent)
SUPERSEDED(cuDeviceGetUuid)
SUPERSEDED(cuDevicePrimaryCtxRelease)
SUPERSEDED(cuDeviceTotalMem)
SUPERSEDED(cuEventDestroy)
SUPERSEDED(cuMemAlloc)
SUPERSEDED(cuMemFree)
SUPERSEDED(cuMemGetInfo)
SUPERSEDED(cuMemcpyDtoH)
SUPERSEDED(cuMemcpyHtoD)
SUPERSEDED(cuMemcpyHtoDAsync)
SUPERSEDED(cuStreamDestroy)
