package formats

import (
	"archive/zip"
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"errors"
	"fmt"
	"image"
	"image/gif"
	"image/jpeg"
	"image/png"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"ndfs/internal/testkit"
	"ndfs/internal/testkit/formattest"
)

func pack(fields ...any) []byte { return formattest.Pack(binary.LittleEndian, fields...) }

func withHeader(header, data string) []byte { return pack(uint64(len(header)), header, data) }

// safetensors returns a file of byte tensors, given as a name and a content each.
func safetensors(namesAndContents ...string) []byte {
	var entries []string
	var data string
	for i := 0; i < len(namesAndContents); i += 2 {
		name, content := namesAndContents[i], namesAndContents[i+1]
		entries = append(entries, fmt.Sprintf(`%q:{"dtype":"U8","shape":[%d],"data_offsets":[%d,%d]}`, name, len(content), len(data), len(data)+len(content)))
		data += content
	}
	return withHeader("{"+strings.Join(entries, ",")+"}", data)
}

func npy(content string) []byte {
	return formattest.Npy(fmt.Sprintf("{'descr': '|u1', 'fortran_order': False, 'shape': (%d,), }\n", len(content)), content)
}

// gguf returns a file of one tensor of bytes. Each pair is a key, a type and a value.
func gguf(name, content string, pairs ...[]byte) []byte {
	header := pack("GGUF", uint32(3), uint64(1), uint64(len(pairs)), bytes.Join(pairs, nil),
		uint64(len(name)), name, uint32(1), uint64(len(content)), uint32(24), uint64(0))
	return pack(header, make([]byte, -len(header)&31), content)
}

func mxnet(name, content string) []byte {
	return pack([]uint64{0x112, 0, 1}, []uint32{0xF993FAC9, 0, 1}, uint64(len(content)), []uint32{1, 0, 3}, content, uint64(1), uint64(len(name)), name)
}

func idx(content string) []byte {
	return formattest.Pack(binary.BigEndian, "\x00\x00\x08\x01", uint32(len(content)), content)
}

func cut(data []byte, missing int) []byte { return data[:len(data)-missing] }

func TestAccidentsAreNamed(t *testing.T) {
	const content = "0123456789"
	archive := formattest.Zip(zip.Store, "w.npy", string(npy(content)))
	twoTensors := func(first, second string) []byte {
		return withHeader(`{"a":{"dtype":"U8","shape":[4],"data_offsets":`+first+`},"b":{"dtype":"U8","shape":[4],"data_offsets":`+second+`}}`, "01234567")
	}
	accidents := map[string]struct {
		data   []byte
		phrase string
	}{
		"lfs.safetensors":     {[]byte("version https://git-lfs.github.com/spec/v1\noid sha256:e1ff\nsize 352824413\n"), "Git LFS pointer to 352824413 bytes"},
		"html.pt":             {[]byte("<!DOCTYPE html>\n<html><title>429 Too Many Requests</title>"), `HTML page ("429 Too Many Requests")`},
		"xml.rec":             {[]byte(`<?xml version="1.0"?><Error><Code>NoSuchKey</Code></Error>`), "XML page (NoSuchKey)"},
		"empty.params":        {nil, "the file is empty"},
		"empty.rec":           {nil, "the file is empty"},
		"zeros.gguf":          {make([]byte, 5000), "not completely written"},
		"cut.safetensors":     {cut(safetensors("a", content, "b", content, "c", content), 13), `cut short in tensor "b": 13 bytes are missing`},
		"cut.gguf":            {cut(gguf("w", content), 3), `cut short in tensor "w": 3 bytes are missing`},
		"cut-ubyte":           {cut(idx(content), 3), `cut short in tensor "data": 3 bytes are missing`},
		"cut.npz":             {archive[:len(archive)-10], "cut short"},
		"cut.rec":             {cut(records(content, content), 5), "record 1: the file is cut short: at least 3 bytes are missing"},
		"overlap.safetensors": {twoTensors("[0,4]", "[2,6]"), `tensors "a" and "b" overlap`},
		"range.safetensors":   {twoTensors("[0,4]", "[400,404]"), `tensor "b" is out of range`},
		"archive.pth":         {pack(make([]byte, 257), "ustar\x0000", make([]byte, 759)), "tar header"},
		"many.gguf":           {pack("GGUF", uint32(3), uint64(10_000_001), uint64(0)), "10000001 tensors, and at most 10000000"},
		"header.safetensors":  {pack(uint64(256<<20+1), `{"`), "bytes of header, and at most 268435456"},
		"rank-ubyte":          {pack("\x00\x00\x08\x41", make([]byte, 300)), "65 axes (rank), and at most 64"},
		"name.safetensors":    {safetensors(strings.Repeat("n", 64<<10+1), content), "bytes of name, and at most 65536"},
		"nesting.gguf":        {gguf("w", content, pack(uint64(1), "k", uint32(9), bytes.Repeat(pack(uint32(9), uint64(1)), 300))), "levels of nesting, and at most 200"},
	}
	dir := t.TempDir()
	for name, accident := range accidents {
		write(t, accident.data, dir, name)
	}
	write(t, safetensors("w", content), dir, "sound.safetensors")
	mounted := testkit.Mount(t, dir).Dir
	for name, accident := range accidents {
		t.Run(name, func(t *testing.T) {
			checkRefused(t, filepath.Join(mounted, name), accident.phrase)
			checkFails(t, "ls", filepath.Join(dir, name), name, accident.phrase)
			if !bytes.Equal(read(t, mounted, name, ".ndfs/source"), accident.data) {
				t.Error(".ndfs/source is not the file")
			}
		})
	}
	checkContent(t, content, mounted, "sound.safetensors/w.raw")
}

func TestOtherFormatsAreNamed(t *testing.T) {
	const hdf5 = "\x89HDF\r\n\x1a\n\x00\x00\x00\x00\x00\x08\x08\x00"
	joblib := []byte("\x80\x04}\x8c\x01w\x8c\x13joblib.numpy_pickle\x8c\x11NumpyArrayWrapper\x93)\x81s.")
	written := func(write func(io.Writer) error) []byte {
		var file bytes.Buffer
		testkit.Must(t, write(&file))
		return file.Bytes()
	}
	picture := image.NewGray(image.Rect(0, 0, 4, 4))
	files := map[string]struct {
		data         []byte
		what, advice string
	}{
		"m.h5":                       {[]byte(hdf5), "HDF5", "h5py"},
		"m.mat":                      {pack(make([]byte, 512), hdf5), "HDF5", "h5py"},
		"m.pt2":                      {formattest.Zip(zip.Store, "m/models/model.json", "{}", "m/archive_format", "pt2"), "torch.export", "torch.export.load"},
		"package.pt":                 {formattest.Zip(zip.Store, "m/m/m.pkl", "", "m/.data/extern_modules", "torch"), "torch.package", "PackageImporter"},
		"m.keras":                    {formattest.Zip(zip.Store, "config.json", "{}", "model.weights.h5", hdf5), "Keras model", "load_model"},
		"m.tflite":                   {pack(uint32(16), "TFL3", make([]byte, 16)), "TFLite", "tf.lite.Interpreter"},
		"m.ckpt.index":               {pack("\x00\x00\x06\x08\x01", make([]byte, 70_000), uint64(0xdb4775248b80fb57)), "index of a TensorFlow", "load_checkpoint"},
		"m.ckpt.data-00000-of-00001": {pack([]float32{1, 2, 3, 4}), "data of a TensorFlow", "load_checkpoint"},
		"ZEROS.DATA-00001-OF-00002":  {make([]byte, 999), "data of a TensorFlow", "load_checkpoint"},
		"lfs.data-00000-of-00001":    {[]byte("version https://git-lfs.github.com/spec/v1\n"), "Git LFS pointer", "git lfs pull"},
		"checkpoint_5":               {pack("\x81\xa1w\xc7\x11\x01\x93\x91\x01\xa7float32\xc4\x04", float32(1)), "Flax", "msgpack_restore"},
		"plain.pkl":                  {joblib, "joblib file", "joblib.load"},
		"gzip.pkl":                   {formattest.Gzip(joblib), "joblib file", "joblib.load"},
		"zlib.pkl": {written(func(w io.Writer) error {
			deflater := zlib.NewWriter(w)
			_, err := deflater.Write(joblib)
			return errors.Join(err, deflater.Close())
		}), "joblib file", "joblib.load"},
		"m.joblib.xz": {pack("\xfd7zXZ\x00", make([]byte, 30)), "joblib file", "joblib.load"},
		"cat.jpg":     {written(func(w io.Writer) error { return jpeg.Encode(w, picture, nil) }), "JPEG picture", "numpy.save"},
		"cat.pt":      {written(func(w io.Writer) error { return png.Encode(w, picture) }), "PNG picture", "numpy.save"},
		"cat.gif":     {written(func(w io.Writer) error { return gif.Encode(w, picture, nil) }), "GIF picture", "numpy.save"},
		"noise":       {bytes.Repeat([]byte{0xf1, 0xfe}, 50), "no known format", "ndfs reads safetensors"},
	}
	dir := t.TempDir()
	for name, file := range files {
		said := testkit.Fails(t, testkit.NDFS(t, "ls", write(t, file.data, dir, name)), 1, name, file.what, file.advice).Stderr
		if strings.Contains(said, "--format") {
			t.Errorf("%s is told about --format: %s", name, said)
		}
	}
}

func TestDamagedMembersAreNotServed(t *testing.T) {
	// Long enough that indexing, which stops at the array's header, sees nothing wrong.
	content := strings.Repeat("0123456789", 20_000)
	const crcAt, sizeAt = 12, 20 // in a directory entry, after its signature
	deflated := func(member []byte, edit func(entry []byte)) []byte {
		data := formattest.Zip(zip.Deflate, "w.npy", string(member), "sound.npy", string(npy("fine")))
		_, entry, _ := bytes.Cut(data, []byte("PK\x01\x02"))
		edit(entry)
		return data
	}
	dir := t.TempDir()
	write(t, deflated(npy(content), func(entry []byte) { entry[crcAt]++ }), dir, "crc.npz")
	write(t, deflated(pack(npy(content), content), func(entry []byte) { copy(entry[sizeAt:], pack(uint32(len(npy(content))))) }), dir, "bomb.npz")
	gzipped := formattest.Gzip(idx(content))
	gzipped[len(gzipped)-8]++
	checkFails(t, "cat", write(t, gzipped, dir, "crc-ubyte.gz")+"/data.raw", "checksum")
	stored := write(t, bytes.Replace(formattest.Zip(zip.Store, "w.npy", string(npy(content))), []byte("789"), []byte("987"), 1), dir, "stored.npz")
	checkFails(t, "verify", stored, "CRC", "w.npy")

	mounted := testkit.Mount(t, dir).Dir
	for name, phrase := range map[string]string{"crc.npz": "CRC", "bomb.npz": "inflates past its declared"} {
		if _, err := os.ReadFile(filepath.Join(mounted, name, "w.raw")); !errors.Is(err, syscall.EIO) {
			t.Errorf("reading %s gives %v; want EIO", name, err)
		}
		checkContent(t, "fine", mounted, name, "sound.raw")
		checkFails(t, "cat", filepath.Join(dir, name, "w.raw"), "w.npy", phrase)
		checkFails(t, "verify", filepath.Join(dir, name), "w.npy", phrase)
	}
}

// eachFormat returns files of the content, each with the file to find it in.
func eachFormat(content string) map[string][]byte {
	return map[string][]byte{
		"w.params/w.raw":      mxnet("w", content),
		"w.safetensors/w.raw": safetensors("w", content),
		"w.gguf/w.raw":        gguf("w", content),
		"w.npz/w.raw":         formattest.Zip(zip.Store, "w.npy", string(npy(content))),
		"w.nd/data.raw":       npy(content),
		"w-ubyte/data.raw":    idx(content),
		"w.rec/0.bin":         records(content),
	}
}

func TestEndingsChangeNothing(t *testing.T) {
	endings := []string{".PARAMS", ".Safetensors", ".pt", ".rec", ".mshadow", "-UBYTE.GZ", ".bin", ".CKPT"}
	files, dir := eachFormat("abcd"), t.TempDir()
	for path, data := range files {
		for _, ending := range endings {
			write(t, data, dir, filepath.Dir(path)+ending)
		}
	}
	write(t, []byte("firmware"), dir, "other.bin")
	mounted := testkit.Mount(t, dir).Dir
	for path := range files {
		for _, ending := range endings {
			checkContent(t, "abcd", mounted, filepath.Dir(path)+ending, filepath.Base(path))
		}
	}
	checkContent(t, "firmware", mounted, "other.bin")
}

func TestFileBeingWrittenReadsOnceComplete(t *testing.T) {
	content, dir := strings.Repeat("abcd", 100), t.TempDir()
	mounted := testkit.Mount(t, dir, "--metadata-ttl", "0s").Dir
	files := eachFormat(content)
	files["probed.bin/w.raw"] = safetensors("w", content)
	for path, data := range files {
		file, err := os.Create(filepath.Join(dir, filepath.Dir(path)))
		testkit.Must(t, err)
		written := 0
		for _, end := range []int{3, 20, len(data) / 2, len(data) - 1, len(data)} {
			if got, err := os.ReadFile(filepath.Join(mounted, path)); err == nil {
				t.Errorf("with %d of %d bytes written, %s reads as %q", written, len(data), path, got)
			}
			_, err = file.Write(data[written:end])
			testkit.Must(t, err)
			written = end
		}
		testkit.Must(t, file.Close())
		checkContent(t, content, mounted, path)
		checkAbsent(t, mounted, filepath.Dir(path), ".ndfs/error")
	}
}
