package resolve

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"ndfs/remote"
)

// mountStore is the local disk, for files that lie in a writable mount of ndfs. There a sync or
// a close would publish a temporary file, even half of one. So that is renamed or removed while
// it is open. If the store does not take it, the daemon then keeps it under its real name.
type mountStore struct {
	EditableStore
	dir string
}

func (s mountStore) Create(ctx context.Context, path string, _ int64, replace bool) (remote.Writer, error) {
	w := &mountWriter{ctx: ctx, dir: s.dir, path: path, flags: unix.RENAME_NOREPLACE}
	if replace {
		w.flags = 0
	}
	old, err := os.Lstat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		old = nil
	case err != nil:
		return nil, w.failure("create", err)
	case !replace:
		return nil, w.failure("create", unix.EEXIST)
	case old.IsDir():
		return nil, w.failure("create", unix.EISDIR)
	}
	temporary := filepath.Join(filepath.Dir(path), ".ndfs-"+rand.Text()+".tmp")
	if w.file, err = os.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666); err != nil {
		return nil, w.failure("create", err)
	}
	if old != nil && old.Mode().IsRegular() {
		_ = w.file.Chmod(old.Mode().Perm()) // some stores have no modes
	}
	return w, nil
}

type mountWriter struct {
	ctx       context.Context
	dir, path string
	flags     uint
	file      *os.File // nil once committed or aborted
}

func (w *mountWriter) Write(p []byte) (int, error) {
	if w.ctx.Err() != nil {
		return 0, context.Cause(w.ctx)
	}
	n, err := w.file.Write(p)
	return n, w.failure("write", err)
}

func (w *mountWriter) Commit() error {
	if w.ctx.Err() != nil {
		return context.Cause(w.ctx)
	}
	if err := unix.Renameat2(unix.AT_FDCWD, w.file.Name(), unix.AT_FDCWD, w.path, w.flags); err != nil {
		return w.failure("publish", err)
	}
	_ = w.file.Close() // the store has it already
	w.file = nil
	return nil
}

func (w *mountWriter) Abort() error {
	if w.file == nil {
		return nil
	}
	err := os.Remove(w.file.Name())
	_ = w.file.Close() // its contents no longer matter
	if w.file = nil; errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// failure names the real file. The kernel passes on only an errno, so it also says where the cause is.
func (w *mountWriter) failure(op string, err error) error {
	errno, ok := errors.AsType[unix.Errno](err)
	if !ok {
		return err
	}
	err = &fs.PathError{Op: op, Path: w.path, Err: errno}
	if errno == unix.EIO || errno == unix.EACCES {
		return fmt.Errorf("%w (`ndfs status %s` has the cause, and names the file if it is kept for `ndfs push`)", err, w.dir)
	}
	return err
}
