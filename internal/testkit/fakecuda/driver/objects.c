// The list of live objects. Their counts lie in the mapped file counters.PID,
// so that they can be read however the process ends.
#include "fake.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

struct object *objects;

struct counters {
	int64_t live[KINDS];
	int64_t allocations; // ever made
	int64_t unpinned_copies; // to a device
};

static struct counters *counters(void) {
	static struct counters unpublished, *current;
	if (current)
		return current;
	char pid[16], path[PATH_MAX];
	snprintf(pid, sizeof pid, "%d", getpid());
	if (!state_path(path, sizeof path, "counters", pid))
		return current = &unpublished;
	int fd = open(path, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
	if (fd < 0 || ftruncate(fd, sizeof *current) != 0 ||
	    (current = mmap(NULL, sizeof *current, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0)) == MAP_FAILED) {
		perror(path);
		abort();
	}
	close(fd);
	return current;
}

void count_allocation(void) { counters()->allocations++; }

void count_unpinned_copy(void) { counters()->unpinned_copies++; }

struct object *create(enum kind kind) {
	struct object *object = calloc(1, sizeof *object);
	object->kind = kind;
	object->device = current_device();
	object->next = objects;
	counters()->live[kind]++;
	return objects = object;
}

// A destroyed object is never freed, so that no later one takes its address
// and a stale handle is always caught.
void destroy(struct object *object) {
	struct object **link = &objects;
	while (*link != object)
		link = &(*link)->next;
	*link = object->next;
	counters()->live[object->kind]--;
}

bool alive(const void *object, enum kind kind) {
	for (struct object *o = objects; o; o = o->next)
		if (o == object)
			return o->kind == kind;
	return false;
}

struct object *overlapping(enum kind kind, uintptr_t address, size_t size) {
	for (struct object *o = objects; o; o = o->next)
		if (o->kind == kind && address < o->address + o->size && o->address < address + size)
			return o;
	return NULL;
}

struct object *holding(enum kind kind, uintptr_t address, size_t size) {
	struct object *o = overlapping(kind, address, 1);
	return o && size <= o->address + o->size - address ? o : NULL;
}
