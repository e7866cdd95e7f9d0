package fs

import (
	"cmp"
	"errors"
	iofs "io/fs"
	"os"
	"slices"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"ndfs/internal/tree"
	"ndfs/remote"
)

// beginChange is begin for a request that writes. A job often saves because it was asked
// to exit, so only a fatal signal ends the request.
func (f *filesystem) beginChange(op string, interrupted <-chan struct{}, in *fuse.InHeader) *request {
	r := f.begin(op, interrupted, in)
	r.changes, r.endedBy = true, fatalSignals
	return r
}

// errnosOfChanges are those that a program may act on, and that a store or the spool's disk can give.
var errnosOfChanges = []syscall.Errno{
	syscall.EBUSY, syscall.EDQUOT, syscall.EEXIST, syscall.EFBIG, syscall.EINVAL, syscall.EISDIR, syscall.ENAMETOOLONG,
	syscall.ENOSPC, syscall.ENOTDIR, syscall.ENOTEMPTY, syscall.ENOTSUP, syscall.EPERM, syscall.EROFS, syscall.EXDEV,
}

func errnoOfChange(err error) syscall.Errno {
	if errno, ok := errors.AsType[syscall.Errno](err); ok && slices.Contains(errnosOfChanges, errno) {
		return errno
	}
	if errors.Is(err, iofs.ErrExist) {
		return syscall.EEXIST
	}
	return errnoOf(err)
}

var errNotAWriter = &os.PathError{Op: "write", Path: "as another user than the mount's or --uid", Err: iofs.ErrPermission}

// checkOwner fails unless a user may change a node.
func (f *filesystem) checkOwner(attr tree.Attr, user uint32) error {
	switch {
	case !attr.Writable:
		return syscall.EROFS
	case user != f.opts.UID && int(user) != os.Geteuid():
		return errNotAWriter
	}
	return nil
}

// checkWrite also respects a mode that protects the node.
func (f *filesystem) checkWrite(attr tree.Attr, user uint32) error {
	err := f.checkOwner(attr, user)
	if err == nil && user != 0 && modeOf(attr)&syscall.S_IWUSR == 0 {
		return syscall.EACCES
	}
	return err
}

// pathIn returns the store's path for a name in a directory, if the caller may write there.
func (r *request) pathIn(parent *inode, name string) (string, error) {
	attr, dir := r.fs.inodes.state(parent)
	if err := r.fs.checkOwner(attr, r.user); err != nil {
		return "", err
	}
	return tree.PathIn(dir, name), nil
}

// entryIn is pathIn for a name that may exist, and then must be the source's own. The
// attributes are zero if it does not exist.
func (r *request) entryIn(parent *inode, name string) (at string, attr tree.Attr, err error) {
	if at, err = r.pathIn(parent, name); err != nil {
		return "", attr, err
	}
	_, dir := r.fs.inodes.state(parent)
	switch node, err := dir.Lookup(r, name); {
	case errors.Is(err, iofs.ErrNotExist):
		return at, attr, nil
	case err != nil:
		return "", attr, err
	case !node.Stat().Writable:
		return "", attr, syscall.EROFS
	default:
		return at, node.Stat(), nil
	}
}

func (f *filesystem) Mkdir(cancel <-chan struct{}, in *fuse.MkdirIn, name string, out *fuse.EntryOut) fuse.Status {
	r := f.beginChange("mkdir", cancel, &in.InHeader)
	r.name = name
	at, err := r.pathIn(r.inode, name)
	if err == nil {
		err = f.opts.Spool.Mkdir(r, at, iofs.FileMode(in.Mode).Perm())
	}
	if err != nil {
		return r.end(err)
	}
	node, err := r.lookUp()
	if err == nil {
		f.fillEntry(out, r.inode, name, node)
	}
	return r.end(err)
}

func (f *filesystem) Unlink(cancel <-chan struct{}, in *fuse.InHeader, name string) fuse.Status {
	r := f.beginChange("unlink", cancel, in)
	r.name = name
	at, err := r.pathIn(r.inode, name)
	if err == nil {
		err = f.opts.Spool.Remove(r, at)
	}
	return r.end(err)
}

func (f *filesystem) Rmdir(cancel <-chan struct{}, in *fuse.InHeader, name string) fuse.Status {
	r := f.beginChange("rmdir", cancel, in)
	r.name = name
	at, attr, err := r.entryIn(r.inode, name)
	if err == nil {
		err = f.opts.Spool.Remove(r, at)
	}
	if err == nil {
		f.inodes.retire(attr.ID) // the kernel lets nothing be made in that inode again
	}
	return r.end(err)
}

func (f *filesystem) Rename(cancel <-chan struct{}, in *fuse.RenameIn, oldName, newName string) fuse.Status {
	if in.Flags&^unix.RENAME_NOREPLACE != 0 { // which the kernel has checked
		return fuse.EINVAL
	}
	r := f.beginChange("rename", cancel, &in.InHeader)
	r.name = oldName
	newParent := f.inodes.get(in.Newdir)
	from, source, err := r.entryIn(r.inode, oldName)
	if err != nil {
		return r.end(err)
	}
	// Only a folder could replace one that ndfs adds. A file must reach the spool even if
	// the store is away, so that it is kept.
	var replaced tree.Attr
	to, err := r.pathIn(newParent, newName)
	if source.Kind == tree.KindDir {
		to, replaced, err = r.entryIn(newParent, newName)
	}
	if err == nil {
		err = f.opts.Spool.Rename(r, from, to)
	}
	if err == nil && source.Kind == tree.KindDir {
		f.inodes.retire(replaced.ID)
		f.inodes.moveFolder(source.ID, newParent, newName)
	}
	return r.end(err)
}

// SetAttr accepts an owner, and changes nothing for it: all files show the mount's.
func (f *filesystem) SetAttr(cancel <-chan struct{}, in *fuse.SetAttrIn, out *fuse.AttrOut) fuse.Status {
	r := f.beginChange("setattr", cancel, &in.InHeader)
	attr, _ := f.inodes.state(r.inode)
	err := f.checkOwner(attr, r.user)
	if size, ok := in.GetSize(); ok {
		_, isOpen := in.GetFh()
		err = r.truncate(int64(size), isOpen)
	} else if err == nil {
		err = r.setAttrs(attrsOf(in))
	}
	if err != nil {
		return r.end(err)
	}
	if node, err := r.node(); err == nil {
		attr = node.Stat()
		f.inodes.refresh(r.inode, attr)
	}
	out.SetTimeout(f.fillAttr(&out.Attr, attr))
	return r.end(nil)
}

func attrsOf(in *fuse.SetAttrIn) (attrs remote.Attrs) {
	if mode, ok := in.GetMode(); ok {
		attrs.Mode = new(iofs.FileMode(mode).Perm())
	}
	if modified, ok := in.GetMTime(); ok {
		attrs.ModTime = &modified
	}
	return attrs
}

func (r *request) truncate(size int64, isOpen bool) error {
	if isOpen {
		spooled := r.inode.spooled.Load()
		defer spooled.writers.addThread(r.thread)
		return spooled.File.Truncate(r, size)
	}
	file, err := r.openWriter(size == 0)
	if err != nil {
		return err
	}
	defer r.fs.closeWriter(file)
	if err := file.Truncate(r, size); err != nil {
		return err
	}
	return file.Publish(r) // no close will follow
}

func (r *request) setAttrs(attrs remote.Attrs) error {
	if attrs == (remote.Attrs{}) {
		return nil
	}
	if spooled := r.inode.spooled.Load(); spooled != nil {
		if err := spooled.File.SetAttrs(r, attrs); !errors.Is(err, remote.ErrChanged) {
			return err
		}
	}
	parent, name := r.fs.inodes.place(r.inode)
	if parent == nil {
		parent = r.inode
	} else {
		// A descriptor may outlive its file's name.
		known, _ := r.fs.inodes.state(r.inode)
		if _, now, err := r.entryIn(parent, name); err != nil || r.fs.inodes.visibleNumber(now) != r.fs.inodes.visibleNumber(known) {
			return cmp.Or(err, remote.ErrChanged)
		}
	}
	at, err := r.pathIn(parent, name)
	if err != nil {
		return err
	}
	return r.fs.opts.Spool.SetAttrs(r, at, attrs)
}

// Stores have no links and no special files.

func (*filesystem) Link(<-chan struct{}, *fuse.LinkIn, string, *fuse.EntryOut) fuse.Status {
	return fuse.EPERM
}

func (*filesystem) Symlink(<-chan struct{}, *fuse.InHeader, string, string, *fuse.EntryOut) fuse.Status {
	return fuse.EPERM
}

func (*filesystem) Mknod(<-chan struct{}, *fuse.MknodIn, string, *fuse.EntryOut) fuse.Status {
	return fuse.EPERM
}
