package objects

import (
	"errors"
	"math"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"ndfs/internal/errkind"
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
	// crowdedAt is half the process's limit on descriptors. Idle sources never take the
	// pool beyond it, since sockets and listings need descriptors too.
	crowdedAt uint64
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
		p.crowdedAt = descriptorLimit() / 2 // prlimit may change it
	}
	p.takeFromIdle(entry)
	entry.users++
	p.unlockAndTrim()

	entry.opening.Do(func() { entry.source, entry.err = withDescriptor(p, open) })
	if entry.err != nil {
		p.release(entry)
		return nil, entry.err
	}
	return entry, nil
}

func descriptorLimit() uint64 {
	limit := syscall.Rlimit{Cur: math.MaxUint64}
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) // fails only for wrong arguments
	return limit.Cur
}

// withDescriptor runs work again, without the idle sources, if descriptors had run out.
func withDescriptor[V any](p *pool, work func() (V, error)) (V, error) {
	value, err := work()
	if errors.Is(err, syscall.EMFILE) {
		p.discardIdle("")
		value, err = work()
	}
	return value, errkind.NameLimit(err)
}

func (p *pool) release(entry *pooled) {
	p.mu.Lock()
	if entry.users--; entry.users == 0 && entry.err != nil {
		delete(p.open, entry.key)
	} else if entry.users == 0 {
		p.idle = append(p.idle, entry)
		entry.expiry = time.AfterFunc(p.idleTime, func() { p.discard(entry) })
	}
	p.unlockAndTrim()
}

// unlockAndTrim releases p.mu, and closes the idle sources that are too many.
func (p *pool) unlockAndTrim() {
	var surplus []*pooled
	for len(p.idle) > 0 && (p.closed || len(p.idle) > maxIdle || uint64(len(p.open)) > p.crowdedAt) {
		surplus = append(surplus, p.idle[0])
		p.remove(p.idle[0])
	}
	p.mu.Unlock()
	for _, entry := range surplus {
		entry.close()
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

// discardIdle closes the idle sources whose keys have a prefix.
func (p *pool) discardIdle(prefix string) {
	p.mu.Lock()
	idle := slices.Clone(p.idle)
	p.mu.Unlock()
	for _, entry := range idle {
		if strings.HasPrefix(entry.key, prefix) {
			p.discard(entry)
		}
	}
}

func (e *pooled) close() {
	_ = e.source.Close() // nothing was written that anyone relies on
}

func (p *pool) close() {
	p.mu.Lock()
	p.closed = true
	p.unlockAndTrim()
}
