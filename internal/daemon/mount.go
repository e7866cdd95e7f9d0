package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"golang.org/x/sys/unix"

	"ndfs/fs"
	"ndfs/internal/mount"
	"ndfs/internal/readahead"
	"ndfs/internal/stores"
)

// MountOptions configure a daemon that has a mount.
type MountOptions struct {
	Options
	// UID and GID are the owner that files show.
	UID, GID uint32
	NoExec   bool
	DirectIO bool
}

// Mounted is a mount that this process serves.
type Mounted struct {
	daemon *daemon
	mount  *mount.Mount
	ended  <-chan struct{}
}

// Mount returns once dir can be read. ctx bounds only the start. The caller calls Close.
func Mount(ctx context.Context, source stores.Location, dir string, opts MountOptions) (_ *Mounted, err error) {
	if opts.Options.Options, err = opts.Complete(); err != nil {
		return nil, err
	}
	dir, cleared, err := mount.Prepare(dir)
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(opts.checkOutside(source, dir), mount.Check()); err != nil {
		return nil, err
	}
	d, err := start(ctx, source, dir, opts.Options)
	if err != nil {
		return nil, err
	}
	if cleared {
		d.log.Info("cleared a mount whose daemon had died", "dir", dir)
	}
	m := &Mounted{daemon: d}
	if err := m.attach(ctx, source, dir, opts); err != nil {
		d.close()
		return nil, err
	}
	d.log.Info("mounted", "source", source.String(), "dir", dir)
	return m, nil
}

// checkOutside refuses a mount point that would hide something that the daemon
// needs. To reach it, the daemon would have to wait for itself.
func (o MountOptions) checkOutside(source stores.Location, dir string) error {
	needed := [][2]string{{"cache directory", o.CacheDir}, {"log file", o.Log.File}}
	if source.Local() {
		needed = append([][2]string{{"source", source.Path}}, needed...)
	}
	for _, need := range needed {
		if what, path := need[0], need[1]; liesWithin(path, dir) {
			return fmt.Errorf("the %s %s lies inside the mount point %s, which would hide it: mount on another directory", what, path, dir)
		}
	}
	return nil
}

func (m *Mounted) attach(ctx context.Context, source stores.Location, dir string, opts MountOptions) (err error) {
	d := m.daemon
	root := d.tree.Root(ctx)
	m.mount, err = mount.Attach(dir, mount.Options{Source: source.String(), AllowOther: opts.AllowOther, NoExec: opts.NoExec, MaxRead: fs.MaxRead})
	if err != nil {
		return err
	}
	m.ended, err = fs.Serve(m.mount.Device, d.tree, root, fs.Options{
		NameTTL: opts.LookupTTL(source.Local()), Local: source.Local(), Stacked: isOnOverlay(source),
		DirectIO: opts.DirectIO, UID: opts.UID, GID: opts.GID, Socket: d.fixed.Socket, Log: d.log, Observe: d.metrics.Observe,
	})
	if err != nil {
		return errors.Join(err, m.mount.Leave())
	}
	if err := m.mount.SetReadahead(readahead.KernelBytes); err != nil {
		d.log.Debug("the kernel's readahead stays as it is", "error", err)
	}
	return nil
}

func isOnOverlay(source stores.Location) bool {
	var disk unix.Statfs_t
	return source.Local() && unix.Statfs(source.Path, &disk) == nil && disk.Type == unix.OVERLAYFS_SUPER_MAGIC
}

// DisablePoll makes it safe for this process to open files of its own mount.
//
// Go adds each file that it opens to epoll, in a system call that keeps its thread's
// place in the scheduler. The kernel then sends the daemon a poll request, which may
// find no place to run. After one refusal the kernel sends no more, so this provokes
// the first with ordinary calls, on a hidden file that go-fuse has for this purpose.
func (m *Mounted) DisablePoll() error {
	fd, err := unix.Open(filepath.Join(m.mount.Dir, ".go-fuse-epoll-hack"), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("the new mount on %s does not answer: %w", m.mount.Dir, err)
	}
	for {
		if _, err = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0); !errors.Is(err, unix.EINTR) {
			return errors.Join(err, unix.Close(fd))
		}
	}
}

// Ended is closed once the kernel sends no more requests.
func (m *Mounted) Ended() <-chan struct{} { return m.ended }

// Detach removes the mount from its directory, even if it is in use. For a user
// other than root, requests go on until the last open file is closed.
func (m *Mounted) Detach() error { return m.mount.Leave() }

// Close stops the socket and all fetching. Call it once: after Ended, or just
// before the process exits.
func (m *Mounted) Close() {
	m.daemon.log.Info("unmounted", "dir", m.mount.Dir)
	m.daemon.close()
}
