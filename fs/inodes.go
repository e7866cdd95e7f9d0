package fs

import (
	"cmp"
	"encoding/binary"
	"math"
	"path"
	"sync"
	"sync/atomic"

	"github.com/hanwen/go-fuse/v2/fuse"

	"ndfs/internal/spool"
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
	isTensor bool
	// spooled is nil unless the file is being written, or was. Once set, it stays.
	spooled atomic.Pointer[spooledInode]

	// inodes.mu guards these fields. dir is nil unless the node is a directory.
	parent  *inode
	name    string
	attr    tree.Attr
	dir     tree.Dir
	lookups uint64

	// opened has its own lock.
	opened sharing
}

// inodes is the table of inodes that the kernel has looked up and not yet forgotten.
type inodes struct {
	rootID tree.ID

	// mu guards the maps, and the fields of each inode that say so.
	mu       sync.RWMutex
	byNumber map[uint64]*inode
	// byID lacks the inodes that are retired. Files that are open keep using those.
	byID map[tree.ID]*inode
}

func newInodes(root tree.Dir) *inodes {
	top := &inode{number: fuse.FUSE_ROOT_ID, attr: root.Stat(), dir: root}
	return &inodes{rootID: top.attr.ID, byNumber: map[uint64]*inode{top.number: top}, byID: make(map[tree.ID]*inode)}
}

// numberOf derives an inode number from an ID, so the number is the same in every
// mount. It avoids the root's number, the number that go-fuse reserves, and numbers
// that are negative as an int64.
func numberOf(id tree.ID) uint64 {
	return max(binary.LittleEndian.Uint64(id[:])&math.MaxInt64, fuse.FUSE_ROOT_ID+1)
}

// visibleNumber returns st_ino. It stays the same when a file moves to a new inode.
func (t *inodes) visibleNumber(attr tree.Attr) uint64 {
	if attr.ID == t.rootID {
		return fuse.FUSE_ROOT_ID
	}
	return cmp.Or(attr.Serial, numberOf(attr.ID))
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

// place returns where an inode was last looked up. The root's parent is nil.
func (t *inodes) place(n *inode) (parent *inode, name string) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return n.parent, n.name
}

// path returns an inode's path, relative to the root of the mount.
func (t *inodes) path(n *inode) string {
	parent, name := t.place(n)
	if parent == nil {
		return "."
	}
	return path.Join(t.path(parent), name)
}

// addLookup adds one to the lookup count of a node's inode, which it creates if
// necessary. It returns the inode's number.
func (t *inodes) addLookup(parent *inode, name string, node tree.Node) uint64 {
	attr := node.Stat()
	t.mu.Lock()
	defer t.mu.Unlock()
	n := t.byID[attr.ID]
	if n == nil {
		n = t.add(node)
	}
	n.parent, n.name, n.attr = parent, name, attr
	// A failed assertion gives a nil Dir that still points at the file, and so would keep
	// its index in memory.
	if dir, isDir := node.(tree.Dir); isDir {
		n.dir = dir
	}
	n.lookups++
	return n.number
}

// add makes a node's inode. If the number is used by another node or by a retired inode,
// it tries the next number. The caller holds t.mu.
func (t *inodes) add(node tree.Node) *inode {
	id := node.Stat().ID
	n := &inode{number: numberOf(id)}
	for ; t.byNumber[n.number] != nil; n.number++ {
		// The successor of a retired inode is for the opens that use the page cache, so no
		// open of it may be direct. opened.mu is not needed: no other goroutine can see n yet.
		n.opened.paged = n.opened.paged || t.byNumber[n.number].attr.ID == id
	}
	_, n.isTensor = node.(*tree.TensorFile)
	if file, ok := node.(*tree.SpooledFile); ok {
		n.spooled.Store(&spooledInode{SpooledFile: file})
	}
	t.byNumber[n.number], t.byID[id] = n, n
	return n
}

// convert makes the inode of a store's file that of a spool file, and reports whether it
// could. An inode that is open stays as it is.
func (t *inodes) convert(n *inode, spooled *spool.File) bool {
	file := tree.Spooled(spooled)
	n.opened.mu.Lock()
	defer n.opened.mu.Unlock()
	t.mu.Lock()
	defer t.mu.Unlock()
	if n.opened.opens > 0 || n.spooled.Load() != nil || t.byID[n.attr.ID] != n || t.byID[file.ID] != nil {
		return false
	}
	file.Serial = t.visibleNumber(n.attr) // editors check that they have opened what they saw
	spooled.SetSerial(file.Serial)
	delete(t.byID, n.attr.ID)
	n.attr, t.byID[file.ID] = file.Attr, n
	n.spooled.Store(&spooledInode{SpooledFile: file})
	return true
}

// retire makes the next lookup of a node return a new inode.
func (t *inodes) retire(id tree.ID) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.byID, id)
}

// refresh records a node's present attributes.
func (t *inodes) refresh(n *inode, attr tree.Attr) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if n.attr.ID == attr.ID { // or it has just been converted
		n.attr = attr
	}
}

// moveFolder follows the rename of a folder. Its inode and those of the folders in it keep
// their numbers, since programs may be working in them. Files need nothing, because their
// names are looked up at each use.
func (t *inodes) moveFolder(id tree.ID, parent *inode, name string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	moved := t.byID[id]
	if moved == nil {
		return
	}
	moved.parent, moved.name = parent, name
	folders := make(map[*inode][]*inode)
	for _, n := range t.byID {
		if n.attr.Writable && n.dir != nil {
			folders[n.parent] = append(folders[n.parent], n)
		}
	}
	for queue := []*inode{moved}; len(queue) > 0; queue = append(queue[1:], folders[queue[0]]...) {
		n := queue[0]
		delete(t.byID, n.attr.ID)
		n.dir = tree.Subfolder(n.parent.dir, n.name, n.attr)
		n.attr = n.dir.Stat()
		t.byID[n.attr.ID] = n
	}
}

// forget subtracts from an inode's lookup count, and removes the inode at zero.
func (t *inodes) forget(number, lookups uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if n := t.byNumber[number]; n != nil && n.parent != nil {
		if n.lookups -= min(lookups, n.lookups); n.lookups == 0 {
			delete(t.byNumber, number)
			if t.byID[n.attr.ID] == n {
				delete(t.byID, n.attr.ID)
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
