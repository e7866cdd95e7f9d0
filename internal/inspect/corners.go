package inspect

import (
	"context"
	"slices"

	"ndfs/internal/view"
)

// cornerSize is how many rows and columns are shown at each end.
const cornerSize = 3

// Corners holds the first and last values of the first and last rows. A row
// runs along the last axis, and is named by its index on the others.
type Corners struct {
	Rows    [][]int64  `json:"rows"`
	Columns []int64    `json:"columns"`
	Values  [][]Number `json:"values"`

	// The middle of a long axis is left out.
	RowsLeftOut    bool `json:"-"`
	ColumnsLeftOut bool `json:"-"`
}

// readCorners returns nil for an empty tensor.
func readCorners(ctx context.Context, t Tensor) (*Corners, error) {
	raw, err := t.View.Open(view.Raw, t.Locate)
	if err != nil || raw.Length == 0 {
		return nil, err
	}
	dtype, outer, width := t.View.DType(), t.View.Shape(), int64(1)
	if last := len(outer) - 1; last >= 0 {
		outer, width = outer[:last], outer[last]
	}
	c, item := new(Corners), make([]byte, dtype.Size())
	var rows []int64
	rows, c.RowsLeftOut = ends(raw.Length / dtype.Size() / width)
	c.Columns, c.ColumnsLeftOut = ends(width)
	for _, row := range rows {
		var values []Number
		for _, column := range c.Columns {
			if err := raw.ReadFull(ctx, item, (row*width+column)*dtype.Size()); err != nil {
				return nil, err
			}
			values = append(values, element(item, dtype))
		}
		c.Rows, c.Values = append(c.Rows, unravel(row, outer)), append(c.Values, values)
	}
	return c, nil
}

// ends returns the first and last few of n positions, or all if they are few.
func ends(n int64) (positions []int64, leftOut bool) {
	leftOut = n > 2*cornerSize+1
	for i := int64(0); i < n; i++ {
		if leftOut && i == cornerSize {
			i = n - cornerSize
		}
		positions = append(positions, i)
	}
	return positions, leftOut
}

// unravel returns the index of a position in C order.
func unravel(position int64, shape []int64) []int64 {
	index := make([]int64, len(shape))
	for axis, length := range slices.Backward(shape) {
		position, index[axis] = position/length, position%length
	}
	return index
}
