// Device addresses. They are host addresses with no access, so that they are
// unique and the host cannot touch them; a mapping's bytes lie elsewhere.
#include "fake.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static CUdeviceptr reserve(size_t size) {
	char *room = mmap(NULL, size + GRANULARITY, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (room == MAP_FAILED)
		return 0;
	// The room is never given back, so that a stale pointer stays invalid.
	return ((uintptr_t)room + GRANULARITY - 1) / GRANULARITY * GRANULARITY;
}

static struct object *map(CUdeviceptr address, size_t size, int fd, int device) {
	char *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (bytes == MAP_FAILED)
		return NULL;
	madvise(bytes, size, MADV_DONTFORK);
	struct object *mapping = create(MAPPING);
	mapping->address = address;
	mapping->size = size;
	mapping->device = device;
	mapping->mapping.bytes = bytes;
	return mapping;
}

static CUresult unmap(struct object *mapping) {
	REQUIRE(!work_pending(mapping->address, mapping->size), NOT_PERMITTED);
	munmap(mapping->mapping.bytes, mapping->size);
	destroy(mapping);
	return CUDA_SUCCESS;
}

static struct object *exactly(enum kind kind, CUdeviceptr address, size_t size) {
	struct object *object = holding(kind, address, size);
	return object && object->size == size ? object : NULL;
}

char *device_bytes(CUdeviceptr address, size_t size, CUmemAccess_flags access) {
	struct object *mapping = holding(MAPPING, address, size);
	if (!mapping || (mapping->mapping.access[current_device()] & access) != access)
		return NULL;
	return mapping->mapping.bytes + (address - mapping->address);
}

CUresult cuMemAddressReserve(CUdeviceptr *address, size_t size, size_t alignment, CUdeviceptr wanted,
                             unsigned long long flags) {
	ENTER(NEED_INIT);
	REQUIRE(size > 0 && size % GRANULARITY == 0, INVALID_VALUE);
	REQUIRE((alignment & (alignment - 1)) == 0 && alignment <= GRANULARITY, INVALID_VALUE);
	REQUIRE(wanted == 0 && flags == 0, INVALID_VALUE);
	if (!(*address = reserve(size)))
		return CUDA_ERROR_OUT_OF_MEMORY;
	struct object *reservation = create(RESERVATION);
	reservation->address = *address;
	reservation->size = size;
	return CUDA_SUCCESS;
}

CUresult cuMemAddressFree(CUdeviceptr address, size_t size) {
	ENTER(NEED_INIT);
	struct object *reservation = exactly(RESERVATION, address, size);
	REQUIRE(reservation, INVALID_VALUE);
	REQUIRE(!overlapping(MAPPING, address, size), INVALID_VALUE);
	destroy(reservation);
	return CUDA_SUCCESS;
}

CUresult cuMemMap(CUdeviceptr address, size_t size, size_t offset, CUmemGenericAllocationHandle handle,
                  unsigned long long flags) {
	ENTER(NEED_INIT);
	struct object *allocation = (struct object *)(uintptr_t)handle;
	REQUIRE(alive(allocation, HANDLE), INVALID_VALUE);
	REQUIRE(offset == 0 && flags == 0, INVALID_VALUE);
	REQUIRE(size == allocation->size && address % GRANULARITY == 0, INVALID_VALUE);
	REQUIRE(holding(RESERVATION, address, size) && !overlapping(MAPPING, address, size), INVALID_VALUE);
	return map(address, size, allocation->handle.fd, allocation->device) ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuMemUnmap(CUdeviceptr address, size_t size) {
	ENTER(NEED_INIT);
	struct object *mapping = exactly(MAPPING, address, size);
	REQUIRE(mapping && !mapping->mapping.plain, INVALID_VALUE);
	return unmap(mapping);
}

CUresult cuMemSetAccess(CUdeviceptr address, size_t size, const CUmemAccessDesc *access, size_t count) {
	ENTER(NEED_INIT);
	struct object *mapping = exactly(MAPPING, address, size);
	REQUIRE(mapping && !mapping->mapping.plain && count == 1, INVALID_VALUE);
	REQUIRE(access->location.type == CU_MEM_LOCATION_TYPE_DEVICE, INVALID_VALUE);
	int device = physical_device(access->location.id);
	REQUIRE(device >= 0 && device_reaches(device, mapping->device), INVALID_DEVICE);
	REQUIRE(access->flags <= CU_MEM_ACCESS_FLAGS_PROT_READ || access->flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE,
	        INVALID_VALUE);
	mapping->mapping.access[device] = access->flags;
	return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t size) {
	ENTER(NEED_CONTEXT);
	REQUIRE(size > 0, INVALID_VALUE);
	int fd = allocate(current_device(), size);
	if (fd < 0)
		return CUDA_ERROR_OUT_OF_MEMORY;
	struct object *mapping = (*address = reserve(size)) ? map(*address, size, fd, current_device()) : NULL;
	close(fd);
	if (!mapping)
		return CUDA_ERROR_OUT_OF_MEMORY;
	mapping->mapping.access[mapping->device] = CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
	mapping->mapping.plain = true;
	return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr address) {
	ENTER(NEED_CONTEXT);
	struct object *mapping = holding(MAPPING, address, 1);
	REQUIRE(mapping && mapping->address == address && mapping->mapping.plain, INVALID_VALUE);
	return unmap(mapping);
}

// The synchronous copies wait for no stream, since all of ours are non-blocking.

CUresult cuMemcpyHtoD(CUdeviceptr to, const void *from, size_t size) {
	ENTER(NEED_CONTEXT);
	REQUIRE(size > 0, INVALID_VALUE);
	char *bytes = device_bytes(to, size, CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
	if (!bytes)
		return fault("a copy to memory that may not be written");
	if (!holding(BUFFER, (uintptr_t)from, size))
		count_unpinned_copy();
	memcpy(bytes, from, size);
	return CUDA_SUCCESS;
}

CUresult cuMemcpyDtoH(void *to, CUdeviceptr from, size_t size) {
	ENTER(NEED_CONTEXT);
	REQUIRE(size > 0, INVALID_VALUE);
	char *bytes = device_bytes(from, size, CU_MEM_ACCESS_FLAGS_PROT_READ);
	if (!bytes)
		return fault("a copy from memory that may not be read");
	memcpy(to, bytes, size);
	return CUDA_SUCCESS;
}
