// Package cache reads slow objects through reused buffers, and keeps them in
// local sparse files.
//
// A fetch receives straight into buffers, and readers borrow from those. The
// buffers are written to the object's cache file behind the readers, so the disk
// never slows a first read. What the disk has no room or no time for is not kept.
// Later reads borrow from a mapping of the cache file.
//
// A block is fetched once for all readers in a process. Any number of processes
// may share a directory. They agree through byte-range locks, which the kernel
// drops when one dies. Each block has a checksum. It is checked at each read of the
// cache file, until a sync shows that the disk has the block.
//
// # Locks
//
// Cache.mu guards the buffers, the queue and the state of every File. No disk or
// store is used under it, and no other lock is taken. The locks of the disk are
// taken in this order: File.opening, Cache.preparing, entry.writing, space.mu, the
// usage file's lock, and then an evictor's locks on ranges, for which it never waits.
// entry.mu is held only while a range is locked or unlocked. Another process may be
// stopped while it holds a lock, so every wait for one has a deadline.
package cache

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// layoutVersion names the subdirectory, so that no release reads another layout.
const layoutVersion = "v1"

var (
	// errNotKept marks any failure to keep bytes on the disk. No read fails for it.
	errNotKept = errors.New("not kept in the cache")
	errFull    = fmt.Errorf("%w: it has no room (raise --cache-size)", errNotKept)
)

// Fetch writes the n bytes at off to w, or fails.
type Fetch func(ctx context.Context, w io.Writer, off, n int64) error

// Object is an unchanging run of bytes that is slow to read.
type Object struct {
	// Key names these very bytes, in every process and for ever.
	Key   string
	Size  int64
	Fetch Fetch
	// RequestBytes, if set, is the size of fetch that a costly origin prefers.
	RequestBytes int64
	// Whole is for an object that is computed from others. It is fetched in one
	// piece, and its bytes are known to be right only when Fetch returns.
	Whole bool
}

// Cache is one process's buffers, and its use of a cache directory.
type Cache struct {
	dir   string
	limit int64

	// log is nil until LogTo.
	log atomic.Pointer[slog.Logger]

	// space is set once, under preparing and before ready.
	preparing sync.Mutex
	space     *space
	ready     atomic.Bool

	// computing has a token for each Object.Whole that is fetched ahead.
	computing chan struct{}

	mu     sync.Mutex
	pool   pool
	queues [later + 1][]*job
	// fetches and writers count those under way. written tells of a writer's end.
	fetches, writers int
	written          sync.Cond
	// dispatching and retrying are set while a goroutine or a timer serves the queues.
	dispatching, retrying bool
	closing               bool

	hits, misses, bypassed, uncachedBytes atomic.Int64
}

// New returns a cache of at most limit bytes, or half the free disk for 0. It
// does not touch dir until it is needed.
func New(dir string, limit int64) *Cache {
	c := &Cache{dir: dir, limit: limit, computing: make(chan struct{}, wholeAtOnce)}
	c.written.L = &c.mu
	return c
}

// Prepare creates the directory, and says why if it cannot be used. A call after a
// failure tries again.
func (c *Cache) Prepare() error {
	c.preparing.Lock()
	defer c.preparing.Unlock()
	if c.space != nil {
		return nil
	}
	opened, err := openSpace(filepath.Join(c.dir, layoutVersion), c.limit)
	if err != nil {
		return fmt.Errorf("cannot use the cache directory (choose another with --cache-dir): %w", err)
	}
	c.space = opened
	c.ready.Store(true)
	if log := c.log.Load(); log != nil {
		for _, shortcoming := range opened.shortcomings() {
			log.Warn(shortcoming+"; choose another --cache-dir", "path", c.dir)
		}
	}
	return nil
}

func makePrivate(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	info, err := os.Lstat(dir)
	if err != nil {
		return err
	}
	if owner := info.Sys().(*syscall.Stat_t).Uid; !info.IsDir() || int(owner) != os.Geteuid() {
		return fmt.Errorf("%s is not a directory of this user's: %w", dir, fs.ErrPermission)
	}
	return os.Chmod(dir, 0o700)
}

// Holds reports whether n bytes fit in the cache with some room to spare.
func (c *Cache) Holds(n int64) bool {
	return c.Prepare() == nil && n <= c.space.capacity.Load()/8*7
}

// roomy reports whether the cache is so much larger than the buffers that what is
// fetched ahead stays in it until it is read.
func (c *Cache) roomy() bool {
	return c.ready.Load() && c.space.capacity.Load() >= 8*maxBuffers*segmentBytes
}

// LogTo has the disk's failures logged as warnings.
func (c *Cache) LogTo(log *slog.Logger) { c.log.Store(log) }

func (c *Cache) report(err error) {
	if log := c.log.Load(); log != nil {
		log.Warn("caching failed", "path", c.dir, "error", err)
	}
}

// bypass counts bytes that could not be written to the disk, and reports a cause.
// With a cause, the caller must not hold Cache.mu.
func (c *Cache) bypass(n int64, cause error) {
	if cause != nil {
		c.report(cause)
	}
	c.bypassed.Add(1)
	c.uncachedBytes.Add(n)
}

// Close waits until what was fetched is written, and releases the directory. Files
// must be closed first.
func (c *Cache) Close() error {
	c.mu.Lock()
	for c.closing = true; c.writers > 0; {
		c.written.Wait()
	}
	c.trim(time.Now())
	c.mu.Unlock()
	if !c.ready.Swap(false) {
		return nil
	}
	return c.space.close()
}

// Stats describes a cache. Bytes covers all processes, and the rest this one.
type Stats struct {
	Dir   string `json:"dir"`
	Bytes int64  `json:"bytes"`
	Limit int64  `json:"limit"`
	// A hit is a read that did not wait for the origin.
	Hits    int64   `json:"hits"`
	Misses  int64   `json:"misses"`
	HitRate float64 `json:"hit_rate"`
	// Bypassed counts the writes that the disk had no room for, or that failed.
	Bypassed int64 `json:"bypassed"`
	// UncachedBytes were fetched and not kept: those writes, and what the disk was
	// too slow for.
	UncachedBytes int64 `json:"uncached_bytes"`
}

// Stats returns the current figures.
func (c *Cache) Stats() Stats {
	stats := Stats{
		Dir: c.dir, Limit: c.limit, Hits: c.hits.Load(), Misses: c.misses.Load(),
		Bypassed: c.bypassed.Load(), UncachedBytes: c.uncachedBytes.Load(),
	}
	if reads := stats.Hits + stats.Misses; reads > 0 {
		stats.HitRate = float64(stats.Hits) / float64(reads)
	}
	if c.ready.Load() {
		stats.Bytes, stats.Limit = c.space.usedBytes(), c.space.limit
	}
	return stats
}
