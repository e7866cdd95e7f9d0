// What every call checks first: initialisation, forks, faults and contexts.
#include "fake.h"

#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

// Besides a CUresult, an injected fault may be one of these.
enum { CRASH = -1, HANG = -2, STALL = -3 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pid_t initialised_by;
static CUresult lasting_error;

bool state_path(char *path, size_t size, const char *prefix, const char *name) {
	const char *folder = getenv("FAKECUDA_STATE");
	return folder && (size_t)snprintf(path, size, "%s/%s.%s", folder, prefix, name) < size;
}

// injected takes the fault in the file fail.CALL, which holds a result and how
// many calls to let pass first. The file is gone once the fault has happened.
static int injected(const char *call) {
	char path[PATH_MAX];
	FILE *file = state_path(path, sizeof path, "fail", call) ? fopen(path, "r+e") : NULL;
	if (!file)
		return CUDA_SUCCESS;
	int result = CUDA_SUCCESS, passes = 0;
	if (fscanf(file, "%d %d", &result, &passes) == 2 && passes > 0) {
		rewind(file);
		fprintf(file, "%d %d\n", result, passes - 1);
		result = CUDA_SUCCESS;
	} else {
		unlink(path);
	}
	fclose(file);
	return result;
}

// stall waits for the file resume.CALL, and lets other threads call meanwhile.
static CUresult stall(const char *call) {
	char path[PATH_MAX];
	pthread_mutex_unlock(&lock);
	while (state_path(path, sizeof path, "resume", call) && unlink(path) != 0)
		usleep(1000);
	pthread_mutex_lock(&lock);
	return CUDA_SUCCESS;
}

static CUresult inject(const char *call) {
	int result = injected(call);
	if (result == STALL)
		return stall(call);
	if (result == CRASH)
		raise(SIGSEGV);
	while (result == HANG)
		pause();
	if (result == CUDA_ERROR_ILLEGAL_ADDRESS || result == CUDA_ERROR_LAUNCH_FAILED)
		lasting_error = result;
	return result;
}

CUresult enter(const char *call, enum need need) {
	pthread_mutex_lock(&lock);
	if (initialised_by && initialised_by != getpid())
		return refuse(call, "no call after a fork", CUDA_ERROR_NOT_INITIALIZED);
	if (need >= NEED_INIT && !initialised_by)
		return refuse(call, "cuInit comes first", CUDA_ERROR_NOT_INITIALIZED);
	if (lasting_error != CUDA_SUCCESS)
		return lasting_error;
	if (need >= NEED_CONTEXT && current_device() < 0)
		return refuse(call, "a context is current on this thread", CUDA_ERROR_INVALID_CONTEXT);
	return inject(call);
}

void leave(const CUresult *entered) {
	(void)entered;
	pthread_mutex_unlock(&lock);
}

CUresult refuse(const char *call, const char *rule, CUresult result) {
	fprintf(stderr, "fakecuda: %s requires: %s\n", call, rule);
	return result;
}

CUresult fault(const char *what) {
	fprintf(stderr, "fakecuda: fault: %s\n", what);
	return lasting_error = CUDA_ERROR_ILLEGAL_ADDRESS;
}

CUresult cuInit(unsigned int flags) {
	ENTER(NEED_NOTHING);
	REQUIRE(flags == 0, INVALID_VALUE);
	CUresult result = initialised_by ? CUDA_SUCCESS : discover_devices();
	if (result == CUDA_SUCCESS)
		initialised_by = getpid();
	return result;
}

CUresult cuDriverGetVersion(int *version) {
	ENTER(NEED_NOTHING);
	*version = CUDA_VERSION;
	return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult result, const char **name) {
#define NAMED(error)                                                               \
	case CUDA_ERROR_##error:                                                       \
		*name = "CUDA_ERROR_" #error;                                              \
		return CUDA_SUCCESS
	switch (result) {
		NAMED(INVALID_VALUE);
		NAMED(OUT_OF_MEMORY);
		NAMED(NOT_INITIALIZED);
		NAMED(STUB_LIBRARY);
		NAMED(DEVICE_UNAVAILABLE);
		NAMED(NO_DEVICE);
		NAMED(INVALID_DEVICE);
		NAMED(INVALID_CONTEXT);
		NAMED(INVALID_HANDLE);
		NAMED(ILLEGAL_ADDRESS);
		NAMED(LAUNCH_FAILED);
		NAMED(NOT_PERMITTED);
		NAMED(NOT_SUPPORTED);
		NAMED(SYSTEM_DRIVER_MISMATCH);
		NAMED(UNKNOWN);
	default:
		*name = NULL;
		return CUDA_ERROR_INVALID_VALUE;
	}
}
