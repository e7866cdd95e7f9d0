package view

import (
	"bytes"
	"encoding/binary"
	"slices"
	"testing"

	"ndfs/format"
	"ndfs/internal/cast"
	"ndfs/internal/extent"
	"ndfs/internal/testkit"
	"ndfs/internal/testkit/formattest"
)

// storage lays the parts of a sparse tensor one after another.
type storage []byte

func (s *storage) add(dtype format.DType, values any, shape ...int64) *format.Tensor {
	part := plain(dtype, shape...)
	part.Data.Offset = int64(len(*s))
	*s, _ = binary.Append(*s, binary.LittleEndian, values)
	return part
}

func (s *storage) addIndex(index []int64) *format.Tensor {
	return s.add(format.Int64, index, int64(len(index)))
}

// addCounting adds the values 1, 2, 3 and so on.
func (s *storage) addCounting(shape ...int64) *format.Tensor {
	values := make([]float32, plain(format.Uint8, shape...).Bytes())
	for i := range values {
		values[i] = float32(i + 1)
	}
	return s.add(format.Float32, values, shape...)
}

func rowSparseOf(rows int64, indices ...int64) (*format.Tensor, extent.Extent) {
	var s storage
	t := plain(format.Float32, rows, 2)
	t.Sparse = &format.Sparse{Values: *s.addCounting(int64(len(indices)), 2), Indices: *s.addIndex(indices)}
	return t, extent.Bytes(s)
}

func csrOf(width int64, indptr []int64, indices ...int64) (*format.Tensor, extent.Extent) {
	var s storage
	t := plain(format.Float32, int64(len(indptr)-1), width)
	t.Sparse = &format.Sparse{Values: *s.addCounting(int64(len(indices))), Indices: *s.addIndex(indices), Indptr: s.addIndex(indptr)}
	return t, extent.Bytes(s)
}

// cooOf returns a matrix of four columns, given all the rows and then all the columns.
func cooOf(rows int64, indices ...int64) (*format.Tensor, extent.Extent) {
	var s storage
	t, n := plain(format.Float32, rows, 4), int64(len(indices)/2)
	t.Sparse = &format.Sparse{Layout: "coo", Values: *s.addCounting(n), Indices: *s.add(format.Int64, indices, 2, n)}
	return t, extent.Bytes(s)
}

// cscOf is the transpose of csrOf.
func cscOf(height int64, indptr []int64, indices ...int64) (*format.Tensor, extent.Extent) {
	t, stored := csrOf(height, indptr, indices...)
	slices.Reverse(t.Shape)
	t.Sparse.Layout = "csc"
	return t, stored
}

func checkIndices(t *testing.T, tensor *format.Tensor, stored extent.Extent) error {
	return CheckIndices(t.Context(), tensor, func(span format.Span) extent.Extent { return stored.Slice(span.Offset, span.Length) })
}

func TestBadIndicesAreErrors(t *testing.T) {
	refused := func(want string) func(*format.Tensor, extent.Extent) {
		return func(tensor *format.Tensor, stored extent.Extent) {
			file := open(t, Of(tensor), Raw, stored)
			formattest.CheckError(t, file.ReadFull(t.Context(), make([]byte, file.Length), 0), format.ErrCorrupt, want)
			formattest.CheckError(t, checkIndices(t, tensor, stored), format.ErrCorrupt, want)
		}
	}
	refused("indices[1] is 4, outside the 4 rows")(rowSparseOf(4, 0, 4))
	refused("indices[0] is -1, outside")(rowSparseOf(4, -1))
	refused("indices[1] is 1 after 2")(rowSparseOf(4, 2, 1))
	refused("indices[1] is 2 after 2")(rowSparseOf(4, 2, 2))
	refused("row 1 has a value in column 3, outside the 3 columns")(csrOf(3, []int64{0, 1, 2}, 0, 3))
	refused("column -1, outside")(csrOf(3, []int64{0, 1}, -1))
	refused("row 0 has two values in column 1")(csrOf(3, []int64{0, 3}, 1, 0, 1))
	refused("row 1 has two values in column 0")(csrOf(3, []int64{0, 2, 5}, 1, 0, 2, 0, 0))
	refused("indptr[1] is 9, outside the 2 values")(csrOf(3, []int64{0, 9, 2}, 0, 1))
	refused("indptr[2] is 1 after 2")(csrOf(3, []int64{0, 2, 1, 2}, 0, 1))
	refused("indptr[0] is 1")(csrOf(3, []int64{1, 2}, 0, 1))
	refused("indptr[1] is 1")(csrOf(3, []int64{0, 1}, 0, 1))
	refused("indices[0, 1] is 3, outside an axis of length 3")(cooOf(3, 0, 3, 0, 0))
	refused("indices[1, 0] is -1, outside")(cooOf(3, 0, -1))
	refused("indices[1] is 3, outside an axis of length 3")(cscOf(3, []int64{0, 1, 2}, 0, 3))
	refused("indptr[1] is 9, outside the 2 values")(cscOf(3, []int64{0, 9, 2}, 0, 1))
	refused("indptr[2] is 1 after 2")(cscOf(3, []int64{0, 2, 1, 2}, 0, 1))
	refused("indptr[0] is 1")(cscOf(3, []int64{1, 2}, 0, 1))
	refused("indptr[1] is 1")(cscOf(3, []int64{0, 1}, 0, 1))
}

func TestMayRepeat(t *testing.T) {
	is := func(want bool) func(*format.Tensor, extent.Extent) {
		return func(tensor *format.Tensor, stored extent.Extent) {
			t.Helper()
			if got, err := Of(tensor).MayRepeat(t.Context(), within(stored)); got != want || err != nil {
				t.Errorf("%s: got %v, %v; want %v", tensor.Sparse.Format(), got, err, want)
			}
		}
	}
	is(false)(cooOf(3, 0, 1, 3, 0))
	is(true)(cooOf(3, 1, 1, 2, 2))
	is(true)(cooOf(3, 1, 0, 1, 2, 0, 2))
	is(false)(cscOf(3, []int64{0, 2, 3}, 1, 2, 0))
	is(true)(cscOf(3, []int64{0, 2, 3}, 1, 1, 0))
	is(false)(csrOf(3, []int64{0, 2}, 1, 0))
}

func TestOnlyUnorderedCellsAreKeptAndOnlySoMany(t *testing.T) {
	const n = 5 * indexBatch
	for rows, want := range map[int64]int{n: 0, 10: 2 * indexBatch} {
		indices := make([]int64, 2*n)
		for i := range int64(n) {
			indices[i] = i % rows
		}
		tensor, stored := cooOf(rows, indices...)
		layout, err := openSparse(tensor, within(stored))
		testkit.Must(t, err)
		batches, err := layout.(*summed).survey(t.Context(), 2*indexBatch)
		testkit.Must(t, err)
		kept := 0
		for _, b := range batches {
			kept += len(b.sorted)
		}
		if kept != want {
			t.Errorf("in %d rows, %d cells were kept; want %d", rows, kept, want)
		}
	}
}

func TestSparseFloat8HasNoDenseForm(t *testing.T) {
	tensor, stored := cooOf(1, 0, 0)
	tensor.DType = format.Float8E5M2
	_, err := Of(tensor).Open(Raw, within(stored))
	formattest.CheckError(t, err, format.ErrUnsupported, "read its @values")
}

func TestSparseViews(t *testing.T) {
	holds := func(op string, want []byte) func(*format.Tensor, extent.Extent) {
		return func(tensor *format.Tensor, stored extent.Extent) {
			testkit.Must(t, checkIndices(t, tensor, stored))
			if got := readAll(t, open(t, apply(t, tensor, op), Raw, stored)); !bytes.Equal(got, want) {
				t.Errorf("%v @%s: got % x, want % x", tensor.Shape, op, got, want)
			}
		}
	}
	floats := func(values ...float32) []byte { return cast.Bytes(values) }
	const vast = 1 << 50
	holds("-2:", floats(0, 0, 3, 4))(rowSparseOf(vast, 5, vast-1))
	holds("::-562949953421312,1", floats(4, 0))(rowSparseOf(vast, 5, vast-1))
	holds(":,-2:", floats(0, 0, 0, 2))(csrOf(vast, []int64{0, 1, 3}, 7, vast-1, 0))
	holds("-1", floats(0, 4, 0, 0))(cooOf(vast, vast-1, 0, vast-1, 1, 1, 1))
	holds("-2:", floats(0, 0, 0, 2))(cscOf(vast, []int64{0, 1, 3}, 7, vast-1, 0))
	positions, stored := cooOf(2, 6, 0)
	positions.Sparse.Indices.Shape = []int64{1}
	holds("1", floats(0, 0, 1, 0))(positions, stored)
	holds("values", floats(1, 2))(rowSparseOf(9, 5))
	holds("indices", []byte{5, 7: 0})(rowSparseOf(9, 5))
	holds("indptr", []byte{8: 1, 15: 0})(csrOf(9, []int64{0, 1}, 4))
	// With no values, the indices are not looked at.
	holds(":", floats(0, 0))(csrOf(2, []int64{7, -7}))
}
