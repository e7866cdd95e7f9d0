package catalog

import (
	"context"
	"errors"
	"sync"
	"time"

	"ndfs/format"
	"ndfs/remote"
)

// The bounds are on estimates of memory.
const (
	// derivedBytes is for indexes and probes that were used once, or long ago.
	derivedBytes = 48 << 20
	// entryBytes is what remembering anything at all costs.
	entryBytes = 400
	// A derivation is in demand if it is heavy, or has had to be made again, as
	// when a job takes the shards of a data set in turn. It then stays until it
	// has gone unused for demandLife, within a far larger bound.
	heavyBytes  = derivedBytes / 4
	demandBytes = 2 << 30
	demandLife  = time.Minute
	// madeKeys is how many derivations are remembered to have been made.
	madeKeys = 10_000
)

// derivations remembers what has been worked out from versions of files.
type derivations struct {
	flights flights[any]

	mu       sync.Mutex
	recent   *recent[derivation]
	made     *recent[struct{}]
	demanded map[string]demand
	// demandedBytes is the weight of those in demand.
	demandedBytes int64
}

type derivation struct {
	value any
	err   error
}

type demand struct {
	derivation
	expiry *time.Timer
}

func newDerivations() *derivations {
	return &derivations{recent: newRecent[derivation](derivedBytes), made: newRecent[struct{}](madeKeys), demanded: make(map[string]demand)}
}

func (d *derivations) get(key string) (derivation, bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if kept, ok := d.demanded[key]; ok {
		if kept.expiry.Stop() {
			kept.expiry.Reset(demandLife)
		}
		return kept.derivation, true
	}
	return d.recent.get(key)
}

func (d *derivations) put(key string, made derivation, bytes int64) {
	bytes += entryBytes
	d.mu.Lock()
	defer d.mu.Unlock()
	_, again := d.made.get(key)
	d.made.put(key, struct{}{}, 1)
	if !again && bytes < heavyBytes || d.demandedBytes+bytes > demandBytes {
		d.recent.put(key, made, bytes)
		return
	}
	d.demandedBytes += bytes
	d.demanded[key] = demand{made, time.AfterFunc(demandLife, func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		delete(d.demanded, key)
		d.demandedBytes -= bytes
	})}
}

// derive returns what build makes, calling it once for all who ask by the same
// key, which must name every version that it reads. build also estimates its
// result's bytes. A verdict on a file is remembered; a failure to read it is not.
func derive[V any](ctx context.Context, c *Catalog, key string, build func(context.Context) (V, int64, error)) (V, error) {
	made, ok := c.derived.get(key)
	if !ok {
		made.value, made.err = c.derived.flights.join(key, func() (any, error) {
			if made, ok := c.derived.get(key); ok {
				return made.value, made.err
			}
			value, bytes, err := build(c.ctx)
			if err == nil || isVerdict(err) {
				c.derived.put(key, derivation{value, err}, bytes)
			}
			return value, err
		}).wait(ctx)
	}
	value, _ := made.value.(V)
	return value, made.err
}

func isVerdict(err error) bool {
	return errors.Is(err, format.ErrCorrupt) || errors.Is(err, format.ErrUnsupported) || errors.Is(err, format.ErrLimit)
}

// keyOf names one version of a file within a catalog.
func keyOf(file remote.Info) string { return file.Path + "\x00" + file.Version + "\x00" }
