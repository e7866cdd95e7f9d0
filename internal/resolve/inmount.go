package resolve

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"ndfs/internal/browse"
	"ndfs/internal/cache"
	"ndfs/internal/linkpath"
	"ndfs/internal/mount"
	"ndfs/internal/stores"
	"ndfs/internal/wire"
)

// StatusPath is the status file, from the root of a mount.
const StatusPath = ".ndfs/status.json"

// answerTimeout is how long a daemon may take to show that it is alive.
const answerTimeout = 5 * time.Second

// inMount is a path in a mount of ndfs, whose daemon has just answered.
type inMount struct {
	mount.Entry
	// rest is what follows the mount point: empty, or starting with a slash.
	rest string
}

// mountStatus is the part of a daemon's status that its clients need.
type mountStatus struct {
	Revision   int
	Source     string
	File       string
	Format     string
	Containers []string
	Cache      cache.Stats
}

// findInMount returns nil for a location outside any mount of ndfs. It pings the
// daemon before anything else touches the mount, because every other call on a
// stuck mount would wait for ever.
func findInMount(at stores.Location) (*inMount, error) {
	if !at.Local() {
		return nil, nil
	}
	resolved, err := mount.Resolve(at.Path)
	if err != nil {
		return nil, nil // without /proc there is no mount table, but files can still be read
	}
	entry, _ := mount.Holding(resolved)
	if !entry.IsOurs() {
		return nil, nil
	}
	if err := entry.Ping(answerTimeout); err != nil {
		return nil, err
	}
	return &inMount{entry, strings.TrimPrefix(resolved, entry.Dir)}, nil
}

func (m *inMount) fullPath() string { return filepath.Join(m.Dir, m.rest) }

// followLinks returns the path without the links that it has in this mount. It
// enters no other mount of ndfs, since that one has not been pinged.
func (m *inMount) followLinks() string {
	return linkpath.Follow(m.fullPath(), func(next string) bool {
		other, _ := mount.Holding(next)
		return other.IsOurs() && other != m.Entry
	})
}

// daemon returns the mount's socket, and the path from the root of its tree. That
// differs from rest if only a subdirectory is bound to the mount point.
func (m *inMount) daemon() (wire.Client, string, error) {
	top, err := attribute(m.Dir, "user.ndfs.path")
	if err != nil {
		return "", "", err
	}
	socket, err := attribute(m.Dir, "user.ndfs.socket")
	if err != nil {
		return "", "", errors.New("its mount has no socket, and `ndfs status` says why")
	}
	return wire.Client(socket), path.Join(".", top, m.rest), nil
}

func attribute(file, name string) (string, error) {
	value := make([]byte, unix.PathMax)
	for {
		if n, err := unix.Getxattr(file, name, value); !errors.Is(err, unix.EINTR) {
			return string(value[:max(n, 0)]), err
		}
	}
}

// nodeInMount uses the daemon's socket if it can, and else the mount's files.
func (r *Resolver) nodeInMount(ctx context.Context, m *inMount, name string) (browse.Node, error) {
	if daemon, inTree, err := m.daemon(); err == nil && r.canUse(ctx, daemon, m) {
		return browse.Remote{Daemon: daemon, Path: inTree, Name: name}, nil
	}
	return r.nodeThroughFiles(ctx, m, name)
}

// canUse reports whether a daemon answers, and would read files as this resolver's
// options say. In a container, the socket's path may belong to another daemon, so
// the source is compared too.
func (r *Resolver) canUse(ctx context.Context, daemon wire.Client, m *inMount) bool {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	var status mountStatus
	if text, err := daemon.Status(ctx); err != nil || json.Unmarshal(text, &status) != nil {
		return false
	}
	addsPattern := slices.ContainsFunc(r.opts.Containers, func(glob string) bool { return !slices.Contains(status.Containers, glob) })
	changesFormat := r.opts.Format != "" && r.opts.Format != status.Format
	return status.Revision == browse.Revision && status.Source == m.Source && !addsPattern && !changesFormat
}

// Daemon returns the socket of the mount that holds a PATH, and the path from the
// root of its tree. The PATH need not exist: the daemon may still hold a copy of it.
func Daemon(name string) (wire.Client, string, error) {
	at, err := stores.Parse(name)
	if err != nil {
		return "", "", err
	}
	inside, err := findInMount(at)
	if inside != nil {
		at.Path = inside.followLinks()
		inside, err = findInMount(at)
	}
	switch {
	case err != nil:
		return "", "", err
	case inside == nil:
		return "", "", fmt.Errorf("%s is not in a mount of ndfs: mount its source, or name the --socket of ndfs serve", name)
	}
	daemon, inTree, err := inside.daemon()
	if err != nil {
		return "", "", fmt.Errorf("%s: %w", name, err)
	}
	return daemon, inTree, nil
}

// MountStatus returns the status of the mount that holds a local path. It reads the
// file in the mount, which is there even if the socket is not.
func MountStatus(dir string) ([]byte, error) {
	entry, err := mount.Holding(dir)
	switch {
	case err != nil:
		return nil, err
	case !entry.IsOurs():
		return nil, fmt.Errorf("%s is not in a mount of ndfs: name a mount point, or the --socket of ndfs serve", dir)
	}
	if err := entry.Ping(answerTimeout); err != nil {
		return nil, err
	}
	return os.ReadFile(filepath.Join(entry.Dir, StatusPath))
}
