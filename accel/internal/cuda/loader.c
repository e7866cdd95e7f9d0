#include "loader.h"

#include <dlfcn.h>
#include <stdint.h>

#define DEFINE(name, suffix, parameters, arguments) \
	static CUresult(*name) parameters;              \
	CUresult call_##name parameters { return name arguments; }
DRIVER_CALLS(DEFINE)

const char *load_driver(void) {
	void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
	if (!library)
		return dlerror();
#define FIND(name, suffix, parameters, arguments) \
	if (!(name = dlsym(library, #name #suffix)))  \
		return dlerror();
	DRIVER_CALLS(FIND)
	return NULL;
}

CUresult import_descriptor(CUmemGenericAllocationHandle *handle, int fd) {
	return cuMemImportFromShareableHandle(handle, (void *)(intptr_t)fd, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
}
