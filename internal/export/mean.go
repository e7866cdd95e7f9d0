package export

import (
	"context"
	"sync"

	"ndfs/format"
	"ndfs/internal/cast"
	"ndfs/internal/extent"
	"ndfs/internal/view"
)

// meanBlock is how many numbers are summed at a time. Their sums stay in the processor's cache.
const meanBlock = 32 << 10

type meanScratch struct {
	stored     [8 * meanBlock]byte
	wide, sums [meanBlock]float64
}

var meanScratches = sync.Pool{New: func() any { return new(meanScratch) }}

// term is one of the tensors of a mean, as real numbers.
type term struct {
	data  extent.Extent
	size  int64
	widen cast.Func
}

// Mean returns the average of tensors of one shape, under the first one's name. They are all
// floating, or all complex. Each sum is made in float64, in order, and rounded to dtype once.
func Mean(tensors []Tensor, dtype format.DType) (Tensor, error) {
	first := tensors[0]
	part, _ := cast.Parts(dtype)
	narrow, err := cast.Between(format.Float64, part)
	if err != nil {
		return Tensor{}, first.refuse("its mean needs another type: %w", err)
	}
	terms := make([]term, len(tensors))
	for i, t := range tensors {
		stored, _ := cast.Parts(t.View.DType())
		terms[i].size = stored.Size()
		if terms[i].widen, err = cast.Between(stored, format.Float64); err != nil {
			return Tensor{}, t.refuse("%w", err)
		}
		if terms[i].data, err = t.open(view.Raw); err != nil {
			return Tensor{}, err
		}
	}
	mean := &format.Tensor{Name: first.Name, DType: dtype, Shape: first.View.Shape()}
	if mean.Data.Length, err = format.ByteSize(dtype, mean.Shape); err != nil {
		return Tensor{}, first.refuse("shape %v of %s is too large to exist", mean.Shape, dtype)
	}
	size := part.Size()
	fill := func(ctx context.Context, p []byte, off int64) error {
		scratch := meanScratches.Get().(*meanScratch)
		defer meanScratches.Put(scratch)
		for len(p) > 0 {
			within := off % size
			count := min((within+int64(len(p))+size-1)/size, meanBlock)
			if err := scratch.average(ctx, terms, off/size, count); err != nil {
				return err
			}
			narrow(scratch.stored[:count*size], cast.Bytes(scratch.sums[:count]))
			n := copy(p, scratch.stored[within:count*size])
			p, off = p[n:], off+int64(n)
		}
		return nil
	}
	willNeed := func(off, n int64) {
		for _, t := range terms {
			t.data.WillNeed(off/size*t.size, (n+size-1)/size*t.size)
		}
	}
	return tensorOf(mean, extent.Computed(mean.Data.Length, fill, willNeed)), nil
}

// average leaves count means in s.sums.
func (s *meanScratch) average(ctx context.Context, terms []term, first, count int64) error {
	sums, wide := s.sums[:count], s.wide[:count]
	for i, t := range terms {
		stored := s.stored[:count*t.size]
		if err := t.data.ReadFull(ctx, stored, first*t.size); err != nil {
			return err
		}
		if i == 0 {
			t.widen(cast.Bytes(sums), stored)
			continue
		}
		t.widen(cast.Bytes(wide), stored)
		for at, x := range wide {
			sums[at] += x
		}
	}
	for at := range sums {
		sums[at] /= float64(len(terms))
	}
	return nil
}
