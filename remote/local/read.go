package local

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"

	"ndfs/remote"
)

// Open opens the given version of a file, or fails with remote.ErrChanged. The
// caller must close the result.
func (Store) Open(file remote.Info) (*os.File, error) {
	// Without O_NONBLOCK, the call would hang if a pipe had replaced the file.
	opened, err := os.OpenFile(file.Path, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR) {
		return nil, errChanged(file)
	} else if err != nil {
		return nil, err
	}
	found, err := statx(int(opened.Fd()), "", unix.AT_EMPTY_PATH)
	if err == nil && fileInfo(file.Path, &found).Version != file.Version {
		err = errChanged(file)
	}
	if err != nil {
		return nil, errors.Join(err, opened.Close())
	}
	return opened, nil
}

// Unchanged fails with remote.ErrChanged if a file from Open has been written to
// since. A file that was only renamed or unlinked still has its bytes, and passes.
func Unchanged(opened *os.File, file remote.Info) error {
	var found unix.Stat_t
	if err := unix.Fstat(int(opened.Fd()), &found); err != nil {
		return &fs.PathError{Op: "stat", Path: file.Path, Err: err}
	}
	if found.Size != file.Size || found.Mtim.Nano() != file.ModTime.UnixNano() {
		return errChanged(file)
	}
	return nil
}

func errChanged(file remote.Info) error {
	return &fs.PathError{Op: "read", Path: file.Path, Err: remote.ErrChanged}
}

// Read implements remote.Store.
func (s Store) Read(ctx context.Context, file remote.Info, off, n int64) (io.ReadCloser, error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	opened, err := s.Open(file)
	if err != nil {
		return nil, err
	}
	return &reader{ctx, opened, file, off, off + n}, nil
}

type reader struct {
	ctx      context.Context
	opened   *os.File
	file     remote.Info
	off, end int64
}

func (r *reader) Read(p []byte) (int, error) {
	if r.off == r.end {
		return 0, io.EOF
	}
	if r.ctx.Err() != nil {
		return 0, context.Cause(r.ctx)
	}
	n, err := r.opened.ReadAt(p[:min(int64(len(p)), r.end-r.off)], r.off)
	if changed := Unchanged(r.opened, r.file); changed != nil {
		return 0, changed
	}
	if r.off += int64(n); errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return n, err
}

func (r *reader) Close() error { return r.opened.Close() }
