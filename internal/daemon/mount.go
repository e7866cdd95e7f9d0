package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"sync/atomic"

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
	// Replace takes over a live mount of ndfs on the directory, if there is one.
	Replace bool
}

// Mounted is a mount that this process serves.
type Mounted struct {
	daemon *daemon
	mount  *mount.Mount
	// disconnected is closed once the kernel sends no more requests.
	disconnected <-chan struct{}
	ended        chan struct{}
	// leaving is set by a replacement or by drain.
	leaving atomic.Bool
}

// Mount returns once dir can be read. ctx bounds only the start. The caller calls Close.
func Mount(ctx context.Context, source stores.Location, dir string, opts MountOptions) (_ *Mounted, err error) {
	if opts.Options.Options, err = opts.Complete(); err != nil {
		return nil, err
	}
	if opts.Writing, err = opts.Writing.complete(source, opts.CacheDir); err != nil {
		return nil, err
	}
	var old predecessor
	dir, cleared, err := mount.Prepare(dir)
	if busy, ok := errors.AsType[*mount.BusyError](err); ok && opts.Replace && busy.Replaceable() {
		dir = busy.Dir
		old, err = askPredecessor(ctx, busy.Entry)
	} else if err == nil && opts.Replace && unitsMainProcess() != 0 {
		err = errNothingToReload
	}
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(opts.checkOutside(source, dir), mount.Check()); err != nil {
		return nil, err
	}
	d, err := start(ctx, source, dir, old, opts.Options)
	if err != nil {
		return nil, err
	}
	if cleared {
		d.log.Info("cleared a mount whose daemon had died", "dir", dir)
	}
	m := &Mounted{daemon: d, ended: make(chan struct{})}
	if err := m.attach(ctx, source, dir, opts); err != nil {
		d.close()
		return nil, err
	}
	d.log.Info("mounted", "source", source.String(), "dir", dir)
	go m.watch()
	d.inheritMetrics()
	return m, nil
}

// watch closes ended. After a plain unmount, it does not wait for the socket's requests.
func (m *Mounted) watch() {
	if m.mount.AwaitReplacement(m.disconnected) && !m.leaving.Swap(true) {
		m.daemon.log.Info("replaced, and serving what is still open", "dir", m.mount.Dir, "pid", m.daemon.fixed.PID)
		for _, staged := range m.daemon.staged() {
			if staged.Held {
				m.daemon.log.Warn("the new daemon does not hold this GPU copy: stage it again", "path", staged.Path, "device", staged.Device)
			}
		}
	}
	if m.leaving.Load() {
		<-m.daemon.retire()
	}
	<-m.disconnected
	close(m.ended)
}

// checkOutside refuses a mount point that would hide something that the daemon
// needs. To reach it, the daemon would have to wait for itself.
func (o MountOptions) checkOutside(source stores.Location, dir string) error {
	needed := [][2]string{{"cache directory", o.CacheDir}, {"spool directory", o.Writing.SpoolDir}, {"log file", o.Log.File}}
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
	serve := func(device int) (err error) {
		m.disconnected, err = fs.Serve(device, d.tree, root, fs.Options{
			NameTTL: opts.LookupTTL(source.Local()), Local: source.Local(), Stacked: isOnOverlay(source),
			DirectIO: opts.DirectIO, UID: opts.UID, GID: opts.GID, Spool: d.spool, Socket: d.fixed.Socket, Log: d.log, Observe: d.metrics.Observe,
		})
		return err
	}
	options := mount.Options{Source: source.String(), AllowOther: opts.AllowOther, NoExec: opts.NoExec, Writable: d.spool != nil, MaxRead: fs.MaxRead}
	if err := context.Cause(ctx); err != nil {
		return err
	}
	if d.old.entry.IsOurs() {
		m.mount, err = d.replace(ctx, options, serve)
	} else if m.mount, err = mount.Attach(dir, options); err == nil {
		if err = serve(m.mount.Device); err != nil {
			err = errors.Join(err, m.mount.Leave())
		}
	}
	if err != nil {
		return err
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

// Ended is closed once there is nothing more to serve.
func (m *Mounted) Ended() <-chan struct{} { return m.ended }

// Abort removes the mount from its directory, even if it is in use. For a user
// other than root, requests go on until the last open file is closed.
func (m *Mounted) Abort() error { return m.detach(true) }

// drain removes the mount and the socket, and goes on serving what is open in them.
func (m *Mounted) drain() error {
	m.leaving.Store(true)
	m.daemon.retire()
	return m.detach(false)
}

func (m *Mounted) detach(abort bool) error {
	select {
	case <-m.disconnected:
		return nil // the device's descriptor is closed, and its number may be in use again
	default:
		return m.mount.Detach(abort)
	}
}

// Close stops the socket and all fetching. Call it once: after Ended, or just
// before the process exits.
func (m *Mounted) Close() {
	m.daemon.log.Info("unmounted", "dir", m.mount.Dir)
	m.daemon.close()
}
