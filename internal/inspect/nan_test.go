package inspect

import (
	"encoding/binary"
	"slices"
	"strings"
	"testing"

	"ndfs/format"
	"ndfs/internal/cast"
	"ndfs/internal/testkit"
	"ndfs/internal/testkit/formattest"
	"ndfs/internal/text"
	"ndfs/internal/view"
)

func withNaN(index, shape []int64) Tensor {
	count, position := int64(1), int64(0)
	for axis, length := range shape {
		count, position = count*length, position*length+index[axis]
	}
	values := make([]float32, count)
	values[position] = nan
	return ofFloats("t", values, shape...)
}

func TestASingleNaNIsFoundAndSeen(t *testing.T) {
	for name, tc := range map[string]struct{ shape, index []int64 }{
		"a scalar":                {[]int64{}, []int64{}},
		"averaged with others":    {[]int64{1100, 1100}, []int64{700, 1099}},
		"in a long vector":        {[]int64{1 << 20}, []int64{1<<20 - 1}},
		"beyond the first tiles":  {[]int64{1000, 8, 8}, []int64{900, 2, 3}},
		"beyond a bank's corner":  {[]int64{5, 40, 70, 2, 2}, []int64{3, 39, 50, 1, 0}},
		"in the channel of alpha": {[]int64{600, 600, 4}, []int64{5, 6, 3}},
	} {
		t.Run(name, func(t *testing.T) {
			tensor := withNaN(tc.index, tc.shape)
			report, err := Describe(t.Context(), tensor, func(float64) {})
			testkit.Must(t, err)
			if got := report.Statistics.FirstNaN; got == nil || !slices.Equal(got, tc.index) {
				t.Errorf("the first NaN is at %v; want %v", got, tc.index)
			}
			picture, err := Draw(t.Context(), tensor, func(float64) {})
			testkit.Must(t, err)
			magenta := 0
			for pixel := range slices.Chunk(picture.Image.Pix, 4) {
				if [3]uint8(pixel) == [3]uint8{nanColour.R, nanColour.G, nanColour.B} {
					magenta++
				}
			}
			if magenta < 7*7 || !strings.Contains(picture.Caption, "first NaN is at "+text.Index(tc.index)) {
				t.Errorf("%d pixels are magenta, and the caption is %q", magenta, picture.Caption)
			}
		})
	}
}

func TestTheNaNOfASparseTensorHasItsDenseIndex(t *testing.T) {
	for name, tc := range map[string]struct {
		layout              string
		indptr, indices     []int64
		indexShape, strides []int64
	}{
		"coo":                     {layout: "coo", indices: []int64{0, 2, 1, 3}, indexShape: []int64{2, 2}},
		"coo of positions":        {layout: "coo", indices: []int64{1, 13}, indexShape: []int64{2}},
		"coo with a row for each": {layout: "coo", indices: []int64{0, 1, 2, 3}, indexShape: []int64{2, 2}, strides: []int64{1, 2}},
		"csr":                     {layout: "csr", indptr: []int64{0, 1, 1, 2}, indices: []int64{1, 3}, indexShape: []int64{2}},
		"csc":                     {layout: "csc", indptr: []int64{0, 0, 1, 1, 2, 2}, indices: []int64{0, 2}, indexShape: []int64{2}},
	} {
		var data []byte
		part := func(dtype format.DType, elements []byte, shape ...int64) format.Tensor {
			span := format.Span{Offset: int64(len(data)), Length: int64(len(elements))}
			data = append(data, elements...)
			return format.Tensor{DType: dtype, Shape: shape, Data: span}
		}
		parts := &format.Sparse{Layout: tc.layout}
		parts.Values = part(format.Float32, cast.Bytes([]float32{1, nan}), 2)
		parts.Indices = part(format.Int64, formattest.Pack(binary.LittleEndian, tc.indices), tc.indexShape...)
		if parts.Indices.Strides = tc.strides; tc.indptr != nil {
			parts.Indptr = new(part(format.Int64, formattest.Pack(binary.LittleEndian, tc.indptr), int64(len(tc.indptr))))
		}
		tensor := stored(name, format.Uint8, data)
		tensor.Sparse = tc.layout
		tensor.View = view.Of(&format.Tensor{DType: format.Float32, Shape: []int64{3, 5}, Sparse: parts})
		if got := describe(t, tensor).Statistics.FirstNaN; !slices.Equal(got, []int64{2, 3}) {
			t.Errorf("%s: the first NaN is at %v; want [2 3]", name, got)
		}
	}
}

func TestInfinitiesOfBothSignsAreNoNaN(t *testing.T) {
	values := make([]float32, 1<<12)
	values[0], values[1] = inf, -inf
	if picture := drawn(t, ofFloats("t", values, 1<<12)); picture.at(0, 0.5) != infColour || strings.Contains(picture.Caption, "NaN") {
		t.Errorf("got %v, and the caption %q", picture.at(0, 0.5), picture.Caption)
	}
}
