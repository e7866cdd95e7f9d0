// Package catalog says what lies inside the current version of a container, and
// how to reach those bytes.
//
// An index belongs to one version of its files. It is made once for all who ask,
// and kept in bounded memory.
package catalog

import (
	"time"

	"ndfs/internal/cache"
	"ndfs/internal/errkind"
	"ndfs/internal/formats"
	"ndfs/internal/memo"
	"ndfs/internal/objects"
	"ndfs/remote"
)

// Options configure a catalog.
type Options struct {
	// MaxAge is how long an answer from a remote store is trusted.
	MaxAge time.Duration
	// Timeout is how long a remote store may make no progress.
	Timeout time.Duration
	Detect  formats.Options
}

// Catalog is a store's files, and their indexes. It is safe for concurrent use.
type Catalog struct {
	*objects.Store
	cache *cache.Cache
	opts  Options

	// results holds what was computed from files, under keys that name their versions.
	results *memo.Table
	scans   scans
}

// New takes over a store, and closes it in Close. The cache must outlive it.
func New(store remote.Store, blocks *cache.Cache, opts Options) *Catalog {
	c := &Catalog{Store: objects.New(store, blocks, objects.Options{MaxAge: opts.MaxAge, Timeout: opts.Timeout}), cache: blocks, opts: opts}
	c.results = memo.NewTable(c.Context(), errkind.IsFormatError)
	c.scans.byDir = memo.NewLRU[scan](maxScanEntries)
	return c
}
