package inspect

import (
	"context"
	"math"
	"runtime"
	"sync"

	"golang.org/x/sync/errgroup"

	"ndfs/format"
	"ndfs/internal/cast"
	"ndfs/internal/extent"
	"ndfs/internal/readahead"
	"ndfs/internal/view"
)

const (
	// A chunk is what one goroutine reads at a time. It fits in a core's cache.
	chunkElements = 64 << 10
	// The workers finish one batch of chunks before they begin the next. That limits
	// the results held in memory, and keeps the reads nearly sequential.
	batchChunks = 128
	maxWorkers  = 16
)

var chunks = sync.Pool{New: func() any { return new([chunkElements]float64) }}

// floats is the elements of a view as float64.
type floats struct {
	data extent.Extent
	// progress is called with the fraction of the elements that was read since the
	// last call.
	progress func(fraction float64)
}

func openFloats(v view.View, locate view.Locator, progress func(fraction float64)) (floats, error) {
	if v.DType().Kind() == format.KindComplex {
		raw, err := v.Open(view.Raw, locate)
		return floats{magnitudes(raw, v.DType()), progress}, err
	}
	v, err := v.Apply(format.Float64.String())
	if err != nil {
		return floats{}, err
	}
	data, err := v.Open(view.Raw, locate)
	return floats{data, progress}, err
}

func (f floats) count() int64 { return f.data.Length / 8 }

// partOf returns the type of each half of a complex type.
func partOf(dtype format.DType) format.DType {
	switch dtype {
	case format.Complex32:
		return format.Float16
	case format.Complex64:
		return format.Float32
	default:
		return format.Float64
	}
}

// magnitudes returns the magnitudes of complex elements, as float64. The result
// must be read in whole elements.
func magnitudes(raw extent.Extent, dtype format.DType) extent.Extent {
	size, decode := dtype.Size(), cast.Decoder(partOf(dtype))
	fill := func(ctx context.Context, p []byte, off int64) error {
		items, out := make([]byte, int64(len(p))/8*size), make([]float64, len(p)/8)
		if err := raw.ReadFull(ctx, items, off/8*size); err != nil {
			return err
		}
		for i := range out {
			re, im := decode(items[:size/2]), decode(items[size/2:size])
			if out[i] = math.Hypot(re, im); math.IsNaN(re) || math.IsNaN(im) {
				out[i] = math.NaN() // even beside an infinity
			}
			items = items[size:]
		}
		copy(p, cast.Bytes(out))
		return nil
	}
	return extent.Computed(raw.Length/size*8, fill, func(off, n int64) { raw.WillNeed(off/8*size, n/8*size) })
}

// withChunk calls use with the chunk that starts at element first. use may change
// the values, but must not keep the slice.
func (f floats) withChunk(ctx context.Context, first int64, use func(values []float64)) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	chunk := chunks.Get().(*[chunkElements]float64)
	defer chunks.Put(chunk)
	values := chunk[:min(chunkElements, f.count()-first)]
	if err := f.data.ReadFull(ctx, cast.Bytes(values), 8*first); err != nil {
		return err
	}
	use(values)
	return nil
}

// forEachBatch calls do for each batch of elements in order, and reads ahead.
func (f floats) forEachBatch(do func(first, n int64) error) error {
	ahead := readahead.NewWindow(f.data)
	ahead.Start()
	for first := int64(0); first < f.count(); first += batchChunks * chunkElements {
		n := min(batchChunks*chunkElements, f.count()-first)
		ahead.Observe(8*first, 8*n)
		if err := do(first, n); err != nil {
			return err
		}
		f.progress(float64(n) / float64(f.count()))
	}
	return nil
}

// inOrder passes use every chunk in turn.
func (f floats) inOrder(ctx context.Context, use func(values []float64)) error {
	return f.forEachBatch(func(first, n int64) error {
		for end := first + n; first < end; first += chunkElements {
			if err := f.withChunk(ctx, first, use); err != nil {
				return err
			}
		}
		return nil
	})
}

// reduce summarizes the chunks in parallel. It merges the summaries in order, so
// that the result does not depend on the number of workers.
func reduce[T any](ctx context.Context, f floats, summarize func(values []float64) T, merge func(T)) error {
	return f.forEachBatch(func(first, n int64) error {
		summaries := make([]T, (n+chunkElements-1)/chunkElements)
		work := make(chan int64, len(summaries))
		for i := range summaries {
			work <- int64(i)
		}
		close(work)
		group, ctx := errgroup.WithContext(ctx)
		for range min(runtime.GOMAXPROCS(0), maxWorkers, len(summaries)) {
			group.Go(func() error {
				for i := range work {
					err := f.withChunk(ctx, first+i*chunkElements, func(values []float64) { summaries[i] = summarize(values) })
					if err != nil {
						return err
					}
				}
				return nil
			})
		}
		if err := group.Wait(); err != nil {
			return err
		}
		for _, summary := range summaries {
			merge(summary)
		}
		return nil
	})
}
