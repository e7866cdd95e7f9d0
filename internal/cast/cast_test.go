package cast

import (
	"bytes"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"ndfs/format"
	"ndfs/internal/testkit"
)

var (
	targets = []format.DType{format.Float16, format.BFloat16, format.Float32, format.Float64}
	paths   = map[string]*kernels{"portable": &portable, "fastest": &fastest}
)

func convert(t testing.TB, k *kernels, from, to format.DType, src []byte) []byte {
	t.Helper()
	f, err := k.between(from, to)
	testkit.Must(t, err)
	count, size := from.Block()
	dst := make([]byte, int64(len(src))/size*count*to.Size())
	f(dst, src)
	return dst
}

// TestAgainstNumPy covers every value of the types of 8 and 16 bits and, of the
// wider ones, noise and every tie with its neighbours.
func TestAgainstNumPy(t *testing.T) {
	dir := t.TempDir()
	testkit.Python(t, "testdata/casts.py", dir)
	read := func(name string) []byte {
		data, err := os.ReadFile(filepath.Join(dir, name))
		testkit.Must(t, err)
		return data
	}
	for from := format.Bool; from.Kind() != format.KindComplex; from++ {
		src := read(from.String())
		for _, to := range targets {
			checkCast(t, from, to, src, read(from.String()+"."+to.String()))
		}
	}
}

// checkCast compares each path bit for bit, except that any NaN equals any NaN.
func checkCast(t *testing.T, from, to format.DType, src, want []byte) {
	t.Helper()
	decode, size := Decoder(to), to.Size()
	count, srcSize := from.Block()
	for name, k := range paths {
		got := convert(t, k, from, to, src)
		if len(got) != len(want) || len(got) == 0 {
			t.Fatalf("%s to %s: %d bytes, want %d", from, to, len(got), len(want))
		}
		for i := range int64(len(want)) / size {
			g, w := got[i*size:][:size], want[i*size:][:size]
			if !bytes.Equal(g, w) && (!math.IsNaN(decode(g)) || !math.IsNaN(decode(w))) {
				t.Errorf("%s: element %d of %s % x to %s = % x, want % x", name, i%count, from, src[i/count*srcSize:][:srcSize], to, g, w)
				break
			}
		}
	}
}

func noise(n int) []byte {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

// The paths agree even in NaN payloads, so a file is the same however it is
// split into reads.
func TestPathsAgreeAtAnyLengthAndAlignment(t *testing.T) {
	data := noise(1 << 19)
	for _, from := range targets {
		for _, to := range targets {
			for _, n := range []int64{0, 1, 15, 16, 17, 33, blockElements + 1, 60_001} {
				src := data[n%7:][:n*from.Size()]
				want := convert(t, &portable, from, to, src)
				room := make([]byte, 3+len(want)+64)
				f, err := Between(from, to)
				testkit.Must(t, err)
				f(room[3:][:len(want)], src)
				if !bytes.Equal(room[3:], append(want, make([]byte, 64)...)) {
					t.Errorf("%d of %s to %s: the paths differ, or one wrote past the end", n, from, to)
				}
			}
		}
	}
}

func TestAnyNonzeroByteIsTrue(t *testing.T) {
	got := convert(t, &fastest, format.Bool, format.Float32, []byte{0, 1, 2, 255})
	if want := Bytes([]float32{0, 1, 1, 1}); !bytes.Equal(got, want) {
		t.Errorf("got % x, want % x", got, want)
	}
}

func TestImpossibleCasts(t *testing.T) {
	packed, _ := format.DTypeNamed("q8_k")
	for _, tc := range []struct {
		from, to format.DType
		want     string
	}{
		{format.Complex64, format.Float32, "complex64 to float32, because that would lose the imaginary parts"},
		{packed, format.Float32, "q8_k, which ndfs cannot decode"},
		{format.Float32, format.Int8, "cannot cast to int8"},
	} {
		if _, err := Between(tc.from, tc.to); err == nil || !strings.Contains(err.Error(), tc.want) {
			t.Errorf("%s to %s: got %v, want %q", tc.from, tc.to, err, tc.want)
		}
	}
}

func BenchmarkBetween(b *testing.B) {
	const n = 1 << 16
	floats := make([]float64, n)
	for i := range floats {
		floats[i] = rand.NormFloat64()
	}
	for name, k := range paths {
		for _, from := range targets {
			for _, to := range targets {
				src, dst := convert(b, k, format.Float64, from, Bytes(floats)), make([]byte, n*to.Size())
				f, _ := k.between(from, to)
				b.Run(name+"/"+from.String()+"/"+to.String(), func(b *testing.B) {
					b.SetBytes(int64(len(src)))
					for b.Loop() {
						f(dst, src)
					}
				})
			}
		}
	}
}
