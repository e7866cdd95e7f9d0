package fs

import (
	"errors"
	iofs "io/fs"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"ndfs/internal/spool"
	"ndfs/internal/tree"
	"ndfs/remote"
)

// Every failure of these is logged.
const (
	opWrite = "write"
	opClose = "close"
	opSync  = "fsync"
)

// spooledInode is what the inode of a spool file has beyond any other.
type spooledInode struct {
	*tree.SpooledFile
	writers writers
}

// spooledFlags avoids the page cache, since the spool's file is in it already. An older
// kernel could then not map the file. No pages are kept, since a converted inode may have
// those of an older version.
func (f *filesystem) spooledFlags() uint32 {
	if f.kernelOffers(fuse.CAP_DIRECT_IO_ALLOW_MMAP) {
		return fuse.FOPEN_DIRECT_IO
	}
	return 0
}

func (f *filesystem) Create(cancel <-chan struct{}, in *fuse.CreateIn, name string, out *fuse.CreateOut) fuse.Status {
	r := f.beginChange("create", cancel, &in.InHeader)
	r.name = name
	at, err := r.pathIn(r.inode, name)
	if err != nil {
		return r.end(err)
	}
	file, err := r.create(at, in)
	if err == nil {
		err = r.applyTrunc(file, in.Flags)
	}
	if err == nil {
		f.fillEntry(&out.EntryOut, r.inode, name, tree.Spooled(file))
		f.addWriter(r, f.inodes.get(out.NodeId), file.Stat().Size == 0, &out.OpenOut)
	}
	return r.end(err)
}

// create does not trust the lookup that found no such file, if the open is to keep a file's
// bytes. That answer may have been an old one.
func (r *request) create(at string, in *fuse.CreateIn) (*spool.File, error) {
	if in.Flags&(syscall.O_TRUNC|syscall.O_EXCL) == 0 {
		if file, err := r.fs.opts.Spool.Edit(r, at, false); !errors.Is(err, iofs.ErrNotExist) {
			return file, err
		}
	}
	return r.fs.opts.Spool.Create(r, at, iofs.FileMode(in.Mode).Perm(), in.Flags&syscall.O_EXCL != 0)
}

func (f *filesystem) openForWriting(cancel <-chan struct{}, in *fuse.OpenIn, out *fuse.OpenOut) fuse.Status {
	r := f.beginChange("open", cancel, &in.InHeader)
	file, err := r.openWriter(in.Flags&syscall.O_TRUNC != 0)
	if err == nil {
		err = r.applyTrunc(file, in.Flags)
	}
	if err == nil {
		f.addWriter(r, r.inode, in.Flags&syscall.O_TRUNC != 0, out)
	}
	return r.end(err)
}

// applyTrunc empties a file that was just opened, if the flags say so. It closes the file if that fails.
func (r *request) applyTrunc(file *spool.File, flags uint32) (err error) {
	if flags&syscall.O_TRUNC != 0 {
		if err = file.Truncate(r, 0); err != nil {
			r.fs.closeWriter(file)
		}
	}
	return err
}

func (f *filesystem) addWriter(r *request, n *inode, emptied bool, out *fuse.OpenOut) {
	out.Fh, out.OpenFlags = f.files.add(&openFile{inode: n, opener: processOf(r.thread), emptied: emptied}), f.spooledFlags()
}

// openWriter opens the request's inode for writing. If that must be another inode, it gives
// the name a spool file, and fails with remote.ErrChanged so that the kernel tries that.
func (r *request) openWriter(emptying bool) (*spool.File, error) {
	f := r.fs
	attr, _ := f.inodes.state(r.inode)
	if err := f.checkWrite(attr, r.user); err != nil {
		return nil, err
	}
	if spooled := r.inode.spooled.Load(); spooled != nil {
		if err := spooled.File.OpenWriter(r); !errors.Is(err, remote.ErrChanged) {
			f.pins.release(spooled.File)
			return spooled.File, err
		}
	}
	at, err := r.pathIn(f.inodes.place(r.inode))
	if err != nil {
		return nil, err
	}
	file, err := f.opts.Spool.Edit(r, at, emptying)
	if errors.Is(err, iofs.ErrNotExist) {
		return nil, remote.ErrChanged // the second try may create it
	} else if err != nil {
		return nil, err
	}
	// The kernel appends at the size that it knows for the inode.
	if (emptying || file.Stat().Size == attr.Size) && f.inodes.convert(r.inode, file) {
		return file, nil
	}
	f.pins.add(file, r.thread, func() { f.closeWriter(file) })
	return nil, remote.ErrChanged
}

// closeWriter can only log a failure, since no caller waits for it.
func (f *filesystem) closeWriter(file *spool.File) {
	name := file.Stat().Path
	if err := file.CloseWriter(); err != nil {
		f.opts.Log.Error("the last close could not publish the file", "path", name, "error", err)
	}
}

func (f *filesystem) Write(cancel <-chan struct{}, in *fuse.WriteIn, data []byte) (uint32, fuse.Status) {
	r := f.beginChange(opWrite, cancel, &in.InHeader)
	spooled := r.inode.spooled.Load()
	err := spooled.File.WriteAt(r, data, int64(in.Offset))
	if in.WriteFlags&fuse.WRITE_CACHE != 0 { // the kernel is writing back a mapping's pages
		spooled.writers.add(f.files.get(in.Fh).opener)
	} else {
		spooled.writers.addThread(r.thread)
	}
	return uint32(len(data)), r.end(err)
}

func (f *filesystem) Fallocate(cancel <-chan struct{}, in *fuse.FallocateIn) fuse.Status {
	if in.Mode&^unix.FALLOC_FL_KEEP_SIZE != 0 {
		return fuse.ENOTSUP
	}
	r := f.beginChange("fallocate", cancel, &in.InHeader)
	err := r.inode.spooled.Load().File.Allocate(r, int64(in.Offset), int64(in.Length), in.Mode != 0)
	if err == nil {
		r.inode.spooled.Load().writers.addThread(r.thread)
	}
	return r.end(err)
}

// Flush comes at the close of each duplicate of a descriptor: a shell's, a forked worker's
// and a dying process's too. Only a writer's own close finishes the file.
func (f *filesystem) Flush(cancel <-chan struct{}, in *fuse.FlushIn) fuse.Status {
	if f.opts.Spool == nil {
		return fuse.ENOSYS // the kernel then sends no more
	}
	file := f.files.get(in.Fh)
	if file.Handle != nil {
		return fuse.OK
	}
	r := f.beginChange(opClose, cancel, &in.InHeader)
	spooled := file.inode.spooled.Load()
	writer, wrote := spooled.writers.find(r.thread)
	// An opener that has only emptied the file can be killed too.
	if (wrote || file.emptied && file.opener.has(r.thread)) && spooled.File.Stat().Dirty && isKilled(r.thread) {
		spooled.File.Withhold()
		f.opts.Log.Warn("a writer was killed, so what it wrote is not published", "path", r.path())
		if wrote {
			spooled.writers.remove(writer)
		}
		return r.end(nil)
	}
	if !wrote {
		return r.end(nil)
	}
	spooled.writers.remove(writer) // first, so that a write meanwhile adds it again
	err := spooled.File.Publish(r)
	if err != nil {
		spooled.writers.add(writer)
	}
	return r.end(err)
}

// Fsync does not let a bystander publish a file that another process is writing.
func (f *filesystem) Fsync(cancel <-chan struct{}, in *fuse.FsyncIn) fuse.Status {
	file := f.files.get(in.Fh)
	spooled := file.inode.spooled.Load()
	if spooled == nil {
		return fuse.OK
	}
	r := f.beginChange(opSync, cancel, &in.InHeader)
	if _, wrote := spooled.writers.find(r.thread); wrote || file.Handle == nil && file.opener.has(r.thread) {
		return r.end(spooled.File.Sync(r))
	}
	return r.end(spooled.File.SyncSpool())
}
