package format

import (
	"fmt"
	"math"
	"math/bits"
	"slices"
)

// Tensor describes one stored array.
type Tensor struct {
	Name  string
	Shape []int64
	// Data runs from the first element to the end of the element with the highest
	// offset. It is unused when Sparse is set.
	Data Span
	// Strides counts elements and is never negative. Nil means C order.
	Strides []int64
	Sparse  *Sparse
	// SameAs names an earlier tensor that is the same view of the same bytes, as
	// with tied weights. It is empty if there is none.
	SameAs    string
	DType     DType
	BigEndian bool
}

// Sparse holds the stored parts of a sparse tensor. Parsers check the parts'
// shapes and types, but not the index values, which are data.
type Sparse struct {
	Values, Indices Tensor
	// Indptr is set for compressed sparse rows (csr), and nil for row_sparse.
	Indptr *Tensor
}

// Bytes returns the size of the tensor in dense form, with no gaps between its
// elements. It cannot fail, because the parser has checked it with ByteSize.
func (t *Tensor) Bytes() int64 {
	n, _ := ByteSize(t.DType, t.Shape)
	return n
}

// ByteSize returns the size of a dense array with no gaps between its elements. It
// fails if the shape is invalid for the type, or too large.
func ByteSize(dtype DType, shape []int64) (int64, error) {
	if len(shape) > MaxRank {
		return 0, fmt.Errorf("rank %d, and at most %d is allowed: %w", len(shape), MaxRank, ErrLimit)
	}
	elements, size := dtype.Block()
	if elements > 1 && (len(shape) == 0 || shape[len(shape)-1]%elements != 0) {
		return 0, fmt.Errorf("shape %v does not end in whole %s blocks of %d: %w", shape, dtype, elements, ErrCorrupt)
	}
	// An axis of length zero counts as one here. The strides of an empty array are
	// products of its other axes, and they must not overflow either.
	total := uint64(size)
	for axis, length := range shape {
		if length < 0 {
			return 0, fmt.Errorf("shape %v has a negative size: %w", shape, ErrCorrupt)
		}
		if axis == len(shape)-1 {
			length /= elements
		}
		high, low := bits.Mul64(total, uint64(max(length, 1)))
		if high != 0 || low > maxBytes {
			return 0, fmt.Errorf("shape %v of %s is too large to exist: %w", shape, dtype, ErrCorrupt)
		}
		total = low
	}
	if slices.Contains(shape, 0) {
		return 0, nil
	}
	return int64(total), nil
}

// maxBytes leaves room to add a header or an offset without overflow.
const maxBytes = math.MaxInt64 / 4
