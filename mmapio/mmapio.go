// Package mmapio maps files read-only, and unmaps them when nobody needs them.
//
// A mapping shows later changes to its file, and touching a page that the file
// has lost raises a fault. So callers hand the bytes to the kernel, which
// answers EFAULT, or read them under debug.SetPanicOnFault.
package mmapio

import (
	"errors"
	"fmt"
	"math"
	"os"
	"sync/atomic"

	"github.com/edsrzf/mmap-go"
)

// Mapping is a mapped file with counted references.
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
	if size == 0 { // the kernel refuses to map nothing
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

// Release drops a reference. The last unmaps and closes the file.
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

// Bytes returns the mapped memory, valid while the caller holds a reference.
func (m *Mapping) Bytes() []byte { return m.data }

// File returns the file, open while the caller holds a reference.
func (m *Mapping) File() *os.File { return m.file }

// Reopen opens the same file afresh and read-only, even if it has lost its name.
// The result shares no offset or lock with the mapping's own descriptor.
func (m *Mapping) Reopen() (*os.File, error) {
	return os.Open(fmt.Sprintf("/proc/self/fd/%d", m.file.Fd()))
}
