package formats

import (
	"slices"

	"ndfs/format"
)

// moved returns a copy of a tensor, with move applied to each of its spans. The
// original may belong to a cached index, so nothing that holds a span is shared.
func moved(t format.Tensor, move func(*format.Span)) format.Tensor {
	own := clone(&t)
	for span := range own.Spans() {
		move(span)
	}
	return *own
}

func clone(t *format.Tensor) *format.Tensor {
	if t == nil {
		return nil
	}
	own := *t
	own.Chunks = slices.Clone(t.Chunks)
	if t.Sparse != nil {
		parts := *t.Sparse
		parts.Values, parts.Indices, parts.Indptr = *clone(&parts.Values), *clone(&parts.Indices), clone(parts.Indptr)
		own.Sparse = &parts
	}
	if t.Quantization != nil {
		parts := *t.Quantization
		parts.Scales, parts.ZeroPoints = clone(parts.Scales), clone(parts.ZeroPoints)
		own.Quantization = &parts
	}
	return &own
}
