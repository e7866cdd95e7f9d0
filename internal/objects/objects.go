// Package objects gives the current versions of a store's files, and their bytes.
//
// For a remote store it adds retries, remembers stats and listings for a short
// time, and reads through the cache. A local file is asked about each time, and
// is mapped where it lies. Either way, an open Object is one version of a file.
package objects

import (
	"context"
	"errors"
	"os"
	"sync/atomic"
	"time"

	"ndfs/internal/cache"
	"ndfs/internal/memo"
	"ndfs/remote"
	"ndfs/remote/retry"
)

// Options configure a store. Neither matters for a local one.
type Options struct {
	// MaxAge is how long a stat or a listing is trusted.
	MaxAge time.Duration
	// Timeout is how long the store may make no progress.
	Timeout time.Duration
}

// localStore is a store whose files are on this machine.
type localStore interface {
	Open(file remote.Info) (*os.File, error)
}

// requestSizer is a store whose reads cost so much to start that it wants large ones.
type requestSizer interface{ RequestBytes() int64 }

// Store is safe for concurrent use.
type Store struct {
	// store is bare with retries.
	store, bare remote.Store
	// disk is nil for a remote store.
	disk  localStore
	cache *cache.Cache
	opts  Options
	// requestBytes is 0 for the default.
	requestBytes int64

	// ctx ends with Close. Requests that several callers share run under it.
	ctx    context.Context
	cancel context.CancelCauseFunc

	// requests has a token for each request under way.
	requests chan struct{}
	waits    *waits
	health   health
	stats    *answers[remote.Info]
	listings *answers[[]remote.Info]
	// prefixes is nil unless the store is a prefixLister.
	prefixes *answers[partialListing]
	// epoch counts the calls of Invalidate and Edited.
	epoch atomic.Int64
	// edits has the epoch that began with this process's last change of some paths.
	edits   *memo.LRU[int64]
	sources *pool
}

var errClosed = errors.New("shutting down")

// New takes over a store, and closes it in Close. The cache must outlive it.
func New(store remote.Store, blocks *cache.Cache, opts Options) *Store {
	s := &Store{store: store, bare: store, cache: blocks, opts: opts, requests: make(chan struct{}, requestLimit())}
	s.edits = memo.NewLRU[int64](maxEdits)
	s.waits = newWaits(opts.Timeout, store.URL)
	s.health.timeout = s.waits.timeout
	s.ctx, s.cancel = context.WithCancelCause(context.Background())
	if disk, ok := store.(localStore); ok {
		s.disk, s.sources = disk, newPool(localIdleTime)
		return s
	}
	s.store = retry.Wrap(store, retry.Options{Timeout: opts.Timeout, Observe: s.health.observe})
	s.sources = newPool(remoteIdleTime)
	s.stats = newAnswers(s, s.store.Stat, func(remote.Info) int { return 1 })
	s.listings = newAnswers(s, s.store.List, func(entries []remote.Info) int { return 1 + len(entries) })
	if _, ok := store.(prefixLister); ok {
		s.prefixes = newAnswers(s, s.askPrefix, func(listed partialListing) int { return 1 + len(listed.entries) })
	}
	if sized, ok := store.(requestSizer); ok {
		s.requestBytes = sized.RequestBytes()
	}
	return s
}

// Local reports whether the store is this machine's file system.
func (s *Store) Local() bool { return s.disk != nil }

// URL returns a path as a user would write it.
func (s *Store) URL(path string) string { return s.store.URL(path) }

// Context ends when the store is closed. It is for work that callers share.
func (s *Store) Context() context.Context { return s.ctx }

// Close ends all requests. Open objects stay valid, but fetch no more.
func (s *Store) Close() error {
	s.cancel(errClosed)
	s.sources.close()
	return s.store.Close()
}
