package view

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"ndfs/format"
	"ndfs/internal/cast"
	"ndfs/internal/extent"
)

func TestDequantizedRowsReadOnlyTheirOwnBytes(t *testing.T) {
	const rows = 1000
	embedding := plain(format.Uint8, rows, 64)
	scales, zeroPoints := plain(format.Float32, rows), plain(format.Float32, rows)
	scales.Data.Offset, zeroPoints.Data.Offset = 100_000, 200_000
	embedding.Quantization = &format.Quantization{Scales: scales, ZeroPoints: zeroPoints}
	for tensor, want := range map[*format.Tensor][][2]int64{
		embedding:            {{640, 128}, {100_040, 8}, {200_040, 8}},
		plain(q40, rows, 64): {{360, 72}},
	} {
		source := new(recorder)
		file := open(t, apply(t, tensor, "float16", "10:12"), Raw, extent.Extent{Source: source, Length: 1 << 20})
		file.WillNeed(0, file.Length)
		readAll(t, file)
		slices.SortFunc(source.lent, func(a, b [2]int64) int { return int(a[0] - b[0]) })
		if !slices.Equal(source.lent, want) || !slices.Equal(source.announced, want) {
			t.Errorf("%s: read %v and announced %v, want %v", tensor.DType, source.lent, source.announced, want)
		}
	}
}

func TestQuantizationEndsWithACast(t *testing.T) {
	tensor := plain(format.Int8, 4)
	tensor.Quantization = &format.Quantization{Scale: 2}
	if apply(t, tensor, "1:").Quantization() == nil || apply(t, tensor, "float32").Quantization() != nil {
		t.Error("a slice must keep the quantization, and a cast must not")
	}
}

func TestRowsThatEndWithinAByte(t *testing.T) {
	int4, _ := format.DTypeNamed("int4")
	tensor, data := plain(int4, 3, 1), []byte{0x21, 0x0f}
	if dtype, shape := Of(tensor).Array(); dtype != format.Uint8 || !slices.Equal(shape, []int64{2}) {
		t.Errorf("the stored form is %s %v", dtype, shape)
	}
	if _, err := tryApply(tensor, "1:"); err == nil || !strings.Contains(err.Error(), "NAME@float32@1:") {
		t.Errorf("a slice of the stored form gives %v", err)
	}
	for _, tc := range []struct {
		view View
		want []byte
	}{
		{Of(tensor), data},
		{apply(t, tensor, "float32", "1:"), cast.Bytes([]float32{2, -1})},
		{apply(t, plain(int4), "float32"), cast.Bytes([]float32{1})},
	} {
		if got := readAll(t, open(t, tc.view, Raw, extent.Bytes(data))); !bytes.Equal(got, tc.want) {
			t.Errorf("%s %v: got % x, want % x", tc.view.DType(), tc.view.Shape(), got, tc.want)
		}
	}
}
