package dcp_test

import (
	"encoding/binary"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"ndfs/format"
	"ndfs/format/dcp"
	"ndfs/internal/testkit/formattest"
)

func parse(file io.ReaderAt, size int64) (*format.Container, error) {
	checkpoint, err := dcp.Parse(format.File{Name: ".metadata", ReaderAt: file, Size: size})
	if err != nil {
		return nil, err
	}
	return checkpoint.Container, nil
}

// These write the opcodes of a pickle.

func text(s string) string {
	return string(formattest.Pack(binary.LittleEndian, "X", uint32(len(s)), s))
}

func integer(n int64) string { return string(formattest.Pack(binary.LittleEndian, "\x8a\x08", n)) }

func size(lengths []int64) string {
	items := ""
	for _, length := range lengths {
		items += integer(length)
	}
	return "ctorch\nSize\n(" + items + "t\x85R"
}

func instance(class string) string {
	return "ctorch.distributed.checkpoint.metadata\n" + class + "\n)\x81"
}

// object takes the name and the value of each attribute.
func object(class string, attributes ...string) string {
	state := ""
	for pair := range slices.Chunk(attributes, 2) {
		state += text(pair[0]) + pair[1]
	}
	return instance(class) + "}(" + state + "ub"
}

type box struct{ corner, shape []int64 }

// saved is a checkpoint of one tensor, w. Each of its chunks has a file of its own.
type saved struct {
	dtype, file string
	shape       []int64
	chunks      []box
	length      int64
	// more holds further attributes of each range.
	more []string
}

func (s saved) pickle() []byte {
	var chunks, storage string
	for i, c := range s.chunks {
		chunks += object("ChunkStorageMetadata", "offsets", size(c.corner), "sizes", size(c.shape))
		where := []string{"relative_path", text(strings.ReplaceAll(s.file, "#", fmt.Sprint(i))), "offset", integer(64), "length", integer(s.length)}
		storage += object("MetadataIndex", "fqn", text("w"), "offset", size(c.corner)) + object("_StorageInfo", append(where, s.more...)...)
	}
	properties := instance("TensorProperties") + "(ctorch\n" + s.dtype + "\nNtb"
	tensor := object("TensorStorageMetadata", "properties", properties, "size", size(s.shape), "chunks", "]("+chunks+"e")
	return []byte("\x80\x02" + object("Metadata", "state_dict_metadata", "}("+text("w")+tensor+"u", "storage_data", "}("+storage+"u") + ".")
}

func rows(edit func(*saved)) []byte {
	s := saved{dtype: "float32", file: "__#_0.distcp", length: 2000, shape: []int64{5, 2}, chunks: []box{
		{[]int64{3, 0}, []int64{2, 2}}, {[]int64{0, 0}, []int64{3, 2}}, {[]int64{6, 0}, []int64{0, 2}},
	}}
	if edit != nil {
		edit(&s)
	}
	return s.pickle()
}

func TestChunks(t *testing.T) {
	c := formattest.Sound(t, parse, rows(nil), format.Tensor{Name: "w", DType: format.Float32, Shape: []int64{5, 2}, Chunks: []format.Chunk{
		{Start: []int64{0, 0}, Shape: []int64{3, 2}, Data: format.Span{File: 2, Member: 1, Length: 24}},
		{Start: []int64{3, 0}, Shape: []int64{2, 2}, Data: format.Span{File: 1, Member: 2, Length: 16}},
	}})
	if want := []string{".metadata", "__0_0.distcp", "__1_0.distcp", "__2_0.distcp"}; !slices.Equal(c.Files, want) || !dcp.Match(rows(nil)) {
		t.Errorf("files = %q; want %q, and a match", c.Files, want)
	}
}

func TestWhatCannotBeServedIsSkipped(t *testing.T) {
	for phrase, edit := range map[string]func(*saved){
		"torch.qint8":    func(s *saved) { s.dtype = "qint8" },
		"stream.rot13/1": func(s *saved) { s.more = []string{"transform_descriptors", "](" + text("stream.rot13/1") + "e"} },
		"kept only the last": func(s *saved) {
			s.shape, s.chunks, s.file, s.length = []int64{2}, []box{{[]int64{0}, []int64{1}}, {[]int64{1}, []int64{1}}}, "one", 4
		},
	} {
		if c := formattest.Parse(t, parse, rows(edit)); len(c.Tensors) > 0 || len(c.Skipped) != 1 || !strings.Contains(c.Skipped[0].Reason, phrase) {
			t.Errorf("%+v; want w skipped, with %q", c, phrase)
		}
	}
}

func TestDamageIsNamed(t *testing.T) {
	for phrase, edit := range map[string]func(*saved){
		"only 6 of the 10 elements":          func(s *saved) { s.chunks = s.chunks[1:] },
		"overlap":                            func(s *saved) { s.chunks[0].corner[0] = 2 },
		"out of range for shape [5 2]":       func(s *saved) { s.chunks[0].corner[0] = 4 },
		`"../0" is not a file within`:        func(s *saved) { s.file = "../#" },
		`"/0" is not a file within`:          func(s *saved) { s.file = "/#" },
		"needs 24 bytes, its range has 20":   func(s *saved) { s.length = 20 },
		"-1 bytes at offset 64 are out of r": func(s *saved) { s.length = -1 },
		"too large to exist":                 func(s *saved) { s.shape = []int64{1 << 40, 1 << 40} },
	} {
		formattest.Refused(t, parse, rows(edit), format.ErrCorrupt, `"w"`, phrase)
	}
	formattest.Refused(t, parse, []byte("\x80\x02}."), format.ErrCorrupt, "another pickle")
	formattest.OverLimit(t, parse, rows(nil), nil, "bytes of metadata")
}

func TestChunksMustCoverEachElementOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := saved{dtype: "uint8", file: "#", length: 2000, shape: []int64{2, 3}}
		var counts [6]int
		corners := rapid.SliceOfNDistinct(rapid.Int64Range(0, 5), 1, 4, rapid.ID).Draw(t, "corners")
		for _, corner := range corners {
			row, column := corner/3, corner%3
			height, width := rapid.Int64Range(1, 2-row).Draw(t, "height"), rapid.Int64Range(1, 3-column).Draw(t, "width")
			s.chunks = append(s.chunks, box{[]int64{row, column}, []int64{height, width}})
			for i := range height * width {
				counts[corner+i/width*3+i%width]++
			}
		}
		data := string(s.pickle())
		if _, err := parse(strings.NewReader(data), int64(len(data))); (err == nil) != (counts == [6]int{1, 1, 1, 1, 1, 1}) {
			t.Fatalf("elements covered %v times give the error %v", counts, err)
		}
	})
}

func FuzzParse(f *testing.F) { formattest.Fuzz(f, parse, rows(nil)) }
