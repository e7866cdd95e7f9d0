// Device allocations, which are memfds, and pinned host buffers.
#include "fake.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static CUresult check_properties(const CUmemAllocationProp *properties) {
	static const unsigned char zeros[sizeof properties->allocFlags];
	REQUIRE(properties->type == CU_MEM_ALLOCATION_TYPE_PINNED, INVALID_VALUE);
	REQUIRE(properties->requestedHandleTypes <= CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, NOT_SUPPORTED);
	REQUIRE(properties->location.type == CU_MEM_LOCATION_TYPE_DEVICE, INVALID_VALUE);
	REQUIRE(physical_device(properties->location.id) >= 0, INVALID_DEVICE);
	REQUIRE(!properties->win32HandleMetaData, INVALID_VALUE);
	REQUIRE(memcmp(&properties->allocFlags, zeros, sizeof zeros) == 0, INVALID_VALUE);
	return CUDA_SUCCESS;
}

CUresult cuMemGetAllocationGranularity(size_t *granularity, const CUmemAllocationProp *properties,
                                       CUmemAllocationGranularity_flags option) {
	ENTER(NEED_INIT);
	REQUIRE(option <= CU_MEM_ALLOC_GRANULARITY_RECOMMENDED, INVALID_VALUE);
	*granularity = GRANULARITY;
	return check_properties(properties);
}

int allocate(int device, size_t size) {
	static char junk[1 << 16];
	if (size > device_memory() || memory_in_use(device) > device_memory() - size)
		return -1;
	char name[32];
	snprintf(name, sizeof name, "fakecuda:%d", device);
	int fd = memfd_create(name, MFD_CLOEXEC);
	if (fd < 0)
		return -1;
	charge_memory(fd, device, size);
	memset(junk, JUNK, sizeof junk);
	for (size_t left = size; left > 0;) {
		ssize_t written = write(fd, junk, left < sizeof junk ? left : sizeof junk);
		if (written <= 0) {
			close(fd);
			return -1;
		}
		left -= written;
	}
	count_allocation();
	return fd;
}

static CUmemGenericAllocationHandle new_handle(int fd, int device, size_t size, bool exportable) {
	struct object *allocation = create(HANDLE);
	allocation->device = device;
	allocation->size = size;
	allocation->handle.fd = fd;
	allocation->handle.exportable = exportable;
	return (uintptr_t)allocation;
}

CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t size, const CUmemAllocationProp *properties,
                     unsigned long long flags) {
	ENTER(NEED_INIT);
	REQUIRE(size > 0 && size % GRANULARITY == 0, INVALID_VALUE);
	REQUIRE(flags == 0, INVALID_VALUE);
	CUresult result = check_properties(properties);
	if (result != CUDA_SUCCESS)
		return result;
	int device = physical_device(properties->location.id), fd = allocate(device, size);
	if (fd < 0)
		return CUDA_ERROR_OUT_OF_MEMORY;
	*handle = new_handle(fd, device, size, properties->requestedHandleTypes != CU_MEM_HANDLE_TYPE_NONE);
	return CUDA_SUCCESS;
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
	ENTER(NEED_INIT);
	struct object *allocation = (struct object *)(uintptr_t)handle;
	REQUIRE(alive(allocation, HANDLE), INVALID_VALUE);
	close(allocation->handle.fd);
	destroy(allocation);
	return CUDA_SUCCESS;
}

CUresult cuMemExportToShareableHandle(void *fd, CUmemGenericAllocationHandle handle, CUmemAllocationHandleType type,
                                      unsigned long long flags) {
	ENTER(NEED_INIT);
	struct object *allocation = (struct object *)(uintptr_t)handle;
	REQUIRE(alive(allocation, HANDLE), INVALID_VALUE);
	REQUIRE(type == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR && flags == 0, INVALID_VALUE);
	REQUIRE(allocation->handle.exportable, INVALID_VALUE);
	*(int *)fd = dup(allocation->handle.fd);
	return *(int *)fd < 0 ? CUDA_ERROR_OPERATING_SYSTEM : CUDA_SUCCESS;
}

// exported_from returns the device of an exported allocation, or -1 for any other descriptor.
static int exported_from(intptr_t fd) {
	char path[64], target[PATH_MAX] = "";
	int device = -1;
	snprintf(path, sizeof path, "/proc/self/fd/%ld", (long)fd);
	if (readlink(path, target, sizeof target - 1) > 0)
		sscanf(target, "/memfd:fakecuda:%d", &device);
	return device;
}

CUresult cuMemImportFromShareableHandle(CUmemGenericAllocationHandle *handle, void *value,
                                        CUmemAllocationHandleType type) {
	ENTER(NEED_INIT);
	intptr_t fd = (intptr_t)value;
	struct stat status;
	int device = exported_from(fd);
	REQUIRE(type == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, INVALID_VALUE);
	REQUIRE(device >= 0 && fstat(fd, &status) == 0, INVALID_VALUE);
	REQUIRE(device_visible(device), INVALID_DEVICE);
	*handle = new_handle(fcntl(fd, F_DUPFD_CLOEXEC, 0), device, status.st_size, false);
	return CUDA_SUCCESS;
}

CUresult cuMemHostAlloc(void **pointer, size_t size, unsigned int flags) {
	ENTER(NEED_CONTEXT);
	REQUIRE(size > 0 && (flags & ~CU_MEMHOSTALLOC_PORTABLE) == 0, INVALID_VALUE);
	*pointer = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (*pointer == MAP_FAILED)
		return CUDA_ERROR_OUT_OF_MEMORY;
	memset(*pointer, JUNK, size);
	struct object *buffer = create(BUFFER);
	buffer->address = (uintptr_t)*pointer;
	buffer->size = size;
	return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void *pointer) {
	ENTER(NEED_CONTEXT);
	struct object *buffer = holding(BUFFER, (uintptr_t)pointer, 1);
	REQUIRE(buffer && buffer->address == (uintptr_t)pointer, INVALID_VALUE);
	REQUIRE(!work_pending(buffer->address, buffer->size), NOT_PERMITTED);
	munmap(pointer, buffer->size);
	destroy(buffer);
	return CUDA_SUCCESS;
}
