package inspect

import (
	"slices"
	"strings"
	"testing"

	"ndfs/internal/testkit"
	"ndfs/internal/text"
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

func TestInfinitiesOfBothSignsAreNoNaN(t *testing.T) {
	values := make([]float32, 1<<12)
	values[0], values[1] = inf, -inf
	if picture := drawn(t, ofFloats("t", values, 1<<12)); picture.at(0, 0.5) != infColour || strings.Contains(picture.Caption, "NaN") {
		t.Errorf("got %v, and the caption %q", picture.at(0, 0.5), picture.Caption)
	}
}
