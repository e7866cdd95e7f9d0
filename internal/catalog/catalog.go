// Package catalog indexes containers: it tells which tensors or records the current
// version has, and opens their bytes.
//
// An index belongs to one version of its files. Concurrent callers share one parse,
// and the result is cached in bounded memory. Large parses take turns (see room.go).
//
// # Lifetimes
//
// An index holds no open file and needs no Close. It stays usable after the catalog
// has evicted it. If its files are replaced, reads give the old bytes or
// remote.ErrChanged. A Reader holds files open until its Close. A shared parse runs
// until it ends or the catalog is closed, even if its callers stop waiting.
//
// # Lock order
//
// Reader.mu is taken before the locks in packages objects and cache. No lock of
// package memo is held during a parse, so building one index may ask for another.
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

// These bound the indexes that are kept because they are large or in demand.
const (
	hotIndexBytes  = 512 << 20
	hotRecordBytes = 2 << 30
)

// Options configure a catalog.
type Options struct {
	// MaxAge is how long a stat or a listing from a remote store is cached.
	MaxAge time.Duration
	// Timeout is how long a remote request may make no progress before it fails.
	Timeout time.Duration
	Detect  formats.Options
}

// Catalog gives a store's files and their indexes. It is safe for concurrent use.
type Catalog struct {
	*objects.Store
	cache *cache.Cache
	opts  Options

	// results caches indexes and other values computed from files. Each key includes
	// the versions of the files, so nothing needs to be invalidated.
	results *memo.Table
	// records is apart, because a job may take the many shards of a data set in turn.
	records *memo.Table
	scans   scans
}

// New takes ownership of store, and closes it in Close. The cache must stay open until
// after that.
func New(store remote.Store, blocks *cache.Cache, opts Options) *Catalog {
	c := &Catalog{Store: objects.New(store, blocks, objects.Options{MaxAge: opts.MaxAge, Timeout: opts.Timeout}), cache: blocks, opts: opts}
	c.results = memo.NewTable(c.Context(), hotIndexBytes, errkind.IsFormatError)
	c.records = memo.NewTable(c.Context(), hotRecordBytes, errkind.IsFormatError)
	c.scans.byDir = memo.NewLRU[scan](maxScanEntries)
	return c
}
