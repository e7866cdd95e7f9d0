package fs

import (
	"syscall"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"ndfs/internal/catalog"
	"ndfs/internal/tree"
)

const (
	// preferredRead is st_blksize, from which programs size their buffers. With a
	// larger value, reading a 128-byte .npy header would fetch more of the tensor.
	preferredRead = 128 << 10
	// A remote file of this size asks for the largest reads, since each direct read
	// is a round trip to the daemon. That much is fetched at its open anyway.
	largeFileBytes = 64 << 20
	forever        = 365 * 24 * time.Hour
)

var modes = [...]uint32{
	tree.KindFile: syscall.S_IFREG | 0o444,
	tree.KindDir:  syscall.S_IFDIR | 0o555,
	tree.KindLink: syscall.S_IFLNK | 0o777,
}

func modeOf(attr tree.Attr) uint32 {
	switch mode := modes[attr.Kind]; {
	case !attr.Writable:
		return mode
	case attr.Mode == 0:
		return mode | syscall.S_IWUSR
	default:
		return mode&syscall.S_IFMT | uint32(attr.Mode)
	}
}

// fillAttr fills out from attr, and returns how long the kernel may cache it.
func (f *filesystem) fillAttr(out *fuse.Attr, attr tree.Attr) time.Duration {
	*out = fuse.Attr{
		Ino: f.inodes.visibleNumber(attr), Mode: modeOf(attr), Size: uint64(attr.Size), Blksize: preferredRead,
		// With fewer blocks, tar and cp would look for holes.
		Blocks: uint64(attr.Size+511) / 512,
		// For a directory, 1 tells find that the count of subdirectories is unknown.
		Nlink: 1,
		Owner: fuse.Owner{Uid: f.opts.UID, Gid: f.opts.GID},
	}
	if attr.Size >= largeFileBytes && !f.opts.Local {
		out.Blksize = MaxRead
	}
	if !attr.ModTime.IsZero() {
		out.SetTimes(&attr.ModTime, &attr.ModTime, &attr.ModTime)
	}
	switch {
	case attr.Volatile:
		return 0
	case attr.Kind == tree.KindDir:
		return f.opts.NameTTL
	}
	return forever
}

// fillEntry fills out for a node, and adds one to its inode's lookup count. The kernel
// subtracts it later, with Forget.
func (f *filesystem) fillEntry(out *fuse.EntryOut, parent *inode, name string, node tree.Node) {
	out.NodeId = f.inodes.addLookup(parent, name, node)
	attr := node.Stat()
	out.SetAttrTimeout(f.fillAttr(&out.Attr, attr))
	// A write, a close and a rename each move a file's name to another inode.
	if !attr.Writable || attr.Kind == tree.KindDir {
		out.SetEntryTimeout(f.opts.NameTTL)
	}
}

func (f *filesystem) Lookup(cancel <-chan struct{}, in *fuse.InHeader, name string, out *fuse.EntryOut) fuse.Status {
	if len(name) > unix.NAME_MAX {
		return fuse.Status(syscall.ENAMETOOLONG)
	}
	r := f.begin("lookup", cancel, in)
	r.name = name
	node, err := catalog.RetryIfReplaced(r.lookUp)
	if err == nil {
		f.fillEntry(out, r.inode, name, node)
	} else {
		f.retries.take(r.thread).close() // no open will follow
	}
	return r.end(err)
}

func (f *filesystem) Forget(number, lookups uint64) { f.inodes.forget(number, lookups) }

// GetAttr never fails. A node that no longer exists keeps its last attributes.
func (f *filesystem) GetAttr(cancel <-chan struct{}, in *fuse.GetAttrIn, out *fuse.AttrOut) fuse.Status {
	r := f.begin("getattr", cancel, &in.InHeader)
	attr, _ := f.inodes.state(r.inode)
	// A remote directory other than the root is refreshed when its name is looked up
	// again, which saves a request here.
	if attr.Kind == tree.KindDir && (f.opts.Local || in.NodeId == fuse.FUSE_ROOT_ID) || r.inode.spooled.Load() != nil {
		if node, err := r.node(); err == nil {
			attr = node.Stat()
		}
	}
	out.SetTimeout(f.fillAttr(&out.Attr, attr))
	return r.end(nil)
}

// Access is not asked about other users, unless the mount lets them read.
func (f *filesystem) Access(_ <-chan struct{}, in *fuse.AccessIn) fuse.Status {
	attr, _ := f.inodes.state(f.inodes.get(in.NodeId))
	if in.Mask&unix.X_OK != 0 && attr.Kind == tree.KindFile && attr.Mode&0o111 == 0 {
		return fuse.EACCES
	}
	if in.Mask&unix.W_OK != 0 {
		return fuse.Status(errnoOfChange(f.checkWrite(attr, in.Uid)))
	}
	return fuse.OK
}

func (f *filesystem) Readlink(cancel <-chan struct{}, in *fuse.InHeader) ([]byte, fuse.Status) {
	r := f.begin("readlink", cancel, in)
	node, err := r.node()
	link, _ := node.(tree.Link)
	return []byte(link.Target), r.end(err)
}
