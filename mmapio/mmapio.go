// Package mmapio maps files read-only, and unmaps each one when its last reference
// is released.
//
// A mapping shows later changes to its file. If the file is truncated, touching a
// page beyond its new end raises SIGBUS. Callers must therefore either pass the
// bytes to a system call, which fails with EFAULT, or read them under
// debug.SetPanicOnFault.
package mmapio

import (
	"errors"
	"fmt"
	"math"
	"os"
	"sync/atomic"
	"syscall"

	"github.com/edsrzf/mmap-go"
)

// Mapping is a mapped file with a reference count. It is safe for concurrent use.
// Each successful Map or Retain needs exactly one Release.
type Mapping struct {
	file *os.File
	data mmap.MMap
	refs atomic.Int64
}

// Map maps the first size bytes of file and returns the first reference. The
// mapping owns the file from then on, and Map closes it if it fails.
func Map(file *os.File, size int64) (*Mapping, error) {
	m := &Mapping{file: file}
	m.refs.Store(1)
	if size == 0 { // mmap rejects a length of zero
		return m, nil
	}
	var err error
	if m.data, err = mmap.MapRegion(file, int(min(size, math.MaxInt)), mmap.RDONLY, 0, 0); err != nil {
		return nil, errors.Join(fmt.Errorf("map %s: %w", file.Name(), err), file.Close())
	}
	return m, nil
}

// Retain takes another reference. It fails once the last has been released.
func (m *Mapping) Retain() error {
	for {
		refs := m.refs.Load()
		if refs == 0 {
			return os.ErrClosed
		}
		if m.refs.CompareAndSwap(refs, refs+1) {
			return nil
		}
	}
}

// Release drops a reference. Dropping the last one unmaps and closes the file.
func (m *Mapping) Release() error {
	if m.refs.Add(-1) > 0 {
		return nil
	}
	var err error
	if m.data != nil {
		err = m.data.Unmap()
	}
	return errors.Join(err, m.file.Close())
}

// Bytes returns the mapped memory. It is read-only, and valid while the caller
// holds a reference.
func (m *Mapping) Bytes() []byte { return m.data }

// DropPages takes the pages of a range out of this process's resident memory. They stay in
// the page cache, and come back when they are touched. off is a multiple of the page size,
// and the range may pass the end. The caller must hold a reference.
func (m *Mapping) DropPages(off, n int64) {
	if end := min(off+n, int64(len(m.data))); off < end {
		_ = syscall.Madvise(m.data[off:end], syscall.MADV_DONTNEED) // it is only advice
	}
}

// File returns the file, which is open while the caller holds a reference. The
// caller must not close it.
func (m *Mapping) File() *os.File { return m.file }

// Reopen opens the same file again, read-only, even if it has been renamed or
// deleted. The caller must hold a reference during the call, and must close the
// result. The result shares no offset or lock with the mapping's own descriptor.
func (m *Mapping) Reopen() (*os.File, error) {
	return os.Open(fmt.Sprintf("/proc/self/fd/%d", m.file.Fd()))
}
