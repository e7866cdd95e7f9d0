package cache

import (
	"cmp"
	"fmt"
	"os"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

const hugePageBytes = 2 << 20

// arena is memory for buffers, in slots of one segment. It is a mapped memfd, so
// that another process can copy from a buffer with no copy before that. A slot
// takes no memory until it is filled.
type arena struct {
	file *os.File
	// data is the part of reserved that starts at a multiple of hugePageBytes.
	reserved, data []byte
	// huge says, for each huge page's worth of data, whether it was made one.
	huge []atomic.Bool
	// taken says which slots are in use. Cache.mu guards it.
	taken []bool
}

func newArena(slots int) (_ *arena, err error) {
	fd, err := unix.MemfdCreate("ndfs-buffers", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	size := slots * segmentBytes
	a := &arena{file: os.NewFile(uintptr(fd), "the buffers"), taken: make([]bool, slots), huge: make([]atomic.Bool, size/hugePageBytes)}
	// With its usual mode, a recipient could open it again for writing.
	if err = cmp.Or(a.file.Truncate(int64(size)), a.file.Chmod(0o400)); err == nil {
		a.reserved, err = unix.Mmap(-1, 0, size+hugePageBytes, unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	}
	if err == nil {
		a.data = a.reserved[-uintptr(unsafe.Pointer(&a.reserved[0]))%hugePageBytes:][:size]
		_, err = unix.MmapPtr(fd, 0, unsafe.Pointer(&a.data[0]), uintptr(size), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED|unix.MAP_FIXED)
	}
	if err != nil {
		a.close()
		return nil, fmt.Errorf("map the buffers: %w", err)
	}
	return a, nil
}

func (a *arena) close() {
	_ = unix.Munmap(a.reserved) // fails only if nothing was mapped
	_ = a.file.Close()
}

// Reopen implements extent.MappedFile.
func (a *arena) Reopen() (*os.File, error) {
	return os.Open(fmt.Sprintf("/proc/self/fd/%d", a.file.Fd()))
}

func (a *arena) slot(i int) []byte { return a.data[i*segmentBytes:][:segmentBytes] }

// useHugePage backs a slot with a huge page if the kernel can, which makes every
// later copy and direct write cheaper. Most systems give shared memory none unless
// asked. The slot must be taken, but no lock need be held.
func (a *arena) useHugePage(slot int) {
	page := slot * segmentBytes / hugePageBytes
	if a.huge[page].Swap(true) {
		return
	}
	// The kernel collapses only a range that has a page. Both calls are hints.
	_ = unix.Madvise(a.slot(slot)[:1], unix.MADV_POPULATE_WRITE)
	_ = unix.Madvise(a.data[page*hugePageBytes:][:hugePageBytes], unix.MADV_COLLAPSE)
}

// shrink gives the memory of free slots back to the kernel.
func (a *arena) shrink() {
	const slotsPerPage = hugePageBytes / segmentBytes
	for page := range a.huge {
		if a.taken[page*slotsPerPage] || a.taken[page*slotsPerPage+1] {
			continue
		}
		_ = unix.Madvise(a.data[page*hugePageBytes:][:hugePageBytes], unix.MADV_REMOVE) // else it stays until close
		a.huge[page].Store(false)
	}
}
