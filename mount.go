package ndfs

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"runtime/debug"
	"time"

	"ndfs/internal/daemon"
	"ndfs/internal/stores"
	"ndfs/internal/telemetry"
)

// unmountWait is how long Unmount waits for the last requests to end.
const unmountWait = 2 * time.Second

// MountOptions configure [Client.Mount].
type MountOptions struct {
	// AllowOther lets every user read all that this user can read of the source.
	AllowOther bool
	// DirectIO keeps large files out of the page cache. That is faster for tensors
	// that are read once, and slower for those that are read again.
	DirectIO bool
	// Files shows containers as the files that they are, with their tensors in NAME.d.
	Files bool
	// Writable lets programs save files, and implies Files. Each is held in SpoolDir while
	// it is written, and published whole. The default is beside the cache.
	Writable bool
	SpoolDir string
	// Socket is the path of the Unix socket for Python jobs and ndfs commands. The
	// default is in the user's runtime directory.
	Socket string
	// Logger gets the cause of each failed read. If it is nil, the causes are only
	// in the mount's status.
	Logger *slog.Logger
}

// Mount is a mount that this process serves. It is safe for concurrent use.
type Mount struct {
	mounted *daemon.Mounted
	// stopped is closed once the mount has gone and its resources are released.
	stopped chan struct{}
}

// Mount shows a file or directory at dir, as `ndfs mount` does with the
// client's options. It returns once dir can be read. ctx bounds only this call. A user
// other than root needs fusermount3 or fusermount. The mount cannot stage tensors on a GPU.
//
// This process serves the mount, so it must call Unmount before it exits. It may read
// files there, but it must not map them or start a program whose working directory is
// there: Go cannot run the goroutines that serve the mount while it waits for those.
func (c *Client) Mount(ctx context.Context, source, dir string, opts MountOptions) (*Mount, error) {
	at, err := stores.Parse(source)
	if err != nil {
		return nil, err
	}
	log := telemetry.LogOptions{Handler: slog.DiscardHandler}
	if opts.Logger != nil {
		log.Handler = opts.Logger.Handler()
	}
	mounted, err := daemon.Mount(ctx, at, dir, daemon.MountOptions{
		Options: daemon.Options{
			Options: c.resolver.Options().Options, Version: moduleVersion(), Socket: opts.Socket, AllowOther: opts.AllowOther, Log: log,
			Writing: daemon.Writing{Files: opts.Files, Writable: opts.Writable, SpoolDir: opts.SpoolDir},
		},
		UID: uint32(os.Geteuid()), GID: uint32(os.Getegid()), DirectIO: opts.DirectIO,
	})
	if err != nil {
		return nil, err
	}
	m := &Mount{mounted, make(chan struct{})}
	go func() {
		<-mounted.Ended()
		mounted.Close()
		close(m.stopped)
	}()
	if err := mounted.DisablePoll(); err != nil {
		return nil, errors.Join(err, m.Unmount())
	}
	return m, nil
}

// Wait returns when the mount has gone, by Unmount or by a command such as umount.
// After `ndfs mount --replace`, it returns when the last open file is closed.
func (m *Mount) Wait() { <-m.stopped }

// Unmount removes the mount, even if it is in use. As root, reads of the files that
// are still open there then fail. For another user they go on until the last file is
// closed, which Wait waits for. A second call does nothing.
func (m *Mount) Unmount() error {
	if err := m.mounted.Abort(); err != nil {
		return err
	}
	select {
	case <-m.stopped:
	case <-time.After(unmountWait):
	}
	return nil
}

// moduleVersion returns the version of ndfs that this program was built with.
func moduleVersion() string {
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, module := range append(build.Deps, &build.Main) {
			if module.Path == "ndfs" {
				return module.Version
			}
		}
	}
	return "(unknown)"
}
