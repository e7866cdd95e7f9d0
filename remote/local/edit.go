package local

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"ndfs/internal/linkpath"
	"ndfs/remote"
)

var _ remote.Editor = Store{}

// Mkdir implements remote.Editor.
func (s Store) Mkdir(ctx context.Context, path string) error {
	return s.edit(ctx, "mkdir", func() error { return os.Mkdir(path, 0o777) }, path)
}

// Remove implements remote.Editor.
func (s Store) Remove(ctx context.Context, path string) error {
	return s.edit(ctx, "remove", func() error { return os.Remove(path) }, path)
}

// Rename implements remote.Editor.
func (s Store) Rename(ctx context.Context, from, to string) error {
	// os.Rename would refuse to replace an empty directory.
	return s.edit(ctx, "rename", func() error { return unix.Rename(from, to) }, from, to)
}

// Discard implements remote.Editor.
func (s Store) Discard(ctx context.Context, leftover remote.Leftover) error {
	if leftover.ID == "" || strings.Contains(leftover.ID, "/") {
		return pathError("clean up after", leftover.Path, fs.ErrInvalid)
	}
	name := temporaryName(leftover)
	err := s.edit(ctx, "remove", func() error { return unix.Unlink(name) }, name)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR) {
		return nil
	}
	return err
}

// edit changes the directory entries of paths, and makes the change durable.
func (s Store) edit(ctx context.Context, op string, change func() error, paths ...string) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	for _, path := range paths {
		if err := s.checkEntry(path); err != nil {
			return pathError(op, path, err)
		}
	}
	if err := change(); err != nil {
		return pathError(op, paths[0], err)
	}
	for _, path := range paths {
		// Someone else may have moved or removed the directory since.
		if err := syncPath(filepath.Dir(path)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return pathError(op, paths[0], fmt.Errorf("done, but it may not survive a crash: %w", err))
		}
	}
	return nil
}

// checkEntry fails if a change to path's directory entry would enter or move Avoid.
func (s Store) checkEntry(path string) error {
	switch {
	case s.Avoid == "":
	case s.leadsToAvoided(filepath.Dir(path)):
		return unix.ENOENT
	case linkpath.Within(s.Avoid, s.entryOf(path)):
		return unix.EBUSY
	}
	return nil
}

// entryOf follows the links in path, except its last part.
func (s Store) entryOf(path string) string {
	return filepath.Join(linkpath.Follow(filepath.Dir(path), s.avoids), filepath.Base(path))
}

// SetAttrs implements remote.Editor. It follows only a link that Stat follows.
func (s Store) SetAttrs(ctx context.Context, path string, attrs remote.Attrs) error {
	if s.leadsToAvoided(filepath.Dir(path)) || s.avoids(s.entryOf(path)) {
		return pathError("change", path, unix.ENOENT)
	}
	info, err := s.Stat(ctx, path)
	if err != nil {
		return err
	}
	if info.Kind == remote.Link {
		attrs.Mode = nil
		err = setAttrs(path, attrs, unix.AT_SYMLINK_NOFOLLOW)
	} else if err = setAttrs(path, attrs, 0); err == nil {
		err = syncPath(path)
	}
	if err != nil {
		return pathError("change", path, err)
	}
	return nil
}

func setAttrs(path string, attrs remote.Attrs, flags int) error {
	if attrs.Mode != nil {
		mode := *attrs.Mode
		// Info does not show these bits, so the caller cannot have meant to clear them.
		if old, err := os.Stat(path); err == nil && old.IsDir() {
			mode |= old.Mode() & (os.ModeSetgid | os.ModeSticky)
		}
		if err := os.Chmod(path, mode); err != nil && !errors.Is(err, errors.ErrUnsupported) {
			return err
		}
	}
	if attrs.ModTime == nil {
		return nil
	}
	modified, err := unix.TimeToTimespec(*attrs.ModTime)
	if err == nil {
		err = unix.UtimesNanoAt(unix.AT_FDCWD, path, []unix.Timespec{{Nsec: unix.UTIME_OMIT}, modified}, flags)
	}
	if errors.Is(err, errors.ErrUnsupported) {
		return nil
	}
	return err
}

// syncPath makes a directory or file durable, where that is possible.
func syncPath(path string) error {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrPermission) {
		return nil // what is writable but not readable cannot be synced
	} else if err != nil {
		return err
	}
	defer file.Close()
	if err := file.Sync(); !errors.Is(err, unix.EINVAL) && !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	return nil
}

// pathError returns err with path in place of any name that it has.
func pathError(op, path string, err error) error {
	if inner, ok := err.(*fs.PathError); ok { //nolint:errorlint // an outer message must stay
		err = inner.Err
	}
	return &fs.PathError{Op: op, Path: path, Err: err}
}
