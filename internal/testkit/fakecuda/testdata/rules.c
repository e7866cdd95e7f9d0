// Breaks each rule of the double, and checks that it objects. The argument names a case.
#include <cuda.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK(claim)                                                               \
	do {                                                                           \
		if (!(claim)) {                                                            \
			fprintf(stderr, "line %d: not so: %s\n", __LINE__, #claim);            \
			_exit(1);                                                              \
		}                                                                          \
	} while (0)
#define OK(call) CHECK((call) == CUDA_SUCCESS)
#define FAILS(call, error) CHECK((call) == CUDA_ERROR_##error)
#define DESCRIPTOR CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR
#define READ CU_MEM_ACCESS_FLAGS_PROT_READ
#define WRITE CU_MEM_ACCESS_FLAGS_PROT_READWRITE

enum { SIZE = 2 << 20 };

static CUmemAllocationProp properties = {
	.type = CU_MEM_ALLOCATION_TYPE_PINNED,
	.requestedHandleTypes = DESCRIPTOR,
	.location.type = CU_MEM_LOCATION_TYPE_DEVICE,
};
static CUmemGenericAllocationHandle handle;
static CUdeviceptr address;
static CUstream stream;
static CUevent event;
static char *pinned;

static void start(void) {
	CUcontext context;
	OK(cuInit(0));
	OK(cuDevicePrimaryCtxRetain(&context, 0));
	OK(cuCtxSetCurrent(context));
}

static void grant(CUmemAccess_flags flags) {
	OK(cuMemSetAccess(address, SIZE, &(CUmemAccessDesc){.location = properties.location, .flags = flags}, 1));
}

static void map(void) {
	OK(cuMemAddressReserve(&address, SIZE, 0, 0, 0));
	OK(cuMemMap(address, SIZE, 0, handle, 0));
}

static void start_with_everything(void) {
	start();
	OK(cuMemCreate(&handle, SIZE, &properties, 0));
	map();
	OK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
	OK(cuEventCreate(&event, CU_EVENT_BLOCKING_SYNC));
	OK(cuMemHostAlloc((void **)&pinned, 64, 0));
}

static char byte_at(CUdeviceptr at) {
	char value;
	OK(cuMemcpyDtoH(&value, at, 1));
	return value;
}

// in_child returns how a child that runs work ends.
static int in_child(void (*work)(void)) {
	int status;
	if (fork() == 0) {
		work();
		_exit(0);
	}
	wait(&status);
	return status;
}

static void before_init(void) {
	int count;
	FAILS(cuDeviceGetCount(&count), NOT_INITIALIZED);
	FAILS(cuMemCreate(&handle, SIZE, &properties, 0), NOT_INITIALIZED);
	FAILS(cuInit(1), INVALID_VALUE);
}

static void forked(void) {
	FAILS(cuInit(0), NOT_INITIALIZED);
	FAILS(cuCtxSynchronize(), NOT_INITIALIZED);
}

static void after_fork(void) {
	start();
	CHECK(in_child(forked) == 0);
	OK(cuCtxSynchronize());
}

static void *without_context(void *unused) {
	CUcontext context;
	OK(cuDevicePrimaryCtxRetain(&context, 0));
	FAILS(cuStreamSynchronize(stream), INVALID_CONTEXT);
	FAILS(cuEventRecord(event, stream), INVALID_CONTEXT);
	FAILS(cuMemcpyHtoDAsync(address, pinned, 1, stream), INVALID_CONTEXT);
	FAILS(cuMemFreeHost(pinned), INVALID_CONTEXT);
	return unused;
}

static void other_thread(void) {
	pthread_t thread;
	start_with_everything();
	pthread_create(&thread, NULL, without_context, NULL);
	pthread_join(thread, NULL);
}

static void superseded_names(void) {
	const char *names[] = {"cuMemcpyHtoDAsync", "cuMemcpyDtoH", "cuMemGetInfo", "cuDeviceTotalMem", "cuDeviceGetUuid",
	                       "cuDevicePrimaryCtxRelease", "cuCtxPushCurrent", "cuCtxPopCurrent", "cuStreamDestroy",
	                       "cuEventDestroy", "cuMemAlloc", "cuMemFree", "cuMemcpyHtoD", "cuCtxCreate"};
	for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
		void (*call)(void) = dlsym(RTLD_DEFAULT, names[i]);
		CHECK(call && WTERMSIG(in_child(call)) == SIGABRT);
	}
}

static void dereference(void) {
	start_with_everything();
	grant(WRITE);
	(void)*(volatile char *)address;
}

static void host_access(void) { CHECK(WTERMSIG(in_child(dereference)) == SIGSEGV); }

static void junk(void) {
	start_with_everything();
	grant(READ);
	CHECK(byte_at(address) != 0 && byte_at(address + SIZE - 1) != 0 && pinned[63] != 0);
}

static int sockets[2];
static union {
	struct cmsghdr header;
	char room[CMSG_SPACE(sizeof(int))];
} rights = {.header = {.cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS}};
static struct msghdr message = {.msg_control = &rights, .msg_controllen = sizeof rights};

static void exporter(void) {
	start_with_everything();
	grant(WRITE);
	OK(cuMemcpyHtoD(address, "x", 1));
	OK(cuMemExportToShareableHandle(CMSG_DATA(&rights.header), handle, DESCRIPTOR, 0));
	CHECK(sendmsg(sockets[0], &message, 0) == 0);
}

static void outlives_exporter(void) {
	int fd;
	size_t available, total;
	socketpair(AF_UNIX, SOCK_DGRAM, 0, sockets);
	CHECK(in_child(exporter) == 0 && recvmsg(sockets[1], &message, 0) == 0);
	memcpy(&fd, CMSG_DATA(&rights.header), sizeof fd);
	start();
	FAILS(cuMemImportFromShareableHandle(&handle, &fd, DESCRIPTOR), INVALID_VALUE);
	OK(cuMemImportFromShareableHandle(&handle, (void *)(intptr_t)fd, DESCRIPTOR));
	close(fd);
	map();
	OK(cuMemRelease(handle));
	grant(READ);
	CHECK(byte_at(address) == 'x');
	grant(WRITE);
	OK(cuMemcpyHtoD(address, "y", 1));
	OK(cuMemGetInfo(&available, &total));
	CHECK(total - available == SIZE);
	OK(cuMemUnmap(address, SIZE));
	OK(cuMemGetInfo(&available, &total));
	CHECK(total == available);
}

static void bad_descriptors(void) {
	int fd;
	start();
	properties.requestedHandleTypes = CU_MEM_HANDLE_TYPE_NONE;
	OK(cuMemCreate(&handle, SIZE, &properties, 0));
	FAILS(cuMemExportToShareableHandle(&fd, handle, DESCRIPTOR, 0), INVALID_VALUE);
	FAILS(cuMemImportFromShareableHandle(&handle, (void *)(intptr_t)memfd_create("other", 0), DESCRIPTOR), INVALID_VALUE);
}

static void bad_arguments(void) {
	int fd;
	CUdeviceptr other;
	start_with_everything();
	FAILS(cuMemCreate(&handle, 0, &properties, 0), INVALID_VALUE);
	FAILS(cuMemCreate(&handle, SIZE + 4096, &properties, 0), INVALID_VALUE);
	FAILS(cuMemCreate(&handle, SIZE, &properties, 1ULL << 32), INVALID_VALUE);
	FAILS(cuMemExportToShareableHandle(&fd, handle, DESCRIPTOR, 1ULL << 32), INVALID_VALUE);
	FAILS(cuMemAddressReserve(&other, 4096, 0, 0, 0), INVALID_VALUE);
	FAILS(cuMemAddressReserve(&other, SIZE, 0, 0, 1), INVALID_VALUE);
	properties.allocFlags.reserved[3] = 1;
	FAILS(cuMemCreate(&handle, SIZE, &properties, 0), INVALID_VALUE);
	FAILS(cuMemMap(address, SIZE, 0, handle, 0), INVALID_VALUE);
	FAILS(cuMemMap(address + SIZE, SIZE, 0, handle, 0), INVALID_VALUE);
	FAILS(cuMemAddressFree(address, SIZE), INVALID_VALUE);
	FAILS(cuMemUnmap(address, SIZE / 2), INVALID_VALUE);
	OK(cuMemUnmap(address, SIZE));
	FAILS(cuMemMap(address, SIZE, 4096, handle, 0), INVALID_VALUE);
	FAILS(cuMemMap(address, SIZE, 0, handle, 1), INVALID_VALUE);
	FAILS(cuMemAddressFree(address, SIZE / 2), INVALID_VALUE);
	OK(cuMemRelease(handle));
	FAILS(cuMemRelease(handle), INVALID_VALUE);
}

static void no_access(void) {
	start_with_everything();
	FAILS(cuMemcpyDtoH(pinned, address, 1), ILLEGAL_ADDRESS);
}

static void read_only(void) {
	start_with_everything();
	grant(READ);
	FAILS(cuMemcpyHtoD(address, "x", 1), ILLEGAL_ADDRESS);
	FAILS(cuMemcpyDtoH(pinned, address, 1), ILLEGAL_ADDRESS);
	FAILS(cuInit(0), ILLEGAL_ADDRESS);
}

static void out_of_bounds(void) {
	start_with_everything();
	grant(WRITE);
	OK(cuMemcpyHtoDAsync(address + SIZE - 1, pinned, 2, stream));
	FAILS(cuStreamSynchronize(stream), ILLEGAL_ADDRESS);
	FAILS(cuCtxSynchronize(), ILLEGAL_ADDRESS);
}

static void late_copies(void) {
	start_with_everything();
	grant(WRITE);
	FAILS(cuMemcpyHtoDAsync(address, "unpinned", 1, stream), INVALID_VALUE);
	pinned[0] = 'a';
	OK(cuMemcpyHtoDAsync(address, pinned, 1, stream));
	OK(cuEventRecord(event, stream));
	OK(cuMemsetD8Async(address + 1, 'c', 1, stream));
	CHECK(byte_at(address) != 'a');
	FAILS(cuMemFreeHost(pinned), NOT_PERMITTED);
	FAILS(cuMemUnmap(address, SIZE), NOT_PERMITTED);
	pinned[0] = 'b';
	OK(cuEventSynchronize(event));
	CHECK(byte_at(address) == 'b' && byte_at(address + 1) != 'c');
	OK(cuStreamSynchronize(stream));
	CHECK(byte_at(address + 1) == 'c');
}

// The test makes devices 2 and 0 visible, with room for two allocations on each.
static void devices(void) {
	int count;
	CUuuid first, second;
	start();
	OK(cuDeviceGetCount(&count));
	OK(cuDeviceGetUuid(&first, 0));
	OK(cuDeviceGetUuid(&second, 1));
	CHECK(count == 2 && first.bytes[15] == 2 && second.bytes[15] == 0);
	FAILS(cuDeviceGetUuid(&first, 2), INVALID_DEVICE);
	OK(cuMemCreate(&handle, 2 * SIZE, &properties, 0));
	FAILS(cuMemCreate(&handle, SIZE, &properties, 0), OUT_OF_MEMORY);
	properties.location.id = 1;
	OK(cuMemCreate(&handle, SIZE, &properties, 0));
}

// The test lets device 1 reach device 0, and device 2 reach neither.
static void peers(void) {
	int near, far;
	CUcontext context;
	start_with_everything();
	grant(WRITE);
	OK(cuMemcpyHtoD(address, pinned, 1));
	OK(cuMemcpyHtoD(address, "x", 1));
	OK(cuDeviceCanAccessPeer(&near, 1, 0));
	OK(cuDeviceCanAccessPeer(&far, 2, 0));
	CHECK(near && !far);
	CUmemAccessDesc access = {.location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = 2}, .flags = READ};
	FAILS(cuMemSetAccess(address, SIZE, &access, 1), INVALID_DEVICE);
	access.location.id = 1;
	OK(cuMemSetAccess(address, SIZE, &access, 1));
	OK(cuDevicePrimaryCtxRetain(&context, 1));
	OK(cuCtxSetCurrent(context));
	CHECK(byte_at(address) == 'x');
	OK(cuDevicePrimaryCtxRetain(&context, 2));
	OK(cuCtxSetCurrent(context));
	FAILS(cuMemcpyDtoH(pinned, address, 1), ILLEGAL_ADDRESS);
}

// The test makes the second cuCtxSynchronize fail.
static void injected(void) {
	start();
	OK(cuCtxSynchronize());
	FAILS(cuCtxSynchronize(), UNKNOWN);
	OK(cuCtxSynchronize());
}

static void tidy(void) {
	start_with_everything();
	OK(cuMemFreeHost(pinned));
	OK(cuEventDestroy(event));
	OK(cuStreamDestroy(stream));
	OK(cuMemUnmap(address, SIZE));
	OK(cuMemAddressFree(address, SIZE));
	OK(cuMemRelease(handle));
	OK(cuDevicePrimaryCtxRelease(0));
}

int main(int argc, char **argv) {
	CHECK(argc == 2);
#define CASE(name)                                                                 \
	if (strcmp(argv[1], #name) == 0)                                               \
	return name(), 0
	CASE(before_init);
	CASE(after_fork);
	CASE(other_thread);
	CASE(superseded_names);
	CASE(host_access);
	CASE(junk);
	CASE(outlives_exporter);
	CASE(bad_descriptors);
	CASE(bad_arguments);
	CASE(no_access);
	CASE(read_only);
	CASE(out_of_bounds);
	CASE(late_copies);
	CASE(devices);
	CASE(peers);
	CASE(injected);
	CASE(start_with_everything);
	CASE(tidy);
	CHECK(!"a known case");
}
