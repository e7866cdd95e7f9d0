package npy

import (
	"encoding/binary"
	"fmt"
	"strings"
	"testing"

	"ndfs/format"
	"ndfs/internal/testkit/formattest"
)

// array returns a file whose elements start at offset 128.
func array(descr, order, shape, tail string, elements int) []byte {
	header := fmt.Sprintf("{'descr': %s, 'fortran_order': %s, 'shape': %s, }%s", descr, order, shape, tail)
	return formattest.Npy(fmt.Sprintf("%-117s\n", header), strings.Repeat("x", elements))
}

func TestHeaders(t *testing.T) {
	tensor := func(dtype format.DType, shape ...int64) format.Tensor {
		return formattest.Tensor("data", dtype, 128, shape...)
	}
	fortran := tensor(format.Int16, 2, 3, 4)
	fortran.Strides, fortran.BigEndian = []int64{1, 2, 6}, true
	str, _ := format.DTypeNamed("str")
	words := tensor(str, 2, 3, 5)
	words.Strides, words.BigEndian = []int64{5, 10, 1}, true
	for name, tc := range map[string]struct {
		data []byte
		want format.Tensor
	}{
		"strings":            {array("'>U5'", "True", "(2, 3)", "", 120), words},
		"matrix":             {array("'<f4'", "False", "(2, 3)", "", 24), tensor(format.Float32, 2, 3)},
		"scalar":             {array("'<c16'", "True", "()", "", 16), tensor(format.Complex128)},
		"empty":              {array("'|b1'", "True", "(4, 0)", "", 0), tensor(format.Bool, 4, 0)},
		"Python 2":           {array("u'<i8'", "False", "(2L,)", "", 16), tensor(format.Int64, 2)},
		"big-endian Fortran": {array("'>i2'", "True", "(2, 3, 4)", "", 48), fortran},
		"Fortran column":     {array(`"|u1"`, "True", "(5,1)", "", 5), tensor(format.Uint8, 5, 1)},
		"MXNet's bfloat16":   {array("'<b2'", "False", "(1,)", "", 2), tensor(format.BFloat16, 1)},
		"named in a comment": {array("'|V1'", "False", "(2,)", " # float8_e5m2", 2), tensor(format.Float8E5M2, 2)},
	} {
		t.Run(name, func(t *testing.T) { formattest.Sound(t, Parse, tc.data, tc.want) })
	}
}

func TestRefusals(t *testing.T) {
	for _, tc := range []struct {
		data   []byte
		kind   error
		phrase string
	}{
		{array("'<f4'", "False", "(2, 3)", "", 20), format.ErrCorrupt, `cut short in tensor "data": 4 bytes are missing`},
		{array("'|O'", "False", "(1,)", "", 9), format.ErrUnsupported, "object array"},
		{array("'<M8[s]'", "False", "(1,)", "", 8), format.ErrUnsupported, `"<M8[s]"`},
		{array("'|V1'", "False", "(1,)", " # bytes", 1), format.ErrUnsupported, `"|V1"`},
		{array("'|V4'", "False", "(1,)", " # bfloat16", 4), format.ErrUnsupported, `"|V4"`},
		{array("[('a', '<f4')]", "False", "(1,)", "", 4), format.ErrUnsupported, "structured"},
		{array("'<f4'", "Maybe", "(1,)", "", 4), format.ErrCorrupt, "expected False"},
		{array("'<f4'", "False", "(-1,)", "", 4), format.ErrCorrupt, "expected a size"},
		{array("'<f4'", "False", "(4294967296, 4294967296)", "", 4), format.ErrCorrupt, "too large"},
		{array("'<f4'", "False", "("+strings.Repeat("1,", 65)+")", "", 4), format.ErrLimit, "rank"},
		{formattest.Npy("{'descr': '<f4'}", ""), format.ErrCorrupt, "lacks"},
		{[]byte("\x93NUMPY\x04\x00...."), format.ErrUnsupported, "version 4.0"},
	} {
		formattest.Refused(t, Parse, tc.data, tc.kind, tc.phrase)
	}
	formattest.OverLimit(t, Parse, formattest.Pack(binary.LittleEndian, "\x93NUMPY\x02\x00", uint32(1<<30)), nil, "bytes of header")
}

func TestBytesAfterTheArrayAreNamed(t *testing.T) {
	skipped := formattest.Parse(t, Parse, array("'<f4'", "False", "(1,)", "", 11)).Skipped
	if len(skipped) != 1 || !strings.HasPrefix(skipped[0].Reason, "7 bytes follow") {
		t.Errorf("skipped = %v", skipped)
	}
	one := array("'<f4'", "False", "(1,)", "", 4)
	skipped = formattest.Parse(t, Parse, append(one, one...)).Skipped
	if len(skipped) != 1 || skipped[0].NoTensor || !strings.Contains(skipped[0].Reason, "further arrays") {
		t.Errorf("of two arrays, skipped = %v", skipped)
	}
}

func FuzzParse(f *testing.F) {
	formattest.Fuzz(f, Parse, array("'>i2'", "True", "(2L, 3)", "", 12), array("'|V2'", "False", "()", " # bfloat16", 2), array("'<U2'", "True", "(2, 2)", "", 32))
}
