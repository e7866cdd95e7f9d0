package view

import "context"

// csr stores single values, row after row, with their columns in indices and
// the start of each row in indptr.
//
// A read checks the rows that it touches. Columns may come in any order, as
// SciPy allows. A column given twice is an error: SciPy would add the values,
// and MXNet keep the last.
type csr struct {
	sparseMatrix
	indptr part
}

func (c csr) announce(first, n int64) {
	row := first / c.width
	c.indptr.announce(row, (first+n-1)/c.width+2-row)
}

func (c csr) fill(ctx context.Context, dst []byte, first int64) (err error) {
	clear(dst)
	n := int64(len(dst)) / c.values.size
	s := scatter{csr: c, dst: dst, first: first, end: first + n, written: make([]uint64, (n+63)/64)}
	var starts []int64
	for row, endRow := first/c.width, (s.end-1)/c.width+1; row < endRow; row += int64(len(starts) - 1) {
		if starts, err = c.indptr.integers(ctx, starts, row, endRow+1); err != nil {
			return err
		}
		if err := c.checkStarts(row, starts); err != nil {
			return err
		}
		if err := s.rows(ctx, row, starts); err != nil {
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

// scatter is one read of a csr, for the dense elements from first to end.
type scatter struct {
	csr
	dst        []byte
	first, end int64
	written    []uint64 // a bit for each element of dst
}

// rows writes the rows from the given one, each of which ends where the next starts.
func (s scatter) rows(ctx context.Context, row int64, starts []int64) (err error) {
	size, position, end := s.values.size, starts[0], starts[len(starts)-1]
	values := make([]byte, min(end-position, indexBatch)*size)
	var columns []int64
	for position < end {
		if columns, err = s.indices.integers(ctx, columns, position, end); err != nil {
			return err
		}
		if err := s.values.read(ctx, values[:int64(len(columns))*size], position); err != nil {
			return err
		}
		for i, column := range columns {
			for position >= starts[1] {
				row, starts = row+1, starts[1:]
			}
			if err := s.put(row, column, values[int64(i)*size:][:size]); err != nil {
				return err
			}
			position++
		}
	}
	return nil
}

func (s *scatter) put(row, column int64, value []byte) error {
	if column < 0 || column >= s.width {
		return s.corrupt("row %d has a value in column %d, outside the %d columns", row, column, s.width)
	}
	at := row*s.width + column
	if at < s.first || at >= s.end {
		return nil
	}
	at -= s.first
	word, bit := &s.written[at/64], uint64(1)<<(at%64)
	if *word&bit != 0 {
		return s.corrupt("row %d has two values in column %d", row, column)
	}
	*word |= bit
	copy(s.dst[at*s.values.size:], value)
	return nil
}
