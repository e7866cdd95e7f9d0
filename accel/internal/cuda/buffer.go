package cuda

// #include "loader.h"
import "C"

import (
	"errors"
	"unsafe"
)

// Buffer is pinned host memory, which an asynchronous copy to the device needs. It
// is not safe for concurrent use.
type Buffer struct {
	// Bytes belongs to the driver, and is valid until Close.
	Bytes []byte

	context *Context
	pointer unsafe.Pointer
	copied  C.CUevent
}

// NewBuffer pins size bytes.
func (c *Context) NewBuffer(size int) (*Buffer, error) {
	var pointer unsafe.Pointer
	if err := c.do("cuMemHostAlloc", func() C.CUresult { return C.call_cuMemHostAlloc(&pointer, C.size_t(size), 0) }); err != nil {
		return nil, err
	}
	b := &Buffer{Bytes: unsafe.Slice((*byte)(pointer), size), context: c, pointer: pointer}
	err := c.do("cuEventCreate", func() C.CUresult {
		return C.call_cuEventCreate(&b.copied, C.CU_EVENT_BLOCKING_SYNC|C.CU_EVENT_DISABLE_TIMING)
	})
	if err != nil {
		return nil, errors.Join(err, b.free())
	}
	return b, nil
}

// Wait returns once the last Write from the buffer is done.
func (b *Buffer) Wait() error {
	return b.context.do("cuEventSynchronize", func() C.CUresult { return C.call_cuEventSynchronize(b.copied) })
}

// Close waits for the last Write, and frees the buffer.
func (b *Buffer) Close() error {
	return errors.Join(
		b.Wait(),
		b.context.do("cuEventDestroy", func() C.CUresult { return C.call_cuEventDestroy(b.copied) }),
		b.free())
}

func (b *Buffer) free() error {
	return b.context.do("cuMemFreeHost", func() C.CUresult { return C.call_cuMemFreeHost(b.pointer) })
}
