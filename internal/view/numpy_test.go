package view

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"testing"

	"ndfs/format"
	"ndfs/internal/cast"
	"ndfs/internal/extent"
	"ndfs/internal/testkit"
)

var seed = flag.Uint64("seed", 1, "the seed of the property test against NumPy")

// described is a tensor as testdata/cases.py writes it.
type described struct {
	format.Tensor
	Type, Layout            string
	Values, Indices, Indptr *described
	Scales, ZeroPoints      *described
}

func (d *described) tensor() *format.Tensor {
	if d == nil {
		return nil
	}
	d.DType, _ = format.DTypeNamed(d.Type)
	if d.Values != nil {
		d.Sparse = &format.Sparse{Values: *d.Values.tensor(), Indices: *d.Indices.tensor(), Indptr: d.Indptr.tensor(), Layout: d.Layout}
	}
	if q := d.Quantization; q != nil {
		q.Scales, q.ZeroPoints = d.Scales.tensor(), d.ZeroPoints.tensor()
	}
	return &d.Tensor
}

type numpyCase struct {
	Tensor, Want described
	Ops          []string
	Bytes        format.Span
}

func TestAgainstNumPy(t *testing.T) {
	dir := t.TempDir()
	testkit.Python(t, "testdata/cases.py", "make", dir, strconv.FormatUint(*seed, 10))
	blob, err := os.ReadFile(filepath.Join(dir, "blob"))
	testkit.Must(t, err)
	listing, err := os.ReadFile(filepath.Join(dir, "cases.json"))
	testkit.Must(t, err)
	var cases []numpyCase
	testkit.Must(t, json.Unmarshal(listing, &cases))

	random := rand.New(rand.NewPCG(*seed, 0))
	for i, c := range cases {
		v := apply(t, c.Tensor.tensor(), c.Ops...)
		want, wantBytes := c.Want.tensor(), blob[c.Bytes.Offset:][:c.Bytes.Length]
		if v.DType() != want.DType || !slices.Equal(v.Shape(), want.Shape) {
			t.Fatalf("case %d, %+v: got %s %v", i, c, v.DType(), v.Shape())
		}
		locate := inPieces(blob, random)
		if raw := readScattered(t, v, Raw, locate, random); !sameElements(v.DType(), raw, wantBytes) {
			t.Fatalf("case %d, %+v: got\n%.200x, want\n%.200x", i, c, raw, wantBytes)
		}
		checkStored(t, v, blob, wantBytes)
		testkit.Must(t, CheckIndices(t.Context(), v.tensor, locate))
		for _, ext := range []string{"npy", "txt"} {
			if enc, _ := EncodingOf(ext); enc == Npy || v.DType().Kind() != format.KindComplex {
				path := filepath.Join(dir, fmt.Sprint(i, ".", ext))
				testkit.Must(t, os.WriteFile(path, readScattered(t, v, enc, locate, random), 0o600))
			}
		}
	}
	testkit.Python(t, "testdata/cases.py", "check", dir)
}

// inPieces lends each span in pieces that split its elements.
func inPieces(blob []byte, random *rand.Rand) Locator {
	return func(span format.Span) extent.Extent {
		var pieces []extent.Extent
		for piece := range slices.Chunk(blob[span.Offset:][:span.Length], 1+random.IntN(1<<random.IntN(16))) {
			pieces = append(pieces, extent.Bytes(piece))
		}
		return extent.Join(pieces...)
	}
}

// readScattered reads a whole view in concurrent reads that start at random bytes.
func readScattered(t *testing.T, v View, enc Encoding, locate Locator, random *rand.Rand) []byte {
	t.Helper()
	size, err := v.Size(enc)
	testkit.Must(t, err)
	file, err := v.Open(enc, locate)
	testkit.Must(t, err)
	if file.Length != size {
		t.Fatalf("the size is %d, and the file has %d bytes", size, file.Length)
	}
	data := bytes.Repeat([]byte{0xa5}, int(size))
	cuts := []int64{0, size}
	for range random.IntN(6) {
		cuts = append(cuts, random.Int64N(size+1))
	}
	slices.Sort(cuts)
	var readers sync.WaitGroup
	for i, from := range cuts[:len(cuts)-1] {
		readers.Go(func() {
			file.WillNeed(from, cuts[i+1]-from)
			if err := file.ReadFull(t.Context(), data[from:cuts[i+1]], from); err != nil {
				t.Error(err)
			}
		})
	}
	readers.Wait()
	return data
}

func sameElements(dtype format.DType, got, want []byte) bool {
	if len(got) != len(want) || dtype.Kind() != format.KindFloat || bytes.Equal(got, want) {
		return bytes.Equal(got, want)
	}
	decode, size := cast.Decoder(dtype), dtype.Size()
	for ; len(got) > 0; got, want = got[size:], want[size:] {
		g, w := got[:size], want[:size]
		if !bytes.Equal(g, w) && (!math.IsNaN(decode(g)) || !math.IsNaN(decode(w))) {
			return false
		}
	}
	return true
}

// checkStored walks the span and strides that a job would be given to map.
func checkStored(t *testing.T, v View, blob, want []byte) {
	t.Helper()
	span, strides, ok := v.Stored()
	if !ok {
		return
	}
	got := blob[span.Offset:][:span.Length]
	if strides != nil {
		got = walk(got, v.Shape(), strides, v.DType().Size())
	}
	if !sameElements(v.DType(), got, want) {
		t.Fatalf("%+v: stored at %+v with strides %v, which hold other bytes", v, span, strides)
	}
}

func walk(data []byte, shape, strides []int64, size int64) (elements []byte) {
	if len(shape) == 0 {
		return data[:size:len(data)]
	}
	for i := range shape[0] {
		elements = append(elements, walk(data[i*strides[0]*size:], shape[1:], strides[1:], size)...)
	}
	return elements
}
