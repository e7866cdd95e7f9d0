package fs

import (
	"context"
	"errors"
	iofs "io/fs"
	"path"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"

	"ndfs/internal/errkind"
	"ndfs/internal/tree"
	"ndfs/remote"
)

// signalPoll is how often an interrupted caller's pending signals are checked. The
// kernel reports only the first signal, so polling is the only way to see a later
// SIGKILL.
const signalPoll = 50 * time.Millisecond

// request is one operation on an inode, and is also the context.Context for its work.
// It lives from begin to end, and must not be used after end.
//
// Most requests never wait. So the goroutine that watches for signals starts only at
// the first call of Done.
type request struct {
	context.Context
	fs      *filesystem
	op      string
	inode   *inode
	started time.Time
	// name is the directory entry that the request is about. It is empty if the request
	// is about the inode itself.
	name string
	// changes is true if the request writes, so that its caller can be told any errno.
	changes bool
	// served is the number of bytes in the reply to a read.
	served int64

	// interrupted is closed when the kernel reports a signal to the calling thread.
	interrupted <-chan struct{}
	thread      uint32
	user        uint32
	// endedBy is the signals that cancel the request.
	endedBy signalSet
	// startWatch creates both channels. watch closes cancelled, and end closes
	// finished.
	startWatch  sync.Once
	cancelled   chan struct{}
	isCancelled atomic.Bool
	finished    chan struct{}
}

func (f *filesystem) begin(op string, interrupted <-chan struct{}, in *fuse.InHeader) *request {
	return &request{
		Context: context.Background(), fs: f, op: op, inode: f.inodes.get(in.NodeId), started: time.Now(),
		interrupted: interrupted, thread: in.Pid, user: in.Uid, endedBy: stopSignals,
	}
}

func (r *request) Err() error {
	if r.isCancelled.Load() {
		return context.Canceled
	}
	return nil
}

func (r *request) Done() <-chan struct{} {
	r.startWatch.Do(func() {
		r.cancelled, r.finished = make(chan struct{}), make(chan struct{})
		go r.watch()
	})
	return r.cancelled
}

// watch waits for an interrupt. It then cancels the request when a signal in endedBy
// is pending, or the FUSE connection closes. It returns early if the request ends.
func (r *request) watch() {
	select {
	case <-r.interrupted:
	case <-r.finished:
		return
	}
	for r.fs.connected() && !signalled(r.thread, r.endedBy) {
		select {
		case <-time.After(signalPoll):
		case <-r.finished:
			return
		}
	}
	r.isCancelled.Store(true)
	close(r.cancelled)
}

// end finishes the request, and converts err to a FUSE status. It logs err, because an
// errno cannot carry the cause. Call it only once.
func (r *request) end(err error) fuse.Status {
	// The empty Do waits for a concurrent call of Done, and prevents a later watcher.
	if r.startWatch.Do(func() {}); r.finished != nil {
		close(r.finished)
	}
	errno := errnoOf(err)
	if r.changes {
		errno = errnoOfChange(err)
	}
	if err != nil && r.Err() != nil {
		errno = syscall.EINTR
	}
	failed := errno == syscall.EIO || errno == syscall.EACCES || errno == syscall.ENFILE || errno == syscall.ESTALE && r.op == opRead ||
		errno == syscall.ENOSPC || errno == syscall.EDQUOT || err != nil && (r.op == opWrite || r.op == opClose || r.op == opSync)
	switch log := r.fs.opts.Log; {
	case failed:
		log.Error(r.op+" failed", "path", r.path(), "error", err)
	case errors.Is(err, tree.ErrImpossible):
		log.Warn("no such view", "path", r.path(), "error", err)
	case err != nil:
		log.Debug(r.op+" failed", "path", r.path(), "error", err)
	}
	r.fs.opts.Observe(r.op, time.Since(r.started), r.served, failed)
	return fuse.Status(errno)
}

func (r *request) path() string { return path.Join(r.fs.inodes.path(r.inode), r.name) }

// errnoOf returns ESTALE, ENOENT or EACCES for those kinds of error, ENFILE if the daemon
// has no descriptor left, and EIO for all others. An errno such as EINVAL would suggest
// that the caller's arguments were wrong, but the kernel has already checked them.
func errnoOf(err error) syscall.Errno {
	if err == nil {
		return 0
	}
	if errno := errkind.Of(err).Errno; errno == syscall.ESTALE || errno == syscall.ENOENT || errno == syscall.EACCES {
		return errno
	}
	if errors.Is(err, syscall.EMFILE) {
		return syscall.ENFILE // EMFILE would blame the caller's own limit
	}
	return syscall.EIO
}

// node looks the inode's name up again. It fails with remote.ErrChanged if the name
// now leads to a different node, or no longer exists.
func (r *request) node() (tree.Node, error) {
	if spooled := r.inode.spooled.Load(); spooled != nil {
		return spooled.Now(), nil
	}
	parent, name := r.fs.inodes.place(r.inode)
	if parent == nil {
		return r.fs.tree.Root(r), nil
	}
	known, _ := r.fs.inodes.state(r.inode)
	_, dir := r.fs.inodes.state(parent)
	node, err := dir.Lookup(r, name)
	if errors.Is(err, iofs.ErrNotExist) || err == nil && node.Stat().ID != known.ID {
		return nil, remote.ErrChanged
	}
	return node, err
}
