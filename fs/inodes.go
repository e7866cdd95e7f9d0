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
	// retired is set once lookups no longer lead here.
	retired bool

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
	rootID tree.ID

	mu       sync.RWMutex
	byNumber map[uint64]*inode
	// successors holds the inodes that took over from retired ones.
	successors map[tree.ID]*inode
}

func newInodes(root tree.Dir) *inodes {
	top := &inode{number: fuse.FUSE_ROOT_ID, attr: root.Stat(), dir: root}
	return &inodes{rootID: top.attr.ID, byNumber: map[uint64]*inode{top.number: top}, successors: make(map[tree.ID]*inode)}
}

// numberOf makes inode numbers that last across mounts. It avoids the root's
// and the one that go-fuse reserves, and those that look negative.
func numberOf(id tree.ID) uint64 {
	return max(binary.LittleEndian.Uint64(id[:])&math.MaxInt64, fuse.FUSE_ROOT_ID+1)
}

// visibleNumber is st_ino. It stays the same when a file moves to a new inode.
func (t *inodes) visibleNumber(id tree.ID) uint64 {
	if id == t.rootID {
		return fuse.FUSE_ROOT_ID
	}
	return numberOf(id)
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
	n := t.successors[attr.ID]
	if n == nil {
		n = t.findOrAdd(parent, name, node)
	}
	n.attr = attr
	n.dir, _ = node.(tree.Dir)
	n.lookups++
	return n.number
}

func (t *inodes) findOrAdd(parent *inode, name string, node tree.Node) *inode {
	id, succeeds := node.Stat().ID, false
	number := numberOf(id)
	for n := t.byNumber[number]; n != nil; n = t.byNumber[number] {
		if n.attr.ID == id && !n.retired {
			return n
		}
		succeeds = succeeds || n.attr.ID == id
		number++
	}
	n := &inode{number: number, parent: parent, name: name}
	_, n.isTensor = node.(*tree.TensorFile)
	t.byNumber[number] = n
	if succeeds {
		// It is where the other opens go, so none of them may be direct.
		n.opened.paged, t.successors[id] = true, n
	}
	return n
}

// retire makes the next lookup of an inode's node give a new inode.
func (t *inodes) retire(n *inode) {
	t.mu.Lock()
	defer t.mu.Unlock()
	n.retired = true
}

func (t *inodes) forget(number, lookups uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if n := t.byNumber[number]; n != nil && n.parent != nil {
		if n.lookups -= min(lookups, n.lookups); n.lookups == 0 {
			delete(t.byNumber, number)
			if t.successors[n.attr.ID] == n {
				delete(t.successors, n.attr.ID)
			}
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
