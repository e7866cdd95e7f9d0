package gguf

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"
	"testing"

	"ndfs/format"
	"ndfs/internal/testkit"
	"ndfs/internal/testkit/formattest"
)

type fields = []any

func text(s string) fields { return fields{uint64(len(s)), s} }

func pair(key string, kind valueType, value ...any) fields {
	return slices.Concat(text(key), fields{kind}, value)
}

func info(name string, code uint32, offset uint64, sizes ...uint64) fields {
	return append(text(name), uint32(len(sizes)), sizes, code, offset)
}

func file(order binary.ByteOrder, pairs, infos []fields, dataBytes int) []byte {
	header := formattest.Pack(order, slices.Concat(fields{magic, uint32(3), uint64(len(infos)), uint64(len(pairs))},
		slices.Concat(pairs...), slices.Concat(infos...))...)
	return append(header, make([]byte, -len(header)&31+dataBytes)...)
}

func vocabulary(words int) fields {
	return pair("words", typeArray, append(fields{typeString, uint64(words)}, slices.Repeat(text("word"), words)...)...)
}

func sample(order binary.ByteOrder) []byte {
	return file(order, []fields{
		pair("name", typeString, text("a\"\xff")...),
		pair("small", typeInt8, int8(-3)),
		pair("large", typeUint64, uint64(math.MaxUint64)),
		pair("floats", typeArray, typeFloat32, uint64(3), []float32{1e-5, float32(math.NaN()), float32(math.Inf(-1))}),
		pair("nested", typeArray, typeArray, uint64(1), typeBool, uint64(2), true, false),
		pair("scores", typeArray, typeInt16, uint64(300), make([]int16, 300)),
		vocabulary(257),
	}, []fields{info("w", 1, 0, 3, 2), info("new", 999, 32, 1), info("q", 8, 64, 32, 2)}, 64+68)
}

func TestBothByteOrders(t *testing.T) {
	const metadata = `{"name":"a\"\ufffd","small":-3,"large":18446744073709551615,"floats":[1e-05,"NaN","-Infinity"],` +
		`"nested":[[true,false]],"scores":{"length":300,"first":[0,0,0,0,0,0,0,0]},` +
		`"words":{"length":257,"first":["word","word","word","word","word","word","word","word"]}}`
	quantized, _ := format.DTypeNamed("q8_0")
	for _, order := range []binary.ByteOrder{binary.LittleEndian, binary.BigEndian} {
		data := sample(order)
		start := int64(len(data) - 132)
		w := formattest.Tensor("w", format.Float16, start, 2, 3)
		q := formattest.Tensor("q", quantized, start+64, 2, 32)
		w.BigEndian, q.BigEndian = order == binary.BigEndian, order == binary.BigEndian
		c := formattest.Sound(t, Parse, data, w, q)
		if string(c.Metadata) != metadata || len(c.Skipped) != 1 {
			t.Errorf("%v: metadata = %s, skipped = %v", order, c.Metadata, c.Skipped)
		}
	}
}

func TestEveryTypeExists(t *testing.T) {
	for code, name := range dtypes {
		if _, ok := format.DTypeNamed(name); !ok {
			t.Errorf("%d maps to the unknown %s", code, name)
		}
	}
}

func TestOffsetsTellTheLayoutsOfOneNumberApart(t *testing.T) {
	for _, tc := range []struct {
		code  uint32
		bytes uint64 // of 4096 elements
		want  string
	}{{42, 1152, "q2_0"}, {42, 1088, "q2_0_g128"}, {9, 4608, "q8_1"}, {9, 5120, "q8_1_f32"}} {
		dtype, _ := format.DTypeNamed(tc.want)
		// The padding of the small tensor could hide either layout.
		data := file(binary.LittleEndian, nil, []fields{info("large", tc.code, 0, 1024, 4), info("new", 999, tc.bytes, 1), info("small", tc.code, tc.bytes+512, 128)}, int(tc.bytes)+512+160)
		c, err := Parse(bytes.NewReader(data), int64(len(data)))
		testkit.Must(t, err)
		if c.Tensors[0].DType != dtype || c.Tensors[1].DType != dtype {
			t.Errorf("got %s and %s, want %s", c.Tensors[0].DType, c.Tensors[1].DType, dtype)
		}
	}
	// A file that is cut must not pass for one of the shorter layout.
	q20, _ := format.DTypeNamed("q2_0")
	alone := file(binary.LittleEndian, nil, []fields{info("w", 42, 0, 4096)}, 1152)
	formattest.Sound(t, Parse, alone, formattest.Tensor("w", q20, int64(len(alone))-1152, 4096))
}

func TestDefects(t *testing.T) {
	le, a := binary.LittleEndian, info("a", 0, 0, 16)
	for phrase, data := range map[string][]byte{
		`cut short in tensor "a": 58 bytes are missing`: file(le, nil, []fields{a, info("b", 0, 64, 1)}, 10),
		`tensors "a" and "b" overlap`:                   file(le, nil, []fields{a, info("b", 0, 32, 1)}, 64),
		`tensor "b" is out of range`:                    file(le, nil, []fields{a, info("b", 0, 6400, 1)}, 68),
		"whole q4_0 blocks":                             file(le, nil, []fields{info("a", 2, 0, 31)}, 64),
		"power of two":                                  file(le, []fields{pair(alignmentKey, typeUint32, uint32(0))}, nil, 0),
		"expected a value's type, found 13":             file(le, []fields{pair("k", 13)}, nil, 0),
	} {
		formattest.Refused(t, Parse, data, format.ErrCorrupt, phrase)
	}
	formattest.Refused(t, Parse, formattest.Pack(le, magic, uint32(1), [16]byte{}), format.ErrUnsupported, "version 1")
}

func TestLimits(t *testing.T) {
	le := binary.LittleEndian
	deep := slices.Repeat(fields{typeArray, uint64(1)}, 201)
	for _, tc := range []struct {
		head   []byte
		phrase string
	}{
		{formattest.Pack(le, magic, uint32(3), uint64(format.MaxTensors+1)), "tensors"},
		{formattest.Pack(le, magic, uint32(3), uint64(0), uint64(1<<62)), "bytes of header"},
		{formattest.Pack(le, magic, uint32(3), uint64(1), uint64(0), uint64(1<<20)), "bytes of name"},
		{file(le, []fields{pair("k", typeString, uint64(1<<30))}, nil, 0), "bytes of header"},
		{file(le, []fields{pair("k", typeArray, typeString, uint64(1<<30))}, nil, 0), "bytes of header"},
		{file(le, []fields{pair("k", typeArray, deep...)}, nil, 0), "nesting"},
		{file(le, nil, []fields{append(text("t"), uint32(1<<30))}, 0), "rank"},
	} {
		formattest.OverLimit(t, Parse, tc.head, nil, tc.phrase)
	}
}

func TestAVocabularyTakesFewRoundTrips(t *testing.T) {
	data := file(binary.LittleEndian, []fields{vocabulary(150_000)}, nil, 0)
	remote := &formattest.Remote{ReaderAt: bytes.NewReader(data)}
	_, err := Parse(remote, int64(len(data)))
	testkit.Must(t, err)
	if remote.RoundTrips > 3 {
		t.Errorf("%d round trips for %d bytes", remote.RoundTrips, len(data))
	}
}

func FuzzParse(f *testing.F) {
	small := file(binary.LittleEndian, []fields{pair(alignmentKey, typeUint32, uint32(32)), vocabulary(2)}, []fields{info("a", 2, 0, 32)}, 18)
	formattest.Fuzz(f, Parse, small, sample(binary.BigEndian))
}
