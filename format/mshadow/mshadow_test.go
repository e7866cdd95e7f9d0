package mshadow

import (
	"encoding/binary"
	"io"
	"reflect"
	"testing"

	"ndfs/format"
	"ndfs/internal/testkit/formattest"
)

func file(sizes any, dataBytes int) []byte {
	return formattest.Pack(binary.LittleEndian, sizes, make([]byte, dataBytes))
}

func TestGenerations(t *testing.T) {
	formattest.Sound(t, Layout{2, format.Float64, 0}.Parse, file([]uint32{3, 2, 4}, 48), formattest.Tensor("data", format.Float64, 12, 2, 3))
	formattest.Sound(t, Layout{2, format.Float32, 1}.Parse, file([]uint32{3, 2}, 24), formattest.Tensor("data", format.Float32, 8, 2, 3))
	formattest.Sound(t, Layout{2, format.Int8, 2}.Parse, file([]uint32{2, 3}, 6), formattest.Tensor("data", format.Int8, 8, 2, 3))

	wide := formattest.Parse(t, Layout{2, format.Int8, 2}.Parse, file([]uint64{2, 3}, 6)).Tensors[0]
	if wide.Data != (format.Span{Offset: 16, Length: 6}) || wide.Shape[0] != 2 {
		t.Errorf("sizes of 8 bytes give %+v", wide)
	}
}

func TestGuess(t *testing.T) {
	got := formattest.Parse(t, Guess, file([]uint32{5, 4, 3}, 240)).Tensors[0]
	if want := formattest.Tensor("data", format.Float32, 12, 3, 4, 5); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
	formattest.Refused(t, Guess, file([]uint32{5, 4, 3}, 239), format.ErrCorrupt, "no rank")
}

func TestRefusals(t *testing.T) {
	formattest.Refused(t, Layout{2, format.Float32, 1}.Parse, file([]uint32{3, 2}, 20), format.ErrCorrupt, "4 bytes are missing")
	formattest.Refused(t, Layout{2, format.Int8, 2}.Parse, file([]uint64{2, 3}, 1), format.ErrCorrupt, "[2 3]", "5 bytes are missing")
	formattest.Refused(t, Layout{1, format.Float32, 1}.Parse, file([]uint32{3, 2}, 24), format.ErrCorrupt, "needs 12 bytes, the file holds 28")
	formattest.Refused(t, Layout{1, format.Int8, 1}.Parse, file([]uint32{1}, 1), format.ErrUnsupported, "float32 or float64")
}

func FuzzGuess(f *testing.F) { formattest.Fuzz(f, Guess, file([]uint32{3, 2}, 24)) }

// FuzzParse takes the layout from the file's length.
func FuzzParse(f *testing.F) {
	formattest.Fuzz(f, func(file io.ReaderAt, size int64) (*format.Container, error) {
		return Layout{Rank: int(size/12%4) + 1, DType: format.Float32, Generation: int(size / 4 % 3)}.Parse(file, size)
	}, file([]uint32{3, 2, 1}, 24), file([]uint64{3}, 12))
}
