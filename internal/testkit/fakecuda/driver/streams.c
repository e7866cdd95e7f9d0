// Streams and events. Work is done as late as the API allows, when it is waited
// for, so that a buffer reused or a result published too early gives wrong bytes.
#include "fake.h"

#include <stdlib.h>
#include <string.h>

// A copy has a source, a mark has an event, and a fill has neither.
struct work {
	struct work *next;
	CUdeviceptr to;
	size_t size;
	const void *from;
	unsigned char value;
	struct object *event;
};

static bool usable(const void *object, enum kind kind) {
	return alive(object, kind) && ((const struct object *)object)->device == current_device();
}

static CUresult enqueue(CUstream handle, struct work work) {
	struct object *stream = (struct object *)handle;
	REQUIRE(usable(stream, STREAM), INVALID_HANDLE);
	struct work *added = malloc(sizeof *added);
	*added = work;
	*(stream->stream.first ? &stream->stream.last->next : &stream->stream.first) = added;
	stream->stream.last = added;
	return CUDA_SUCCESS;
}

static CUresult perform(const struct work *work) {
	if (work->event)
		work->event->event.stream = NULL;
	if (work->size == 0)
		return CUDA_SUCCESS;
	char *bytes = device_bytes(work->to, work->size, CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
	if (!bytes)
		return fault("a stream wrote to memory that may not be written");
	if (work->from)
		memcpy(bytes, work->from, work->size);
	else
		memset(bytes, work->value, work->size);
	return CUDA_SUCCESS;
}

// finish does a stream's work up to an event, or with none, all of it.
static CUresult finish(struct object *stream, const struct object *event) {
	CUresult result = CUDA_SUCCESS;
	while (result == CUDA_SUCCESS && stream->stream.first && (!event || event->event.stream)) {
		struct work *work = stream->stream.first;
		stream->stream.first = work->next;
		result = perform(work);
		free(work);
	}
	return result;
}

CUresult finish_device(int device) {
	CUresult result = CUDA_SUCCESS;
	for (struct object *o = objects; o && result == CUDA_SUCCESS; o = o->next)
		if (o->kind == STREAM && o->device == device)
			result = finish(o, NULL);
	return result;
}

bool work_pending(uintptr_t address, size_t size) {
	for (struct object *o = objects; o; o = o->next)
		for (struct work *work = o->kind == STREAM ? o->stream.first : NULL; work; work = work->next)
			if (work->to - address < size || (uintptr_t)work->from - address < size)
				return true;
	return false;
}

// unmark forgets where an event was last recorded.
static void unmark(struct object *event) {
	for (struct work *work = event->event.stream ? event->event.stream->stream.first : NULL; work; work = work->next)
		if (work->event == event)
			work->event = NULL;
	event->event.stream = NULL;
}

CUresult cuStreamCreate(CUstream *stream, unsigned int flags) {
	ENTER(NEED_CONTEXT);
	REQUIRE(flags == CU_STREAM_NON_BLOCKING, INVALID_VALUE);
	*stream = (CUstream)create(STREAM);
	return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) {
	ENTER(NEED_CONTEXT);
	REQUIRE(usable(stream, STREAM), INVALID_HANDLE);
	return finish((struct object *)stream, NULL);
}

CUresult cuStreamDestroy(CUstream handle) {
	ENTER(NEED_CONTEXT);
	struct object *stream = (struct object *)handle;
	REQUIRE(usable(stream, STREAM), INVALID_HANDLE);
	REQUIRE(!stream->stream.first, NOT_PERMITTED);
	destroy(stream);
	return CUDA_SUCCESS;
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t size, CUstream stream) {
	ENTER(NEED_CONTEXT);
	REQUIRE(size > 0 && holding(BUFFER, (uintptr_t)from, size), INVALID_VALUE);
	return enqueue(stream, (struct work){.to = to, .size = size, .from = from});
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t size, CUstream stream) {
	ENTER(NEED_CONTEXT);
	REQUIRE(size > 0, INVALID_VALUE);
	return enqueue(stream, (struct work){.to = to, .size = size, .value = value});
}

CUresult cuEventCreate(CUevent *event, unsigned int flags) {
	ENTER(NEED_CONTEXT);
	// Without blocking sync, a real wait spins.
	REQUIRE((flags & ~CU_EVENT_DISABLE_TIMING) == CU_EVENT_BLOCKING_SYNC, INVALID_VALUE);
	*event = (CUevent)create(EVENT);
	return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent handle, CUstream stream) {
	ENTER(NEED_CONTEXT);
	struct object *event = (struct object *)handle;
	REQUIRE(usable(event, EVENT) && usable(stream, STREAM), INVALID_HANDLE);
	unmark(event);
	event->event.stream = (struct object *)stream;
	return enqueue(stream, (struct work){.event = event});
}

CUresult cuEventSynchronize(CUevent handle) {
	ENTER(NEED_CONTEXT);
	struct object *event = (struct object *)handle;
	REQUIRE(usable(event, EVENT), INVALID_HANDLE);
	return event->event.stream ? finish(event->event.stream, event) : CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent handle) {
	ENTER(NEED_CONTEXT);
	struct object *event = (struct object *)handle;
	REQUIRE(usable(event, EVENT), INVALID_HANDLE);
	unmark(event);
	destroy(event);
	return CUDA_SUCCESS;
}
