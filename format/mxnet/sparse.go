package mxnet

import (
	"fmt"
	"slices"

	"ndfs/format"
	"ndfs/format/internal/cursor"
)

// readSparse reads the rest of a sparse record. stored is the shape of its values.
func readSparse(c *cursor.Cursor, t *format.Tensor, storage int, stored []int64) {
	at := c.Pos()
	parts := &format.Sparse{Values: format.Tensor{DType: t.DType, Shape: stored}}
	indexes := []*format.Tensor{&parts.Indices}
	if storage == csr {
		parts.Indptr = new(format.Tensor)
		indexes = []*format.Tensor{parts.Indptr, &parts.Indices}
	}
	for _, index := range indexes {
		index.DType = readDType(c)
		index.Shape, _ = readShape(c)
	}
	t.Sparse = parts
	if err := checkSparse(t, indexes); err != nil {
		c.Fail(at, err)
	}
	locate(c, &parts.Values)
	for _, index := range indexes {
		locate(c, index)
	}
}

func checkSparse(t *format.Tensor, indexes []*format.Tensor) error {
	if _, err := format.ByteSize(t.DType, t.Shape); err != nil {
		return err
	}
	for _, index := range indexes {
		if kind := index.DType.Kind(); len(index.Shape) != 1 || kind != format.KindInt && kind != format.KindUint {
			return fmt.Errorf("expected an index to be a vector of integers, found %s of shape %v: %w", index.DType, index.Shape, format.ErrCorrupt)
		}
	}
	if !partsAgree(t) {
		return fmt.Errorf("expected the parts of a sparse array of shape %v, found values of shape %v and index lengths that do not fit: %w",
			t.Shape, t.Sparse.Values.Shape, format.ErrCorrupt)
	}
	return nil
}

func partsAgree(t *format.Tensor) bool {
	values, count := t.Sparse.Values.Shape, t.Sparse.Indices.Shape[0]
	if len(values) == 0 || len(t.Shape) == 0 || values[0] != count {
		return false
	}
	if t.Sparse.Indptr == nil {
		return slices.Equal(values[1:], t.Shape[1:])
	}
	// With no values, MXNet may leave the row starts out.
	return len(t.Shape) == 2 && len(values) == 1 && (count == 0 || t.Sparse.Indptr.Shape[0] == t.Shape[0]+1)
}
