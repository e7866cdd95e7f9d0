package onnx_test

import (
	"bytes"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"

	"ndfs/format"
	"ndfs/format/onnx"
	"ndfs/internal/testkit/formattest"
)

func parse(file io.ReaderAt, size int64) (*format.Container, error) {
	return onnx.Parse(format.File{Name: "m.onnx", ReaderAt: file, Size: size})
}

func number(field protowire.Number, value int64) string {
	return string(protowire.AppendVarint(protowire.AppendTag(nil, field, protowire.VarintType), uint64(value)))
}

// header starts a field of the given length.
func header(field protowire.Number, length int) string {
	return string(protowire.AppendVarint(protowire.AppendTag(nil, field, protowire.BytesType), uint64(length)))
}

func message(field protowire.Number, parts ...string) string {
	content := strings.Join(parts, "")
	return header(field, len(content)) + content
}

func model(graph ...string) []byte {
	return []byte(number(1, 8) + message(7, graph...) + message(8, number(2, 18)))
}

// tensor returns the fields of a TensorProto of one axis.
func tensor(name string, code, length int64, data ...string) string {
	return number(1, length) + number(2, code) + message(8, name) + strings.Join(data, "")
}

func external(location string, more ...string) string {
	fields := number(14, 1)
	for pair := range slices.Chunk(append([]string{"location", location}, more...), 2) {
		fields += message(13, message(1, pair[0]), message(2, pair[1]))
	}
	return fields
}

// The node's name and its attribute's come last, which protobuf allows.
var sample = model(
	message(1, message(2, "c"), message(4, "Constant"), message(5, message(1, "value_ints"), number(8, 1), number(8, -1))),
	message(1, message(5, message(11, message(5, tensor("w", 2, 1, message(9, "i")))), message(1, "cases")), message(3, "switch")),
	message(1, message(3, "tree"), message(4, "TreeEnsemble"), message(5, message(1, "splits"), message(5, tensor("", 2, 1, message(9, "s"))))),
	message(5, tensor("raw", 2, 3, message(9, "abc"))),
	message(5, tensor("unpacked", 1, 2, "\x25abcd\x25efgh")),
	message(5, tensor("far", 1, 2, external("./sub/data", "offset", "16"))),
	message(5, tensor("stripped", 1, 2)),
	message(5, tensor("future", 99, 2)),
	message(15, message(1, tensor("sparse", 2, 1, message(9, "v"))), message(2, tensor("", 7, 1, message(7, "\x02"))), number(3, 4)),
)

func TestEveryPlaceOfATensor(t *testing.T) {
	c := formattest.Parse(t, parse, sample)
	var names []string
	for _, tensor := range c.Tensors {
		names = append(names, tensor.Name)
	}
	if want := []string{"raw", "unpacked", "far", "sparse", "switch.cases.0.w", "c"}; !slices.Equal(names, want) {
		t.Fatalf("tensors = %q; want %q", names, want)
	}
	if want := (format.Span{Offset: int64(bytes.Index(sample, []byte("abc"))), Length: 3}); c.Tensors[0].Data != want {
		t.Errorf("raw data at %+v; want %+v", c.Tensors[0].Data, want)
	}
	if c.Tensors[2].Data != (format.Span{File: 1, Offset: 16, Length: 8}) || !slices.Equal(c.Files, []string{"m.onnx", "sub/data"}) {
		t.Errorf("external data at %+v of %q", c.Tensors[2].Data, c.Files)
	}
	if len(c.Skipped) != 2 || len(c.Warnings) != 1 || c.Warnings[0].Name != "tree.splits" {
		t.Errorf("skipped %+v, with the warnings %+v", c.Skipped, c.Warnings)
	}
	if want := `{"ir_version":8,"opset_import":{"ai.onnx":18}}`; string(c.Metadata) != want || !onnx.Match(sample) {
		t.Errorf("metadata = %s; want %s, and a match", c.Metadata, want)
	}
	formattest.Truncations(t, parse, sample)
	formattest.ReadFailures(t, parse, sample)
}

func TestDamageIsNamed(t *testing.T) {
	one := func(fields ...string) []byte { return model(message(5, tensor("w", 1, 2, fields...))) }
	for phrase, data := range map[string][]byte{
		"cut short: at least 6 bytes are missing": sample[:len(sample)-10],
		"expected a graph":                        []byte(number(1, 8)),
		"expected a protobuf field":               append(slices.Clone(sample), 0, 0),
		"field 9 is out of range":                 one(header(9, 100)),
		"needs 8 bytes, its values are stored in": one(message(9, "abc")),
		"its external data has 4":                 one(external("data", "length", "4")),
		`offset "-1"`:                             one(external("data", "offset", "-1")),
		"negative size":                           one(number(1, -1)),
		"int64 needs 8000 bytes":                  model(message(5, tensor("w", 7, 1000, message(7, "\x01")))),
	} {
		formattest.Refused(t, parse, data, format.ErrCorrupt, phrase)
	}
	for _, location := range []string{"../data", "/etc/data", "sub/../../data", "link/../data", "", ".", "a\x00b"} {
		formattest.Refused(t, parse, one(external(location)), format.ErrCorrupt, "not a file within the model's folder")
	}
}

func TestLimits(t *testing.T) {
	const huge = 1 << 30
	formattest.OverLimit(t, parse, []byte(header(7, huge+16)+header(5, huge+8)+header(8, huge)), nil, "bytes of names")
	formattest.Refused(t, parse, model(message(5, strings.Repeat(number(1, 1), 65))), format.ErrLimit, "rank")
	nested := ""
	for range format.MaxNesting {
		nested = message(1, message(5, message(6, nested)))
	}
	formattest.Refused(t, parse, model(nested), format.ErrLimit, "nest")
}

// hollowModel never touches the initializers' values, so it is quick however long they are.
func hollowModel(count int, length func(i int) int) []byte {
	heads, total := make([]string, count), 0
	for i := range heads {
		fields := tensor(fmt.Sprintf("layers.%d.%s", i/8, strings.Repeat("w", i%8)), 2, int64(length(i)), header(9, length(i)))
		heads[i] = header(5, len(fields)+length(i)) + fields
		total += len(heads[i]) + length(i)
	}
	file := append(make([]byte, 0, total+16), header(7, total)...)
	for i, head := range heads {
		file = append(file, head...)[:len(file)+len(head)+length(i)]
	}
	return file
}

func TestRepeatedLayersShortenTheWalk(t *testing.T) {
	for name, c := range map[string]struct {
		length        func(i int) int
		maxRoundTrips int
	}{
		"equal tensors":        {func(int) int { return 512 << 10 }, 20},
		"weights and biases":   {func(i int) int { return []int{1 << 20, 3000, 1 << 20, 3000, 3000, 4 << 20, 12000, 3000}[i%8] }, 25},
		"all the biases first": {func(i int) int { return []int{2000, 2000, 2 << 20}[i/134] }, 20},
	} {
		file := hollowModel(400, c.length)
		slow := &formattest.Remote{ReaderAt: bytes.NewReader(file)}
		guessed, err := parse(slow, int64(len(file)))
		if err != nil || !reflect.DeepEqual(guessed, formattest.Parse(t, parse, file)) {
			t.Fatalf("%s: guessing changed the result: %v", name, err)
		}
		if slow.RoundTrips > c.maxRoundTrips || slow.Fetched() > int64(len(file))*4/100 {
			t.Errorf("%s: %d round trips, and %d of %d bytes", name, slow.RoundTrips, slow.Fetched(), len(file))
		}
	}
}

func FuzzParse(f *testing.F) { formattest.Fuzz(f, parse, sample) }
