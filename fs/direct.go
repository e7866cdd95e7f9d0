package fs

import (
	"github.com/hanwen/go-fuse/v2/fuse"

	"ndfs/internal/tree"
	"ndfs/remote"
)

// Direct I/O copies from the daemon straight to the reader. A first read then takes
// no new page but the reader's own. Later reads and small ones are slower than from
// the page cache, so only a remote file's first open uses it.
//
// A direct open can still be mapped, but each mmap makes the kernel drop all pages
// of the inode, in every process. So a direct open never shares its inode with an
// open that uses the page cache: when one comes, the name moves to a new inode.

// directBytes is the size from which a file is worth direct I/O.
const directBytes = 1 << 20

// wantsDirect is called under s.mu.
func (f *filesystem) wantsDirect(s *sharing, file *tree.Handle) bool {
	if file.Length < directBytes || file.Backing != nil && !f.noPassthrough.Load() || s.paged || !f.kernelOffers(fuse.CAP_DIRECT_IO_ALLOW_MMAP) {
		return false
	}
	return f.opts.DirectIO || !f.opts.Local && !s.wasOpened && !file.Cached
}

// chooseMode counts an open of r's inode, and returns whether it is direct, and the ID
// of its backing file or 0. It fails with remote.ErrChanged, on which the kernel looks the name up and opens
// again, if the open must go to another inode.
func (f *filesystem) chooseMode(r *request, file *tree.Handle, repeated bool) (direct bool, backing int32, err error) {
	s := &r.inode.opened
	s.mu.Lock()
	defer s.mu.Unlock()
	if r.inode.spooled.Load() != nil { // it was converted after the file was opened
		return false, 0, remote.ErrChanged
	}
	direct = f.wantsDirect(s, file)
	// The kernel repeats an open only once.
	if !direct && s.directOpens > 0 && !repeated {
		attr, _ := f.inodes.state(r.inode)
		f.inodes.retire(attr.ID)
		f.retries.add(r.thread, "")
		return false, 0, remote.ErrChanged
	}
	s.wasOpened = true
	if direct {
		s.directOpens++
	} else {
		s.paged = true
	}
	return direct, f.share(s, file.Backing), nil
}

// notePages notes that an inode has pages, although it was opened directly.
func (s *sharing) notePages() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.paged = true
}

func (s *sharing) closeDirect() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.directOpens--
}
