package view

import (
	"context"

	"ndfs/format"
)

// coo is PyTorch's coordinate layout. Its indices have a row for each sparse axis, and
// a column for each stored cell. Indices of rank 1, which ONNX has, are positions in the
// whole tensor.
type coo struct {
	sparseTensor
	shape  []int64 // of the sparse axes
	stored int64
}

// newCoo also returns the length of a cell.
func newCoo(t *format.Tensor, parts sparseTensor) (coo, int64) {
	if shape := t.Sparse.Indices.Shape; len(shape) == 1 {
		return coo{parts, []int64{product(t.Shape)}, shape[0]}, 1
	}
	axes, stored := t.Sparse.Indices.Shape[0], t.Sparse.Indices.Shape[1]
	return coo{parts, t.Shape[:axes], stored}, product(t.Shape[axes:])
}

func (coo) check(context.Context) error { return nil }

func (coo) rank(place, _ int64) (int64, bool) { return place, true }

func (c coo) places(ctx context.Context, first, n int64) (_ []int64, err error) {
	places := make([]int64, n)
	var indices []int64
	for axis, length := range c.shape {
		start := int64(axis)*c.stored + first
		if indices, err = c.indices.integers(ctx, indices, start, start+n); err != nil {
			return nil, err
		}
		for i, index := range indices {
			if index < 0 || index >= length {
				return nil, c.corrupt("indices[%d, %d] is %d, outside an axis of length %d", axis, first+int64(i), index, length)
			}
			places[i] = places[i]*length + index
		}
	}
	return places, nil
}
