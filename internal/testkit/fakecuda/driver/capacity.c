// The memory in use on a device, across processes.
//
// An allocation lives until its last descriptor or mapping goes, in whichever
// process. So does a lock on its open file description. Each allocation is
// therefore locked for its own length, from an offset that stands for the
// machine and device, and /proc/locks is the ledger.
#include "fake.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static long long ledger_mark(int device) {
	const char *machine = getenv("FAKECUDA_STATE");
	uint64_t hash = machine ? 0 : (uint64_t)getpid();
	for (; machine && *machine; machine++)
		hash = hash * 1000003 + (unsigned char)*machine;
	return (1LL << 61) + (long long)(hash % (1ULL << 52)) * MAX_DEVICES + device;
}

size_t device_memory(void) {
	const char *setting = getenv("FAKECUDA_MEMORY");
	return setting ? strtoull(setting, NULL, 10) : 4ULL << 30;
}

void charge_memory(int fd, int device, size_t size) {
	struct flock entry = {.l_type = F_RDLCK, .l_whence = SEEK_SET, .l_start = ledger_mark(device), .l_len = size};
	if (fcntl(fd, F_OFD_SETLK, &entry) != 0) {
		perror("fakecuda: lock");
		abort();
	}
}

size_t memory_in_use(int device) {
	FILE *ledger = fopen("/proc/locks", "re");
	if (!ledger) {
		perror("fakecuda: /proc/locks");
		abort();
	}
	size_t used = 0;
	long long first, last, mark = ledger_mark(device);
	for (char line[256]; fgets(line, sizeof line, ledger);)
		if (sscanf(line, "%*s OFDLCK %*s %*s %*s %*s %lld %lld", &first, &last) == 2 && first == mark)
			used += last - first + 1;
	fclose(ledger);
	return used;
}

CUresult cuMemGetInfo(size_t *available, size_t *total) {
	ENTER(NEED_CONTEXT);
	*total = device_memory();
	*available = *total - memory_in_use(current_device());
	return CUDA_SUCCESS;
}
