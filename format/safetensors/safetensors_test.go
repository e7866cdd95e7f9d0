package safetensors

import (
	"encoding/binary"
	"fmt"
	"strings"
	"testing"

	"ndfs/format"
	"ndfs/internal/testkit/formattest"
)

func file(dataBytes int, entries ...string) []byte {
	header := "{" + strings.Join(entries, ",") + "} "
	return formattest.Pack(binary.LittleEndian, uint64(len(header)), header, make([]byte, dataBytes))
}

func tensor(name, dtype, shape string, begin, end int64) string {
	return fmt.Sprintf(`%q:{"dtype":%q,"shape":[%s],"data_offsets":[%d,%d]}`, name, dtype, shape, begin, end)
}

var sample = file(20, tensor("late", "BF16", "2,2", 9, 17), tensor("six", "F6_E2M3", "2,2", 17, 20), `"__metadata__":{"format":"pt"}`, tensor("odd", "U8", "1", 0, 1),
	tensor("scalar", "F32", "", 1, 5), tensor("none", "I64", "0,3", 5, 5), tensor("new", "F3", "8", 5, 8), tensor("ragged", "F4", "2,1", 8, 9))

func TestTensorsInDataOrder(t *testing.T) {
	start := int64(len(sample) - 20)
	float4, _ := format.DTypeNamed("float4_e2m1fn")
	c := formattest.Sound(t, Parse, sample,
		formattest.Tensor("odd", format.Uint8, start, 1), formattest.Tensor("scalar", format.Float32, start+1),
		formattest.Tensor("none", format.Int64, start+5, 0, 3), formattest.Tensor("ragged", float4, start+8, 2, 1),
		formattest.Tensor("late", format.BFloat16, start+9, 2, 2))
	if string(c.Metadata) != `{"format":"pt"}` || len(c.Skipped) != 2 || !Match(sample) {
		t.Errorf("metadata = %s, skipped = %v", c.Metadata, c.Skipped)
	}
}

func TestDefects(t *testing.T) {
	a := tensor("a", "F32", "2", 0, 8)
	for phrase, data := range map[string][]byte{
		`cut short in tensor "a": 11 bytes are missing`: file(5, a, tensor("b", "F32", "2", 8, 16)),
		"cut short in its header: at least 3 bytes":     file(0, a)[:len(file(0, a))-3],
		`tensors "a" and "b" overlap`:                   file(12, a, tensor("b", "F32", "2", 4, 12)),
		`tensor "far" is out of range`:                  file(16, a, tensor("far", "F32", "2", 800, 808)),
		`tensor "gap" is out of range`:                  file(20, a, tensor("gap", "F32", "2", 12, 20)),
		`tensor "nil" is out of range`:                  file(8, a, tensor("nil", "F32", "0", 99, 99)),
		"[8 0] are out of range":                        file(8, tensor("a", "F32", "2", 8, 0)),
		"needs 12 bytes, data_offsets give 8":           file(8, tensor("a", "F32", "3", 0, 8)),
		`names "a" twice`:                               file(8, a, a),
		"expected a dtype":                              file(0, `"a":{}`),
		"JSON header is damaged":                        file(8, a+"]"),
		"__metadata__":                                  file(0, `"__metadata__":{"epoch":3}`),
	} {
		formattest.Refused(t, Parse, data, format.ErrCorrupt, phrase)
	}
}

func TestBytesAfterTheLastTensor(t *testing.T) {
	whole := file(8, tensor("a", "F32", "2", 0, 8))
	c := formattest.Parse(t, Parse, append(whole, "a note"...))
	if len(c.Tensors) != 1 || c.Skipped != nil || len(c.Warnings) != 1 || !strings.HasPrefix(c.Warnings[0].Reason, "6 bytes follow") {
		t.Errorf("with a note: %+v", c)
	}
	c = formattest.Parse(t, Parse, append(whole, sample...))
	if len(c.Tensors) != 1 || c.Warnings != nil || len(c.Skipped) != 1 || !strings.Contains(c.Skipped[0].Reason, "another safetensors file") {
		t.Errorf("with another file: %+v", c)
	}
}

func TestOneRanksPiecesGetAWarning(t *testing.T) {
	c := formattest.Parse(t, Parse, file(4, `"__metadata__":{"DCP_SHARDING_INFO":"{\"a\": {\"saved_offsets\": [1]}}"}`, tensor("a", "F32", "1", 0, 4)))
	if len(c.Warnings) != 1 || !strings.Contains(c.Warnings[0].Reason, "one rank's piece") || formattest.Parse(t, Parse, sample).Warnings != nil {
		t.Errorf("warnings = %v", c.Warnings)
	}
}

func TestLimits(t *testing.T) {
	formattest.OverLimit(t, Parse, formattest.Pack(binary.LittleEndian, uint64(format.MaxHeaderBytes+1), `{"`), nil, "bytes of header")
	formattest.Refused(t, Parse, file(1, tensor("a", "U8", strings.Repeat("1,", 64)+"1", 0, 1)), format.ErrLimit, "rank")
	formattest.Refused(t, Parse, file(1, tensor(strings.Repeat("n", 65537), "U8", "1", 0, 1)), format.ErrLimit, "name")
}

func FuzzParse(f *testing.F) { formattest.Fuzz(f, Parse, sample, file(0)) }
