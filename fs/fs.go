// Package fs serves a tree to the kernel over FUSE. It is part of the ndfs command,
// and cannot be used outside it.
//
// # Caching
//
// A file's inode is one version of its bytes. So the kernel may cache its attributes
// and pages for ever, and this package never invalidates them. Only names expire. Each
// open looks the file's name up again. If the name now leads to another version, the
// open fails with ESTALE, and the kernel repeats its lookup and open (see retry.go).
//
// The first open of a large, uncached remote file uses direct I/O; if another open
// then needs the page cache while a direct one is still open, the name moves to a new
// inode (see direct.go).
//
// # Writing
//
// The inode of a file that is being written is the exception, since its bytes change. An
// open for writing converts the file's inode into such a one. If readers have that version
// open, they must keep it. The open then starts a spool file, and fails with ESTALE, so that
// the kernel's second try finds a new inode (see pins.go).
//
// The kernel reports the close of every duplicate of a descriptor, and write.go decides
// which of them finishes the file.
//
// # Interrupts
//
// The kernel interrupts a request for any signal to its caller, even a profiler's. Few
// programs expect EINTR from a file, so a request is cancelled only by a signal that
// asks the caller to exit. Work that is shared with other callers continues. The
// request of a caller whose signals cannot be seen is never cancelled.
//
// # Lock order
//
// openDir.mu is taken before inodes.mu, and before any lock below package tree.
// sharing.mu is taken before inodes.mu and retries.mu. No other lock of this package is taken while
// inodes.mu, retries.mu, handles.mu, pins.mu or writers.mu is held. Only openDir.mu is held while waiting
// for a store.
package fs

import (
	"fmt"
	"log/slog"
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"ndfs/internal/spool"
	"ndfs/internal/tree"
)

// MaxRead is the largest read, in bytes, that the kernel may request.
const MaxRead = 1 << 20

// maxBackground limits the kernel's concurrent read-ahead requests. It is high so that
// requests that wait for a store do not delay requests for cached data.
const maxBackground = 128

// Options configure Serve.
type Options struct {
	// NameTTL is how long the kernel may cache the result of a lookup.
	NameTTL time.Duration
	// Local is true if the source is on this machine, so no read waits for a network.
	Local bool
	// DirectIO makes reads bypass the page cache, except for small files.
	DirectIO bool
	// Stacked is true if the local files are on a stacked file system, such as
	// overlayfs.
	Stacked  bool
	UID, GID uint32
	// Spool is that of the tree, or nil for a mount that is read-only.
	Spool *spool.Spool
	// Socket is the path given in the attribute user.ndfs.socket, if any.
	Socket string
	Log    *slog.Logger
	// Observe is called at the end of a request, with the number of bytes that it
	// served. It is called from many goroutines at once.
	Observe func(op string, took time.Duration, bytes int64, failed bool)
}

// filesystem handles the FUSE requests of one mount. An operation that it does not
// implement returns ENOSYS, and the kernel then works without it.
type filesystem struct {
	fuse.RawFileSystem
	tree   *tree.Tree
	opts   Options
	device int
	server *fuse.Server

	inodes        *inodes
	files         handles[openFile]
	dirs          handles[openDir]
	retries       retries
	pins          pins
	noPassthrough atomic.Bool
}

// Serve starts to serve requests in the background. device is a descriptor of
// /dev/fuse that has just been mounted, and Serve takes ownership of it. The returned
// channel is closed when the mount has ended. The catalog of t must stay open until
// then.
func Serve(device int, t *tree.Tree, root tree.Dir, opts Options) (<-chan struct{}, error) {
	f := &filesystem{RawFileSystem: fuse.NewDefaultRawFileSystem(), tree: t, opts: opts, device: device, inodes: newInodes(root)}
	var err error
	if f.server, err = fuse.NewServer(f, fmt.Sprintf("/dev/fd/%d", device), f.mountOptions()); err != nil {
		return nil, fmt.Errorf("the kernel did not start the mount: %w", err)
	}
	f.noPassthrough.Store(!f.kernelOffers(fuse.CAP_PASSTHROUGH))
	ended := make(chan struct{})
	go func() {
		f.server.Serve()
		close(ended)
	}()
	return ended, nil
}

func (f *filesystem) mountOptions() *fuse.MountOptions {
	opts := &fuse.MountOptions{
		MaxWrite:                 MaxRead,
		MaxBackground:            maxBackground,
		DisableSplice:            true, // no faster than writing from the mapping
		ExplicitDataCacheControl: true,
		EnableSymlinkCaching:     true,
		ExtraCapabilities:        fuse.CAP_DIRECT_IO_ALLOW_MMAP | fuse.CAP_ATOMIC_O_TRUNC,
		Logger:                   slog.NewLogLogger(f.opts.Log.Handler(), slog.LevelDebug),
		PanicHandler: func(cause any) fuse.Status {
			f.opts.Log.Error("internal error", "error", cause, "stack", string(debug.Stack()))
			return fuse.EIO
		},
	}
	if f.opts.Local {
		// Let the kernel choose when a listing includes attributes. A remote listing
		// must always include them, or ls -l would make a request for each name.
		opts.ExtraCapabilities |= fuse.CAP_READDIRPLUS_AUTO
		// Let the kernel send the parts of a large direct read in parallel. The caller
		// cannot be killed while it waits, so this is only for local sources.
		opts.ExtraCapabilities |= fuse.CAP_ASYNC_DIO
	}
	if f.opts.Stacked {
		opts.MaxStackDepth = 2
	}
	return opts
}

func (f *filesystem) kernelOffers(capability uint64) bool {
	return f.server.KernelSettings().Flags64()&capability != 0
}

// connected reports whether the FUSE connection is still open.
func (f *filesystem) connected() bool {
	polled := []unix.PollFd{{Fd: int32(f.device)}}
	_, _ = unix.Poll(polled, 0) // EINTR is harmless, because the caller polls again
	return polled[0].Revents == 0
}

func (f *filesystem) StatFs(_ <-chan struct{}, _ *fuse.InHeader, out *fuse.StatfsOut) fuse.Status {
	*out = fuse.StatfsOut{Bsize: preferredRead, Frsize: 4096, NameLen: unix.NAME_MAX, Files: uint64(f.inodes.count())}
	// Programs ask whether a file will fit, and it must first fit in the spool.
	if disk := new(unix.Statfs_t); f.opts.Spool != nil && unix.Statfs(f.opts.Spool.Dir(), disk) == nil {
		out.Frsize, out.Blocks, out.Bfree, out.Bavail = uint32(disk.Frsize), disk.Blocks, disk.Bfree, disk.Bavail
		out.Files, out.Ffree = disk.Files, disk.Ffree
	}
	return fuse.OK
}
