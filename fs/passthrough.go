package fs

import (
	"os"
	"sync"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fuse"
)

// sharing is how an inode is open. The kernel wants all who have it open to use
// the same backing file, or all to use none, so the first decides.
type sharing struct {
	mu      sync.Mutex
	opens   int32
	backing int32

	// directOpens counts those of the opens that use direct I/O.
	directOpens int32
	// paged is set once the inode has been read through the page cache, or opened for that.
	wasOpened, paged bool
}

// share counts an open, and returns the ID of the file that the kernel is to
// read by itself, or 0.
func (f *filesystem) share(s *sharing, file *os.File) int32 {
	s.mu.Lock()
	defer s.mu.Unlock()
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

func (f *filesystem) unshare(s *sharing) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.opens--; s.opens == 0 && s.backing != 0 {
		_ = f.server.UnregisterBackingFd(s.backing) // fails only once the mount has gone
		s.backing = 0
	}
}
