// Package memo does slow work once for all who ask, and remembers the results in
// bounded memory.
package memo

import (
	"context"
	"sync"
	"time"
)

// The bounds are on the callers' estimates of memory.
const (
	// coldBytes is for results that were used once, or long ago.
	coldBytes = 48 << 20
	// After coldLife unused, a result gives way to the next new one. Otherwise the indexes
	// of replaced files would pile up until they reached that bound.
	coldLife = 3 * time.Minute
	// entryBytes is the cost of remembering any result.
	entryBytes = 400
	// A result is hot if it is large, or had to be computed a second time, as when
	// a job takes the shards of a data set in turn. It then stays until it has gone
	// unused for hotLife, under a far larger bound.
	largeBytes = coldBytes / 4
	hotLife    = time.Minute
	// minHot results stay whatever they weigh, so that a program can compare two large
	// containers without parsing one at each step.
	minHot = 2
	// seenKeys is how many keys are remembered to have been computed.
	seenKeys = 10_000
)

// Table remembers results by key. It is safe for concurrent use.
type Table struct {
	ctx       context.Context
	hotBytes  int64
	permanent func(error) bool
	calls     Group[any]

	// mu is taken before the locks inside cold and seen.
	mu      sync.Mutex
	cold    *LRU[result]
	seen    *LRU[struct{}]
	hot     map[string]*hotResult
	hotSize int64
}

type result struct {
	value any
	err   error
}

type hotResult struct {
	result
	bytes  int64
	usedAt time.Time
	expiry *time.Timer
}

// NewTable returns a table whose work runs under ctx, and which keeps about hotBytes
// of hot results. It remembers an error only if permanent accepts it.
func NewTable(ctx context.Context, hotBytes int64, permanent func(error) bool) *Table {
	return &Table{
		ctx: ctx, hotBytes: hotBytes, permanent: permanent,
		cold: NewLRU[result](coldBytes), seen: NewLRU[struct{}](seenKeys), hot: make(map[string]*hotResult),
	}
}

// Get returns the result of compute, which runs once for all who ask by the same
// key. The key must name every input. compute also estimates its result's bytes.
// ctx ends only this caller's wait.
func Get[V any](ctx context.Context, t *Table, key string, compute func(context.Context) (V, int64, error)) (V, error) {
	known, ok := t.get(key)
	if !ok {
		known.value, known.err = t.calls.Join(key, func() (any, error) {
			// Another call may have ended since the first look.
			if known, ok := t.get(key); ok {
				return known.value, known.err
			}
			after := new(afterStore)
			defer after.run()
			value, bytes, err := compute(context.WithValue(t.ctx, afterStoreKey{}, after))
			if err == nil || t.permanent(err) {
				t.put(key, result{value, err}, bytes+entryBytes)
			}
			return value, err
		}).Wait(ctx)
	}
	value, _ := known.value.(V)
	return value, known.err
}

type (
	afterStoreKey struct{}
	afterStore    []func()
)

func (a *afterStore) run() {
	for _, do := range *a {
		do()
	}
}

// AfterStore calls do once the table has the result of the computation that was given
// ctx, which must call it from its own goroutine. With any other ctx it calls do at once.
func AfterStore(ctx context.Context, do func()) {
	if after, ok := ctx.Value(afterStoreKey{}).(*afterStore); ok {
		*after = append(*after, do)
	} else {
		do()
	}
}

func (t *Table) get(key string) (result, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if kept, ok := t.hot[key]; ok {
		if kept.expiry.Stop() {
			kept.expiry.Reset(hotLife)
		}
		kept.usedAt = time.Now()
		return kept.result, true
	}
	return t.cold.Get(key)
}

func (t *Table) put(key string, r result, bytes int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.cold.dropIdle(coldLife)
	t.seen.dropIdle(2 * coldLife)
	_, again := t.seen.Get(key)
	t.seen.Put(key, struct{}{}, 1)
	if bytes < largeBytes && (!again || t.hotSize+bytes > t.hotBytes) {
		t.cold.Put(key, r, bytes)
		return
	}
	t.makeRoom(bytes)
	kept := &hotResult{result: r, bytes: bytes, usedAt: time.Now()}
	kept.expiry = time.AfterFunc(hotLife, func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		if t.hot[key] == kept {
			t.dropHot(key)
		}
	})
	t.hot[key], t.hotSize = kept, t.hotSize+bytes
}

// Shrink keeps no more hot results than fit, or only the newest. It is for a caller
// that is about to compute a large one.
func (t *Table) Shrink() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.makeRoom(0)
}

func (t *Table) makeRoom(bytes int64) {
	for t.hotSize+bytes > t.hotBytes && len(t.hot) >= minHot {
		t.dropHot(t.oldestHot())
	}
}

func (t *Table) oldestHot() (oldest string) {
	var usedAt time.Time
	for key, kept := range t.hot {
		if usedAt.IsZero() || kept.usedAt.Before(usedAt) {
			oldest, usedAt = key, kept.usedAt
		}
	}
	return oldest
}

func (t *Table) dropHot(key string) {
	kept := t.hot[key]
	kept.expiry.Stop()
	// A stopped timer may keep its function, and so this result, for some time.
	kept.result, t.hotSize = result{}, t.hotSize-kept.bytes
	delete(t.hot, key)
}
