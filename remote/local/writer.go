package local

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"

	"ndfs/remote"
)

// flushBytes is how much is written before the disk is asked to start on it, so
// that little is left for the final sync.
const flushBytes = 8 << 20

// Create starts a file in a directory that must exist. Where the file system
// allows it, the file has no name until Commit, so that even a killed process
// leaves nothing behind. The new file gets the permissions of the file that it
// replaces. A symbolic link is itself replaced, because others may use its target.
func (s Store) Create(ctx context.Context, path string, size int64, replace bool) (remote.Writer, error) {
	if err := s.checkEntry(path); err != nil {
		return nil, pathError("create", path, err)
	}
	w := &writer{ctx: ctx, path: path, replace: replace}
	if err := w.start(size, w.openUnnamed); err != nil {
		return nil, err
	}
	return w, nil
}

type writer struct {
	ctx     context.Context
	path    string
	replace bool
	attrs   remote.Attrs

	file             *os.File // nil once committed or aborted
	temporary        string   // the file's temporary name, if it has one
	written, flushed int64
	failed           error // set by a failed write; the file can then never be committed
}

func (w *writer) start(size int64, open func(fs.FileMode) error) error {
	if w.ctx.Err() != nil {
		return context.Cause(w.ctx)
	}
	old, err := w.checkDestination()
	if err != nil {
		return pathError("create", w.path, err)
	}
	mode := fs.FileMode(0o666)
	if old != nil {
		mode = old.Mode().Perm()
	}
	if err := open(mode); err != nil {
		return pathError("create", w.path, err)
	}
	if old != nil {
		_ = w.file.Chmod(mode) // undoes the umask; some file systems have no modes
	}
	if err := w.reserve(size); err != nil {
		return errors.Join(pathError("create", w.path, err), w.Abort())
	}
	return nil
}

// checkDestination returns the regular file that is to be replaced, if any.
func (w *writer) checkDestination() (fs.FileInfo, error) {
	old, err := os.Lstat(w.path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case err != nil:
		return nil, err
	case !w.replace:
		return nil, unix.EEXIST
	case old.Mode().IsRegular():
		return old, nil
	case old.Mode().Type() == fs.ModeSymlink:
		return nil, nil
	case old.IsDir():
		return nil, unix.EISDIR
	}
	return nil, errors.New("only a regular file can be replaced")
}

// openUnnamed opens a file with O_TMPFILE. On any failure it falls back to
// openNamed, which reports the error if the directory cannot be written at all.
func (w *writer) openUnnamed(mode fs.FileMode) error {
	file, err := os.OpenFile(filepath.Dir(w.path), os.O_WRONLY|unix.O_TMPFILE, mode)
	if err != nil {
		return w.openNamed(mode)
	}
	if _, err := os.Stat(procPath(file)); err != nil {
		_ = file.Close() // without /proc it could never be given a name
		return w.openNamed(mode)
	}
	w.file = file
	return nil
}

func (w *writer) openNamed(mode fs.FileMode) error {
	name, err := w.newTemporaryName()
	if err != nil {
		return err
	}
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err == nil {
		w.file, w.temporary = file, name
	}
	return err
}

func (w *writer) newTemporaryName() (string, error) {
	leftover := remote.Leftover{Path: w.path, ID: rand.Text()}
	return temporaryName(leftover), remote.RecordLeftover(w.ctx, leftover)
}

func temporaryName(leftover remote.Leftover) string {
	return filepath.Join(filepath.Dir(leftover.Path), ".ndfs-"+leftover.ID+".tmp")
}

func procPath(file *os.File) string { return "/proc/self/fd/" + strconv.Itoa(int(file.Fd())) }

// reserve allocates the file's space, so that a full disk is reported early. It
// does nothing if the file system cannot allocate.
func (w *writer) reserve(size int64) error {
	err := unix.Fallocate(int(w.file.Fd()), unix.FALLOC_FL_KEEP_SIZE, 0, size)
	if errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) || errors.Is(err, unix.EFBIG) {
		return fmt.Errorf("%d bytes do not fit: %w", size, err)
	}
	return nil
}

func (w *writer) checkWritable() error {
	switch {
	case w.file == nil:
		return pathError("write", w.path, fs.ErrClosed)
	case w.failed != nil:
		return w.failed
	}
	return context.Cause(w.ctx)
}

func (w *writer) Write(p []byte) (int, error) {
	if err := w.checkWritable(); err != nil {
		return 0, err
	}
	n, err := w.file.Write(p)
	if err != nil {
		w.failed = pathError("write", w.path, err)
		return n, w.failed
	}
	if w.written += int64(n); w.written-w.flushed >= flushBytes {
		// A failure of the disk stays pending, and Commit's sync reports it.
		_ = unix.SyncFileRange(int(w.file.Fd()), w.flushed, w.written-w.flushed, unix.SYNC_FILE_RANGE_WRITE)
		w.flushed = w.written
	}
	return n, nil
}

// SetAttrs implements remote.AttrWriter.
func (w *writer) SetAttrs(attrs remote.Attrs) { w.attrs = attrs }

func (w *writer) Commit() error {
	if err := w.finish(); err != nil {
		return errors.Join(err, w.Abort())
	}
	_ = w.file.Close() // already synced
	w.file = nil
	if err := syncPath(filepath.Dir(w.path)); err != nil {
		return fmt.Errorf("%s is whole, but may not survive a crash: %w", w.path, err)
	}
	return nil
}

func (w *writer) finish() error {
	if err := w.checkWritable(); err != nil {
		return err
	}
	_ = w.file.Truncate(w.written) // frees space that was reserved but not used
	// Some file systems, such as FAT, refuse a mode that they cannot keep.
	if err := setAttrs(cmp.Or(w.temporary, procPath(w.file)), w.attrs, 0); err != nil && !errors.Is(err, unix.EPERM) {
		return pathError("change", w.path, err)
	}
	if err := w.file.Sync(); err != nil {
		return pathError("sync", w.path, err)
	}
	if err := w.checkWritable(); err != nil { // the caller may have cancelled during a long sync
		return err
	}
	if err := w.publish(); err != nil {
		return pathError("create", w.path, err)
	}
	w.temporary = ""
	return nil
}

// publish gives the file its name in one step.
func (w *writer) publish() error {
	if w.temporary == "" {
		if err := w.link(w.path); !w.replace || !errors.Is(err, unix.EEXIST) {
			return err
		}
		// Only rename can replace a file, and it needs a name for the source.
		name, err := w.newTemporaryName()
		if err != nil {
			return err
		}
		if err := w.link(name); err != nil {
			return err
		}
		w.temporary = name
	}
	if w.replace {
		return unix.Rename(w.temporary, w.path)
	}
	return renameExclusively(w.temporary, w.path)
}

func (w *writer) link(name string) error {
	return unix.Linkat(unix.AT_FDCWD, procPath(w.file), unix.AT_FDCWD, name, unix.AT_SYMLINK_FOLLOW)
}

func renameExclusively(from, to string) error {
	err := unix.Renameat2(unix.AT_FDCWD, from, unix.AT_FDCWD, to, unix.RENAME_NOREPLACE)
	if !errors.Is(err, unix.EINVAL) && !errors.Is(err, unix.ENOSYS) {
		return err
	}
	// Some file systems, such as NFS, lack RENAME_NOREPLACE. A hard link also fails
	// if the name exists.
	if err := unix.Link(from, to); errors.Is(err, unix.EEXIST) {
		return err
	} else if err != nil {
		return fmt.Errorf("this file system has no exclusive rename or link, so replacing must be allowed: %w", err)
	}
	_ = unix.Unlink(from) // the file is published either way
	return nil
}

func (w *writer) Abort() error {
	if w.file == nil {
		return nil
	}
	_ = w.file.Close() // its contents no longer matter
	w.file = nil
	if w.temporary == "" {
		return nil
	}
	if err := os.Remove(w.temporary); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
