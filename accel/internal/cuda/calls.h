// The driver calls that we make: X(name, suffix of its symbol, parameters, arguments).
// Without its suffix, a name still resolves, but to an older ABI.
#pragma once

#define DRIVER_CALLS(X) \
	X(cuInit, , (unsigned int flags), (flags)) \
	X(cuDriverGetVersion, , (int *version), (version)) \
	X(cuGetErrorName, , (CUresult result, const char **name), (result, name)) \
	X(cuDeviceGetCount, , (int *count), (count)) \
	X(cuDeviceGet, , (CUdevice *device, int ordinal), (device, ordinal)) \
	X(cuDeviceGetName, , (char *name, int size, CUdevice device), (name, size, device)) \
	X(cuDeviceGetUuid, _v2, (CUuuid *uuid, CUdevice device), (uuid, device)) \
	X(cuDeviceTotalMem, _v2, (size_t *bytes, CUdevice device), (bytes, device)) \
	X(cuDeviceGetAttribute, , (int *value, CUdevice_attribute which, CUdevice device), (value, which, device)) \
	X(cuDevicePrimaryCtxRetain, , (CUcontext *context, CUdevice device), (context, device)) \
	X(cuDevicePrimaryCtxRelease, _v2, (CUdevice device), (device)) \
	X(cuCtxSetCurrent, , (CUcontext context), (context)) \
	X(cuMemGetInfo, _v2, (size_t *available, size_t *total), (available, total)) \
	X(cuMemGetAllocationGranularity, , \
	  (size_t *bytes, const CUmemAllocationProp *properties, CUmemAllocationGranularity_flags option), \
	  (bytes, properties, option)) \
	X(cuMemCreate, , \
	  (CUmemGenericAllocationHandle *handle, size_t size, const CUmemAllocationProp *properties, unsigned long long flags), \
	  (handle, size, properties, flags)) \
	X(cuMemRelease, , (CUmemGenericAllocationHandle handle), (handle)) \
	X(cuMemExportToShareableHandle, , \
	  (void *fd, CUmemGenericAllocationHandle handle, CUmemAllocationHandleType type, unsigned long long flags), \
	  (fd, handle, type, flags)) \
	X(cuMemImportFromShareableHandle, , \
	  (CUmemGenericAllocationHandle *handle, void *fd, CUmemAllocationHandleType type), (handle, fd, type)) \
	X(cuMemAddressReserve, , \
	  (CUdeviceptr *address, size_t size, size_t alignment, CUdeviceptr wanted, unsigned long long flags), \
	  (address, size, alignment, wanted, flags)) \
	X(cuMemAddressFree, , (CUdeviceptr address, size_t size), (address, size)) \
	X(cuMemMap, , \
	  (CUdeviceptr address, size_t size, size_t offset, CUmemGenericAllocationHandle handle, unsigned long long flags), \
	  (address, size, offset, handle, flags)) \
	X(cuMemUnmap, , (CUdeviceptr address, size_t size), (address, size)) \
	X(cuMemSetAccess, , (CUdeviceptr address, size_t size, const CUmemAccessDesc *access, size_t count), \
	  (address, size, access, count)) \
	X(cuMemHostAlloc, , (void **pointer, size_t size, unsigned int flags), (pointer, size, flags)) \
	X(cuMemFreeHost, , (void *pointer), (pointer)) \
	X(cuMemcpyHtoDAsync, _v2, (CUdeviceptr to, const void *from, size_t size, CUstream stream), (to, from, size, stream)) \
	X(cuMemcpyDtoH, _v2, (void *to, CUdeviceptr from, size_t size), (to, from, size)) \
	X(cuMemsetD8Async, , (CUdeviceptr to, unsigned char value, size_t size, CUstream stream), (to, value, size, stream)) \
	X(cuStreamCreate, , (CUstream *stream, unsigned int flags), (stream, flags)) \
	X(cuStreamSynchronize, , (CUstream stream), (stream)) \
	X(cuStreamDestroy, _v2, (CUstream stream), (stream)) \
	X(cuEventCreate, , (CUevent *event, unsigned int flags), (event, flags)) \
	X(cuEventRecord, , (CUevent event, CUstream stream), (event, stream)) \
	X(cuEventSynchronize, , (CUevent event), (event)) \
	X(cuEventDestroy, _v2, (CUevent event), (event))
