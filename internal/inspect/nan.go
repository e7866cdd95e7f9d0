package inspect

import (
	"context"
	"math"
	"slices"
	"sort"

	"ndfs/format"
	"ndfs/internal/cast"
	"ndfs/internal/view"
)

// mayHoldNaN reports whether a type has a NaN at all.
func mayHoldNaN(dtype format.DType) bool {
	return dtype.Kind() == format.KindFloat || dtype.Kind() == format.KindComplex
}

// firstNaN returns the index of the first NaN in C order, or nil if there is none. A
// sparse tensor may be too large to read as dense, so there it is the first that is stored.
func firstNaN(ctx context.Context, t Tensor) ([]int64, error) {
	searched, isSparse, err := storedValues(ctx, t)
	if err != nil {
		return nil, err
	}
	values, err := openFloats(searched, t.Locate, func(float64) {})
	if err != nil {
		return nil, err
	}
	found, seen := int64(-1), int64(0)
	search, stop := context.WithCancel(ctx)
	defer stop()
	err = values.inOrder(search, func(chunk []float64) {
		if i := slices.IndexFunc(chunk, math.IsNaN); i >= 0 {
			found = seen + int64(i)
			stop()
		}
		seen += int64(len(chunk))
	})
	if found < 0 {
		return nil, err
	}
	index := unravel(found, searched.Shape())
	if !isSparse {
		return index, nil
	}
	parts := sparseParts{ctx: ctx, Tensor: t}
	index = parts.denseIndex(index, searched.Shape())
	return index, parts.err
}

// sparseParts reads single entries of a sparse tensor's indices. After a failure it
// gives zeros, and keeps the error.
type sparseParts struct {
	Tensor
	ctx context.Context
	err error
}

// denseIndex turns an index into @values, of the given shape, into one into the tensor.
func (p *sparseParts) denseIndex(stored, shape []int64) []int64 {
	switch p.Sparse {
	case "row_sparse":
		return append([]int64{p.entry("indices", stored[0])}, stored[1:]...)
	case "coo":
		if len(p.part("indices").Shape()) == 1 { // each is a position in C order
			return unravel(p.entry("indices", stored[0]), p.View.Shape())
		}
		index := make([]int64, len(p.View.Shape())-len(stored[1:]))
		for axis := range index {
			index[axis] = p.entry("indices", int64(axis), stored[0])
		}
		return append(index, stored[1:]...)
	}
	// The axes of @values are those of a batch, the entry, those of a block, and the rest.
	pointers := p.part("indptr").Shape()
	if p.err != nil {
		return nil
	}
	batchAxes := len(pointers) - 1
	batch, entry, rest := slices.Clip(stored[:batchAxes]), stored[batchAxes], stored[batchAxes+1:]
	row := int64(sort.Search(int(pointers[batchAxes]-1), func(i int) bool { return p.entry("indptr", append(batch, int64(i+1))...) > entry }))
	column := p.entry("indices", append(batch, entry)...)
	if p.Sparse == "csc" || p.Sparse == "bsc" {
		row, column = column, row
	}
	if p.Sparse == "bsr" || p.Sparse == "bsc" {
		block := shape[batchAxes+1:]
		row, column, rest = row*block[0]+rest[0], column*block[1]+rest[1], rest[2:]
	}
	return slices.Concat(batch, []int64{row, column}, rest)
}

func (p *sparseParts) part(name string) (part view.View) {
	if p.err == nil {
		part, p.err = p.View.Apply(name)
	}
	return part
}

func (p *sparseParts) entry(name string, index ...int64) int64 {
	part := p.part(name)
	if p.err != nil {
		return 0
	}
	var position int64
	for axis, length := range part.Shape() {
		position = position*length + index[axis]
	}
	item := make([]byte, part.DType().Size())
	raw, err := part.Open(view.Raw, p.Locate)
	if p.err = err; err == nil {
		p.err = raw.ReadFull(p.ctx, item, position*int64(len(item)))
	}
	return int64(cast.Uint(item))
}
