package catalog

import (
	"context"
	"errors"
	"sync"
	"time"

	"ndfs/format"
	"ndfs/remote"
)

const (
	// derivedBytes bounds the memory of indexes and probes, roughly.
	derivedBytes = 48 << 20
	// entryBytes is what remembering anything at all costs.
	entryBytes = 400
	// A derivation above this weight stays for heavyLife after its last use, even
	// if many light ones come between: it is dear to make again.
	heavyBytes = derivedBytes / 4
	heavyLife  = time.Minute
)

// derivations remembers what has been worked out from versions of files.
type derivations struct {
	flights flights[any]

	mu    sync.Mutex
	light *recent[derivation]
	heavy map[string]*heavyDerivation
}

type derivation struct {
	value any
	err   error
}

type heavyDerivation struct {
	derivation
	expiry *time.Timer
}

func newDerivations() *derivations {
	return &derivations{light: newRecent[derivation](derivedBytes), heavy: make(map[string]*heavyDerivation)}
}

func (d *derivations) get(key string) (derivation, bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if kept, ok := d.heavy[key]; ok {
		kept.expiry.Reset(heavyLife)
		return kept.derivation, true
	}
	return d.light.get(key)
}

func (d *derivations) put(key string, made derivation, bytes int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if bytes < heavyBytes || len(d.heavy) >= minKept {
		d.light.put(key, made, bytes+entryBytes)
		return
	}
	d.heavy[key] = &heavyDerivation{made, time.AfterFunc(heavyLife, func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		delete(d.heavy, key)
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
