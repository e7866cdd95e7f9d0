package hdfs

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"path"
	"strings"
	"sync/atomic"
	"syscall"

	"github.com/colinmarc/hdfs/v2"

	"ndfs/remote"
	"ndfs/remote/retry"
)

var _ remote.Editor = (*store)(nil)

// query runs calls to the namenode that are safe to retry, with any client. An
// attempt that was given up may still be running beside the next one.
func query[T any](ctx context.Context, s *store, work func(*client) (T, error)) (result T, err error) {
	err = retry.Step(ctx, func(ctx context.Context) (err error) {
		result, err = withClient(ctx, s.clients, work)
		return err
	})
	return result, err
}

// step is query for calls without a result.
func (s *store) step(ctx context.Context, work func(*client) error) error {
	_, err := query(ctx, s, func(c *client) (struct{}, error) { return struct{}{}, work(c) })
	return err
}

// inode is what a path names. Its zero value is nothing.
type inode struct {
	id    uint64
	isDir bool
}

func (n inode) exists() bool { return n != inode{} }

func inodeAt(c *client, name string) (inode, error) {
	found, err := statFile(c, name)
	if errors.Is(err, fs.ErrNotExist) {
		return inode{}, nil
	} else if err != nil {
		return inode{}, err
	}
	return inode{statusOf(found).GetFileId(), found.IsDir()}, nil
}

// checkParent gives a local disk's error for a name that cannot be made.
func checkParent(c *client, name string) error {
	switch parent, err := inodeAt(c, path.Dir(name)); {
	case err != nil:
		return err
	case !parent.exists():
		return classifiedError{syscall.ENOENT}
	case !parent.isDir:
		return errNotDir
	}
	return nil
}

func (s *store) Mkdir(ctx context.Context, name string) error {
	var sent atomic.Bool
	return s.pathError("mkdir", name, s.step(ctx, func(c *client) error {
		switch old, err := inodeAt(c, name); {
		case err != nil:
			return err
		case old.isDir && sent.Load():
			return nil
		case old.exists():
			return classifiedError{syscall.EEXIST}
		}
		if err := checkParent(c, name); err != nil {
			return err
		}
		sent.Store(true)
		return c.Mkdir(name, 0o755)
	}))
}

// unlink runs a change that takes an inode away from name. If an attempt finds
// that inode gone, the one before took effect, and whatever has the name now stays.
func (s *store) unlink(ctx context.Context, name string, change func(*client, inode) error, confirm func(*client, inode) error) error {
	var first atomic.Pointer[inode]
	return s.step(ctx, func(c *client) error {
		found, err := inodeAt(c, name)
		switch meant := first.Load(); {
		case err != nil:
			return err
		case meant != nil && *meant != found:
			return confirm(c, *meant)
		case !found.exists():
			return classifiedError{syscall.ENOENT}
		}
		first.Store(&found)
		return change(c, found)
	})
}

func (s *store) Remove(ctx context.Context, name string) error {
	return s.pathError("remove", name, s.unlink(ctx, name,
		func(c *client, _ inode) error { return c.Remove(name) },
		func(*client, inode) error { return nil }))
}

func (s *store) Rename(ctx context.Context, from, to string) error {
	return s.pathError("rename", from, s.unlink(ctx, from, func(c *client, source inode) error {
		if from == to {
			return nil
		}
		if source.isDir && strings.HasPrefix(to, strings.TrimSuffix(from, "/")+"/") {
			return classifiedError{syscall.EINVAL}
		}
		if err := checkReplaceable(c, source, to); err != nil {
			return err
		}
		return c.Rename(from, to)
	}, func(c *client, source inode) error {
		found, err := inodeAt(c, to)
		if err == nil && found != source {
			return classifiedError{syscall.ENOENT}
		}
		return err
	}))
}

// checkReplaceable names the refusals that the namenode reports only as text.
func checkReplaceable(c *client, source inode, name string) error {
	switch old, err := inodeAt(c, name); {
	case err != nil:
		return err
	case !old.exists():
		return checkParent(c, name)
	case old.isDir && !source.isDir:
		return classifiedError{syscall.EISDIR}
	case !old.isDir && source.isDir:
		return errNotDir
	case !old.isDir:
		return nil
	}
	folder, err := c.Open(name)
	if err != nil {
		return err
	}
	entries, err := folder.Readdir(1)
	if len(entries) > 0 {
		return classifiedError{syscall.ENOTEMPTY}
	} else if err == io.EOF { //nolint:errorlint // a wrapped EOF is a broken connection
		return nil
	}
	return err
}

func (s *store) SetAttrs(ctx context.Context, name string, attrs remote.Attrs) error {
	return s.pathError("change", name, s.setAttrs(ctx, name, attrs))
}

// setAttrs keeps the permission bits, the sticky bit, and the time in whole seconds.
func (s *store) setAttrs(ctx context.Context, name string, attrs remote.Attrs) error {
	old, err := query(ctx, s, func(c *client) (fs.FileInfo, error) { return statFile(c, name) })
	if errors.Is(err, fs.ErrNotExist) {
		return syscall.ENOENT
	} else if err != nil {
		return err
	}
	const ownerWrites = 0o200
	mode := fs.FileMode(statusOf(old).GetPermission().GetPerm())
	chmod := func(mode fs.FileMode) error { return s.step(ctx, func(c *client) error { return c.Chmod(name, mode) }) }
	// Unlike on a local disk, even the owner needs permission to write to set a time.
	unlocked := attrs.ModTime != nil && mode&ownerWrites == 0 && chmod(mode|ownerWrites) == nil
	if attrs.ModTime != nil {
		err = s.step(ctx, func(c *client) error { return c.Chtimes(name, old.(*hdfs.FileInfo).AccessTime(), *attrs.ModTime) })
	}
	if attrs.Mode != nil {
		if mode = attrs.Mode.Perm(); *attrs.Mode&fs.ModeSticky != 0 {
			mode |= syscall.S_ISVTX
		}
	}
	if unlocked || (err == nil && attrs.Mode != nil) {
		err = cmp.Or(err, chmod(mode))
	}
	return err
}

func (s *store) Discard(ctx context.Context, leftover remote.Leftover) error {
	if leftover.ID == "" || strings.Contains(leftover.ID, "/") {
		return s.pathError("clean up after", leftover.Path, fs.ErrInvalid)
	}
	name := temporaryName(leftover)
	return s.pathError("remove", name, s.step(ctx, func(c *client) error {
		if found, err := inodeAt(c, name); err != nil || !found.exists() || found.isDir {
			return err
		}
		if err := c.Remove(name); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	}))
}
