package inspect

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"ndfs/format"
	"ndfs/internal/cast"
	"ndfs/internal/extent"
	"ndfs/internal/testkit"
	"ndfs/internal/view"
)

var nan, inf = float32(math.NaN()), float32(math.Inf(1))

func stored(name string, dtype format.DType, data []byte, shape ...int64) Tensor {
	t := &format.Tensor{Name: name, DType: dtype, Shape: shape, Data: format.Span{Length: int64(len(data))}}
	return Tensor{Name: name, View: view.Of(t), Locate: func(span format.Span) extent.Extent { return extent.Bytes(data[span.Offset:][:span.Length]) }}
}

func ofFloats(name string, values []float32, shape ...int64) Tensor {
	return stored(name, format.Float32, cast.Bytes(values), shape...)
}

func failing(name string, err error) Tensor {
	t := ofFloats(name, nil, 2)
	t.Locate = func(format.Span) extent.Extent {
		return extent.Computed(8, func(context.Context, []byte, int64) error { return err }, nil)
	}
	return t
}

func describe(t testing.TB, tensor Tensor) Report {
	t.Helper()
	report, err := Describe(t.Context(), tensor, func(float64) {})
	testkit.Must(t, err)
	return report
}

func parse[T ~string](t *testing.T, n T) float64 {
	t.Helper()
	x, err := strconv.ParseFloat(string(n), 64)
	testkit.Must(t, err)
	return x
}

func TestFiguresAgainstNumPy(t *testing.T) {
	dir := t.TempDir()
	var cases []struct {
		Name, Type string
		NaN, Inf   int64
		Min, Max   json.Number
		Mean, Std  float64
	}
	testkit.Must(t, json.Unmarshal([]byte(testkit.Python(t, "testdata/figures.py", dir)), &cases))
	for _, want := range cases {
		t.Run(want.Name, func(t *testing.T) {
			dtype, _ := format.DTypeNamed(want.Type)
			data, err := os.ReadFile(filepath.Join(dir, want.Name))
			testkit.Must(t, err)
			report := describe(t, stored(want.Name, dtype, data, int64(len(data))/dtype.Size()))
			got := report.Statistics

			same := func(got Number, want json.Number) bool {
				if dtype == format.Int64 || dtype == format.Uint64 {
					return string(got) == string(want)
				}
				return parse(t, got) == parse(t, want) || dtype != format.Float64 && float32(parse(t, got)) == float32(parse(t, want))
			}
			// The deviation is the scale of any error that matters, beyond the mean's own rounding.
			tolerance := 1e-12*want.Std + 1e-15*math.Abs(want.Mean)
			near := func(got Number, want float64) bool { return math.Abs(parse(t, got)-want) <= tolerance }
			if got.NaN != want.NaN || got.Inf != want.Inf || !same(got.Min, want.Min) || !same(got.Max, want.Max) || !near(got.Mean, want.Mean) || !near(got.Std, want.Std) {
				t.Errorf("got %+v, want %+v", got, want)
			}
			if dtype.Kind() != format.KindComplex { // the last digit of a magnitude may differ
				checkHistogram(t, report.Histogram, filepath.Join(dir, want.Name+".finite"))
			}
		})
	}
}

func checkHistogram(t *testing.T, h *Histogram, finite string) {
	data, err := os.ReadFile(finite)
	testkit.Must(t, err)
	values, want := make([]float64, len(data)/8), make([]int64, len(h.Counts))
	copy(cast.Bytes(values), data)
	for _, x := range values {
		bin, onEdge := slices.BinarySearch(h.Edges, x)
		if !onEdge {
			bin--
		}
		want[min(bin, len(want)-1)]++
	}
	if !slices.Equal(h.Counts, want) {
		t.Errorf("between %v: counted %v, want %v", h.Edges, h.Counts, want)
	}
}

func TestSeveralWaves(t *testing.T) {
	const n = batchChunks*chunkElements + 1000
	data := make([]byte, n)
	data[0], data[n-1] = 1, 3
	var progress float64
	report, err := Describe(t.Context(), stored("t", format.Uint8, data, n), func(fraction float64) { progress += fraction })
	testkit.Must(t, err)
	if want := []int64{n - 2, 1, 0, 1}; !slices.Equal(report.Histogram.Counts, want) || math.Abs(progress-1) > 1e-9 {
		t.Errorf("counted %v with a progress of %v, want %v and 1", report.Histogram.Counts, progress, want)
	}
}

func TestVastSparseTensorIsNotReadAsDense(t *testing.T) {
	data := binary.LittleEndian.AppendUint64(cast.Bytes([]float32{2, 4}), 0)
	sparse := ofFloats("t", nil)
	sparse.Locate = stored("", format.Uint8, data).Locate
	sparse.View = view.Of(&format.Tensor{DType: format.Float32, Shape: []int64{1 << 50, 2}, Sparse: &format.Sparse{
		Values:  format.Tensor{DType: format.Float32, Shape: []int64{1, 2}, Data: format.Span{Length: 8}},
		Indices: format.Tensor{DType: format.Int64, Shape: []int64{1}, Data: format.Span{Offset: 8, Length: 8}},
	}})
	r := describe(t, sparse)
	if s := r.Statistics; s.Count != 1<<51 || s.Min != "0" || s.Max != "4" || parse(t, s.Mean) != 6.0/(1<<51) || r.Histogram.Counts[0] != 1<<51-2 || r.Corners.Values[0][1] != "4" {
		t.Errorf("got %+v, %+v, %+v", s, r.Histogram, r.Corners)
	}
}

func TestJSON(t *testing.T) {
	packed, _ := format.DTypeNamed("q4_0")
	for _, tc := range []struct {
		tensor Tensor
		want   string
	}{
		{ofFloats("t", []float32{nan, -inf}, 2), `"float32","shape":[2],"bytes":8,"statistics":{"count":2,"nan":1,"inf":1,"min":null,"max":null,"mean":null,"std":null,"first_nan":[0]},` +
			`"corners":{"rows":[[]],"columns":[0,1],"values":[["nan","-inf"]]}}`},
		{ofFloats("t", []float32{0.5}), `"float32","shape":[],"bytes":4,"statistics":{"count":1,"nan":0,"inf":0,"min":0.5,"max":0.5,"mean":0.5,"std":0},` +
			`"histogram":{"edges":[0.5,0.5],"counts":[1]},"corners":{"rows":[[]],"columns":[0],"values":[[0.5]]}}`},
		{stored("t", format.Complex64, cast.Bytes([]float32{3, -4}), 1), `"complex64","shape":[1],"bytes":8,"statistics":{"count":1,"nan":0,"inf":0,"min":5,"max":5,"mean":5,"std":0},` +
			`"histogram":{"edges":[5,5],"counts":[1]},"corners":{"rows":[[]],"columns":[0],"values":[["3-4j"]]}}`},
		{ofFloats("t", nil, 3, 0), `"float32","shape":[3,0],"bytes":0,"statistics":{"count":0,"nan":0,"inf":0,"min":null,"max":null,"mean":null,"std":null}}`},
		{stored("t", packed, make([]byte, 18), 32), `"q4_0","shape":[32],"bytes":18}`},
	} {
		report := describe(t, tc.tensor)
		got, err := json.Marshal(report)
		if want := `{"name":"t","dtype":` + tc.want; err != nil || string(got) != want {
			t.Errorf("got %s, %v\nwant %s", got, err, want)
		}
	}
}

func TestSurveyGoesOnAfterACorruptTensor(t *testing.T) {
	reports, err := Survey(t.Context(), []Tensor{
		failing("torn", fmt.Errorf("bad checksum: %w", format.ErrCorrupt)),
		ofFloats("good", []float32{1, 3}, 2),
	}, func(int64) {})
	testkit.Must(t, err)
	if torn, good := reports[0], reports[1]; !torn.Bad() || !strings.Contains(torn.Error, "bad checksum") || good.Bad() || good.Statistics.Mean != "2" {
		t.Errorf("got %+v", reports)
	}
}

func TestSurveyEndsWhenTheStoreFails(t *testing.T) {
	down := errors.New("the store is down")
	if _, err := Survey(t.Context(), []Tensor{failing("w", down)}, func(int64) {}); !errors.Is(err, down) {
		t.Errorf("got %v", err)
	}
}

func BenchmarkDescribe(b *testing.B) {
	values := make([]float32, 16<<20)
	for i := range values {
		values[i] = float32(rand.NormFloat64())
	}
	b.SetBytes(4 * int64(len(values)))
	for b.Loop() {
		describe(b, ofFloats("t", values, int64(len(values))))
	}
}
