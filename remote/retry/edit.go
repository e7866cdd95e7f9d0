package retry

import (
	"context"
	"fmt"
	"io/fs"
	"syscall"

	"ndfs/remote"
)

var _ remote.Editor = (*store)(nil)

var errReadOnly = fmt.Errorf("the store is read-only: %w", syscall.EROFS)

// writing passes the options to the store's steps. The wrapper does not repeat a
// change itself. Only the store holds the bytes to send again, and knows which of
// its requests are safe to repeat.
func (s *store) writing(ctx context.Context) context.Context {
	return context.WithValue(ctx, scopeKey{}, scope{opts: s.opts, op: "write"})
}

func (s *store) Create(ctx context.Context, path string, size int64, replace bool) (remote.Writer, error) {
	return s.Store.Create(s.writing(ctx), path, size, replace)
}

func (s *store) edit(op, path string, change func(remote.Editor) error) error {
	editor, ok := s.Store.(remote.Editor)
	if !ok {
		return &fs.PathError{Op: op, Path: s.URL(path), Err: errReadOnly}
	}
	return change(editor)
}

func (s *store) Mkdir(ctx context.Context, path string) error {
	return s.edit("mkdir", path, func(e remote.Editor) error { return e.Mkdir(s.writing(ctx), path) })
}

func (s *store) Remove(ctx context.Context, path string) error {
	return s.edit("remove", path, func(e remote.Editor) error { return e.Remove(s.writing(ctx), path) })
}

func (s *store) Rename(ctx context.Context, from, to string) error {
	return s.edit("rename", from, func(e remote.Editor) error { return e.Rename(s.writing(ctx), from, to) })
}

func (s *store) SetAttrs(ctx context.Context, path string, attrs remote.Attrs) error {
	return s.edit("change", path, func(e remote.Editor) error { return e.SetAttrs(s.writing(ctx), path, attrs) })
}

func (s *store) Discard(ctx context.Context, leftover remote.Leftover) error {
	return s.edit("clean up after", leftover.Path, func(e remote.Editor) error { return e.Discard(s.writing(ctx), leftover) })
}
