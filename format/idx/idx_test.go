package idx

import (
	"encoding/binary"
	"slices"
	"testing"

	"ndfs/format"
	"ndfs/internal/testkit/formattest"
)

func file(code byte, dataBytes int, shape ...uint32) []byte {
	return formattest.Pack(binary.BigEndian, []byte{0, 0, code, byte(len(shape))}, shape, make([]byte, dataBytes))
}

func TestEveryTypePlainAndGzipped(t *testing.T) {
	for code, dtype := range map[byte]format.DType{
		8: format.Uint8, 9: format.Int8, 11: format.Int16, 12: format.Int32, 13: format.Float32, 14: format.Float64,
	} {
		want := formattest.Tensor("data", dtype, 12, 20, 30)
		want.BigEndian = dtype.Size() > 1
		data := file(code, int(want.Bytes()), 20, 30)
		formattest.Sound(t, Parse, data, want)

		want.Data.Member = 1
		for _, packed := range [][]byte{formattest.Gzip(data), slices.Concat(formattest.Gzip(data[:5]), formattest.Gzip(data[5:]))} {
			if m := formattest.Sound(t, Parse, packed, want).Members[0]; m.Size != int64(len(data)) || m.Codec != format.Gzip {
				t.Errorf("member = %+v", m)
			}
		}
	}
}

func TestDefects(t *testing.T) {
	badCRC := formattest.Gzip(file(8, 3, 3))
	badCRC[len(badCRC)-8]++
	for phrase, data := range map[string][]byte{
		`cut short in tensor "data": 4 bytes are missing`: file(8, 5, 3, 3),
		"needs 36 bytes, the file holds 72":               file(13, 72, 3, 3),
		"400 bytes are missing after inflation":           formattest.Gzip(file(8, 500, 30, 30)),
		"inflates past its declared size":                 formattest.Gzip(file(8, 1000, 30, 30)),
		"failed its CRC":                                  badCRC,
	} {
		formattest.Refused(t, Parse, data, format.ErrCorrupt, phrase)
	}
	formattest.Refused(t, Parse, formattest.Gzip([]byte("something else")), format.ErrUnsupported, "not IDX")
	formattest.OverLimit(t, Parse, []byte{0, 0, 8, 65}, nil, "rank")
}

func FuzzParse(f *testing.F) {
	formattest.Fuzz(f, Parse, file(11, 12, 2, 3), formattest.Gzip(file(8, 600, 20, 30)))
}
