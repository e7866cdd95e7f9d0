package view

import (
	"context"

	"ndfs/format"
)

// CheckIndices reads the indices of a sparse tensor, and reports what a read of
// its dense form would. It costs what is stored, however large that form is.
func CheckIndices(ctx context.Context, t *format.Tensor, locate Locator) error {
	if t.Sparse == nil || t.Sparse.Values.Bytes() == 0 || t.Bytes() == 0 {
		return nil
	}
	m := sparseMatrix{name: t.Name, rows: t.Shape[0], width: t.Bytes() / t.DType.Size() / t.Shape[0]}
	var err error
	if m.values, err = openPart(&t.Sparse.Values, locate); err != nil {
		return err
	}
	if m.indices, err = openPart(&t.Sparse.Indices, locate); err != nil {
		return err
	}
	if t.Sparse.Indptr == nil {
		_, err := newRowSparse(m).checkIndices(ctx)
		return err
	}
	indptr, err := openPart(t.Sparse.Indptr, locate)
	if err != nil {
		return err
	}
	return csr{m, indptr}.check(ctx)
}

func (c csr) check(ctx context.Context) (err error) {
	var starts, columns []int64
	for row := int64(0); row < c.rows; row += int64(len(starts) - 1) {
		if starts, err = c.indptr.integers(ctx, starts, row, c.rows+1); err != nil {
			return err
		}
		if err := c.checkStarts(row, starts); err != nil {
			return err
		}
		for i, end := range starts[1:] {
			seen := make(map[int64]bool)
			for position := starts[i]; position < end; position += int64(len(columns)) {
				if columns, err = c.indices.integers(ctx, columns, position, end); err != nil {
					return err
				}
				for _, column := range columns {
					if column < 0 || column >= c.width || seen[column] {
						return c.corrupt("row %d has a value in column %d, which is repeated or outside the %d columns", row+int64(i), column, c.width)
					}
					seen[column] = true
				}
			}
		}
	}
	return nil
}
