package cuda

// #include "loader.h"
import "C"

import (
	"errors"
	"runtime"
)

// Context is a device's primary context, with one stream on which all its
// copies run in order. It is safe for concurrent use.
type Context struct {
	location    C.CUmemLocation
	granularity int64
	handle      C.CUcontext
	stream      C.CUstream
}

func (d Device) location() C.CUmemLocation {
	return C.CUmemLocation{_type: C.CU_MEM_LOCATION_TYPE_DEVICE, id: C.int(d.handle)}
}

// Granularity returns what the size of every Memory must be a multiple of. It makes
// no context.
func (d Device) Granularity() (int64, error) {
	var granularity C.size_t
	result := C.call_cuMemGetAllocationGranularity(&granularity, exportable(d.location()), C.CU_MEM_ALLOC_GRANULARITY_RECOMMENDED)
	return int64(granularity), check("cuMemGetAllocationGranularity", result)
}

// Open retains the device's primary context.
func (d Device) Open() (*Context, error) {
	granularity, err := d.Granularity()
	if err != nil {
		return nil, err
	}
	c := &Context{location: d.location(), granularity: granularity}
	if err := check("cuDevicePrimaryCtxRetain", C.call_cuDevicePrimaryCtxRetain(&c.handle, C.CUdevice(d.handle))); err != nil {
		return nil, err
	}
	err = c.do("cuStreamCreate", func() C.CUresult { return C.call_cuStreamCreate(&c.stream, C.CU_STREAM_NON_BLOCKING) })
	if err != nil {
		return nil, errors.Join(err, c.release())
	}
	return c, nil
}

// do makes one driver call. CUDA keeps the current context for each thread, and a
// goroutine can move between threads, so do sets it every time. A single goroutine
// for the device would avoid that, but it could not queue one copy while it waits
// for another.
func (c *Context) do(name string, call func() C.CUresult) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := check("cuCtxSetCurrent", C.call_cuCtxSetCurrent(c.handle)); err != nil {
		return err
	}
	return check(name, call())
}

func exportable(location C.CUmemLocation) *C.CUmemAllocationProp {
	return &C.CUmemAllocationProp{
		_type:                C.CU_MEM_ALLOCATION_TYPE_PINNED,
		requestedHandleTypes: C.CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
		location:             location,
	}
}

// Available returns the device's free memory, in bytes.
func (c *Context) Available() (int64, error) {
	var available, total C.size_t
	err := c.do("cuMemGetInfo", func() C.CUresult { return C.call_cuMemGetInfo(&available, &total) })
	return int64(available), err
}

func (c *Context) synchronize() error {
	return c.do("cuStreamSynchronize", func() C.CUresult { return C.call_cuStreamSynchronize(c.stream) })
}

// Close releases the context. Close every Memory and Buffer of it first.
func (c *Context) Close() error {
	return errors.Join(
		c.synchronize(),
		c.do("cuStreamDestroy", func() C.CUresult { return C.call_cuStreamDestroy(c.stream) }),
		c.release())
}

func (c *Context) release() error {
	return check("cuDevicePrimaryCtxRelease", C.call_cuDevicePrimaryCtxRelease(c.location.id))
}
