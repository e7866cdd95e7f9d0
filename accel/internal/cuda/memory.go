package cuda

// #include "loader.h"
import "C"

import (
	"errors"
	"os"
	"runtime"
	"syscall"
	"unsafe"
)

// Memory is a device allocation, mapped into this process. The allocation
// itself lives until it is closed here and every exported file is closed.
type Memory struct {
	context *Context
	handle  C.CUmemGenericAllocationHandle
	size    C.size_t
	address C.CUdeviceptr
	mapped  bool
}

// Allocate returns writable memory that reads as zeros and can be exported.
func (c *Context) Allocate(size int64) (*Memory, error) {
	m := &Memory{context: c, size: C.size_t(size)}
	var handle C.CUmemGenericAllocationHandle
	err := c.do("cuMemCreate", func() C.CUresult { return C.call_cuMemCreate(&handle, m.size, exportable(c.location), 0) })
	if err != nil {
		return nil, err
	}
	if err = m.attach(handle, C.CU_MEM_ACCESS_FLAGS_PROT_READWRITE); err == nil {
		// Importers can read the padding too, so it must not keep an earlier owner's
		// data.
		err = c.do("cuMemsetD8Async", func() C.CUresult { return C.call_cuMemsetD8Async(m.address, 0, m.size, c.stream) })
	}
	if err != nil {
		return nil, errors.Join(err, m.Close())
	}
	return m, nil
}

// Import maps exported memory read-only. The caller still owns the file.
func (c *Context) Import(file *os.File, size int64) (*Memory, error) {
	defer runtime.KeepAlive(file)
	var handle C.CUmemGenericAllocationHandle
	err := c.do("cuMemImportFromShareableHandle", func() C.CUresult { return C.import_descriptor(&handle, C.int(file.Fd())) })
	if err != nil {
		return nil, err
	}
	m := &Memory{context: c, size: C.size_t(size)}
	if err := m.attach(handle, C.CU_MEM_ACCESS_FLAGS_PROT_READ); err != nil {
		return nil, errors.Join(err, m.Close())
	}
	return m, nil
}

func (m *Memory) attach(handle C.CUmemGenericAllocationHandle, access C.int) error {
	m.handle = handle
	var address C.CUdeviceptr
	err := m.context.do("cuMemAddressReserve", func() C.CUresult {
		return C.call_cuMemAddressReserve(&address, m.size, C.size_t(m.context.granularity), 0, 0)
	})
	if err != nil {
		return err
	}
	m.address = address
	if err := m.context.do("cuMemMap", func() C.CUresult { return C.call_cuMemMap(address, m.size, 0, handle, 0) }); err != nil {
		return err
	}
	m.mapped = true
	grant := C.CUmemAccessDesc{location: m.context.location, flags: access}
	return m.context.do("cuMemSetAccess", func() C.CUresult { return C.call_cuMemSetAccess(address, m.size, &grant, 1) })
}

// Write starts copying the first n bytes of a buffer to off. They must not
// change until the buffer's Wait has returned.
func (m *Memory) Write(from *Buffer, n, off int64) error {
	c := m.context
	err := c.do("cuMemcpyHtoDAsync", func() C.CUresult {
		return C.call_cuMemcpyHtoDAsync(m.address+C.CUdeviceptr(off), from.pointer, C.size_t(n), c.stream)
	})
	if err != nil {
		return err
	}
	return c.do("cuEventRecord", func() C.CUresult { return C.call_cuEventRecord(from.copied, c.stream) })
}

// Read copies the n bytes at off into a buffer. It does not wait for writes.
func (m *Memory) Read(to *Buffer, n, off int64) error {
	return m.context.do("cuMemcpyDtoH", func() C.CUresult {
		return C.call_cuMemcpyDtoH(to.pointer, m.address+C.CUdeviceptr(off), C.size_t(n))
	})
}

// Export waits for all writes, and returns a file with which any process can
// import the memory. The caller owns the file.
func (m *Memory) Export() (*os.File, error) {
	if err := m.context.synchronize(); err != nil {
		return nil, err
	}
	var fd C.int
	err := m.context.do("cuMemExportToShareableHandle", func() C.CUresult {
		return C.call_cuMemExportToShareableHandle(unsafe.Pointer(&fd), m.handle, C.CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0)
	})
	if err != nil {
		return nil, err
	}
	syscall.CloseOnExec(int(fd))
	return os.NewFile(uintptr(fd), "device memory"), nil
}

// Close waits for all writes, then unmaps the memory and releases its handle.
func (m *Memory) Close() error {
	c := m.context
	problems := []error{c.synchronize()}
	if m.mapped {
		problems = append(problems, c.do("cuMemUnmap", func() C.CUresult { return C.call_cuMemUnmap(m.address, m.size) }))
	}
	if m.address != 0 {
		problems = append(problems, c.do("cuMemAddressFree", func() C.CUresult { return C.call_cuMemAddressFree(m.address, m.size) }))
	}
	return errors.Join(append(problems, c.do("cuMemRelease", func() C.CUresult { return C.call_cuMemRelease(m.handle) }))...)
}
