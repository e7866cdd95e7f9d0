package fs

import (
	"encoding/binary"
	"math"
	"path"
	"sync"

	"github.com/hanwen/go-fuse/v2/fuse"

	"ndfs/internal/tree"
)

// inode is a node that the kernel has looked up. It stays in the table until the
// kernel has forgotten all its lookups. The root stays for ever.
//
// A file's inode stores its parent and name, but not its tree.File. Otherwise the
// kernel's inode cache would keep whole indexes in memory.
type inode struct {
	// These fields never change.
	number   uint64
	parent   *inode
	name     string
	isTensor bool

	// inodes.mu guards these fields. dir is nil unless the node is a directory.
	attr    tree.Attr
	dir     tree.Dir
	lookups uint64
	// retired is true once the name has moved to a new inode. Files that are already
	// open keep using this one.
	retired bool

	// opened has its own lock.
	opened sharing
}

// path returns the inode's path, relative to the root of the mount.
func (n *inode) path() string {
	if n.parent == nil {
		return "."
	}
	return path.Join(n.parent.path(), n.name)
}

// inodes is the table of inodes that the kernel has looked up and not yet forgotten.
type inodes struct {
	rootID tree.ID

	// mu guards the maps, and the fields of each inode that say so.
	mu       sync.RWMutex
	byNumber map[uint64]*inode
	// successors holds the inodes that replaced retired ones. Lookups check it first,
	// so they still find the new inode after the retired one is forgotten.
	successors map[tree.ID]*inode
}

func newInodes(root tree.Dir) *inodes {
	top := &inode{number: fuse.FUSE_ROOT_ID, attr: root.Stat(), dir: root}
	return &inodes{rootID: top.attr.ID, byNumber: map[uint64]*inode{top.number: top}, successors: make(map[tree.ID]*inode)}
}

// numberOf derives an inode number from an ID, so the number is the same in every
// mount. It avoids the root's number, the number that go-fuse reserves, and numbers
// that are negative as an int64.
func numberOf(id tree.ID) uint64 {
	return max(binary.LittleEndian.Uint64(id[:])&math.MaxInt64, fuse.FUSE_ROOT_ID+1)
}

// visibleNumber returns st_ino. It stays the same when a file moves to a new inode.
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

// state returns the attributes and the Dir from an inode's latest lookup.
func (t *inodes) state(n *inode) (tree.Attr, tree.Dir) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return n.attr, n.dir
}

// addLookup adds one to the lookup count of a node's inode, which it creates if
// necessary. It returns the inode's number.
func (t *inodes) addLookup(parent *inode, name string, node tree.Node) uint64 {
	attr := node.Stat()
	t.mu.Lock()
	defer t.mu.Unlock()
	n := t.successors[attr.ID]
	if n == nil {
		n = t.findOrAdd(parent, name, node)
	}
	n.attr = attr
	// A failed assertion gives a nil Dir that still points at the file, and so would keep
	// its index in memory.
	if dir, isDir := node.(tree.Dir); isDir {
		n.dir = dir
	}
	n.lookups++
	return n.number
}

// findOrAdd returns a node's inode, or adds one. If the number is used by another node
// or by a retired inode, it tries the next number. The caller holds t.mu.
func (t *inodes) findOrAdd(parent *inode, name string, node tree.Node) *inode {
	id, isSuccessor := node.Stat().ID, false
	number := numberOf(id)
	for n := t.byNumber[number]; n != nil; n = t.byNumber[number] {
		if n.attr.ID == id && !n.retired {
			return n
		}
		isSuccessor = isSuccessor || n.attr.ID == id
		number++
	}
	n := &inode{number: number, parent: parent, name: name}
	_, n.isTensor = node.(*tree.TensorFile)
	t.byNumber[number] = n
	if isSuccessor {
		// This inode is for the opens that use the page cache, so no open of it may be
		// direct. opened.mu is not needed: no other goroutine can see n yet.
		n.opened.paged, t.successors[id] = true, n
	}
	return n
}

// retire makes the next lookup of n's name return a new inode.
func (t *inodes) retire(n *inode) {
	t.mu.Lock()
	defer t.mu.Unlock()
	n.retired = true
}

// forget subtracts from an inode's lookup count, and removes the inode at zero.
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

// handles maps FUSE handle numbers to open files or directories. An entry lives from
// the open to the release, and numbers are not reused. It is safe for concurrent use.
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
