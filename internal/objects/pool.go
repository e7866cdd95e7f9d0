package objects

import (
	"slices"
	"sync"
	"time"

	"ndfs/internal/extent"
)

const (
	// maxIdle bounds the descriptors and mappings that nobody is using.
	maxIdle = 128
	// A local file is closed soon, since a deleted file keeps its disk space while it
	// is open. A remote one may still be fetching what its readers will want next.
	localIdleTime  = 3 * time.Second
	remoteIdleTime = time.Minute
)

// source is bytes that take a descriptor or a mapping to reach.
type source interface {
	extent.Source
	extent.Pinner
	Close() error
}

// pool shares open sources, and keeps a few after their last user has gone. It
// never opens or closes a source under its lock.
type pool struct {
	idleTime time.Duration

	mu     sync.Mutex
	open   map[string]*pooled
	idle   []*pooled // oldest first
	closed bool
}

type pooled struct {
	key    string
	users  int
	expiry *time.Timer

	opening sync.Once
	source  source
	err     error
}

func newPool(idleTime time.Duration) *pool {
	return &pool{idleTime: idleTime, open: make(map[string]*pooled)}
}

// acquire returns the source for key, which the caller releases.
func (p *pool) acquire(key string, open func() (source, error)) (*pooled, error) {
	p.mu.Lock()
	entry, ok := p.open[key]
	if !ok {
		entry = &pooled{key: key}
		p.open[key] = entry
	}
	p.takeFromIdle(entry)
	entry.users++
	p.mu.Unlock()

	entry.opening.Do(func() { entry.source, entry.err = open() })
	if entry.err != nil {
		p.release(entry)
		return nil, entry.err
	}
	return entry, nil
}

func (p *pool) release(entry *pooled) {
	p.mu.Lock()
	var surplus *pooled
	if entry.users--; entry.users == 0 {
		p.idle = append(p.idle, entry)
		entry.expiry = time.AfterFunc(p.idleTime, func() { p.discard(entry) })
		if p.closed || entry.err != nil {
			surplus = entry
		} else if len(p.idle) > maxIdle {
			surplus = p.idle[0]
		}
	}
	gone := surplus != nil && p.remove(surplus)
	p.mu.Unlock()
	if gone {
		surplus.close()
	}
}

// takeFromIdle reports whether entry was idle. The caller holds p.mu.
func (p *pool) takeFromIdle(entry *pooled) bool {
	if entry.expiry == nil {
		return false
	}
	entry.expiry.Stop()
	entry.expiry = nil
	i := slices.Index(p.idle, entry)
	p.idle = slices.Delete(p.idle, i, i+1)
	return true
}

// remove forgets entry if it is idle. The caller closes it once unlocked, since
// closing one source may release another.
func (p *pool) remove(entry *pooled) bool {
	wasIdle := p.takeFromIdle(entry)
	if wasIdle {
		delete(p.open, entry.key)
	}
	return wasIdle
}

func (p *pool) discard(entry *pooled) {
	p.mu.Lock()
	gone := p.remove(entry)
	p.mu.Unlock()
	if gone {
		entry.close()
	}
}

func (e *pooled) close() {
	if e.err == nil {
		_ = e.source.Close() // nothing was written that anyone relies on
	}
}

func (p *pool) close() {
	p.mu.Lock()
	p.closed = true
	idle := slices.Clone(p.idle)
	p.mu.Unlock()
	for _, entry := range idle {
		p.discard(entry)
	}
}
