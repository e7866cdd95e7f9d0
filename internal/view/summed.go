package view

import (
	"cmp"
	"context"
	"slices"

	"ndfs/format"
	"ndfs/internal/cast"
)

// summed makes the dense form of any of PyTorch's layouts. As in to_dense, the stored
// values are added to zeros in their stored order, so an index may repeat.
//
// Both the stored values and the dense form are divided into cells of equal length: one
// element with its dense dimensions, or one row of a block. A layout only has to say
// where each stored cell belongs.
//
// The first read goes through all the indices, and notes the range that each batch of
// cells falls in. A read then looks only at the batches that reach into it.
type summed struct {
	sparseTensor
	layout  cellLayout
	length  int64 // of a cell, in elements
	add     cast.Func
	batches *lazy[[]cellBatch]
}

// cellLayout interprets the indices of a sparse tensor.
type cellLayout interface {
	// check reads and checks what places takes for granted.
	check(ctx context.Context) error
	// places returns the dense cell of each of n stored cells, at most indexBatch.
	places(ctx context.Context, first, n int64) ([]int64, error)
	// rank orders dense cells as a tidy file would store them.
	rank(place, stored int64) (rank int64, counts bool)
}

// cellBatch is indexBatch consecutive stored cells.
type cellBatch struct {
	low, high int64 // their lowest and highest place
	// sorted has the cells in the order of their places, or is nil if it was not kept.
	sorted []cell
}

type cell struct{ place, stored int64 }

func (c cell) compare(other cell) int {
	return cmp.Or(cmp.Compare(c.place, other.place), cmp.Compare(c.stored, other.stored))
}

// maxKeptCells bounds the memory of an open tensor, to 64 MiB. Cells are kept if they
// are out of order, since every read would otherwise decode their indices again.
const maxKeptCells = 4 << 20

func newSummed(t *format.Tensor, parts sparseTensor, indptr part) *summed {
	s := &summed{sparseTensor: parts, add: cast.Adder(t.DType)}
	if t.Sparse.Layout == "coo" {
		s.layout, s.length = newCoo(t, parts)
	} else {
		s.layout, s.length = newCompressed(t, parts, indptr)
	}
	s.batches = newLazy(func(ctx context.Context) ([]cellBatch, error) { return s.survey(ctx, maxKeptCells) })
	return s
}

func (s *summed) prefetch(_, _ int64) {
	if !s.batches.loaded() {
		s.indices.prefetch(0, min(s.indices.count(), maxKeptCells))
	}
}

func (s *summed) check(ctx context.Context) error {
	_, err := s.survey(ctx, 0)
	return err
}

func (s *summed) placesFrom(ctx context.Context, first int64) ([]int64, error) {
	return s.layout.places(ctx, first, min(s.values.count()/s.length-first, indexBatch))
}

// eachBatch checks all the indices, and calls use with the places of each batch.
func (s *summed) eachBatch(ctx context.Context, use func(first int64, places []int64)) error {
	if err := s.layout.check(ctx); err != nil {
		return err
	}
	for first := int64(0); first < s.values.count()/s.length; first += indexBatch {
		places, err := s.placesFrom(ctx, first)
		if err != nil {
			return err
		}
		use(first, places)
	}
	return nil
}

// survey describes every batch, and keeps at most room cells.
func (s *summed) survey(ctx context.Context, room int) (batches []cellBatch, err error) {
	reached := int64(-1)
	err = s.eachBatch(ctx, func(first int64, places []int64) {
		b := cellBatch{low: slices.Min(places), high: slices.Max(places)}
		if b.low < reached && len(places) <= room {
			b.sorted, room = make([]cell, len(places)), room-len(places)
			for i, place := range places {
				b.sorted[i] = cell{place, first + int64(i)}
			}
			slices.SortFunc(b.sorted, cell.compare)
		}
		batches, reached = append(batches, b), max(reached, b.high)
	})
	return batches, err
}

func (s *summed) mayRepeat(ctx context.Context) (unordered bool, err error) {
	previous := int64(-1)
	err = s.eachBatch(ctx, func(first int64, places []int64) {
		for i, place := range places {
			if rank, counts := s.layout.rank(place, first+int64(i)); counts {
				unordered, previous = unordered || rank <= previous, rank
			}
		}
	})
	return unordered, err
}

func (s *summed) fill(ctx context.Context, dst []byte, first int64) error {
	batches, err := s.batches.get(ctx)
	if err != nil {
		return err
	}
	clear(dst)
	low, high := first/s.length, (first+int64(len(dst))/s.values.size-1)/s.length
	for i, b := range batches {
		if b.high < low || b.low > high {
			continue
		}
		cells, err := s.cellsWithin(ctx, b, int64(i)*indexBatch, low, high)
		if err != nil {
			return err
		}
		if err := s.addCells(ctx, dst, first, cells); err != nil {
			return err
		}
	}
	return nil
}

// cellsWithin returns those of a batch's cells whose places are in [low, high]. Cells
// of the same place come in their stored order.
func (s *summed) cellsWithin(ctx context.Context, b cellBatch, first, low, high int64) (cells []cell, err error) {
	if b.sorted != nil {
		from, _ := slices.BinarySearchFunc(b.sorted, cell{place: low}, cell.compare)
		to, _ := slices.BinarySearchFunc(b.sorted, cell{place: high + 1}, cell.compare)
		return b.sorted[from:to], nil
	}
	places, err := s.placesFrom(ctx, first)
	for i, place := range places {
		if low <= place && place <= high {
			cells = append(cells, cell{place, first + int64(i)})
		}
	}
	return cells, err
}

// addCells adds cells to dst, which holds the dense elements from first. Values that
// are stored near each other are read together.
func (s *summed) addCells(ctx context.Context, dst []byte, first int64, cells []cell) error {
	size := s.values.size
	end := first + int64(len(dst))/size
	// overlap returns where the part of a cell that dst covers is stored and belongs.
	overlap := func(c cell) (from, to, n int64) {
		start := c.place * s.length
		to = max(start, first)
		return c.stored*s.length + to - start, to - first, min(start+s.length, end) - to
	}
	for len(cells) > 0 {
		low, _, n := overlap(cells[0])
		high, together := low+n, 1
		for ; together < len(cells); together++ {
			from, _, n := overlap(cells[together])
			if (max(high, from+n)-min(low, from))*size > stepBytes {
				break
			}
			low, high = min(low, from), max(high, from+n)
		}
		s.values.ahead.Observe(low*size, (high-low)*size)
		err := s.values.visitJoined(ctx, low, high-low, func(src []byte) {
			for _, c := range cells[:together] {
				from, to, n := overlap(c)
				s.add(dst[to*size:][:n*size], src[(from-low)*size:][:n*size])
			}
		})
		if err != nil {
			return err
		}
		cells = cells[together:]
	}
	return nil
}
