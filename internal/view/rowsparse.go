package view

import (
	"context"
	"slices"
)

// rowSparse is the row_sparse layout. It stores some rows whole, and their row
// numbers in indices.
type rowSparse struct {
	sparseMatrix
	// batchStarts holds the first row number of each batch of indices. It is set
	// once all the indices are known to ascend. Without that check, a binary search
	// could miss a stored row.
	batchStarts *lazy[[]int64]
}

func newRowSparse(m sparseMatrix) *rowSparse {
	r := &rowSparse{sparseMatrix: m}
	r.batchStarts = newLazy(r.checkIndices)
	return r
}

func (r *rowSparse) prefetch(_, _ int64) {
	if !r.batchStarts.loaded() {
		r.indices.prefetch(0, r.indices.count())
	}
}

func (r *rowSparse) fill(ctx context.Context, dst []byte, first int64) error {
	batchStarts, err := r.batchStarts.get(ctx)
	if err != nil {
		return err
	}
	clear(dst)
	firstRow, lastRow := first/r.width, (first+int64(len(dst))/r.values.size-1)/r.width
	after, _ := slices.BinarySearch(batchStarts, firstRow+1)
	var batch []int64
	for i := max(after-1, 0); i < len(batchStarts) && batchStarts[i] <= lastRow; i++ {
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

// place copies consecutive stored rows to their places in dst, as far as dst
// covers them. position is the index of the first among the stored rows. Their
// values are contiguous, so one read gets them all.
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
	// Read the rows with no gaps, starting at the place of the first. Then move each
	// to its own place, the last first, so that none is overwritten.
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
	_, err := r.checkIndices(ctx)
	return err
}

func (r *rowSparse) checkIndices(ctx context.Context) (batchStarts []int64, err error) {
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
		batchStarts = append(batchStarts, batch[0])
	}
	return batchStarts, nil
}
