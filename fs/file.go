package fs

import (
	"errors"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fuse"

	"ndfs/internal/extent"
	"ndfs/internal/tree"
	"ndfs/remote"
)

const (
	opRead = "read"
	// maxPieces stays below what one writev takes.
	maxPieces = 1000
)

type openFile struct {
	*tree.Handle
	inode  *inode
	direct bool
	// opener is the process that opened the file for writing. Handle is then nil.
	opener process
	// emptied is true if that open created or truncated the file.
	emptied bool
}

func (f *filesystem) Open(cancel <-chan struct{}, in *fuse.OpenIn, out *fuse.OpenOut) fuse.Status {
	if in.Flags&(syscall.O_ACCMODE|syscall.O_TRUNC) != syscall.O_RDONLY {
		return f.openForWriting(cancel, in, out)
	}
	r := f.begin("open", cancel, &in.InHeader)
	second := f.retries.take(r.thread)
	node, handle, err := r.open(second)
	if errors.Is(err, remote.ErrChanged) && second == nil {
		_, name := f.inodes.place(r.inode)
		f.retries.add(r.thread, name)
	}
	if err != nil {
		return r.end(err)
	}
	if _, isSpooled := node.(*tree.SpooledFile); isSpooled {
		out.Fh, out.OpenFlags = f.files.add(&openFile{Handle: handle, inode: r.inode}), f.spooledFlags()|fuse.FOPEN_NOFLUSH
		return r.end(nil)
	}
	direct, backing, err := f.chooseMode(r, handle, second != nil)
	if err != nil {
		handle.Close()
		return r.end(err)
	}
	out.Fh = f.files.add(&openFile{Handle: handle, inode: r.inode, direct: direct})
	out.OpenFlags = fuse.FOPEN_NOFLUSH
	switch out.BackingID = backing; {
	case out.BackingID != 0:
		out.OpenFlags |= fuse.FOPEN_PASSTHROUGH
	case node.Stat().Volatile:
		out.OpenFlags |= fuse.FOPEN_DIRECT_IO
	case direct:
		out.OpenFlags |= fuse.FOPEN_DIRECT_IO | fuse.FOPEN_KEEP_CACHE
	default:
		out.OpenFlags |= fuse.FOPEN_KEEP_CACHE
	}
	return r.end(nil)
}

func (f *filesystem) Release(_ <-chan struct{}, in *fuse.ReleaseIn) {
	switch file := f.files.remove(in.Fh); {
	case file == nil:
	case file.Handle == nil:
		f.closeWriter(file.inode.spooled.Load().File)
	case file.inode.spooled.Load() != nil:
		file.Close()
	default:
		f.unshare(&file.inode.opened)
		if file.direct {
			file.inode.opened.closeDirect()
		}
		file.Close()
	}
}

// Read answers in full or not at all, since the kernel takes a short reply for
// the end of the file.
func (f *filesystem) Read(cancel <-chan struct{}, in *fuse.ReadIn, buffer []byte) (fuse.ReadResult, fuse.Status) {
	r := f.begin(opRead, cancel, &in.InHeader)
	// The read may be a page fault, whose failure would be a SIGBUS.
	r.endedBy = fatalSignals
	file, off := f.files.get(in.Fh), int64(in.Offset)
	if spooled := file.inode.spooled.Load(); spooled != nil {
		n, err := spooled.File.ReadAt(r, buffer[:in.Size], off)
		if err == nil {
			r.served = int64(n)
		}
		return fuse.ReadResultData(buffer[:r.served]), r.end(err)
	}
	n := min(int64(in.Size), file.Length-off)
	if n <= 0 {
		return fuse.ReadResultData(nil), r.end(nil) // with no result, go-fuse would send the whole buffer
	}
	// Only a read that goes straight to a program has a lock owner.
	if in.ReadFlags&fuse.READ_LOCKOWNER != 0 {
		file.Ahead.Observe(off, n)
	} else {
		file.inode.opened.notePages()
		file.Ahead.ObservePages(off, n)
	}
	lent := &lentResult{size: int(n)}
	var result fuse.ReadResult = lent
	err := file.Lend(r, &lent.loan, off, n)
	if err == nil && len(lent.loan.Pieces()) > maxPieces {
		lent.Done()
		result, err = fuse.ReadResultData(buffer[:n]), file.ReadFull(r, buffer[:n], off)
	}
	if err != nil {
		lent.Done()
		return nil, r.end(err)
	}
	r.served = n
	return result, r.end(nil)
}

// lentResult has the kernel copy straight from the mappings, and keeps them
// until it has.
type lentResult struct {
	loan extent.Loan
	size int
}

func (l *lentResult) Size() int { return l.size }

func (l *lentResult) Slices() ([][]byte, fuse.Status) { return l.loan.Pieces(), fuse.OK }

// Bytes is not called for a result that has Slices.
func (l *lentResult) Bytes([]byte) ([]byte, fuse.Status) { return nil, fuse.EIO }

// Done is too late to fail this read, but a change that it finds fails the next.
func (l *lentResult) Done() { _ = l.loan.Return() }
