package view

import (
	"context"
	"fmt"

	"ndfs/format"
	"ndfs/internal/cast"
	"ndfs/internal/readahead"
)

// indexBatch is how many entries of an index are decoded at a time.
const indexBatch = 4096

// sparseLayout makes the dense form of a sparse tensor.
type sparseLayout interface {
	fill(ctx context.Context, dst []byte, first int64) error
	prefetch(first, n int64)
	// check reads all the indices.
	check(ctx context.Context) error
}

// CheckIndices reads the indices of a sparse tensor, and returns any error that
// reading its dense form would give. Its cost depends on the stored size, not on
// the dense size.
func CheckIndices(ctx context.Context, t *format.Tensor, locate Locator) error {
	if t.Sparse == nil || t.Bytes() == 0 {
		return nil
	}
	layout, err := openSparse(t, locate)
	if err != nil {
		return err
	}
	return layout.check(ctx)
}

// MayRepeat reports whether several of a sparse tensor's stored values may add up to
// one element, so that @values does not tell what its elements are. It reads the
// indices of PyTorch's layouts, and returns false if they are in order.
func (v View) MayRepeat(ctx context.Context, locate Locator) (bool, error) {
	if t := v.tensor; t.Sparse == nil || t.Bytes() == 0 {
		return false, nil
	}
	layout, err := openSparse(v.tensor, locate)
	if s, ok := layout.(*summed); ok {
		return s.mayRepeat(ctx)
	}
	return false, err
}

// openDense returns the elements of a sparse tensor that is not empty.
func openDense(t *format.Tensor, locate Locator) (array, error) {
	if t.Sparse.Layout != "" && cast.Adder(t.DType) == nil {
		return array{}, fmt.Errorf("sparse tensor %q of %s has no dense form, as in PyTorch; read its @values and @indices: %w", t.Name, t.DType, format.ErrUnsupported)
	}
	layout, err := openSparse(t, locate)
	if err != nil {
		return array{}, err
	}
	return computed(t.Bytes()/t.DType.Size(), t.DType.Size(), layout.fill, layout.prefetch), nil
}

func openSparse(t *format.Tensor, locate Locator) (_ sparseLayout, err error) {
	if t.Sparse.Values.Bytes() == 0 {
		return zeros{}, nil
	}
	parts := sparseTensor{name: t.Name}
	if parts.values, err = openPart(&t.Sparse.Values, locate); err != nil {
		return nil, err
	}
	if parts.indices, err = openPart(&t.Sparse.Indices, locate); err != nil {
		return nil, err
	}
	var indptr part
	if t.Sparse.Indptr != nil {
		if indptr, err = openPart(t.Sparse.Indptr, locate); err != nil {
			return nil, err
		}
	}
	if t.Sparse.Layout != "" {
		return newSummed(t, parts, indptr), nil
	}
	m := sparseMatrix{parts, t.Shape[0], product(t.Shape[1:])}
	if t.Sparse.Indptr == nil {
		return newRowSparse(m), nil
	}
	return csr{m, indptr}, nil
}

// zeros is a tensor that stores no values. MXNet leaves its indices undefined.
type zeros struct{}

func (zeros) prefetch(_, _ int64)         {}
func (zeros) check(context.Context) error { return nil }

func (zeros) fill(_ context.Context, dst []byte, _ int64) error {
	clear(dst)
	return nil
}

// sparseTensor is what every sparse layout stores.
type sparseTensor struct {
	name            string
	values, indices part
}

func (s sparseTensor) corrupt(problem string, args ...any) error {
	return fmt.Errorf("sparse tensor %q: %s: %w", s.name, fmt.Sprintf(problem, args...), format.ErrCorrupt)
}

// sparseMatrix is a tensor of MXNet or SciPy. All axes after the first are taken
// together as a row.
type sparseMatrix struct {
	sparseTensor
	rows, width int64
}

// part is one stored array of a sparse tensor.
type part struct {
	array
	signed bool
	// The range that is needed next is known only after an index has been read. So a
	// part cannot be prefetched exactly, and uses sequential read-ahead instead.
	ahead *readahead.Window
}

func openPart(t *format.Tensor, locate Locator) (part, error) {
	raw, err := Of(t).openRaw(locate)
	return part{array{raw, t.DType.Size()}, t.DType.Kind() == format.KindInt, readahead.NewWindow(raw)}, err
}

func (p part) read(ctx context.Context, dst []byte, first int64) error {
	p.ahead.Observe(first*p.size, int64(len(dst)))
	return p.ReadFull(ctx, dst, first*p.size)
}

// integers decodes up to indexBatch entries from the range [first, end), reusing
// the memory of batch. An entry that is too large for int64 becomes negative.
func (p part) integers(ctx context.Context, batch []int64, first, end int64) ([]int64, error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	n := min(end-first, indexBatch)
	if batch = batch[:0]; int64(cap(batch)) < n {
		batch = make([]int64, 0, n)
	}
	p.ahead.Observe(first*p.size, n*p.size)
	err := p.visit(ctx, first, n, func(items []byte) {
		for ; len(items) > 0; items = items[p.size:] {
			if p.signed {
				batch = append(batch, cast.Int(items[:p.size]))
			} else {
				batch = append(batch, int64(cast.Uint(items[:p.size])))
			}
		}
	})
	return batch, err
}
