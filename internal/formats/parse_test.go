package formats_test

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"encoding/binary"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"ndfs/format"
	"ndfs/internal/formats"
	"ndfs/internal/testkit"
	"ndfs/internal/testkit/formattest"
)

func pack(fields ...any) []byte { return formattest.Pack(binary.LittleEndian, fields...) }

func parser(name, flag string) formattest.Parser {
	return func(file io.ReaderAt, size int64) (*format.Container, error) {
		return formats.Parse(name, file, size, formats.Options{Format: flag})
	}
}

func recognises(data []byte) bool {
	return formats.IsContainer(data[:min(len(data), formats.HeadBytes)], int64(len(data)))
}

func safetensorsWithHeaderOf(length int) []byte {
	const header = `{"w":{"dtype":"U8","shape":[2],"data_offsets":[0,2]}}`
	return pack(uint64(length), header, strings.Repeat(" ", length-len(header)), "ab")
}

func tarred(t testing.TB) []byte {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	testkit.Must(t, w.WriteHeader(&tar.Header{Name: "model/notes.txt"}))
	w.Close()
	return out.Bytes()
}

type sample struct {
	name, format string
	data         []byte
}

func samples(t testing.TB) []sample {
	checkpoint := func(name string) []byte {
		data, err := os.ReadFile("../../format/torch/testdata/" + name)
		testkit.Must(t, err)
		return data
	}
	array := formattest.Npy("{'descr': '|u1', 'fortran_order': False, 'shape': (2,), }\n", "ab")
	legacy := pack([]uint32{1, 2, 1, 0, 3}, "ab")
	mnist := []byte("\x00\x00\x08\x01\x00\x00\x00\x02ab")
	return []sample{
		{"list", "mxnet", pack([]uint64{0x112, 0, 1}, legacy, uint64(0))},
		{"lone legacy array", "mxnet", legacy},
		{"npy", "npy", array},
		{"npz", "npz", formattest.Zip(zip.Deflate, "w.npy", string(array))},
		{"safetensors", "safetensors", safetensorsWithHeaderOf(64)},
		{"safetensors that starts like a list", "safetensors", safetensorsWithHeaderOf(0x112)},
		{"safetensors that starts like gzip", "safetensors", safetensorsWithHeaderOf(0x8b1f)},
		{"zip checkpoint", "torch", checkpoint("small-zip-2.pt")},
		{"legacy checkpoint", "torch", checkpoint("small-legacy-2.pt")},
		{"gguf", "gguf", pack("GGUF", uint32(3), uint64(0), uint64(0))},
		{"idx", "idx", mnist},
		{"gzipped idx", "idx", formattest.Gzip(mnist)},
	}
}

func TestContentDecides(t *testing.T) {
	for _, s := range samples(t) {
		t.Run(s.name, func(t *testing.T) {
			for _, parse := range []formattest.Parser{parser("a.PARAMS", ""), parser("a.mshadow", ""), parser("a.pt", "mshadow:3:float32:1")} {
				if got := formattest.Parse(t, parse, s.data).Format; got != s.format {
					t.Errorf("format = %q; want %q", got, s.format)
				}
				formattest.ReadFailures(t, parse, s.data)
			}
			if !recognises(s.data) {
				t.Error("the probe does not recognise it")
			}
			if len(s.data) < 1000 {
				formattest.Truncations(t, parser("a", ""), s.data)
			}
		})
	}
}

func TestArraysAfterOtherMembers(t *testing.T) {
	array := formattest.Npy("{'descr': '|u1', 'fortran_order': False, 'shape': (2,), }\n", "ab")
	c := formattest.Parse(t, parser("a.pt", ""), formattest.Zip(zip.Store, "README", "hello", "w.npy", string(array)))
	if c.Format != "npz" || len(c.Tensors) != 1 {
		t.Errorf("container = %+v; want an npz of one tensor", c)
	}
}

func TestAccidentsAreNamed(t *testing.T) {
	for _, tc := range []struct {
		data   string
		kind   error
		phrase string
	}{
		{"", format.ErrCorrupt, "the file is empty"},
		{"\x12\x01\x00", format.ErrCorrupt, "cut short"},
		{"\x00\x00\x00\x00", format.ErrCorrupt, "not completely written"},
		{strings.Repeat("\x00", 4096), format.ErrCorrupt, "not completely written"},
		{"version https://git-lfs.github.com/spec/v1\noid sha256:ab\nsize 352\n", format.ErrCorrupt, "Git LFS pointer to 352 bytes"},
		{"\ufeffversion https://git-lfs.github.com/spec/v1\r\noid sha256:ab\r\nsize 7\r\n", format.ErrCorrupt, "Git LFS pointer to 7 bytes"},
		{"/annex/objects/SHA256E-s5--ab.pt\n", format.ErrCorrupt, "git-annex pointer"},
		{"\n<!DOCTYPE html><title> 404 Not Found </title>", format.ErrCorrupt, `HTML page ("404 Not Found")`},
		{`<?xml version="1.0"?><Error><Code>AccessDenied</Code></Error>`, format.ErrCorrupt, "XML page (AccessDenied)"},
		{`{"error": "Entry not found"}`, format.ErrCorrupt, "JSON text"},
		{"Invalid username or password.", format.ErrCorrupt, "plain text"},
		{string(tarred(t)), format.ErrUnsupported, "a tar archive"},
		{string(formattest.Gzip(tarred(t))), format.ErrUnsupported, "tar archive"},
		{string(formattest.Zip(zip.Store, "notes.txt", "hello")), format.ErrUnsupported, "no .npy or data.pkl member"},
		{"\x80\x04\x95\x0a\x00\x00\x00\x00\x00\x00\x00}\x94\x8c\x01a\x94K\x01s.", format.ErrUnsupported, "Python pickle"},
		{"\x89HDF\r\n\x1a\n", format.ErrUnsupported, "HDF5"},
		{"\x00\x00\x08\x01\x00\x00\x00\x02abc", format.ErrCorrupt, "needs 2 bytes"},
	} {
		t.Run(tc.phrase, func(t *testing.T) {
			formattest.Refused(t, parser("a.params", ""), []byte(tc.data), tc.kind, tc.phrase)
			formattest.Refused(t, parser("a.mshadow", ""), []byte(tc.data), tc.kind, tc.phrase)
			if recognises([]byte(tc.data)) {
				t.Error("the probe takes it for a container")
			}
		})
	}
}

func TestRawTensors(t *testing.T) {
	matrix := pack([]uint32{3, 2}, make([]float32, 6))
	for _, tc := range []struct {
		name, flag string
		data       []byte
		shape      []int64
	}{
		{"mean.MSHADOW", "", matrix, []int64{2, 3}},
		{"mean.bin", "mshadow:2:int32:2", matrix, []int64{3, 2}},
		{"like-gzip.mshadow", "", pack(uint32(0x8b1f), make([]float32, 0x8b1f)), []int64{0x8b1f}},
	} {
		if got := formattest.Parse(t, parser(tc.name, tc.flag), tc.data).Tensors[0].Shape; !slices.Equal(got, tc.shape) {
			t.Errorf("%s: shape = %v; want %v", tc.name, got, tc.shape)
		}
	}
	formattest.Refused(t, parser("mean.bin", ""), matrix, format.ErrUnsupported, "03 00 00 00 02", "no known format")
	formattest.Refused(t, parser("mean.mshadow", ""), matrix[:30], format.ErrCorrupt, "--format")
	formattest.Refused(t, parser("mean", "mshadow:2:float32:1"), matrix[:30], format.ErrCorrupt, "2 bytes are missing")
}

func TestWrongFormatFlags(t *testing.T) {
	for _, flag := range []string{"npy", "mshadow", "mshadow:x:float32:1", "mshadow:0:float32:1", "mshadow:2:real:1", "mshadow:2:int8:1", "mshadow:2:float32:3"} {
		if err := (formats.Options{Format: flag}).Validate(); err == nil || !strings.Contains(err.Error(), flag) {
			t.Errorf("--format %s: error = %v; want one that quotes it", flag, err)
		}
	}
}

func FuzzParse(f *testing.F) {
	seeds := [][]byte{tarred(f), []byte("<html><title>a</title>")}
	for _, s := range samples(f) {
		seeds = append(seeds, s.data[:min(len(s.data), 4096)])
	}
	formattest.Fuzz(f, func(file io.ReaderAt, size int64) (*format.Container, error) {
		data, _ := io.ReadAll(io.NewSectionReader(file, 0, size))
		recognises(data)
		return formats.Parse("a.mshadow", file, size, formats.Options{})
	}, seeds...)
}
