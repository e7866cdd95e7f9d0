// Package formattest holds the checks that every parser must pass.
package formattest

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"math"
	"reflect"
	"runtime"
	"strings"
	"testing"

	"ndfs/format"
)

// Parser is the signature of a format's Parse.
type Parser func(file io.ReaderAt, size int64) (*format.Container, error)

// Parse returns the container in data, which must be sound.
func Parse(t testing.TB, parse Parser, data []byte) *format.Container {
	t.Helper()
	container, err := parse(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		t.Fatal(err)
	}
	CheckSpans(t, container, int64(len(data)))
	return container
}

// Refused checks that parsing data fails with an error of the given kind, whose
// message holds all the phrases.
func Refused(t testing.TB, parse Parser, data []byte, kind error, phrases ...string) {
	t.Helper()
	_, err := parse(bytes.NewReader(data), int64(len(data)))
	CheckError(t, err, kind, phrases...)
}

// CheckError checks the kind and the message of an error.
func CheckError(t testing.TB, err, kind error, phrases ...string) {
	t.Helper()
	if !errors.Is(err, kind) {
		t.Fatalf("error = %v; want %q with %q", err, kind, phrases)
	}
	for _, phrase := range phrases {
		if !strings.Contains(err.Error(), phrase) {
			t.Errorf("error %q lacks %q", err, phrase)
		}
	}
}

// OverLimit checks that a terabyte which starts with head and ends with tail is
// refused by name, with next to nothing allocated.
func OverLimit(t testing.TB, parse Parser, head, tail []byte, phrases ...string) {
	t.Helper()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := parse(hollowFile{head, tail}, HollowSize)
	runtime.ReadMemStats(&after)
	CheckError(t, err, format.ErrLimit, phrases...)
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 10<<20 {
		t.Errorf("allocated %d bytes before refusing", allocated)
	}
}

// Truncations checks that every proper prefix of a sound file gives a refusal or
// the same tensors. Past 16 KiB, the middle of the file is only sampled.
func Truncations(t testing.TB, parse Parser, data []byte) {
	t.Helper()
	const edge = 8 << 10
	whole := Parse(t, parse, data)
	for size := 0; size < len(data); size++ {
		if size > edge && size < len(data)-edge {
			size = min(size+len(data)/500, len(data)-edge)
		}
		cut := parseAnything(t, parse, data[:size])
		if cut != nil && !reflect.DeepEqual(cut.Tensors, whole.Tensors) {
			t.Fatalf("the first %d of %d bytes give %+v; want an error or %+v", size, len(data), cut.Tensors, whole.Tensors)
		}
	}
}

// ReadFailures checks that when any one read of a sound file fails, the parser
// returns that failure and does not blame the file.
func ReadFailures(t testing.TB, parse Parser, data []byte) {
	t.Helper()
	for nth := 0; ; nth++ {
		file := &faultyFile{ReaderAt: bytes.NewReader(data), sound: nth}
		_, err := parse(file, int64(len(data)))
		if file.sound >= 0 {
			return
		}
		if !errors.Is(err, errOutage) || isRefusal(err) {
			t.Fatalf("with read %d failing, error = %v; want %v", nth, err, errOutage)
		}
	}
}

// Fuzz checks that any input gives a refusal or spans within the file.
func Fuzz(f *testing.F, parse Parser, seeds ...[]byte) {
	for _, seed := range seeds {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, data []byte) { parseAnything(t, parse, data) })
}

// parseAnything returns nil for a refusal.
func parseAnything(t testing.TB, parse Parser, data []byte) *format.Container {
	t.Helper()
	container, err := parse(bytes.NewReader(data), int64(len(data)))
	if err == nil {
		CheckSpans(t, container, int64(len(data)))
		return container
	}
	if !isRefusal(err) {
		t.Fatalf("%d bytes: error %q wraps none of package format's", len(data), err)
	}
	return nil
}

func isRefusal(err error) bool {
	return errors.Is(err, format.ErrCorrupt) || errors.Is(err, format.ErrUnsupported) || errors.Is(err, format.ErrLimit)
}

// CheckSpans checks what readers of a container rely on without looking.
func CheckSpans(t testing.TB, c *format.Container, size int64) {
	t.Helper()
	if len(c.Metadata) > 0 && (!json.Valid(c.Metadata) || c.Metadata[0] != '{') {
		t.Fatalf("metadata %q is not a JSON object", c.Metadata)
	}
	for _, m := range c.Members {
		if m.Offset < 0 || m.StoredSize < 0 || m.Size < 0 || m.StoredSize > sizeOf(c, m.File, size)-m.Offset {
			t.Fatalf("member %+v lies outside the file's %d bytes", m, size)
		}
	}
	for i := range c.Tensors {
		checkTensor(t, c, &c.Tensors[i], size)
	}
}

func checkTensor(t testing.TB, c *format.Container, tensor *format.Tensor, size int64) {
	t.Helper()
	need, err := format.ByteSize(tensor.DType, tensor.Shape)
	if err != nil || tensor.DType == format.Invalid || len(tensor.Name) > format.MaxNameBytes {
		t.Fatalf("tensor %+v cannot exist: %v", tensor, err)
	}
	for _, part := range partsOf(tensor) {
		if part != nil {
			checkTensor(t, c, part, size)
		}
	}
	if tensor.Sparse != nil || len(tensor.Chunks) > 0 {
		return
	}
	if tensor.Strides != nil && need > 0 {
		need = stridedBytes(tensor)
	}
	span := tensor.Data
	if span.Member != 0 {
		size = c.Members[span.Member-1].Size
	} else {
		size = sizeOf(c, span.File, size)
	}
	if span.Offset < 0 || span.Length < need || span.Length > size-span.Offset {
		t.Fatalf("tensor %+v needs %d bytes within %d", tensor, need, size)
	}
}

// sizeOf returns the size of the file that was parsed, which is the first. Any other
// may have any size.
func sizeOf(c *format.Container, file int32, first int64) int64 {
	if file > 0 && c.Files[file] != "" {
		return math.MaxInt64
	}
	return first
}

func partsOf(tensor *format.Tensor) (parts []*format.Tensor) {
	if sparse := tensor.Sparse; sparse != nil {
		parts = append(parts, &sparse.Values, &sparse.Indices, sparse.Indptr)
	}
	if q := tensor.Quantization; q != nil {
		parts = append(parts, q.Scales, q.ZeroPoints)
	}
	for _, chunk := range tensor.Chunks {
		parts = append(parts, &format.Tensor{DType: tensor.DType, Shape: chunk.Shape, Data: chunk.Data})
	}
	return parts
}

func stridedBytes(tensor *format.Tensor) int64 {
	elements, size := tensor.DType.Block()
	last := int64(0)
	for axis, stride := range tensor.Strides {
		last += stride * (tensor.Shape[axis] - 1)
	}
	return (last/elements + 1) * size
}

// Sound checks that data holds exactly these tensors, and that truncations and
// failed reads of it are reported. It returns the container.
func Sound(t testing.TB, parse Parser, data []byte, want ...format.Tensor) *format.Container {
	t.Helper()
	container := Parse(t, parse, data)
	if !reflect.DeepEqual(container.Tensors, want) {
		t.Errorf("tensors:\n got %+v\nwant %+v", container.Tensors, want)
	}
	Truncations(t, parse, data)
	ReadFailures(t, parse, data)
	return container
}

// Tensor returns a little-endian tensor in C order that starts at off.
func Tensor(name string, dtype format.DType, off int64, shape ...int64) format.Tensor {
	tensor := format.Tensor{Name: name, DType: dtype, Shape: append([]int64{}, shape...)}
	tensor.Data = format.Span{Offset: off, Length: tensor.Bytes()}
	return tensor
}
