package export_test

import (
	"archive/zip"
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"ndfs/format"
	"ndfs/format/safetensors"
	"ndfs/internal/export"
	"ndfs/internal/extent"
	"ndfs/internal/readahead"
	"ndfs/internal/testkit"
	"ndfs/internal/testkit/formattest"
	"ndfs/internal/view"
)

// tensor returns a tensor whose bytes count up from the first of its name.
func tensor(name, dtypeName string, shape ...int64) export.Tensor {
	dtype, _ := format.DTypeNamed(dtypeName)
	stored := &format.Tensor{Name: name, DType: dtype, Shape: shape}
	stored.Data.Length = stored.Bytes()
	return export.Tensor{Name: name, View: view.Of(stored), Locate: func(span format.Span) extent.Extent {
		return extent.Computed(span.Length, func(_ context.Context, p []byte, off int64) error {
			for i := range p {
				p[i] = name[0] + byte((off+int64(i))%251)
			}
			return nil
		}, nil)
	}}
}

func named(tensors ...export.Tensor) export.Contents {
	return export.Contents{Tensors: tensors, Named: true}
}

func written(t *testing.T, ext string, c export.Contents) []byte {
	t.Helper()
	file, err := export.Plan(ext, c)
	testkit.Must(t, err)
	var out bytes.Buffer
	testkit.Must(t, file.CopyTo(t.Context(), &out))
	if file.Size != int64(out.Len()) {
		t.Errorf("planned %d bytes, wrote %d", file.Size, out.Len())
	}
	return out.Bytes()
}

func namesOf(c export.Contents) (names string) {
	for _, t := range c.Tensors {
		names += t.Name
	}
	return names
}

func checkError(t *testing.T, err error, phrase string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), phrase) {
		t.Errorf("error = %v; want %q", err, phrase)
	}
}

func TestSafetensorsIsAlignedAndHasStringMetadata(t *testing.T) {
	c := named(tensor("a", "uint8", 3), tensor("b", "float6_e2m3fn", 4), tensor("c", "float16", 1), tensor("d", "int64"))
	c.Metadata = json.RawMessage(`{"epoch":3,"name":"x","none":null,"groups":[{"lr":0.1}]}`)
	parsed := formattest.Parse(t, safetensors.Parse, written(t, "safetensors", c))
	var got []string
	for _, tensor := range parsed.Tensors {
		got = append(got, fmt.Sprint(tensor.Name, tensor.Data.Offset%64))
	}
	const want = `[d0 c8 a10 b13] {"epoch":"3","format":"pt","groups":"[{\"lr\":0.1}]","name":"x","none":"null"}`
	if got := fmt.Sprintf("%v %s", got, parsed.Metadata); got != want {
		t.Errorf("got %s; want %s", got, want)
	}
}

func TestNpzMembersAreAlignedNpyFiles(t *testing.T) {
	c := named(tensor("a", "uint8", 3), tensor("b/é", "float32", 700_000), tensor("c", "int8", 0), tensor("d", "bfloat16"))
	data := written(t, "npz", c)
	archive, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	testkit.Must(t, err)
	for i, tensor := range c.Tensors {
		member, err := archive.File[i].Open()
		testkit.Must(t, err)
		got, err := io.ReadAll(member)
		testkit.Must(t, err)
		offset, _ := archive.File[i].DataOffset()
		if archive.File[i].Name != tensor.Name+".npy" || offset%64 != 0 || !bytes.Equal(got, written(t, "npy", named(tensor))) {
			t.Errorf("member %q at offset %d is not tensor %q, aligned", archive.File[i].Name, offset, tensor.Name)
		}
	}
}

func TestWhatAFormatCannotHoldIsRefused(t *testing.T) {
	byte1, huge := tensor("a", "uint8", 1), export.List(named(slices.Repeat([]export.Tensor{tensor("h", "uint8", 1<<60)}, 9)...))
	for _, tc := range []struct {
		ext, phrase string
		contents    export.Contents
	}{
		{"params", `two tensors are named "a"`, named(byte1, byte1)},
		{"params", `"c": an MXNet file cannot hold complex64`, named(byte1, tensor("c", "complex64", 1))},
		{"params", "too large", huge},
		{"safetensors", "too large", huge},
		{"npz", "too large", huge},
		{"safetensors", "cannot hold q4_0", named(tensor("q", "q4_0", 32))},
		{"safetensors", "cannot hold that name", named(tensor("__metadata__", "uint8"))},
		{"safetensors", "cannot hold that name", named(tensor("\xff", "uint8"))},
		{"npz", "cannot hold that name", named(tensor("a\x00b", "uint8"))},
		{"npz", "cannot hold q4_0", named(tensor("q", "q4_0", 32))},
		{"npy", "one tensor, not 0", named()},
		{"mshadow", "float32, not uint8", named(byte1)},
		{"mshadow", "shape []", named(tensor("s", "float32"))},
		{"mshadow", "shape [4294967296]", named(tensor("s", "float32", 1<<32))},
		{"pt", "no container ends in .pt", named()},
	} {
		_, err := export.Plan(tc.ext, tc.contents)
		checkError(t, err, tc.phrase)
	}
}

func TestConcat(t *testing.T) {
	first := tensor("a", "uint8", 1, 2)
	joined, err := export.Concat(named(first, tensor("k", "uint8", 0, 2), tensor("x", "uint8", 2, 2)), "all")
	testkit.Must(t, err)
	if got := written(t, "npy", joined); !bytes.Contains(got, []byte("(3, 2)")) || !bytes.HasSuffix(got, []byte("\nabxyz{")) {
		t.Errorf("got %q", got)
	}
	for phrase, c := range map[string]export.Contents{
		"no tensors":   named(),
		"a scalar":     named(tensor("s", "uint8"), first),
		"int8 cannot":  named(first, tensor("b", "int8", 1, 2)),
		"[1 3] cannot": named(first, tensor("b", "uint8", 1, 3)),
		"[2] cannot":   named(first, tensor("b", "uint8", 2)),
		"too large":    named(first, tensor("b", "uint8", 1<<59, 2), tensor("c", "uint8", 1<<59, 2)),
	} {
		_, err := export.Concat(c, "all")
		checkError(t, err, phrase)
	}
}

func TestMerge(t *testing.T) {
	a, b := named(tensor("a", "uint8")), named(tensor("b", "uint8"))
	a.Metadata, b.Metadata = json.RawMessage(`{"k":1}`), json.RawMessage(`{"k":2,"l":3}`)
	both, err := export.Merge(a, b)
	testkit.Must(t, err)
	lists, err := export.Merge(export.List(both), export.List(a))
	testkit.Must(t, err)
	const want = `ab {"k":1,"l":3} 012 false`
	if got := fmt.Sprintf("%s %s %s %v", namesOf(both), both.Metadata, namesOf(lists), lists.Named); got != want {
		t.Errorf("got %s; want %s", got, want)
	}
}

func TestCastFloatsLeavesScalarsAndIntegers(t *testing.T) {
	c := named(tensor("w", "float32", 2), tensor("s", "float32"), tensor("i", "int64", 2), tensor("f", "float8_e5m2", 2))
	cast, err := export.CastFloats(c, "bfloat16")
	testkit.Must(t, err)
	for i, want := range []format.DType{format.BFloat16, format.Float32, format.Int64, format.BFloat16} {
		if got := cast.Tensors[i].View.DType(); got != want {
			t.Errorf("tensor %d is %s; want %s", i, got, want)
		}
	}
	for _, dtype := range []string{"int8", "0:1"} {
		_, err = export.CastFloats(named(), dtype)
		checkError(t, err, dtype)
	}
}

// streamOf writes the tensors in their order, aligned or not.
func streamOf(t *testing.T, c export.Contents) []byte {
	var fields []string
	var data bytes.Buffer
	for _, tensor := range c.Tensors {
		raw, err := tensor.View.Open(view.Raw, tensor.Locate)
		testkit.Must(t, err)
		start := data.Len()
		testkit.Must(t, readahead.Copy(t.Context(), &data, raw))
		fields = append(fields, fmt.Sprintf(`%q:{"dtype":"I%d","shape":%v,"data_offsets":[%d,%d]}`,
			tensor.Name, 8*tensor.View.DType().Size(), tensor.View.Shape(), start, data.Len()))
	}
	header := "{" + strings.Join(fields, ",") + "}"
	return slices.Concat(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), []byte(header), data.Bytes())
}

func saveStream(t *testing.T, ext string, data []byte) ([]byte, error) {
	stream, err := export.ReadStream(iotest.HalfReader(bytes.NewReader(data)))
	if err != nil {
		return nil, err
	}
	file, err := export.Plan(ext, stream.Contents)
	testkit.Must(t, err)
	var out bytes.Buffer
	if err = file.CopyTo(t.Context(), &out); err == nil {
		err = stream.CheckEnd()
	}
	return out.Bytes(), err
}

func TestStreamKeepsItsOrder(t *testing.T) {
	c := named(tensor("y", "int8", 3_000_001), tensor("z", "int16", 0), tensor("b", "int64", 5), tensor("c", "int16", 1<<20), tensor("a", "int64", 0))
	sent := streamOf(t, c)
	for _, ext := range []string{"params", "npz"} {
		if got, err := saveStream(t, ext, sent); err != nil || !bytes.Equal(got, written(t, ext, c)) {
			t.Errorf("%s: error %v, or the bytes differ", ext, err)
		}
	}
	got, err := saveStream(t, "safetensors", sent)
	testkit.Must(t, err)
	saved, err := export.ReadStream(bytes.NewReader(got))
	testkit.Must(t, err)
	if !bytes.Equal(streamOf(t, saved.Contents), sent) {
		t.Errorf("safetensors: the order is %s, or the bytes differ", namesOf(saved.Contents))
	}
}

func TestBadStreams(t *testing.T) {
	sound := streamOf(t, named(tensor("a", "int8", 3), tensor("z", "int8", 0), tensor("b", "int16", 2)))
	for size := range sound {
		if _, err := saveStream(t, "safetensors", sound[:size]); err == nil {
			t.Errorf("the first %d bytes were accepted", size)
		}
	}
	for phrase, data := range map[string][]byte{
		"empty":                    nil,
		"expected a safetensors":   []byte("<!doctype html>"),
		"in its header":            sound[:20],
		`"a": 5 bytes are missing`: sound[:len(sound)-5],
		`"b": 4 bytes are missing`: sound[:len(sound)-4],
		"goes on":                  append(slices.Clone(sound), 0),
		"unknown type":             bytes.Replace(sound, []byte("I16"), []byte("X16"), 1),
		"at most":                  []byte("\x00\x00\x00\x20\x00\x00\x00\x00{}"),
	} {
		_, err := saveStream(t, "safetensors", data)
		checkError(t, err, phrase)
	}
}
