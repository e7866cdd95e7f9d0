package inspect

import (
	"image/color"
	"math/rand/v2"
	"strings"
	"testing"

	"ndfs/format"
	"ndfs/internal/testkit"
)

func drawn(t *testing.T, tensor Tensor) Picture {
	t.Helper()
	picture, err := Draw(t.Context(), tensor, func(float64) {})
	testkit.Must(t, err)
	return picture
}

// at returns the colour at a share of the width and height.
func (p Picture) at(x, y float64) color.RGBA {
	return p.Image.RGBAAt(int(x*float64(p.Image.Rect.Dx())), int(y*float64(p.Image.Rect.Dy())))
}

func TestHowShapesAreRead(t *testing.T) {
	for want, shapes := range map[string][][]int64{
		"1×1":                                 {{}, {1, 1}},
		"1×10":                                {{10}, {10, 1}},
		"28×20":                               {{28, 20}, {1, 1, 28, 20}, {28, 20, 1, 1}},
		"32×24 in colour":                     {{3, 32, 24}, {32, 24, 3}, {32, 24, 4}, {1, 3, 32, 24}},
		"3 tiles of 28×28":                    {{3, 1, 28, 28}, {3, 28, 28, 1}},
		"32 tiles of 3×3":                     {{32, 1, 3, 3}, {32, 3, 3}, {3, 3, 1, 32}},
		"64 tiles of 7×7 in colour":           {{64, 3, 7, 7}, {64, 7, 7, 3}, {7, 7, 3, 64}},
		"3 tiles of 64×64 in colour":          {{3, 3, 64, 64}},
		"the first 256 of 10000 tiles of 5×5": {{10000, 5, 5}},
		"tiles of 3×3, in the first 32 of 64 rows and 16 columns": {{64, 16, 3, 3}, {8, 8, 16, 3, 3}},
		"4096×2048, averaged in blocks of 4×4":                    {{4096, 2048}},
	} {
		for _, shape := range shapes {
			if l := newLayout(shape); l.String() != want {
				t.Errorf("%v: got %q, want %q", shape, &l, want)
			}
		}
	}
}

func TestPicturesAreBounded(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 20_000 {
		shape := make([]int64, random.IntN(6))
		for axis := range shape {
			shape[axis] = 1 + random.Int64N(1<<random.IntN(min(60/len(shape), 30)))
		}
		l := newLayout(shape)
		height, width := l.rows*(l.y.cells*l.y.zoom+l.gap())+l.gap(), l.columns*(l.x.cells*l.x.zoom+l.gap())+l.gap()
		if min(height, width) < minSide || max(height, width) > maxSide {
			t.Fatalf("%v is drawn as %d×%d", shape, height, width)
		}
	}
}

func TestEveryLayoutOfChannelsGivesTheSamePixels(t *testing.T) {
	// Pixel (1, 4) of image 6 is orange. That image is the third of the second row.
	for _, tc := range []struct {
		shape          []int64
		red, toChannel int
	}{
		{[]int64{16, 3, 5, 5}, 6*75 + 9, 25},
		{[]int64{16, 5, 5, 3}, 6*75 + 9*3, 1},
		{[]int64{5, 5, 3, 16}, 9*48 + 6, 16},
	} {
		data := make([]byte, 1200)
		data[tc.red], data[tc.red+tc.toChannel] = 255, 128
		picture := drawn(t, stored("t", format.Uint8, data, tc.shape...))
		for row := range 20 {
			for column := range 20 {
				want := color.RGBA{A: 255}
				if row == 5+1 && column == 10+4 {
					want.R, want.G = 255, 128
				}
				if got := picture.at((float64(column)+0.5)/20, (float64(row)+0.5)/20); got != want {
					t.Fatalf("%v: (%d, %d) is %v, want %v", tc.shape, row, column, got, want)
				}
			}
		}
	}
}

func TestHeatMapKeepsEachNaN(t *testing.T) {
	const height, width = 100, 3001
	values := make([]float32, height*width)
	for i := range values {
		values[i] = float32(i%width/1000 - 1)
	}
	values[0], values[len(values)-1] = nan, inf
	picture := drawn(t, ofFloats("t", values, height, width))
	blue, white, red := picture.at(0.2, 0.5), picture.at(0.5, 0.5), picture.at(0.8, 0.5)
	if blue.B <= blue.R || white.G < 240 || red.R <= red.B || picture.at(0, 0) != nanColour || picture.at(0.9999, 0.9999) != infColour {
		t.Errorf("got %v, %v, %v, and corners of %v and %v", blue, white, red, picture.at(0, 0), picture.at(0.9999, 0.9999))
	}
	if want := "blue to white to red is -1 to 1; NaN is magenta; infinity is green"; !strings.HasSuffix(picture.Caption, want) {
		t.Errorf("got the caption %q", picture.Caption)
	}
}

func TestDegeneratePictures(t *testing.T) {
	if got := drawn(t, ofFloats("t", []float32{nan})).at(0.5, 0.5); got != nanColour {
		t.Errorf("a lone NaN is %v", got)
	}
	if flat := drawn(t, ofFloats("t", []float32{7, 7}, 2)); flat.at(0, 0) != flat.at(0.9, 0.9) {
		t.Error("equal values differ in colour")
	}
	packed, _ := format.DTypeNamed("q4_0")
	for _, tensor := range []Tensor{ofFloats("t", nil, 0, 3), stored("t", packed, make([]byte, 18), 32)} {
		if _, err := Draw(t.Context(), tensor, func(float64) {}); err == nil {
			t.Errorf("%s %v was drawn", tensor.View.DType(), tensor.View.Shape())
		}
	}
}
