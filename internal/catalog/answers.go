package catalog

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"ndfs/remote"
)

// maxAnswerEntries bounds the files remembered, in stats and again in listings.
const maxAnswerEntries = 200_000

// Stat returns what a path names, as of at most MaxAge ago or, during an
// outage, as last known.
func (c *Catalog) Stat(ctx context.Context, name string) (remote.Info, error) {
	if c.Local() {
		return c.store.Stat(ctx, name)
	}
	known := c.stats.known(name)
	if listed := c.listings.known(path.Dir(name)); name != "/" && listed.err == nil && listed.asked.After(known.asked) {
		known = answer[remote.Info]{asked: listed.asked, doubted: listed.doubted}
		var found bool
		if known.value, found = Find(listed.value, name); !found {
			known.err = &fs.PathError{Op: "stat", Path: c.URL(name), Err: fs.ErrNotExist}
		}
	}
	return c.stats.get(ctx, name, known)
}

// List is Stat for the entries of a directory, which the caller must not change.
func (c *Catalog) List(ctx context.Context, dir string) ([]remote.Info, error) {
	c.scans.put(dir, scan{}) // whatever set is listed must be found by name too
	if c.Local() {
		return c.store.List(ctx, dir)
	}
	return c.listings.get(ctx, dir, c.listings.known(dir))
}

// Find returns the entry of a listing that has the given path.
func Find(listing []remote.Info, name string) (remote.Info, bool) {
	i, found := slices.BinarySearchFunc(listing, name, func(e remote.Info, name string) int { return strings.Compare(e.Path, name) })
	if !found {
		return remote.Info{}, false
	}
	return listing[i], true
}

// doubt makes the next question about a file go to the store.
func (c *Catalog) doubt(name string) {
	if !c.Local() {
		c.stats.doubt(name)
		c.listings.doubt(path.Dir(name))
	}
}

// answer is what a store said. The zero value is no answer.
type answer[V any] struct {
	value   V
	err     error
	asked   time.Time
	doubted bool
}

// answers remembers a store's replies to one kind of question about paths.
type answers[V any] struct {
	catalog *Catalog
	ask     func(context.Context, string) (V, error)
	weigh   func(V) int

	flights flights[V]
	mu      sync.Mutex
	kept    *recent[answer[V]]
}

func newAnswers[V any](c *Catalog, ask func(context.Context, string) (V, error), weigh func(V) int) *answers[V] {
	return &answers[V]{catalog: c, ask: ask, weigh: weigh, kept: newRecent[answer[V]](maxAnswerEntries)}
}

func (a *answers[V]) known(name string) answer[V] {
	a.mu.Lock()
	defer a.mu.Unlock()
	known, _ := a.kept.get(name)
	return known
}

func (a *answers[V]) keep(name string, said answer[V]) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.kept.put(name, said, int64(a.weigh(said.value)))
}

func (a *answers[V]) doubt(name string) {
	if known := a.known(name); !known.asked.IsZero() {
		known.doubted = true
		a.keep(name, known)
	}
}

// get returns known if that is fresh or the store is out, and else asks.
func (a *answers[V]) get(ctx context.Context, name string, known answer[V]) (V, error) {
	if !known.doubted && time.Since(known.asked) < a.catalog.opts.MaxAge {
		return known.value, known.err
	}
	question := a.flights.join(name, func() (V, error) {
		said := answer[V]{asked: time.Now()}
		said.value, said.err = a.ask(a.catalog.ctx, name)
		if said.err == nil || errors.Is(said.err, fs.ErrNotExist) {
			a.keep(name, said)
		}
		return said.value, said.err
	})
	if known.asked.IsZero() {
		return question.wait(ctx)
	}
	for {
		left := a.catalog.health.patienceLeft(question.started)
		if left <= 0 {
			return known.value, known.err
		}
		select {
		case <-time.After(left):
			continue
		case <-question.done:
		case <-ctx.Done():
		}
		if value, err := question.wait(ctx); !errors.Is(err, remote.ErrUnavailable) {
			return value, err
		}
		return known.value, known.err
	}
}
