package fs

import (
	"os"
	"sync"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fuse"
)

// sharing is the state that all opens of one inode share. With passthrough, the kernel
// reads a local backing file without calling the daemon. It requires all opens of an
// inode to use the same backing file, or all to use none, so the first open decides.
type sharing struct {
	// mu guards all the fields. The package comment gives the lock order.
	mu    sync.Mutex
	opens int32
	// backing is the kernel's ID for the backing file, or 0. It is registered at the
	// first open, and unregistered at the last release.
	backing int32

	// directOpens is how many of the opens use direct I/O.
	directOpens int32
	// wasOpened is true after the first open. paged is true once the inode has been
	// opened for the page cache or read through it. Neither is ever reset.
	wasOpened, paged bool
}

// share counts an open. It returns the ID of the backing file for passthrough, or 0 if
// the daemon must serve the reads. The caller holds s.mu, and calls unshare later.
func (f *filesystem) share(s *sharing, file *os.File) int32 {
	if s.opens++; s.opens > 1 || file == nil || f.noPassthrough.Load() {
		return s.backing
	}
	id, errno := f.server.RegisterBackingFd(&fuse.BackingMap{Fd: int32(file.Fd())})
	if errno == 0 {
		s.backing = id
	} else if errno == syscall.EPERM && !f.noPassthrough.Swap(true) {
		f.opts.Log.Debug("passthrough needs CAP_SYS_ADMIN, so the daemon serves ordinary files itself")
	}
	return s.backing
}

// unshare counts a release, and unregisters the backing file after the last one.
func (f *filesystem) unshare(s *sharing) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.opens--; s.opens == 0 && s.backing != 0 {
		_ = f.server.UnregisterBackingFd(s.backing) // fails only after the mount has ended
		s.backing = 0
	}
}
