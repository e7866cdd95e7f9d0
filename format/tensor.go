package format

import (
	"fmt"
	"iter"
	"math"
	"math/bits"
	"slices"
)

// Tensor describes one stored array.
type Tensor struct {
	Name  string
	Shape []int64
	// Data runs from the first element to the end of the element with the highest
	// offset. It is unused when Sparse or Chunks is set.
	Data Span
	// Strides counts elements and is never negative. Nil means C order.
	Strides []int64
	Sparse  *Sparse
	// Chunks holds a tensor that is stored in parts. They cover the shape, and do not
	// overlap.
	Chunks []Chunk
	// Quantization is set if the stored integers stand for real numbers.
	Quantization *Quantization
	// Placement is set if this is one rank's share of a distributed tensor.
	Placement *Placement
	// SameAs names an earlier tensor that is the same view of the same bytes, as
	// with tied weights. It is empty if there is none.
	SameAs string
	DType  DType
	// BigEndian is also set for the blocks of a big-endian GGUF file, although writers
	// disagree about the order of the numbers within them.
	BigEndian bool
}

// Sparse holds the stored parts of a sparse tensor. Parsers check the parts'
// shapes and types, but not the index values, which are data.
type Sparse struct {
	Values, Indices Tensor
	// Indptr holds the compressed indices. It is nil for row_sparse and coo.
	Indptr *Tensor
	// Layout is "coo", "csr", "csc", "bsr" or "bsc" for parts that have the shapes
	// which PyTorch gives them. If it is empty, Indptr tells csr from row_sparse.
	Layout string
}

// Format returns the name of the layout, such as "csr" or "row_sparse".
func (s *Sparse) Format() string {
	switch {
	case s.Layout != "":
		return s.Layout
	case s.Indptr != nil:
		return "csr"
	}
	return "row_sparse"
}

// Chunk is a box of a tensor's elements. Data holds them in C order, without gaps.
type Chunk struct {
	Start, Shape []int64
	Data         Span
}

// Quantization turns a stored integer q into (q - zero point) * scale.
type Quantization struct {
	// Scheme is PyTorch's name, such as "per_tensor_affine".
	Scheme string
	// Scale and ZeroPoint apply to all elements, unless Scales is set.
	Scale     float64
	ZeroPoint int64
	// Scales and ZeroPoints have one element for each index of Axis.
	Scales, ZeroPoints *Tensor
	Axis               int
}

// Placement says how a tensor was divided among the ranks of a job.
type Placement struct {
	// Shape is that of the whole tensor.
	Shape []int64 `json:"shape"`
	// Mesh is the number of ranks along each axis of the device mesh.
	Mesh []int64 `json:"mesh"`
	// Placements has an entry for each of those axes, such as "Shard(0)" or "Replicate".
	Placements []string `json:"placements"`
}

// Spans yields every range of stored bytes that the tensor needs.
func (t *Tensor) Spans() iter.Seq[*Span] {
	return func(yield func(*Span) bool) { t.spans(yield) }
}

func (t *Tensor) spans(yield func(*Span) bool) bool {
	if t == nil {
		return true
	}
	if q := t.Quantization; q != nil && (!q.Scales.spans(yield) || !q.ZeroPoints.spans(yield)) {
		return false
	}
	if s := t.Sparse; s != nil {
		return s.Values.spans(yield) && s.Indices.spans(yield) && s.Indptr.spans(yield)
	}
	for i := range t.Chunks {
		if !yield(&t.Chunks[i].Data) {
			return false
		}
	}
	return len(t.Chunks) > 0 || yield(&t.Data)
}

// Bytes returns the size of the tensor in dense form, with no gaps between its
// elements. It cannot fail, because the parser has checked it with ByteSize.
func (t *Tensor) Bytes() int64 {
	n, _ := ByteSize(t.DType, t.Shape)
	return n
}

// ByteSize returns the size of a dense array with no gaps between its elements. It
// fails if the shape is invalid for the type, or too large. A row must be whole blocks,
// unless a block is a single byte. Then only the array's last byte may be partly used.
func ByteSize(dtype DType, shape []int64) (int64, error) {
	if len(shape) > MaxRank {
		return 0, fmt.Errorf("rank %d, and at most %d is allowed: %w", len(shape), MaxRank, ErrLimit)
	}
	elements, size := dtype.Block()
	if elements > 1 && (len(shape) == 0 || shape[len(shape)-1]%elements != 0) {
		if size == 1 {
			count, err := ByteSize(Uint8, shape)
			return (count + elements - 1) / elements, err
		}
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
