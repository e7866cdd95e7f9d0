// Package view presents a stored tensor sliced, cast and encoded as a file.
//
// A View is only a description, so making one and asking its size need no I/O.
// Open turns it into an extent. If the elements are already stored in the wanted
// form, that extent is a range of the source, and costs no copy. Otherwise they
// are computed on each read, at any offset and in bounded memory. Only the
// necessary stages of this pipeline run:
//
//	stored bytes, or a sparse tensor made dense → dequantize → gather → byte swap → casts → text
//
// For a tensor that is stored in chunks, each chunk that the view touches goes through
// the stages before text by itself, and the results are put together.
package view

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"ndfs/format"
	"ndfs/internal/cast"
	"ndfs/internal/extent"
)

// Locator returns the extent that holds a span's bytes. It must do no I/O; any
// error appears when the extent is read.
type Locator func(format.Span) extent.Extent

// View is an immutable description of a tensor after some operations.
type View struct {
	tensor *format.Tensor
	shape  []int64
	// strides and offset locate the view among the tensor's elements. Those are the
	// stored ones, or those of its dense form in C order if it is sparse, in chunks or
	// has a Quantization. Nil strides mean C order.
	strides []int64
	offset  int64
	// casts are applied in order, and after all slices unless they dequantize. A cast
	// and a slice give the same result in either order.
	casts   []format.DType
	derived bool // at least one operation has been applied
}

// Of returns the view of all of t, which must not change afterwards.
func Of(t *format.Tensor) View {
	if t.Quantization != nil {
		return View{tensor: t, shape: t.Shape}
	}
	return View{tensor: t, shape: t.Shape, strides: t.Strides}
}

// DType returns the type of the view's elements.
func (v View) DType() format.DType {
	if len(v.casts) > 0 {
		return v.casts[len(v.casts)-1]
	}
	return v.tensor.DType
}

// Shape returns the view's shape, which the caller must not change.
func (v View) Shape() []int64 { return v.shape }

// Bytes returns the size of the Raw encoding.
func (v View) Bytes() int64 {
	n, _ := format.ByteSize(v.DType(), v.shape) // checked by the parser, or by Apply
	return n
}

// Array returns the type and shape, except that a packed type becomes uint8
// with the bytes of a row as its last axis. If rows do not end on a byte, all
// the bytes make a single axis. The characters of strings become unsigned integers.
func (v View) Array() (format.DType, []int64) {
	dtype := v.DType()
	switch {
	case dtype.Kind() == format.KindString && dtype.Size() == 1:
		return format.Uint8, v.shape
	case dtype.Kind() == format.KindString:
		return format.Uint32, v.shape
	case dtype.Kind() != format.KindPacked:
		return dtype, v.shape
	case v.ragged():
		return format.Uint8, []int64{v.Bytes()}
	}
	elements, bytes := dtype.Block()
	shape, last := slices.Clone(v.shape), len(v.shape)-1
	shape[last] = shape[last] / elements * bytes
	return format.Uint8, shape
}

// ragged reports whether the view's rows end within a byte.
func (v View) ragged() bool {
	elements, _ := v.DType().Block()
	return elements > 1 && (len(v.shape) == 0 || v.shape[len(v.shape)-1]%elements != 0)
}

// Quantization returns the tensor's as long as the view gives the stored integers, and
// nil once a cast has dequantized them.
func (v View) Quantization() *format.Quantization {
	if len(v.casts) > 0 {
		return nil
	}
	return v.tensor.Quantization
}

// Apply returns the view after one operation, written without its "@".
func (v View) Apply(op string) (View, error) {
	applied, err := v.apply(op)
	if err != nil {
		return View{}, fmt.Errorf("@%s: %w", op, err)
	}
	return applied, nil
}

func (v View) apply(op string) (View, error) {
	if op == "values" || op == "indices" || op == "indptr" {
		return v.sparsePart(op)
	}
	v.derived = true
	if dtype, ok := format.DTypeNamed(op); ok {
		return v.cast(dtype)
	}
	return v.slice(op)
}

func (v View) cast(to format.DType) (View, error) {
	from := v.DType()
	if _, err := cast.Between(from, to); err != nil {
		return View{}, err
	}
	if _, err := format.ByteSize(to, v.shape); err != nil {
		return View{}, fmt.Errorf("shape %v of %s is too large to exist", v.shape, to)
	}
	if from.Kind() == format.KindPacked && from.Size() > 1 && v.tensor.BigEndian {
		return View{}, fmt.Errorf("cannot cast %s of a big-endian file, because writers disagree about the byte order within its blocks", from)
	}
	if len(v.casts) == 0 && isQuantized(v.tensor) {
		from, v.casts = format.Float32, []format.DType{format.Float32}
	}
	if from != to {
		v.casts = append(slices.Clip(v.casts), to)
	}
	return v, nil
}

func (v View) sparsePart(name string) (View, error) {
	sparse := v.tensor.Sparse
	if sparse == nil {
		return View{}, errors.New("the tensor is not sparse")
	}
	if v.derived {
		return View{}, errors.New("a part of a sparse tensor must be the first operation")
	}
	part := &sparse.Values
	switch name {
	case "indices":
		part = &sparse.Indices
	case "indptr":
		part = sparse.Indptr
	}
	if part == nil {
		return View{}, fmt.Errorf("a %s tensor has only @values and @indices", sparse.Format())
	}
	return Of(part), nil
}

// Stored returns where the view's elements are stored, if they can be used without
// conversion. That requires a dense, little-endian tensor, no cast, no negative
// stride and at most one chunk. The span runs from the first element to the end of the
// last. Strides count elements, and are nil for C order.
func (v View) Stored() (span format.Span, strides []int64, ok bool) {
	t := v.tensor
	if t.Sparse != nil || t.Quantization != nil && t.Strides != nil || isBigEndian(t) || len(v.casts) > 0 {
		return format.Span{}, nil, false
	}
	span = t.Data
	if v.Bytes() == 0 {
		span.Length = 0
		return span, nil, true
	}
	if len(t.Chunks) > 0 {
		if pieces := v.pieces(); len(pieces) == 1 {
			return pieces[0].stored.Stored()
		}
		return format.Span{}, nil, false
	}
	items, err := v.box()
	if err != nil {
		return format.Span{}, nil, false
	}
	if !items.contiguous() {
		strides = v.strides
		if v.DType().Kind() == format.KindPacked || slices.Min(strides) < 0 {
			return format.Span{}, nil, false
		}
	}
	first, end := items.bounds()
	size := v.DType().Size()
	span.Offset, span.Length = span.Offset+first*size, (end-first)*size
	return span, strides, true
}

func isBigEndian(t *format.Tensor) bool {
	return t.BigEndian && t.Sparse == nil && t.DType.Size() > 1 && t.DType.Kind() != format.KindPacked
}

// InStoredOrder returns the view with its axes in the order that is fastest to
// read. It is for a reader that needs every element, but in no particular order.
func (v View) InStoredOrder() View {
	if v.strides == nil || len(v.tensor.Chunks) > 0 || v.DType().Kind() == format.KindPacked || v.DType().Kind() == format.KindString {
		return v
	}
	axes := make([]axis, len(v.shape))
	for i := range axes {
		axes[i] = axis{length: v.shape[i], src: v.strides[i]}
	}
	slices.SortStableFunc(axes, func(a, b axis) int { return cmp.Compare(b.distance(), a.distance()) })
	v.shape, v.strides, v.derived = nil, nil, true
	for _, a := range axes {
		v.shape, v.strides = append(v.shape, a.length), append(v.strides, a.src)
	}
	return v
}
