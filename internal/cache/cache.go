// Package cache keeps slow objects in local sparse files, and maps them.
//
// A block is fetched once for all readers in a process. Any number of processes
// may share a directory; they agree through byte-range locks, which the kernel
// drops when one dies. Nothing is ever synced: each block has a checksum, which
// a process checks before it first serves the block. When there is no room,
// reads go straight to the origin, so a full cache is slow but never wrong.
package cache

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
)

// layoutVersion names the subdirectory, so that no release reads another layout.
const layoutVersion = "v1"

// errNoRoom makes a read bypass the cache.
var errNoRoom = errors.New("no room in the cache")

// Fetch writes the n bytes at off to w, or fails.
type Fetch func(ctx context.Context, w io.Writer, off, n int64) error

// Object is an unchanging run of bytes that is slow to read.
type Object struct {
	// Key names these very bytes, in every process and for ever.
	Key   string
	Size  int64
	Fetch Fetch
	// Whole is for an object that is best fetched in one piece, and whose bytes
	// are known to be right only when Fetch returns.
	Whole bool
}

// Cache is one process's use of a cache directory.
type Cache struct {
	dir      string
	limit    int64
	prefetch scheduler

	once  sync.Once
	space *space
	err   error
	ready atomic.Bool

	hits, misses, bypassed atomic.Int64
}

// New returns a cache of at most limit bytes, or half the free disk for 0. It
// does not touch dir until it is needed.
func New(dir string, limit int64) *Cache { return &Cache{dir: dir, limit: limit} }

// Prepare creates the directory, and says why if it cannot be used.
func (c *Cache) Prepare() error {
	c.once.Do(func() {
		if c.space, c.err = openSpace(filepath.Join(c.dir, layoutVersion), c.limit); c.err != nil {
			c.err = fmt.Errorf("cannot use the cache directory (choose another with --cache-dir): %w", c.err)
		}
		c.ready.Store(c.err == nil)
	})
	return c.err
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

// Close releases the directory. Files must be closed first.
func (c *Cache) Close() error {
	if !c.ready.Swap(false) {
		return nil
	}
	return c.space.close()
}

// Stats describes a cache. Bytes covers all processes; the counts, which are of
// reads, cover this one.
type Stats struct {
	Dir      string  `json:"dir"`
	Bytes    int64   `json:"bytes"`
	Limit    int64   `json:"limit"`
	Hits     int64   `json:"hits"`
	Misses   int64   `json:"misses"`
	Bypassed int64   `json:"bypassed"`
	HitRate  float64 `json:"hit_rate"`
}

// Stats returns the current figures.
func (c *Cache) Stats() Stats {
	stats := Stats{Dir: c.dir, Limit: c.limit, Hits: c.hits.Load(), Misses: c.misses.Load(), Bypassed: c.bypassed.Load()}
	if reads := stats.Hits + stats.Misses; reads > 0 {
		stats.HitRate = float64(stats.Hits) / float64(reads)
	}
	if c.ready.Load() {
		stats.Bytes, stats.Limit = c.space.total(), c.space.limit
	}
	return stats
}
