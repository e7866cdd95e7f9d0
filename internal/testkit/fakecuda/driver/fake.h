// A strict stand-in for the CUDA driver, for tests on hosts without a GPU.
//
// It refuses much that a real driver lets pass, and says nothing of speed.
// The environment describes the machine:
//
//   FAKECUDA_DEVICES    how many devices there are (default 2)
//   FAKECUDA_MEMORY     the bytes of each (default 4 GiB)
//   FAKECUDA_EXCLUSIVE  if set, they report the exclusive compute mode
//   FAKECUDA_NO_EXPORT  if set, they report that they cannot export memory
//   FAKECUDA_ISLAND     how many neighbouring devices can reach each other's
//                       memory (default: all)
//   FAKECUDA_STATE      a folder: processes that name the same one share the
//                       devices' memory, take faults from it and count into it
#pragma once

#include <cuda.h>
#include <stdbool.h>
#include <stdint.h>

#pragma GCC visibility push(hidden)

enum { MAX_DEVICES = 16, GRANULARITY = 2 << 20, JUNK = 0xA5 };

// entry.c: every entry point starts with ENTER, and holds one lock until it returns.
enum need { NEED_NOTHING, NEED_INIT, NEED_CONTEXT };
CUresult enter(const char *call, enum need need);
void leave(const CUresult *entered);
#define ENTER(need)                                                                \
	__attribute__((cleanup(leave))) CUresult entered = enter(__func__, need);      \
	if (entered != CUDA_SUCCESS)                                                   \
	return entered

// REQUIRE ends a call that breaks a rule, and says which on standard error.
CUresult refuse(const char *call, const char *rule, CUresult result);
#define REQUIRE(rule, result)                                                      \
	do {                                                                           \
		if (!(rule))                                                               \
			return refuse(__func__, #rule, CUDA_ERROR_##result);                   \
	} while (0)

// fault makes this and every later call of the process fail.
CUresult fault(const char *what);
// state_path writes the path of a file in FAKECUDA_STATE, if that is set.
bool state_path(char *path, size_t size, const char *prefix, const char *name);

// objects.c: everything that the driver hands out, and the leak counters.
enum kind { HANDLE, MAPPING, RESERVATION, BUFFER, CONTEXT, STREAM, EVENT, KINDS };
struct object {
	struct object *next;
	enum kind kind;
	int device; // physical
	uintptr_t address; // of a mapping, reservation or buffer
	size_t size;
	union {
		struct { int fd; bool exportable; } handle;
		struct { char *bytes; CUmemAccess_flags access[MAX_DEVICES]; bool plain; } mapping;
		struct { struct work *first, *last; } stream;
		struct { struct object *stream; } event; // the stream while the event is pending
	};
};
extern struct object *objects;
struct object *create(enum kind kind);
void destroy(struct object *object);
bool alive(const void *object, enum kind kind);
struct object *holding(enum kind kind, uintptr_t address, size_t size);
struct object *overlapping(enum kind kind, uintptr_t address, size_t size);
void count_allocation(void);
void count_unpinned_copy(void);

// devices.c
CUresult discover_devices(void);
int physical_device(CUdevice ordinal); // -1 if there is none
bool device_visible(int device);
bool device_reaches(int device, int owner);
int current_device(void); // -1 without a context on this thread

// capacity.c
size_t device_memory(void);
size_t memory_in_use(int device);
void charge_memory(int fd, int device, size_t size);

// allocations.c: allocate returns a memfd full of junk, or -1 if the device has no room.
int allocate(int device, size_t size);

// mappings.c: device_bytes is NULL unless the current device may access the range.
char *device_bytes(CUdeviceptr address, size_t size, CUmemAccess_flags access);

// streams.c
bool work_pending(uintptr_t address, size_t size);
CUresult finish_device(int device);

#pragma GCC visibility pop
