package view

import (
	"context"
	"slices"
	"sync/atomic"
)

// rowSparse stores some rows whole, with their numbers in indices.
type rowSparse struct {
	sparseMatrix
	// landmarks holds the first number of each batch of indices, once all have
	// been found to rise. Without that check a search could miss a stored row.
	landmarks atomic.Pointer[[]int64]
	checking  chan struct{} // a lock that a cancelled reader stops waiting for
}

func newRowSparse(m sparseMatrix) *rowSparse {
	return &rowSparse{sparseMatrix: m, checking: make(chan struct{}, 1)}
}

func (r *rowSparse) announce(_, _ int64) {
	if r.landmarks.Load() == nil {
		r.indices.announce(0, r.indices.count())
	}
}

func (r *rowSparse) fill(ctx context.Context, dst []byte, first int64) error {
	landmarks, err := r.checkedLandmarks(ctx)
	if err != nil {
		return err
	}
	clear(dst)
	firstRow, lastRow := first/r.width, (first+int64(len(dst))/r.values.size-1)/r.width
	after, _ := slices.BinarySearch(landmarks, firstRow+1)
	var batch []int64
	for i := max(after-1, 0); i < len(landmarks) && landmarks[i] <= lastRow; i++ {
		position := int64(i) * indexBatch
		if batch, err = r.indices.integers(ctx, batch, position, r.indices.count()); err != nil {
			return err
		}
		from, _ := slices.BinarySearch(batch, firstRow)
		to, _ := slices.BinarySearch(batch, lastRow+1)
		if err := r.place(ctx, dst, first, batch[from:to], position+int64(from)); err != nil {
			return err
		}
	}
	return nil
}

// place copies what dst covers of some stored rows, which start at the given
// position among the stored ones. Their values are one range, and so one read.
func (r *rowSparse) place(ctx context.Context, dst []byte, first int64, rows []int64, position int64) error {
	if len(rows) == 0 {
		return nil
	}
	size := r.values.size
	end := first + int64(len(dst))/size
	covered := func(row int64) []byte {
		return dst[(max(row*r.width, first)-first)*size : (min((row+1)*r.width, end)-first)*size]
	}
	var total int
	for _, row := range rows {
		total += len(covered(row))
	}
	// The rows are read side by side into the place of the first, then moved
	// apart from the last.
	packed := covered(rows[0])[:total]
	if err := r.values.read(ctx, packed, position*r.width+max(first-rows[0]*r.width, 0)); err != nil {
		return err
	}
	for i, row := range slices.Backward(rows) {
		if row-rows[0] == int64(i) {
			break // it and all before it are in place
		}
		place := covered(row)
		total -= len(place)
		clear(packed[total : total+copy(place, packed[total:])])
	}
	return nil
}

func (r *rowSparse) check(ctx context.Context) error {
	_, err := r.checkedLandmarks(ctx)
	return err
}

func (r *rowSparse) checkedLandmarks(ctx context.Context) ([]int64, error) {
	select {
	case r.checking <- struct{}{}:
		defer func() { <-r.checking }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	if known := r.landmarks.Load(); known != nil {
		return *known, nil
	}
	landmarks, err := r.checkIndices(ctx)
	if err == nil {
		r.landmarks.Store(&landmarks)
	}
	return landmarks, err
}

func (r *rowSparse) checkIndices(ctx context.Context) (landmarks []int64, err error) {
	var batch []int64
	previous := int64(-1)
	for position := int64(0); position < r.indices.count(); position += indexBatch {
		if batch, err = r.indices.integers(ctx, batch, position, r.indices.count()); err != nil {
			return nil, err
		}
		for i, row := range batch {
			if row < 0 || row >= r.rows {
				return nil, r.corrupt("indices[%d] is %d, outside the %d rows", position+int64(i), row, r.rows)
			}
			if row <= previous {
				return nil, r.corrupt("indices[%d] is %d after %d, and row numbers must rise", position+int64(i), row, previous)
			}
			previous = row
		}
		landmarks = append(landmarks, batch[0])
	}
	return landmarks, nil
}
