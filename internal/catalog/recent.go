package catalog

import (
	"math"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// minKept values stay whatever they weigh, or using a huge one would mean
// making it afresh at every step.
const minKept = 4

// recent keeps the values used last, up to a total weight. The caller locks it.
type recent[V any] struct {
	values         *simplelru.LRU[string, weighed[V]]
	weight, budget int64
}

type weighed[V any] struct {
	value  V
	weight int64
}

func newRecent[V any](budget int64) *recent[V] {
	r := &recent[V]{budget: budget}
	r.values, _ = simplelru.NewLRU(math.MaxInt, func(_ string, gone weighed[V]) { r.weight -= gone.weight }) // fails only for size 0
	return r
}

func (r *recent[V]) get(key string) (V, bool) {
	kept, ok := r.values.Get(key)
	return kept.value, ok
}

func (r *recent[V]) put(key string, value V, weight int64) {
	r.values.Remove(key)
	r.values.Add(key, weighed[V]{value, weight})
	for r.weight += weight; r.weight > r.budget && r.values.Len() > minKept; {
		r.values.RemoveOldest()
	}
}
