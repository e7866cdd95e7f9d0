// Package fs serves a tree to the kernel over FUSE. It is a part of the ndfs
// command, and has no use outside it.
//
// # Caching
//
// A file's inode stands for one version of its bytes, so the kernel may keep its
// attributes and pages for ever, and nothing is ever invalidated. Only names
// expire. Opening a file looks its name up again; if that now leads elsewhere
// the answer is ESTALE, on which the kernel repeats its own lookup and open.
//
// # Interrupts
//
// The kernel reports every signal to a waiting caller, even a profiler's. Few
// programs expect EINTR from a file, so a request is given up only when its
// caller is being stopped. Work shared with other callers goes on regardless.
package fs

import (
	"fmt"
	"log/slog"
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"ndfs/internal/tree"
)

// MaxRead is the size of the largest read that the kernel is to ask for.
const MaxRead = 1 << 20

// maxBackground bounds the kernel's readahead requests under way. It is high so
// that readers who wait for a store do not hold up those who need not.
const maxBackground = 128

// Options configure Serve.
type Options struct {
	// NameTTL is how long the kernel may trust what a name led to.
	NameTTL time.Duration
	// Local says that no read waits for a network.
	Local bool
	// DirectIO keeps reads of all but small files out of the page cache.
	DirectIO bool
	// Stacked says that local files lie on a file system such as overlayfs.
	Stacked  bool
	UID, GID uint32
	// Socket is the path given in the attribute user.ndfs.socket, if any.
	Socket string
	Log    *slog.Logger
	// Observe is told of each operation, and of the bytes that it served.
	Observe func(op string, took time.Duration, bytes int64, failed bool)
}

// filesystem answers the kernel. What it leaves out is answered with ENOSYS,
// after which the kernel does without.
type filesystem struct {
	fuse.RawFileSystem
	tree   *tree.Tree
	opts   Options
	device int
	server *fuse.Server

	inodes        *inodes
	files         handles[openFile]
	dirs          handles[openDir]
	refused       refusals
	noPassthrough atomic.Bool
}

// Serve starts answering on a descriptor of /dev/fuse that has just been
// mounted, and takes it over. The channel is closed once the mount has gone.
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
		ExtraCapabilities:        fuse.CAP_DIRECT_IO_ALLOW_MMAP,
		Logger:                   slog.NewLogLogger(f.opts.Log.Handler(), slog.LevelDebug),
		PanicHandler: func(cause any) fuse.Status {
			f.opts.Log.Error("internal error", "error", cause, "stack", string(debug.Stack()))
			return fuse.EIO
		},
	}
	if f.opts.Local {
		// A remote listing always brings attributes, or ls -l would ask the store for each name.
		opts.ExtraCapabilities |= fuse.CAP_READDIRPLUS_AUTO
		// It splits a large direct read among threads, but makes its caller unkillable.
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

// connected reports whether the kernel still wants answers.
func (f *filesystem) connected() bool {
	polled := []unix.PollFd{{Fd: int32(f.device)}}
	_, _ = unix.Poll(polled, 0) // after EINTR, the next look will tell
	return polled[0].Revents == 0
}

func (f *filesystem) StatFs(_ <-chan struct{}, _ *fuse.InHeader, out *fuse.StatfsOut) fuse.Status {
	*out = fuse.StatfsOut{Bsize: preferredRead, Frsize: 4096, NameLen: unix.NAME_MAX, Files: uint64(f.inodes.count())}
	return fuse.OK
}
