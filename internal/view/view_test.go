package view

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"ndfs/format"
	"ndfs/internal/cast"
	"ndfs/internal/extent"
	"ndfs/internal/readahead"
	"ndfs/internal/testkit"
)

var q40, _ = format.DTypeNamed("q4_0")

func plain(dtype format.DType, shape ...int64) *format.Tensor {
	t := &format.Tensor{Name: "t", DType: dtype, Shape: shape}
	t.Data.Length = t.Bytes()
	return t
}

func tryApply(tensor *format.Tensor, ops ...string) (v View, err error) {
	v = Of(tensor)
	for _, op := range ops {
		if v, err = v.Apply(op); err != nil {
			break
		}
	}
	return v, err
}

func apply(t testing.TB, tensor *format.Tensor, ops ...string) View {
	t.Helper()
	v, err := tryApply(tensor, ops...)
	testkit.Must(t, err)
	return v
}

func within(e extent.Extent) Locator {
	return func(span format.Span) extent.Extent { return e.Slice(span.Offset, span.Length) }
}

func open(t testing.TB, v View, enc Encoding, source extent.Extent) extent.Extent {
	t.Helper()
	file, err := v.Open(enc, within(source))
	testkit.Must(t, err)
	return file
}

func readAll(t testing.TB, e extent.Extent) []byte {
	t.Helper()
	data := make([]byte, e.Length)
	testkit.Must(t, e.ReadFull(t.Context(), data, 0))
	return data
}

func noise(n int64) []byte {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

func TestImpossibleOperations(t *testing.T) {
	matrix := plain(format.Float32, 4, 5)
	sparse, _ := rowSparseOf(4, 1)
	for _, tc := range []struct {
		tensor    *format.Tensor
		ops, want string
	}{
		{matrix, "", "expected a slice"},
		{matrix, "1,", "expected a slice"},
		{matrix, "1:2:3:4", "expected a slice"},
		{matrix, "+1", "expected a slice"},
		{matrix, "-", "expected a slice"},
		{matrix, "1 ", "expected a slice"},
		{matrix, "...", "expected a slice"},
		{matrix, "half", "expected a slice"},
		{matrix, "4", "@4: axis 0: index 4 is out of range for a length of 4"},
		{matrix, ":,-6", "axis 1: index -6 is out of range"},
		{matrix, "99999999999999999999", "out of range"},
		{matrix, "::0", "the step is zero"},
		{matrix, "0,0,0", "too many indices for shape [4 5]"},
		{matrix, "0,0@:", "too many indices for shape []"},
		{matrix, "int8", "cannot cast to int8"},
		{matrix, "values", "not sparse"},
		{sparse, "indptr", "only @values and @indices"},
		{sparse, ":@values", "must be the first operation"},
		{sparse, "float32@values", "must be the first operation"},
		{plain(format.Complex64, 2), "float32", "imaginary parts"},
		{plain(format.Uint8, 1<<60), "float64", "too large"},
		{plain(q40, 2, 64), ":,1:33", "whole blocks of 32"},
		{plain(q40, 2, 64), ":,::2", "whole blocks of 32"},
		{plain(q40, 2, 64), "0,0", "whole blocks of 32"},
	} {
		if _, err := tryApply(tc.tensor, strings.Split(tc.ops, "@")...); err == nil || !strings.Contains(err.Error(), tc.want) {
			t.Errorf("%s %v @%s: got %v, want %q", tc.tensor.DType, tc.tensor.Shape, tc.ops, err, tc.want)
		}
	}
}

func TestImpossibleText(t *testing.T) {
	for _, tensor := range []*format.Tensor{plain(format.Complex64, 2), plain(q40, 32), plain(format.Int8, 1<<60)} {
		_, sizeErr := Of(tensor).Size(Txt)
		_, openErr := Of(tensor).Open(Txt, within(extent.Extent{Length: tensor.Bytes()}))
		if sizeErr == nil || openErr == nil {
			t.Errorf("%s %v as text: got %v and %v, want errors", tensor.DType, tensor.Shape, sizeErr, openErr)
		}
	}
}

func TestFiles(t *testing.T) {
	const huge = "99999999999999999999"
	counting := make([]byte, 72)
	for i := range counting {
		counting[i] = byte(i)
	}
	npy := func(dict string) string {
		return "\x93NUMPY\x01\x00\x76\x00" + dict + strings.Repeat(" ", 117-len(dict)) + "\n"
	}
	for _, tc := range []struct {
		tensor *format.Tensor
		op     string
		enc    Encoding
		want   string
	}{
		{plain(format.Uint8, 2, 3), "-" + huge + ":" + huge, Txt, "  0   1   2\n  3   4   5\n"},
		{plain(format.Uint8, 2, 3), "::-" + huge + ",::" + huge, Txt, "  3\n"},
		{plain(format.Bool, 3), ":", Txt, "0 1 1\n"},
		{plain(format.Int8, 2), "float16", Txt, " 0.0000e+00  1.0000e+00\n"},
		{plain(format.BFloat16, 2), "1:", Npy, npy("{'descr': '|V2', 'fortran_order': False, 'shape': (1,), } # bfloat16") + "\x02\x03"},
		{plain(q40, 2, 64), "1:", Npy, npy("{'descr': '|u1', 'fortran_order': False, 'shape': (1, 36), } # q4_0") + string(counting[36:])},
		{plain(q40, 2, 64), "::-1,32:", Raw, string(counting[54:]) + string(counting[18:36])},
	} {
		if got := readAll(t, open(t, apply(t, tc.tensor, tc.op), tc.enc, extent.Bytes(counting))); string(got) != tc.want {
			t.Errorf("%s %v @%s: got %q, want %q", tc.tensor.DType, tc.tensor.Shape, tc.op, got, tc.want)
		}
	}
}

func TestSizeAllocatesNothing(t *testing.T) {
	tensor := plain(format.BFloat16, 64, 3, 7, 7)
	if n := testing.AllocsPerRun(10, func() { _, _ = Of(tensor).Size(Npy) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

// recorder is a source of zeros that notes what is asked of it.
type recorder struct{ lent, announced [][2]int64 }

func (r *recorder) Lend(_ context.Context, loan *extent.Loan, off, n int64) error {
	r.lent = append(r.lent, [2]int64{off, n})
	loan.Add(make([]byte, n))
	return nil
}

func (r *recorder) WillNeed(off, n int64) { r.announced = append(r.announced, [2]int64{off, n}) }

func TestOnlyWantedBytesAreAskedFor(t *testing.T) {
	const row = 400_000
	tensor := plain(format.Float32, 100, row/4)
	for ops, want := range map[string][][2]int64{
		"10:12":            {{10 * row, 2 * row}},
		"bfloat16@10:12":   {{10 * row, 2 * row}},
		"70:0:-30,:1000":   {{70 * row, 4000}, {40 * row, 4000}, {10 * row, 4000}},
		"3,8:15:2@float16": {{3*row + 32, 28}},
	} {
		source := new(recorder)
		file := open(t, apply(t, tensor, strings.Split(ops, "@")...), Npy, extent.Extent{Source: source, Length: tensor.Bytes()})
		file.WillNeed(0, file.Length)
		readAll(t, file)
		if !slices.Equal(source.lent, want) || !slices.Equal(source.announced, want) {
			t.Errorf("@%s: read %v and announced %v, want %v", ops, source.lent, source.announced, want)
		}
	}
}

func TestRowSliceIsAPlainRange(t *testing.T) {
	source := extent.Extent{Source: new(recorder), Length: 4000}
	v := apply(t, plain(format.Float32, 10, 10, 10), "2:8", "float32", "1,3:5")
	span, strides, ok := v.Stored()
	if got := open(t, v, Raw, source); got != source.Slice(1320, 80) || span != (format.Span{Offset: 1320, Length: 80}) || strides != nil || !ok {
		t.Errorf("opened %+v; stored at %+v, %v, %v", got, span, strides, ok)
	}
}

// The tensors of the property test all fit one window.
func TestGatherInSmallWindows(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	data := noise(1 << 16)
	for range 300 {
		tensor := plain([]format.DType{format.Int8, format.Float32, format.Complex128}[random.IntN(3)], 2+random.Int64N(80), 1+random.Int64N(9), 2+random.Int64N(80))
		tensor.Strides = []int64{2 + random.Int64N(20), random.Int64N(50), random.Int64N(20)}
		size := tensor.DType.Size()
		wanted, err := Of(tensor).box()
		testkit.Must(t, err)
		got := gather(array{extent.Bytes(data), size}, wanted, gatherLimits{size * (1 + random.Int64N(2000)), random.Int64N(200)})
		if !bytes.Equal(readAll(t, got.Extent), walk(data, tensor.Shape, tensor.Strides, size)) {
			t.Fatalf("%+v: wrong bytes", tensor)
		}
	}
}

func TestGatherBorrowsBoundedWindows(t *testing.T) {
	tensor, source := plain(format.Float32, 4096, 1024), new(recorder)
	tensor.Strides = []int64{1, 4096}
	readAll(t, open(t, apply(t, tensor, ":2"), Raw, extent.Extent{Source: source, Length: tensor.Bytes()}))
	if len(source.lent) != 4 || slices.ContainsFunc(source.lent, func(r [2]int64) bool { return r[1] > maxWindowBytes }) {
		t.Errorf("borrowed %v, want four windows of at most %d bytes", source.lent, maxWindowBytes)
	}
}

func TestSourceErrorsSurface(t *testing.T) {
	failure := errors.New("the store is down")
	broken := extent.Computed(64, func(context.Context, []byte, int64) error { return failure }, nil)
	for _, op := range []string{"1:", "::-1", "float64"} {
		file := open(t, apply(t, plain(format.Float32, 4, 4), op), Txt, broken)
		if err := file.ReadFull(t.Context(), make([]byte, 5), 3); !errors.Is(err, failure) {
			t.Errorf("@%s: got %v", op, err)
		}
	}
}

func TestInStoredOrder(t *testing.T) {
	tensor, data := plain(format.Float32, 2, 3), cast.Bytes([]float32{1, 2, 3, 4, 5, 6})
	tensor.Strides = []int64{1, 2}
	if got := readAll(t, open(t, Of(tensor).InStoredOrder(), Raw, extent.Bytes(data))); !bytes.Equal(got, data) {
		t.Errorf("got % x, want % x", got, data)
	}
}

func BenchmarkGather(b *testing.B) {
	const side = 4096
	source := extent.Bytes(noise(4 * side * side))
	transposed := plain(format.Float32, side, side)
	transposed.Strides = []int64{1, side}
	for name, v := range map[string]View{
		"transposed": Of(transposed),
		"columns":    apply(b, plain(format.Float32, side, side), ":,:512"),
		"stepped":    apply(b, plain(format.Float32, side, side), ":,::-2"),
	} {
		b.Run(name, func(b *testing.B) {
			file := open(b, v, Raw, source)
			b.SetBytes(file.Length)
			for b.Loop() {
				testkit.Must(b, readahead.Stream(b.Context(), file, func([]byte) error { return nil }))
			}
		})
	}
}
