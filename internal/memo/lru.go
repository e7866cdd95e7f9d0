package memo

import (
	"math"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// minKept values stay whatever they weigh. Otherwise a value heavier than the
// budget would be computed again at every use.
const minKept = 4

// LRU keeps the values that were used last, up to a total weight. It is safe
// for concurrent use.
type LRU[V any] struct {
	mu             sync.Mutex
	values         *simplelru.LRU[string, *weighted[V]]
	weight, budget int64
}

type weighted[V any] struct {
	value  V
	weight int64
	usedAt time.Time
}

// NewLRU returns an empty LRU.
func NewLRU[V any](budget int64) *LRU[V] {
	l := &LRU[V]{budget: budget}
	l.values, _ = simplelru.NewLRU(math.MaxInt, func(_ string, gone *weighted[V]) { l.weight -= gone.weight }) // fails only for size 0
	return l
}

// Get returns the value for key, and marks it as just used.
func (l *LRU[V]) Get(key string) (value V, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	kept, ok := l.values.Get(key)
	if ok {
		value, kept.usedAt = kept.value, time.Now()
	}
	return value, ok
}

// Put sets the value for key, and drops the oldest values that no longer fit.
func (l *LRU[V]) Put(key string, value V, weight int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.values.Remove(key)
	l.values.Add(key, &weighted[V]{value, weight, time.Now()})
	for l.weight += weight; l.weight > l.budget && l.values.Len() > minKept; {
		l.values.RemoveOldest()
	}
}

// dropIdle drops the values that have gone unused for a time.
func (l *LRU[V]) dropIdle(idle time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, oldest, ok := l.values.GetOldest(); ok && time.Since(oldest.usedAt) > idle; _, oldest, ok = l.values.GetOldest() {
		l.values.RemoveOldest()
	}
}
