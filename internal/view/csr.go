package view

import (
	"context"
	"slices"
)

// csr is the compressed sparse row layout. It stores single values, row after row.
// indices holds their columns, and indptr where each row starts.
//
// A read checks the rows that it touches. Columns may come in any order, as SciPy
// allows. A column that appears twice in a row is an error, because the libraries
// disagree: SciPy adds the values, and MXNet keeps the last.
type csr struct {
	sparseMatrix
	indptr part
}

func (c csr) prefetch(first, n int64) {
	row := first / c.width
	c.indptr.prefetch(row, (first+n-1)/c.width+2-row)
}

func (c csr) fill(ctx context.Context, dst []byte, first int64) error {
	clear(dst)
	n := int64(len(dst)) / c.values.size
	s := scatter{csr: c, dst: dst, first: first, end: first + n, written: make([]uint64, (n+63)/64)}
	return c.eachEntry(ctx, first/c.width, (s.end-1)/c.width+1, s.put)
}

func (c csr) check(ctx context.Context) error {
	// Columns usually ascend, and a column above all earlier ones cannot be a
	// repeat. Only the others need a lookup.
	var rising []int64
	var others map[int64]bool
	current := int64(0)
	return c.eachEntry(ctx, 0, c.rows, func(row, column int64, _ []byte) error {
		if row != current {
			current, rising, others = row, rising[:0], nil
		}
		if len(rising) == 0 || column > rising[len(rising)-1] {
			rising = append(rising, column)
			return nil
		}
		if _, found := slices.BinarySearch(rising, column); found || others[column] {
			return c.repeated(row, column)
		}
		if others == nil {
			others = make(map[int64]bool)
		}
		others[column] = true
		return nil
	})
}

func (c csr) repeated(row, column int64) error {
	return c.corrupt("row %d has two values in column %d", row, column)
}

// useEntry receives one stored value, whose position has been checked. value is
// valid only during the call.
type useEntry func(row, column int64, value []byte) error

func (c csr) eachEntry(ctx context.Context, row, endRow int64, use useEntry) (err error) {
	for starts := []int64(nil); row < endRow; row += int64(len(starts) - 1) {
		if starts, err = c.indptr.integers(ctx, starts, row, endRow+1); err != nil {
			return err
		}
		if err := c.checkStarts(row, starts); err != nil {
			return err
		}
		if err := c.entriesOf(ctx, row, starts, use); err != nil {
			return err
		}
	}
	return nil
}

func (c csr) checkStarts(firstRow int64, starts []int64) error {
	stored := c.values.count()
	for i, start := range starts {
		switch row := firstRow + int64(i); {
		case start < 0 || start > stored:
			return c.corrupt("indptr[%d] is %d, outside the %d values", row, start, stored)
		case i > 0 && start < starts[i-1]:
			return c.corrupt("indptr[%d] is %d after %d, and must not fall", row, start, starts[i-1])
		case row == 0 && start != 0, row == c.rows && start != stored:
			return c.corrupt("indptr[%d] is %d, which leaves some of the %d values in no row", row, start, stored)
		}
	}
	return nil
}

// entriesOf calls use for the entries of consecutive rows, beginning with row.
// starts holds where each of them starts, and then where the last one ends.
func (c csr) entriesOf(ctx context.Context, row int64, starts []int64, use useEntry) (err error) {
	size, position, end := c.values.size, starts[0], starts[len(starts)-1]
	values := make([]byte, min(end-position, indexBatch)*size)
	var columns []int64
	for position < end {
		if columns, err = c.indices.integers(ctx, columns, position, end); err != nil {
			return err
		}
		if err := c.values.read(ctx, values[:int64(len(columns))*size], position); err != nil {
			return err
		}
		for i, column := range columns {
			for position >= starts[1] {
				row, starts = row+1, starts[1:]
			}
			if column < 0 || column >= c.width {
				return c.corrupt("row %d has a value in column %d, outside the %d columns", row, column, c.width)
			}
			if err := use(row, column, values[int64(i)*size:][:size]); err != nil {
				return err
			}
			position++
		}
	}
	return nil
}

// scatter is the state of one read, which fills dst with the dense elements in
// [first, end).
type scatter struct {
	csr
	dst        []byte
	first, end int64
	written    []uint64 // a bit for each element of dst
}

func (s *scatter) put(row, column int64, value []byte) error {
	at := row*s.width + column
	if at < s.first || at >= s.end {
		return nil
	}
	at -= s.first
	word, bit := &s.written[at/64], uint64(1)<<(at%64)
	if *word&bit != 0 {
		return s.repeated(row, column)
	}
	*word |= bit
	copy(s.dst[at*s.values.size:], value)
	return nil
}
