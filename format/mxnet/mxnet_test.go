package mxnet_test

import (
	"bytes"
	"encoding/binary"
	"reflect"
	"runtime"
	"testing"

	"ndfs/format"
	"ndfs/format/mxnet"
	"ndfs/internal/testkit/formattest"
)

const (
	v1 uint32 = 0xF993FAC8 + iota
	v2
	v3
)

func pack(fields ...any) []byte { return formattest.Pack(binary.LittleEndian, fields...) }

func shape(sizes ...int64) []byte { return pack(int32(len(sizes)), sizes) }

// cpu is a device, and is followed by a type flag.
var cpu = pack(int32(1), int32(0))

func floats(n int64) []byte { return pack(v2, int32(0), shape(n), cpu, int32(0), make([]byte, 4*n)) }

func list(names []string, records ...[]byte) []byte {
	file := pack(uint64(0x112), uint64(0), uint64(len(records)), bytes.Join(records, nil), uint64(len(names)))
	for _, name := range names {
		file = append(file, pack(uint64(len(name)), name)...)
	}
	return file
}

var (
	everyVersion = list([]string{"legacy", "v1", "none", "v2", "scalar", "unknown", "empty"},
		pack(uint32(2), uint32(1), uint32(3), cpu, int32(3), "abc"),
		pack(v1, shape(1), cpu, int32(12), "ab"),
		pack(v2, int32(0), shape()),
		floats(2),
		pack(v3, int32(0), shape(), cpu, int32(7), "\x01"),
		pack(v3, int32(0), int32(-1)),
		pack(v3, int32(0), shape(0, 5), cpu, int32(1)))
	rowSparse = pack(v2, int32(1), shape(1, 2), shape(9, 2), cpu, int32(0), int32(6), shape(1), make([]byte, 8), int64(4))
	csr       = pack(v2, int32(2), shape(1), shape(1, 7), cpu, int32(0), int32(6), shape(2), int32(4), shape(1),
		make([]byte, 4), int64(0), int64(1), int32(5))
)

func TestEveryVersionInOneList(t *testing.T) {
	c := formattest.Sound(t, mxnet.Parse, everyVersion,
		formattest.Tensor("legacy", format.Uint8, 48, 1, 3),
		formattest.Tensor("v1", format.BFloat16, 79, 1),
		formattest.Tensor("v2", format.Float32, 125, 2),
		formattest.Tensor("scalar", format.Bool, 157),
		formattest.Tensor("empty", format.Float64, 210, 0, 5))
	if len(c.Skipped) != 2 || c.Skipped[0].Name != "none" || c.Skipped[1].Name != "unknown" || !c.Skipped[0].NoTensor || !c.Named {
		t.Errorf("skipped %v, named %t", c.Skipped, c.Named)
	}
}

func TestWithoutNames(t *testing.T) {
	formattest.Sound(t, mxnet.Parse, list(nil))
	// A none array keeps its position.
	formattest.Sound(t, mxnet.Parse, list(nil, pack(uint32(0)), floats(1)), formattest.Tensor("1", format.Float32, 60, 1))
	formattest.Sound(t, mxnet.Parse, floats(3), formattest.Tensor("data", format.Float32, 32, 3))
	formattest.Sound(t, mxnet.Parse, pack(uint32(1), uint32(2), cpu, int32(5), "ab"), formattest.Tensor("data", format.Int8, 20, 2))
}

func TestSparseRecordsAreWalked(t *testing.T) {
	file := list([]string{"rows", "csr", "after"}, rowSparse, csr, floats(1))
	formattest.Truncations(t, mxnet.Parse, file)
	tensors := formattest.Parse(t, mxnet.Parse, file).Tensors
	stored := func(span format.Span) []byte { return file[span.Offset:][:span.Length] }
	rows, matrix := tensors[0].Sparse, tensors[1].Sparse
	got := [][]byte{stored(rows.Indices.Data), stored(matrix.Indptr.Data), stored(matrix.Indices.Data)}
	if want := [][]byte{pack(int64(4)), pack(int64(0), int64(1)), pack(int32(5))}; !reflect.DeepEqual(got, want) || tensors[2].Name != "after" {
		t.Errorf("indices %v, want %v; then %q", got, want, tensors[2].Name)
	}
}

func TestDefects(t *testing.T) {
	for phrase, file := range map[string][]byte{
		"offset 28: expected a storage type of 0, 1 or 2, found -1": list(nil, pack(v2, int32(-1), shape(1))),
		"offset 52: expected a type flag from 0 to 12, found 13":    list(nil, pack(v2, int32(0), shape(1), cpu, int32(13))),
		"too large to exist":         list(nil, pack(v2, int32(0), shape(1<<40, 1<<40), cpu, int32(0))),
		"negative size":              list(nil, pack(v2, int32(0), shape(-2), cpu, int32(0))),
		"expected 0 or 1 names":      list([]string{"a", "b"}, floats(1)),
		"for 1000 arrays":            pack(uint64(0x112), uint64(0), uint64(1000), floats(1)),
		"not completely written":     pack(uint64(0x112), uint64(0), uint64(2), floats(1), make([]byte, 100)),
		"found 1 more bytes":         pack(floats(1), "x"),
		"index lengths that do not":  list(nil, bytes.Replace(rowSparse, shape(1, 2), shape(2, 2), 1)),
		"at least 8 bytes are missi": floats(5)[:44],
	} {
		formattest.Refused(t, mxnet.Parse, file, format.ErrCorrupt, phrase)
	}
}

func TestAFileThatEndsInUnwrittenSpaceIsRefused(t *testing.T) {
	file := list([]string{"first", "second"}, floats(3), floats(3))
	// Zeros that start later are taken for a part of the last name.
	for written := 24; written <= len(file)-len("second")-8; written++ {
		if c, err := mxnet.Parse(bytes.NewReader(pack(file[:written], make([]byte, len(file)-written))), int64(len(file))); err == nil {
			t.Errorf("with %d of %d bytes written: %+v", written, len(file), c)
		}
	}
	formattest.Parse(t, mxnet.Parse, pack(list(nil, floats(1)), "MXNet ignores what follows"))
}

func TestLimits(t *testing.T) {
	start := pack(uint64(0x112), uint64(0))
	formattest.OverLimit(t, mxnet.Parse, pack(start, uint64(format.MaxTensors+1)), nil, "10000000 tensors")
	formattest.OverLimit(t, mxnet.Parse, pack(start, uint64(1), v2, int32(0), int32(65)), nil, "rank of at most 64")
	formattest.OverLimit(t, mxnet.Parse, pack(start, uint64(1), floats(1), uint64(1), uint64(1<<30)), nil, "name of at most 65536")
}

func TestZerosCostLittleMemory(t *testing.T) {
	file := pack(uint64(0x112), uint64(0), uint64(1_000_000), make([]byte, 5_000_000))
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := mxnet.Parse(bytes.NewReader(file), int64(len(file)))
	runtime.ReadMemStats(&after)
	formattest.CheckError(t, err, format.ErrCorrupt, "not completely written")
	if taken := after.TotalAlloc - before.TotalAlloc; taken > 200<<20 || after.HeapSys > before.HeapSys+64<<20 {
		t.Errorf("allocated %d bytes, and the heap grew from %d to %d", taken, before.HeapSys, after.HeapSys)
	}
}

// hollowList never touches the arrays' values, so it is quick however long they are.
func hollowList(count int64, length func(i int64) int64) []byte {
	file := append(make([]byte, 0, 256<<20), pack(uint64(0x112), uint64(0), count)...)
	for i := range count {
		file = append(file, pack(v2, int32(0), shape(length(i)), cpu, int32(0))...)
		file = file[:int64(len(file))+4*length(i)]
	}
	return append(file, pack(uint64(0))...)
}

func TestRepeatedLayersShortenTheWalk(t *testing.T) {
	for name, c := range map[string]struct {
		length        func(i int64) int64
		maxRoundTrips int
	}{
		"equal layers": {func(i int64) int64 { return 100_000 + i%8*30_000 }, 25},
		"a change":     {func(i int64) int64 { return 100_000 + i%8*30_000 + i/80*7000 }, 50},
		"no pattern":   {func(i int64) int64 { return 100_000 + i*i%977*300 }, 170},
	} {
		file := hollowList(160, c.length)
		slow := &formattest.Remote{ReaderAt: bytes.NewReader(file)}
		guessed, err := mxnet.Parse(slow, int64(len(file)))
		if err != nil || !reflect.DeepEqual(guessed, formattest.Parse(t, mxnet.Parse, file)) {
			t.Fatalf("%s: guessing changed the result: %v", name, err)
		}
		if slow.RoundTrips > c.maxRoundTrips || slow.Fetched() > int64(len(file))*4/100 {
			t.Errorf("%s: %d round trips, and %d of %d bytes", name, slow.RoundTrips, slow.Fetched(), len(file))
		}
	}
}

func FuzzParse(f *testing.F) {
	formattest.Fuzz(f, mxnet.Parse, everyVersion, list([]string{"a", "b"}, rowSparse, csr), floats(2), list(nil))
}
