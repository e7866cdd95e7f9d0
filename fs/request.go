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

// signalPoll is how often an interrupted caller is looked at. The kernel reports
// only the first signal, so nothing else would tell of a later SIGKILL.
const signalPoll = 50 * time.Millisecond

// request is one operation on an inode, and the context of its work. Watching
// for its caller's end starts only when something waits, which few do.
type request struct {
	context.Context
	fs      *filesystem
	op      string
	inode   *inode
	started time.Time
	// name is the entry concerned, if not the inode itself.
	name   string
	served int64

	interrupted <-chan struct{}
	thread      uint32
	endedBy     signalSet
	watching    sync.Once
	abandoned   chan struct{}
	isAbandoned atomic.Bool
	finished    chan struct{}
}

func (f *filesystem) begin(op string, interrupted <-chan struct{}, in *fuse.InHeader) *request {
	return &request{
		Context: context.Background(), fs: f, op: op, inode: f.inodes.get(in.NodeId), started: time.Now(),
		interrupted: interrupted, thread: in.Pid, endedBy: stopSignals,
	}
}

func (r *request) Err() error {
	if r.isAbandoned.Load() {
		return context.Canceled
	}
	return nil
}

func (r *request) Done() <-chan struct{} {
	r.watching.Do(func() {
		r.abandoned, r.finished = make(chan struct{}), make(chan struct{})
		go r.watch()
	})
	return r.abandoned
}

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
	r.isAbandoned.Store(true)
	close(r.abandoned)
}

// end turns the outcome into the kernel's terms, and logs the cause that an
// errno cannot carry.
func (r *request) end(err error) fuse.Status {
	if r.watching.Do(func() {}); r.finished != nil {
		close(r.finished)
	}
	errno := errnoOf(err)
	if err != nil && r.Err() != nil {
		errno = syscall.EINTR
	}
	if errno == syscall.ESTALE && r.op != opRead {
		r.fs.refused.add(r.thread)
	}
	failed := errno == syscall.EIO || errno == syscall.EACCES || errno == syscall.ESTALE && r.op == opRead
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

func (r *request) path() string { return path.Join(r.inode.path(), r.name) }

// errnoOf gives EIO for a kind whose errno would blame the caller's arguments,
// since the kernel has checked those already.
func errnoOf(err error) syscall.Errno {
	if err == nil {
		return 0
	}
	if errno := errkind.Of(err).Errno; errno == syscall.ESTALE || errno == syscall.ENOENT || errno == syscall.EACCES {
		return errno
	}
	return syscall.EIO
}

// node finds the inode's node again. It fails with remote.ErrChanged if the
// inode's name now leads to another, or to none.
func (r *request) node() (tree.Node, error) {
	if r.inode.parent == nil {
		return r.fs.tree.Root(r), nil
	}
	known, _ := r.fs.inodes.state(r.inode)
	_, parent := r.fs.inodes.state(r.inode.parent)
	node, err := parent.Lookup(r, r.inode.name)
	if errors.Is(err, iofs.ErrNotExist) || err == nil && node.Stat().ID != known.ID {
		return nil, remote.ErrChanged
	}
	return node, err
}
