package archive

import (
	"strings"
	"testing"

	"ndfs/format"
	"ndfs/internal/errkind"
	"ndfs/internal/extent"
)

func decode(t testing.TB, member format.Member, stored string) (string, error) {
	member.StoredSize = int64(len(stored))
	decoded := make([]byte, member.Size)
	err := Member{Member: &member, Archive: extent.Bytes([]byte(stored))}.Unkept().ReadFull(t.Context(), decoded, 0)
	return string(decoded), err
}

func TestSimpleCodecs(t *testing.T) {
	const minusTwo = "\xfe\xff\xff\xff\xff\xff\xff\xff\xff\x01"
	text, varints, floats := format.Member{Codec: format.Latin1}, format.Member{Codec: format.Protobuf, Width: 2}, format.Member{Codec: format.Protobuf}
	for _, c := range []struct {
		member             format.Member
		stored, want, fail string
	}{
		{text, "a\u00ff\x00", "a\xff\x00", ""},
		{text, "a\u0100", "ab", "Latin-1"},
		{text, "a\xff", "ab", "Latin-1"},
		// Packed, then another field, then unpacked.
		{varints, "\x2a\x03\x01\xac\x02" + "\x42\x01w" + "\x28" + minusTwo, "\x01\x00\x2c\x01\xfe\xff", ""},
		{varints, "\x2a\x02\x01\x02", "ab", "past its declared"},
		{varints, "\x2a\x02\xac\x02", "abcd", "found 2"},
		{varints, "\x2a\x01\xac\x02", "ab", "past the end of its field"},
		{varints, "\x2a\x02\x01", "abcd", "cut short"},
		{floats, "\x25abcd" + "\x10\x01" + "\x22\x04efgh", "abcdefgh", ""},
	} {
		c.member.Size = int64(len(c.want))
		got, err := decode(t, c.member, c.stored)
		if c.fail == "" && (err != nil || got != c.want) || c.fail != "" && (!errkind.IsFormatError(err) || !strings.Contains(err.Error(), c.fail)) {
			t.Errorf("%q gives %q, %v; want %q, or an error with %q", c.stored, got, err, c.want, c.fail)
		}
	}
}

func FuzzProtobuf(f *testing.F) {
	f.Add("\x2a\x03\x01\xac\x02\x42\x01w\x28\x01", uint8(2))
	f.Fuzz(func(t *testing.T, stored string, width uint8) {
		if _, err := decode(t, format.Member{Codec: format.Protobuf, Width: width % 9, Size: 6}, stored); err != nil && !errkind.IsFormatError(err) {
			t.Fatalf("error %q wraps none of package format's", err)
		}
	})
}
