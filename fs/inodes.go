package fs

import (
	"encoding/binary"
	"math"
	"path"
	"sync"

	"github.com/hanwen/go-fuse/v2/fuse"

	"ndfs/internal/tree"
)

// inode is a node that the kernel knows. For a file it holds only the way back
// to the node, so that the kernel's cache never keeps an index alive.
type inode struct {
	number   uint64
	parent   *inode
	name     string
	isTensor bool

	// The table's lock guards these.
	attr    tree.Attr
	dir     tree.Dir
	lookups uint64

	opened sharing
}

// path returns the way from the root.
func (n *inode) path() string {
	if n.parent == nil {
		return "."
	}
	return path.Join(n.parent.path(), n.name)
}

// inodes holds what the kernel has looked up and not forgotten.
type inodes struct {
	mu       sync.RWMutex
	byNumber map[uint64]*inode
}

func newInodes(root tree.Dir) *inodes {
	top := &inode{number: fuse.FUSE_ROOT_ID, attr: root.Stat(), dir: root}
	return &inodes{byNumber: map[uint64]*inode{top.number: top}}
}

// numberOf makes inode numbers that last across mounts. It avoids the root's
// and the one that go-fuse reserves, and those that look negative.
func numberOf(id tree.ID) uint64 {
	return max(binary.LittleEndian.Uint64(id[:])&math.MaxInt64, fuse.FUSE_ROOT_ID+1)
}

func (t *inodes) get(number uint64) *inode {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.byNumber[number]
}

func (t *inodes) count() int {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return len(t.byNumber)
}

// state returns what was last learnt of an inode.
func (t *inodes) state(n *inode) (tree.Attr, tree.Dir) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return n.attr, n.dir
}

// remember counts one lookup of a node, and returns its number.
func (t *inodes) remember(parent *inode, name string, node tree.Node) uint64 {
	attr := node.Stat()
	t.mu.Lock()
	defer t.mu.Unlock()
	number := numberOf(attr.ID)
	n := t.byNumber[number]
	for ; n != nil && n.attr.ID != attr.ID; n = t.byNumber[number] {
		number++
	}
	if n == nil {
		n = &inode{number: number, parent: parent, name: name}
		_, n.isTensor = node.(*tree.TensorFile)
		t.byNumber[number] = n
	}
	n.attr = attr
	n.dir, _ = node.(tree.Dir)
	n.lookups++
	return number
}

func (t *inodes) forget(number, lookups uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if n := t.byNumber[number]; n != nil && n.parent != nil {
		if n.lookups -= min(lookups, n.lookups); n.lookups == 0 {
			delete(t.byNumber, number)
		}
	}
}

// handles numbers what is open.
type handles[T any] struct {
	mu   sync.RWMutex
	last uint64
	open map[uint64]*T
}

func (h *handles[T]) add(value *T) uint64 {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.open == nil {
		h.open = make(map[uint64]*T)
	}
	h.last++
	h.open[h.last] = value
	return h.last
}

func (h *handles[T]) get(number uint64) *T {
	h.mu.RLock()
	defer h.mu.RUnlock()
	return h.open[number]
}

func (h *handles[T]) remove(number uint64) *T {
	h.mu.Lock()
	defer h.mu.Unlock()
	defer delete(h.open, number)
	return h.open[number]
}
