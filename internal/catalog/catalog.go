// Package catalog knows what a store holds: which version of each file is
// current, what lies inside it, and how to reach its bytes.
//
// Everything that it derives or opens belongs to one version of a file, and is
// kept in bounded memory. Slow work is done once for all who ask, and goes on
// when one of them stops waiting.
package catalog

import (
	"context"
	"errors"
	"time"

	"ndfs/internal/cache"
	"ndfs/internal/formats"
	"ndfs/remote"
	"ndfs/remote/local"
	"ndfs/remote/retry"
)

// Options configure a catalog.
type Options struct {
	// MaxAge is how long an answer from a remote store is trusted.
	MaxAge time.Duration
	// Timeout is how long a remote store may make no progress.
	Timeout time.Duration
	Detect  formats.Options
}

// Catalog is safe for concurrent use.
type Catalog struct {
	store remote.Store
	// disk is set when the store's files can be mapped where they lie.
	disk  *local.Store
	cache *cache.Cache
	opts  Options

	// ctx bounds shared work.
	ctx    context.Context
	cancel context.CancelCauseFunc

	health   health
	stats    *answers[remote.Info]
	listings *answers[[]remote.Info]
	scans    scans
	derived  *derivations
	sources  *pool
}

var errClosed = errors.New("shutting down")

// New returns the catalog of a store, which it adds retries to and will close.
func New(store remote.Store, blocks *cache.Cache, opts Options) *Catalog {
	c := &Catalog{store: store, cache: blocks, opts: opts, derived: newDerivations()}
	c.scans.byDir = newRecent[scan](maxScanEntries)
	c.ctx, c.cancel = context.WithCancelCause(context.Background())
	if disk, ok := store.(local.Store); ok {
		c.disk, c.sources = &disk, newPool(localIdleTime)
		return c
	}
	c.store = retry.Wrap(store, retry.Options{Timeout: opts.Timeout, Observe: c.health.observe})
	c.sources = newPool(remoteIdleTime)
	c.stats = newAnswers(c, c.store.Stat, func(remote.Info) int { return 1 })
	c.listings = newAnswers(c, c.store.List, func(entries []remote.Info) int { return 1 + len(entries) })
	return c
}

// Local reports whether the store is this machine's file system, whose answers
// are never kept.
func (c *Catalog) Local() bool { return c.disk != nil }

// URL returns a path as a user would write it.
func (c *Catalog) URL(path string) string { return c.store.URL(path) }

// Close ends all work. What is still open stays valid, but fetches no more.
func (c *Catalog) Close() error {
	c.cancel(errClosed)
	c.sources.close()
	return c.store.Close()
}
