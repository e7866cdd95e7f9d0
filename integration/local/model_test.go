package local

import (
	"bytes"
	"encoding/binary"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"ndfs/internal/testkit"
	"ndfs/internal/testkit/formattest"
)

// mxnetTypes is indexed by type flag.
var mxnetTypes = []struct {
	name string
	size int
}{
	{"float32", 4}, {"float64", 8}, {"float16", 2}, {"uint8", 1}, {"int32", 4}, {"int8", 1}, {"int64", 8},
	{"bool", 1}, {"int16", 2}, {"uint16", 2}, {"uint32", 4}, {"uint64", 8}, {"bfloat16", 2},
}

// spellings are pieces of names, with how a file's name has them.
var spellings = [][2]string{
	{"w", "w"}, {"arg:", "arg:"}, {"é", "é"}, {" ", " "}, {".", "."}, {"%", "%25"}, {"/", "%2F"}, {"@", "%40"}, {"~", "%7E"},
	{"\x00", "%00"}, {"\n", "%0A"}, {"\x7f", "%7F"}, {"\xff", "%FF"}, {strings.Repeat("long", 30), strings.Repeat("long", 30)},
}

// modelArray is an array as its writer thinks of it.
type modelArray struct {
	name, stem string
	version    int // 0 is legacy
	flag       int
	shape      []int64
	values     []byte
}

func (a modelArray) isNone() bool { return len(a.shape) == 0 && a.version < 3 }

func drawArray(t *rapid.T) (a modelArray) {
	for _, piece := range rapid.SliceOfN(rapid.SampledFrom(spellings), 0, 4).Draw(t, "name") {
		a.name, a.stem = a.name+piece[0], a.stem+piece[1]
	}
	if rest, hidden := strings.CutPrefix(a.stem, "."); hidden {
		a.stem = "%2E" + rest
	}
	a.version, a.flag = rapid.IntRange(0, 3).Draw(t, "version"), rapid.IntRange(0, len(mxnetTypes)-1).Draw(t, "type")
	a.shape = rapid.SliceOfN(rapid.Int64Range(0, 6), 0, 4).Draw(t, "shape")
	size := mxnetTypes[a.flag].size
	for _, length := range a.shape {
		size *= int(length)
	}
	a.values = testkit.Array{Shape: []int64{int64(size)}, Seed: rapid.Uint64().Draw(t, "seed")}.Bytes()[:size]
	return a
}

func pack(fields ...any) []byte { return formattest.Pack(binary.LittleEndian, fields...) }

func (a modelArray) record() (record []byte) {
	if a.version > 0 {
		record = pack(uint32(0xF993FAC7 + a.version))
	}
	if a.version > 1 {
		record = pack(record, int32(0))
	}
	record = pack(record, int32(len(a.shape)))
	for _, length := range a.shape {
		if a.version == 0 {
			record = pack(record, uint32(length))
		} else {
			record = pack(record, length)
		}
	}
	if a.isNone() {
		return record
	}
	return pack(record, int32(2), int32(3), int32(a.flag), a.values)
}

func encodeList(arrays []modelArray, named bool) []byte {
	file, names := pack(uint64(0x112), uint64(0), uint64(len(arrays))), pack(uint64(len(arrays)))
	for _, a := range arrays {
		file, names = pack(file, a.record()), pack(names, uint64(len(a.name)), a.name)
	}
	if !named {
		names = pack(uint64(0))
	}
	return pack(file, names)
}

func TestRandomContainersMatchTheirModel(t *testing.T) {
	if seed := flag.Lookup("rapid.seed"); seed.Value.String() == "0" {
		testkit.Must(t, seed.Value.Set("1"))
	}
	source := t.TempDir()
	m := testkit.Mount(t, source)
	made := 0
	rapid.Check(t, func(r *rapid.T) {
		arrays, named := rapid.SliceOfN(rapid.Custom(drawArray), 0, 10).Draw(r, "arrays"), rapid.Bool().Draw(r, "named")
		made++
		name := fmt.Sprintf("%d.params", made)
		testkit.WriteFile(t, filepath.Join(source, name), encodeList(arrays, named))
		for i := range arrays {
			if !named {
				arrays[i].name, arrays[i].stem = strconv.Itoa(i), strconv.Itoa(i)
			}
		}
		served := slices.DeleteFunc(slices.Clone(arrays), modelArray.isNone)
		ix, files := readIndex(t, m.Path(name)), testkit.Names(t, m.Path(name))
		if len(files) != len(served) || len(ix.Tensors) != len(served) || len(ix.Skipped) != len(arrays)-len(served) {
			r.Fatalf("%d files and index %+v, want %d tensors of %d", len(files), ix, len(served), len(arrays))
		}
		for i, a := range served {
			stem := strings.TrimSuffix(files[i], ".npy")
			repeated := slices.ContainsFunc(served[i+1:], func(later modelArray) bool { return later.name == a.name })
			if !stemFits(stem, a.stem, i, repeated) {
				r.Fatalf("tensor %d, named %q, has the stem %q", i, a.name, stem)
			}
			if got := ix.Tensors[i]; got.File != files[i] || got.DType != mxnetTypes[a.flag].name || !slices.Equal(got.Shape, a.shape) {
				r.Fatalf("tensor %d is described as %+v", i, got)
			}
			raw, rawErr := os.ReadFile(m.Path(name, stem+".raw"))
			npy, npyErr := os.ReadFile(m.Path(name, files[i]))
			if !bytes.Equal(raw, a.values) || !bytes.HasSuffix(npy, a.values) || (len(npy)-len(raw))%64 != 0 || rawErr != nil || npyErr != nil {
				r.Fatalf("tensor %d has wrong bytes: %v, %v", i, rawErr, npyErr)
			}
		}
	})
}

func stemFits(stem, plain string, position int, repeated bool) bool {
	start, numbered := strings.CutSuffix(stem, "~"+strconv.Itoa(position))
	switch {
	case plain == "":
		return numbered && start == "_"
	case repeated || len(plain) > 200:
		return numbered && len(stem) <= 200 && strings.HasPrefix(plain, start) && (start == plain || len(stem) > 197)
	}
	return stem == plain
}
