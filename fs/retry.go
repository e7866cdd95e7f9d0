package fs

import (
	"sync"
	"time"

	"ndfs/internal/tree"
)

// When an open gets ESTALE, the kernel looks the path up again and repeats the open,
// but only once. The file could be replaced again between those two requests. So that
// lookup already opens the file, and the repeated open is given what it opened.

// retryLife is far longer than the lookups before a second try can take. It ends the
// retry of a thread that was killed.
const retryLife = 10 * time.Minute

// retries remembers the threads that were given ESTALE, whose next open is the kernel's
// second and last try.
type retries struct {
	mu       sync.Mutex
	byThread map[uint32]*retry
}

type retry struct {
	expiry *time.Timer
	// name is that of a file whose version had changed, or empty.
	name string
	// handle, if set, is what the last lookup of that name opened, and node is its file.
	node   tree.Node
	handle *tree.Handle
}

// add begins a thread's retry. name may be empty.
func (r *retries) add(thread uint32, name string) {
	added := &retry{name: name}
	r.mu.Lock()
	if r.byThread == nil {
		r.byThread = make(map[uint32]*retry)
	}
	old := r.byThread[thread]
	r.byThread[thread] = added
	added.expiry = time.AfterFunc(retryLife, func() { r.take(thread).close() })
	r.mu.Unlock()
	old.close()
}

// take ends a thread's retry, and returns it or nil. The caller closes it.
func (r *retries) take(thread uint32) *retry {
	r.mu.Lock()
	defer r.mu.Unlock()
	defer delete(r.byThread, thread)
	return r.byThread[thread]
}

// awaits reports whether a thread is about to open a name again.
func (r *retries) awaits(thread uint32, name string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.byThread[thread] != nil && r.byThread[thread].name == name
}

// hold takes over an open file, for a thread's second try.
func (r *retries) hold(thread uint32, node tree.Node, handle *tree.Handle) {
	r.mu.Lock()
	if held := r.byThread[thread]; held != nil {
		held.node, held.handle, handle = node, handle, held.handle
	}
	r.mu.Unlock()
	if handle != nil {
		handle.Close()
	}
}

func (r *retry) close() {
	if r == nil {
		return
	}
	if r.expiry.Stop(); r.handle != nil {
		r.handle.Close()
	}
}

// lookUp finds the request's name. If it is the file of a retry, it opens it too.
func (r *request) lookUp() (tree.Node, error) {
	_, dir := r.fs.inodes.state(r.inode)
	node, err := dir.Lookup(r, r.name)
	file, isFile := node.(tree.File)
	if err != nil || !isFile || !r.fs.retries.awaits(r.thread, r.name) {
		return node, err
	}
	handle, err := file.Open(r)
	if err == nil {
		r.fs.retries.hold(r.thread, node, handle)
	}
	return node, err
}

// open opens the request's inode, or takes the handle from a retry, which may be nil.
func (r *request) open(second *retry) (node tree.Node, handle *tree.Handle, err error) {
	defer second.close()
	if second != nil && second.handle != nil {
		if known, _ := r.fs.inodes.state(r.inode); second.node.Stat().ID == known.ID {
			handle, second.handle = second.handle, nil
			return second.node, handle, nil
		}
	}
	if node, err = r.node(); err == nil {
		handle, err = node.(tree.File).Open(r)
	}
	return node, handle, err
}
