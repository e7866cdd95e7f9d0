package view

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"ndfs/format"
	"ndfs/internal/cast"
	"ndfs/internal/extent"
	"ndfs/internal/testkit"
	"ndfs/internal/testkit/formattest"
)

// matrixIn returns a matrix whose chunks are each a file. A box is the row and column of
// its start, and then its shape.
func matrixIn(dtype format.DType, rows, columns int64, boxes ...[4]int64) *format.Tensor {
	t := &format.Tensor{Name: "t", DType: dtype, Shape: []int64{rows, columns}}
	for i, b := range boxes {
		data := format.Span{File: int32(i), Length: plain(dtype, b[2:]...).Bytes()}
		t.Chunks = append(t.Chunks, format.Chunk{Start: b[:2], Shape: b[2:], Data: data})
	}
	return t
}

func TestASliceTouchesOnlyItsChunks(t *testing.T) {
	byRows := matrixIn(format.Uint8, 6, 8, [4]int64{4, 0, 2, 8}, [4]int64{2, 0, 2, 8}, [4]int64{0, 0, 2, 8})
	grid := matrixIn(format.Uint8, 6, 8, [4]int64{0, 0, 3, 4}, [4]int64{0, 4, 3, 4}, [4]int64{3, 0, 3, 4}, [4]int64{3, 4, 3, 4})
	for _, tc := range []struct {
		tensor *format.Tensor
		ops    string
		want   map[int32][2]int64 // the range of each chunk
	}{
		{byRows, "1:4", map[int32][2]int64{2: {8, 8}, 1: {0, 16}}},
		{byRows, "::-4", map[int32][2]int64{0: {8, 8}, 2: {8, 8}}},
		{byRows, "float32@3,2:5", map[int32][2]int64{1: {10, 3}}},
		{grid, ":,4:", map[int32][2]int64{1: {0, 12}, 3: {0, 12}}},
		{grid, "4:", map[int32][2]int64{2: {4, 8}, 3: {4, 8}}},
		{grid, ":2,1:3", map[int32][2]int64{0: {1, 6}}},
	} {
		located := map[int32]*recorder{}
		file, err := apply(t, tc.tensor, strings.Split(tc.ops, "@")...).Open(Raw, func(span format.Span) extent.Extent {
			located[span.File] = new(recorder)
			return extent.Extent{Source: located[span.File], Length: span.Length}
		})
		testkit.Must(t, err)
		file.WillNeed(0, file.Length)
		readAll(t, file)
		if len(located) != len(tc.want) {
			t.Errorf("@%s located %d chunks, want %d", tc.ops, len(located), len(tc.want))
		}
		for chunk, got := range located {
			if want := [][2]int64{tc.want[chunk]}; !slices.Equal(got.lent, want) || !slices.Equal(got.announced, want) {
				t.Errorf("@%s, chunk %d: read %v and announced %v, want %v", tc.ops, chunk, got.lent, got.announced, want)
			}
		}
	}
}

func TestChunksOfRowsAreNotCopied(t *testing.T) {
	tensor := matrixIn(format.Uint8, 4, 8, [4]int64{0, 0, 2, 8}, [4]int64{2, 0, 2, 8})
	chunks := [][]byte{noise(16), noise(16)}
	file, err := apply(t, tensor, "1:").Open(Raw, func(span format.Span) extent.Extent { return extent.Bytes(chunks[span.File]) })
	testkit.Must(t, err)
	var lent []*byte
	testkit.Must(t, file.Visit(t.Context(), 0, file.Length, func(piece []byte) error {
		lent = append(lent, &piece[0])
		return nil
	}))
	if !slices.Equal(lent, []*byte{&chunks[0][8], &chunks[1][0]}) {
		t.Error("the memory that was lent is not that of the chunks")
	}
	if span, _, ok := apply(t, tensor, "3").Stored(); !ok || span != (format.Span{File: 1, Offset: 8, Length: 8}) {
		t.Errorf("a row is stored at %+v, %v", span, ok)
	}
}

// The property test only cuts boxes in two, and has no packed type.
func TestUnusualChunks(t *testing.T) {
	uint4, _ := format.DTypeNamed("uint4")
	pinwheel := matrixIn(format.Uint8, 3, 3, [4]int64{0, 0, 1, 2}, [4]int64{0, 2, 2, 1}, [4]int64{2, 1, 1, 2}, [4]int64{1, 0, 2, 1}, [4]int64{1, 1, 1, 1})
	packed := matrixIn(uint4, 2, 4, [4]int64{0, 0, 2, 2}, [4]int64{0, 2, 2, 2})
	locate := func(span format.Span) extent.Extent {
		return extent.Bytes([]byte{byte(0x10 * span.File), byte(0x10*span.File + 1)}[:span.Length])
	}
	for _, tc := range []struct {
		tensor *format.Tensor
		ops    string
		want   []byte
	}{
		{pinwheel, ":", []byte{0x00, 0x01, 0x10, 0x30, 0x40, 0x11, 0x31, 0x20, 0x21}},
		{packed, "::-1", []byte{0x01, 0x11, 0x00, 0x10}},
		{packed, "float32@:,1:", cast.Bytes([]float32{0, 0, 1, 0, 1, 1})},
	} {
		file, err := apply(t, tc.tensor, strings.Split(tc.ops, "@")...).Open(Raw, locate)
		testkit.Must(t, err)
		if got := readAll(t, file); !bytes.Equal(got, tc.want) {
			t.Errorf("%s @%s: got % x, want % x", tc.tensor.DType, tc.ops, got, tc.want)
		}
	}
	pinwheel.Chunks = pinwheel.Chunks[:4]
	_, err := Of(pinwheel).Open(Raw, locate)
	formattest.CheckError(t, err, format.ErrCorrupt, "hold 8 bytes, where 9 are needed")
}
