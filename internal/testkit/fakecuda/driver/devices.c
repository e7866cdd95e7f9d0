// Devices, their primary contexts, and each thread's stack of contexts.
#include "fake.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct CUctx_st {
	int device;
	int retained;
};

enum { MAX_DEPTH = 16 };

static int visible[MAX_DEVICES], visible_count;
static struct CUctx_st primaries[MAX_DEVICES];
static _Thread_local CUcontext stack[MAX_DEPTH];
static _Thread_local int depth;

// As in the real driver, CUDA_VISIBLE_DEVICES counts up to its first bad entry.
CUresult discover_devices(void) {
	const char *setting = getenv("FAKECUDA_DEVICES"), *list = getenv("CUDA_VISIBLE_DEVICES");
	int present = setting ? atoi(setting) : 2;
	visible_count = 0;
	while (visible_count < present && visible_count < MAX_DEVICES) {
		long device = visible_count;
		if (list) {
			char *end;
			device = strtol(list, &end, 10);
			if (end == list || device < 0 || device >= present || device >= MAX_DEVICES || device_visible(device))
				break;
			list = end + (*end == ',');
		}
		visible[visible_count++] = device;
	}
	return visible_count > 0 ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

int physical_device(CUdevice ordinal) { return ordinal >= 0 && ordinal < visible_count ? visible[ordinal] : -1; }

bool device_visible(int device) {
	for (int i = 0; i < visible_count; i++)
		if (visible[i] == device)
			return true;
	return false;
}

bool device_reaches(int device, int owner) {
	const char *setting = getenv("FAKECUDA_ISLAND");
	int island = setting ? atoi(setting) : MAX_DEVICES;
	return device / island == owner / island;
}

int current_device(void) { return depth > 0 && stack[depth - 1]->retained > 0 ? stack[depth - 1]->device : -1; }

CUresult cuDeviceGetCount(int *count) {
	ENTER(NEED_INIT);
	*count = visible_count;
	return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
	ENTER(NEED_INIT);
	REQUIRE(physical_device(ordinal) >= 0, INVALID_DEVICE);
	*device = ordinal;
	return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int size, CUdevice device) {
	ENTER(NEED_INIT);
	REQUIRE(physical_device(device) >= 0, INVALID_DEVICE);
	snprintf(name, size, "ndfs test double %d", physical_device(device));
	return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice device) {
	ENTER(NEED_INIT);
	REQUIRE(physical_device(device) >= 0, INVALID_DEVICE);
	// The zero bytes catch code that takes a UUID for a string.
	memset(uuid->bytes, 0, sizeof uuid->bytes);
	uuid->bytes[0] = (char)0xfa;
	uuid->bytes[sizeof uuid->bytes - 1] = physical_device(device);
	return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice device) {
	ENTER(NEED_INIT);
	REQUIRE(physical_device(device) >= 0, INVALID_DEVICE);
	*bytes = device_memory();
	return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
	ENTER(NEED_INIT);
	REQUIRE(physical_device(device) >= 0, INVALID_DEVICE);
	switch (attribute) {
	case CU_DEVICE_ATTRIBUTE_COMPUTE_MODE:
		*value = getenv("FAKECUDA_EXCLUSIVE") ? CU_COMPUTEMODE_EXCLUSIVE_PROCESS : CU_COMPUTEMODE_DEFAULT;
		return CUDA_SUCCESS;
	case CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED:
	case CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED:
		*value = !getenv("FAKECUDA_NO_EXPORT");
		return CUDA_SUCCESS;
	default:
		return refuse(__func__, "an attribute that the double knows", CUDA_ERROR_INVALID_VALUE);
	}
}

// As in the real driver, no device is its own peer.
CUresult cuDeviceCanAccessPeer(int *can, CUdevice device, CUdevice peer) {
	ENTER(NEED_INIT);
	REQUIRE(physical_device(device) >= 0 && physical_device(peer) >= 0, INVALID_DEVICE);
	*can = device != peer && device_reaches(physical_device(device), physical_device(peer));
	return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice ordinal) {
	ENTER(NEED_INIT);
	int device = physical_device(ordinal);
	REQUIRE(device >= 0, INVALID_DEVICE);
	*context = &primaries[device];
	primaries[device].device = device;
	primaries[device].retained++;
	create(CONTEXT);
	return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice ordinal) {
	ENTER(NEED_INIT);
	int device = physical_device(ordinal);
	REQUIRE(device >= 0, INVALID_DEVICE);
	REQUIRE(primaries[device].retained > 0, INVALID_CONTEXT);
	primaries[device].retained--;
	struct object *counted = objects;
	while (counted->kind != CONTEXT)
		counted = counted->next;
	destroy(counted);
	return CUDA_SUCCESS;
}

static bool retained(CUcontext context) {
	return context >= primaries && context < primaries + MAX_DEVICES && context->retained > 0;
}

CUresult cuCtxSetCurrent(CUcontext context) {
	ENTER(NEED_INIT);
	REQUIRE(!context || retained(context), INVALID_CONTEXT);
	if (depth > 0)
		depth--;
	if (context)
		stack[depth++] = context;
	return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
	ENTER(NEED_INIT);
	REQUIRE(retained(context) && depth < MAX_DEPTH, INVALID_CONTEXT);
	stack[depth++] = context;
	return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *context) {
	ENTER(NEED_INIT);
	REQUIRE(depth > 0, INVALID_CONTEXT);
	depth--;
	if (context)
		*context = stack[depth];
	return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void) {
	ENTER(NEED_CONTEXT);
	return finish_device(current_device());
}
