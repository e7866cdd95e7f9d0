// Package compare finds where the elements of two tensors differ, in bounded memory.
//
// Elements are compared by value, so their types may differ. Integers are exact, also
// beyond 2^53. A NaN equals any NaN, and -0 equals 0.
package compare

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"runtime"
	"sync"

	"golang.org/x/sync/errgroup"

	"ndfs/format"
	"ndfs/internal/extent"
	"ndfs/internal/readahead"
)

const (
	// stepBytes of each side are compared at a time, which is what a computed source has
	// buffers for. Stored bytes take longer steps, since each ends with a system call.
	stepBytes       = 1 << 20
	storedStepBytes = 4 << 20
	// A few workers use up the memory's bandwidth.
	maxWorkers = 4
)

// Elements are those of one tensor, of a type that is neither packed nor a string.
type Elements struct {
	DType format.DType
	Data  extent.Extent
}

func (e Elements) stepElements() int64 {
	if _, isStored := e.Data.Source.(extent.Pinner); isStored {
		return storedStepBytes / e.DType.Size()
	}
	return stepBytes / e.DType.Size()
}

// Pair is two tensors that have the same number of elements.
type Pair struct {
	Name string
	A, B Elements
}

// Tolerance accepts a and b if |a - b| <= Absolute + Relative * |b|, and both are finite.
type Tolerance struct{ Absolute, Relative float64 }

// Result describes the differences within a pair.
type Result struct {
	// Beyond counts the elements that differ by more than the tolerance.
	Beyond int64
	// Largest is the largest |a - b|. It is NaN if only one of some a and b is.
	Largest float64
	// At is the first position of that difference, and A and B are the elements there.
	// They are unset if Largest is 0.
	At   int64
	A, B string
}

// Order compares two differences, of which NaN is the largest.
func Order(a, b float64) int { return cmp.Compare(-b, -a) }

func (r *Result) add(part Result) {
	part.Beyond += r.Beyond
	if order := Order(part.Largest, r.Largest); order > 0 || order == 0 && part.At < r.At {
		*r = part
	}
	r.Beyond = part.Beyond
}

// step is a run of the elements of one pair.
type step struct {
	pair         int
	first, count int64
}

// All compares each pair. It calls progress, one call at a time, with each further length
// of A's that is done.
func All(ctx context.Context, pairs []Pair, tolerance Tolerance, progress func(bytes int64)) ([]Result, error) {
	results, steps := make([]Result, len(pairs)), make(chan step, maxWorkers)
	var mu sync.Mutex
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return plan(ctx, pairs, steps) })
	for range min(runtime.GOMAXPROCS(0), maxWorkers) {
		group.Go(func() error {
			w := &worker{tolerance: tolerance}
			for s := range steps {
				pair := &pairs[s.pair]
				part, err := w.compare(ctx, pair, s)
				if err != nil {
					return fmt.Errorf("tensor %q: %w", pair.Name, err)
				}
				mu.Lock()
				results[s.pair].add(part)
				progress(s.count * pair.A.DType.Size())
				mu.Unlock()
			}
			return nil
		})
	}
	return results, group.Wait()
}

// plan sends the steps in order, and closes the channel. Each side is announced as one
// run of bytes, so that its fetches reach from each tensor into the next.
func plan(ctx context.Context, pairs []Pair, steps chan<- step) error {
	defer close(steps)
	var a, b []extent.Extent
	room := int64(math.MaxInt64 / 2)
	for _, pair := range pairs {
		if room -= max(pair.A.Data.Length, pair.B.Data.Length); room < 0 {
			return fmt.Errorf("the tensors together are too large to compare: %w", format.ErrLimit)
		}
		a, b = append(a, pair.A.Data), append(b, pair.B.Data)
	}
	aheadA, aheadB := readahead.NewWindow(extent.Join(a...)), readahead.NewWindow(extent.Join(b...))
	aheadA.Start()
	aheadB.Start()
	var offA, offB int64
	for i, pair := range pairs {
		sizeA, sizeB := pair.A.DType.Size(), pair.B.DType.Size()
		total, most := pair.A.Data.Length/sizeA, min(pair.A.stepElements(), pair.B.stepElements())
		for first := int64(0); first < total; first += most {
			count := min(most, total-first)
			aheadA.Observe(offA, count*sizeA)
			aheadB.Observe(offB, count*sizeB)
			offA, offB = offA+count*sizeA, offB+count*sizeB
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			select {
			case steps <- step{i, first, count}:
			case <-ctx.Done():
				return context.Cause(ctx)
			}
		}
	}
	return nil
}

// worker has the memory for one step.
type worker struct {
	tolerance Tolerance
	a, b      side
}

func (w *worker) compare(ctx context.Context, pair *Pair, s step) (r Result, err error) {
	err = w.a.borrow(ctx, pair.A, s, func(a []byte) error {
		return w.b.borrow(ctx, pair.B, s, func(b []byte) error {
			if pair.A.DType != pair.B.DType || !equal(a, b) {
				r = w.differences(pair.A.DType, pair.B.DType, a, b)
				r.At += s.first
			}
			return nil
		})
	})
	return r, err
}
