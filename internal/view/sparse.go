package view

import (
	"context"
	"fmt"

	"ndfs/format"
	"ndfs/internal/cast"
	"ndfs/internal/extent"
)

// indexBatch is how many entries of an index are decoded at a time.
const indexBatch = 4096

// openDense returns the elements of a sparse tensor that is not empty.
func openDense(t *format.Tensor, locate Locator) (array, error) {
	size := t.DType.Size()
	count := t.Bytes() / size
	if t.Sparse.Values.Bytes() == 0 {
		// MXNet leaves the indices of such a tensor undefined.
		zeros := func(_ context.Context, dst []byte, _ int64) error { clear(dst); return nil }
		return computed(count, size, zeros, func(_, _ int64) {}), nil
	}
	m := sparseMatrix{name: t.Name, rows: t.Shape[0], width: count / t.Shape[0]}
	var err error
	if m.values, err = openPart(&t.Sparse.Values, locate); err != nil {
		return array{}, err
	}
	if m.indices, err = openPart(&t.Sparse.Indices, locate); err != nil {
		return array{}, err
	}
	if t.Sparse.Indptr == nil {
		r := newRowSparse(m)
		return computed(count, size, r.fill, r.announce), nil
	}
	indptr, err := openPart(t.Sparse.Indptr, locate)
	if err != nil {
		return array{}, err
	}
	c := csr{m, indptr}
	return computed(count, size, c.fill, c.announce), nil
}

// sparseMatrix is what both sparse layouts store. All axes after the first are
// taken together as a row.
type sparseMatrix struct {
	name            string
	rows, width     int64
	values, indices part
}

func (m sparseMatrix) corrupt(problem string, args ...any) error {
	return fmt.Errorf("sparse tensor %q: %s: %w", m.name, fmt.Sprintf(problem, args...), format.ErrCorrupt)
}

// part is one stored array of a sparse tensor.
type part struct {
	array
	signed bool
	// Only reading an index tells what is wanted next, so a part cannot be
	// announced ahead of time, and reads ahead instead.
	ahead *extent.Readahead
}

func openPart(t *format.Tensor, locate Locator) (part, error) {
	raw, err := Of(t).openRaw(locate)
	return part{array{raw, t.DType.Size()}, t.DType.Kind() == format.KindInt, extent.NewReadahead(raw)}, err
}

func (p part) read(ctx context.Context, dst []byte, first int64) error {
	p.ahead.Observe(first*p.size, int64(len(dst)))
	return p.ReadFull(ctx, dst, first*p.size)
}

// integers decodes the batch of entries that starts at first and ends by end,
// reusing the memory of batch. An entry too large for int64 becomes negative.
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
