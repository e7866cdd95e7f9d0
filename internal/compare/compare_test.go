package compare

import (
	"context"
	"encoding/binary"
	"math"
	"math/big"
	"testing"

	"pgregory.net/rapid"

	"ndfs/format"
	"ndfs/internal/extent"
)

func elements(dtype format.DType, values any) Elements {
	data, _ := binary.Append(nil, binary.LittleEndian, values)
	// Pieces may end within an element.
	return Elements{dtype, extent.Join(extent.Bytes(data[:len(data)/3]), extent.Bytes(data[len(data)/3:]))}
}

func one(t interface{ Fatal(...any) }, a, b Elements, tolerance Tolerance) Result {
	results, err := All(context.Background(), []Pair{{"w", a, b}}, tolerance, func(int64) {})
	if err != nil {
		t.Fatal(err)
	}
	return results[0]
}

func TestSpecialValues(t *testing.T) {
	nan, inf := math.NaN(), math.Inf(1)
	f64 := func(values ...float64) Elements { return elements(format.Float64, values) }
	for name, tc := range map[string]struct {
		a, b      Elements
		tolerance Tolerance
		want      Result
	}{
		"alike":          {f64(nan, inf, 0), f64(math.Copysign(nan, -1), inf, math.Copysign(0, -1)), Tolerance{}, Result{}},
		"NaN is largest": {f64(inf, 1, nan, 9), f64(0, nan, 2, 0), Tolerance{1e300, 1}, Result{3, nan, 1, "1", "NaN"}},
		"infinities":     {f64(1, -inf), f64(inf, inf), Tolerance{1, 1}, Result{2, inf, 0, "1", "+Inf"}},
		"relative to b":  {f64(1, 2), f64(2, 1), Tolerance{Relative: 0.5}, Result{1, 1, 0, "1", "2"}},
		"at the bound":   {f64(1), f64(1.5), Tolerance{Absolute: 0.5}, Result{0, 0.5, 0, "1", "1.5"}},
		"two types":      {elements(format.BFloat16, []uint16{0x3f80, 0x4000}), elements(format.Int8, []int8{1, -2}), Tolerance{}, Result{1, 4, 1, "2", "-2"}},
		"booleans":       {elements(format.Bool, []byte{1, 1}), elements(format.Bool, []byte{1, 0}), Tolerance{}, Result{1, 1, 1, "true", "false"}},
		"complex":        {elements(format.Complex64, []complex64{1, 3 + 4i}), f64(1, 0), Tolerance{}, Result{1, 5, 1, "(3+4i)", "0"}},
		"beyond 2^53": {
			elements(format.Int64, []int64{1<<62 + 1}), elements(format.Uint64, []uint64{1 << 62}), Tolerance{},
			Result{1, 1, 0, "4611686018427387905", "4611686018427387904"},
		},
	} {
		got := one(t, tc.a, tc.b, tc.tolerance)
		if Order(got.Largest, tc.want.Largest) == 0 {
			got.Largest, tc.want.Largest = 0, 0
		}
		if got != tc.want {
			t.Errorf("%s: got %+v; want %+v", name, got, tc.want)
		}
	}
}

func TestWideIntegersAreExact(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		x := rapid.Int64().Draw(t, "x")
		near := x + rapid.Int64Range(-3000, 3000).Draw(t, "step")
		for _, other := range []struct {
			Elements
			value *big.Rat
		}{
			{elements(format.Int64, near), new(big.Rat).SetInt64(near)},
			{elements(format.Uint64, uint64(near)), new(big.Rat).SetUint64(uint64(near))},
			{elements(format.Float64, float64(near)), new(big.Rat).SetFloat64(float64(near))},
		} {
			want, _ := other.value.Abs(other.value.Sub(other.value, new(big.Rat).SetInt64(x))).Float64()
			got := one(t, elements(format.Int64, x), other.Elements, Tolerance{})
			if math.Abs(got.Largest-want) > want*0x1p-51 || (got.Beyond == 0) != (want == 0) {
				t.Fatalf("against %s: got %+v; want %v", other.DType, got, want)
			}
		}
	})
}

func TestTheFirstOfTheLargestAcrossSteps(t *testing.T) {
	a, b := make([]float32, 3*stepBytes/4+5), make([]float32, 3*stepBytes/4+5)
	b[7], b[stepBytes/4+2000], b[2*stepBytes/4], b[len(b)-1] = 1, 2, -2, 2
	want := Result{4, 2, stepBytes/4 + 2000, "0", "2"}
	if got := one(t, elements(format.Float32, a), elements(format.Float32, b), Tolerance{}); got != want {
		t.Errorf("got %+v; want %+v", got, want)
	}
}

func TestEqualLooksAtEveryByte(t *testing.T) {
	for _, length := range []int{1, 2047, 2048, 3*2048 + 5} {
		a, b := make([]byte, length), make([]byte, length)
		for at := range b {
			b[at] = 1
			differs := !equal(a, b)
			if b[at] = 0; !differs || !equal(a, b) {
				t.Fatalf("byte %d of %d is missed", at, length)
			}
		}
	}
}
