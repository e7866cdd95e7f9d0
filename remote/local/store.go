// Package local is the store of this machine's own files.
//
// A file's version is its inode, size and modification time. Links to files are
// followed, other links stay links, and devices, pipes and sockets are left out.
package local

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"ndfs/internal/linkpath"
	"ndfs/remote"
)

// Store is the local file system. The zero value is ready to use.
type Store struct {
	// Avoid is a directory that the store treats as absent. Its path must contain no
	// symbolic links. A FUSE daemon sets it to its own mount point, because it could
	// deadlock on a request to itself.
	Avoid string
}

var _ remote.Store = Store{}

// URL implements remote.Store.
func (Store) URL(path string) string { return path }

// Close implements remote.Store.
func (Store) Close() error { return nil }

// Stat implements remote.Store.
func (s Store) Stat(ctx context.Context, path string) (remote.Info, error) {
	if ctx.Err() != nil {
		return remote.Info{}, context.Cause(ctx)
	}
	info, err := s.stat(path)
	if errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ENAMETOOLONG) {
		err = unix.ENOENT
	}
	if err != nil {
		return remote.Info{}, &fs.PathError{Op: "stat", Path: path, Err: err}
	}
	return info, nil
}

func (s Store) stat(path string) (remote.Info, error) {
	if s.avoids(path) {
		return remote.Info{}, unix.ENOENT
	}
	found, err := statx(unix.AT_FDCWD, path, unix.AT_SYMLINK_NOFOLLOW)
	if err != nil {
		return remote.Info{}, err
	}
	info := remote.Info{Path: path, ModTime: timeOf(found.Mtime), Mode: fs.FileMode(found.Mode).Perm()}
	switch found.Mode & unix.S_IFMT {
	case unix.S_IFREG:
		return fileInfo(path, &found), nil
	case unix.S_IFDIR:
		info.Kind = remote.Dir
		return info, nil
	case unix.S_IFLNK:
		if !s.leadsToAvoided(path) {
			if target, err := statx(unix.AT_FDCWD, path, 0); err == nil && target.Mode&unix.S_IFMT == unix.S_IFREG {
				return fileInfo(path, &target), nil
			}
		}
		info.Kind = remote.Link
		info.Target, err = os.Readlink(path)
		return info, err
	}
	return remote.Info{}, unix.ENOENT
}

func (s Store) avoids(path string) bool { return linkpath.Within(path, s.Avoid) }

// leadsToAvoided reports whether following a link enters Avoid, even if the final
// target is outside it.
func (s Store) leadsToAvoided(path string) (entered bool) {
	if s.Avoid != "" {
		linkpath.Follow(path, func(next string) bool {
			entered = entered || s.avoids(next)
			return entered
		})
	}
	return entered
}

// List implements remote.Store.
func (s Store) List(ctx context.Context, dir string) ([]remote.Info, error) {
	names, err := os.ReadDir(dir)
	if errors.Is(err, unix.ENOTDIR) {
		err = &fs.PathError{Op: "list", Path: dir, Err: unix.ENOENT}
	}
	if err != nil {
		return nil, err
	}
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	entries := make([]remote.Info, 0, len(names))
	for _, name := range names {
		info, err := s.Stat(ctx, filepath.Join(dir, name.Name()))
		switch {
		case err == nil:
			entries = append(entries, info)
		case errors.Is(err, fs.ErrNotExist):
		case name.IsDir() && ctx.Err() == nil:
			// This may be another user's mount point, or a dead one. It must not make
			// the whole listing fail.
			entries = append(entries, remote.Info{Path: filepath.Join(dir, name.Name()), Kind: remote.Dir})
		default:
			return nil, err
		}
	}
	return entries, nil
}

func statx(dir int, path string, flags int) (found unix.Statx_t, err error) {
	for {
		err = unix.Statx(dir, path, flags, unix.STATX_BASIC_STATS|unix.STATX_BTIME, &found)
		if !errors.Is(err, unix.EINTR) {
			return found, err
		}
	}
}

func fileInfo(path string, found *unix.Statx_t) remote.Info {
	modified := timeOf(found.Mtime)
	// The creation time distinguishes two files that used the same inode number one
	// after the other.
	version := fmt.Sprintf("%x.%x-%x.%x-%x-%x", found.Dev_major, found.Dev_minor,
		found.Ino, timeOf(found.Btime).UnixNano(), found.Size, modified.UnixNano())
	return remote.Info{Path: path, Size: int64(found.Size), ModTime: modified, Mode: fs.FileMode(found.Mode).Perm(), Version: version}
}

func timeOf(t unix.StatxTimestamp) time.Time { return time.Unix(t.Sec, int64(t.Nsec)) }
