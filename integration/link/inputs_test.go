package link_test

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"ndfs/internal/testkit"
)

const (
	// folder is the prefix of both files in the bucket.
	folder      = "models"
	safetensors = "model.safetensors"
	params      = "model.params"
)

// weights is a transformer with an embedding and 24 layers of 16 tensors: 705 MB.
func weights() []testkit.Array {
	const width, layers = 768, 24
	arrays := []testkit.Array{{Name: "embed", Shape: []int64{8192, width}}}
	for layer := range layers {
		add := func(part string, shape ...int64) {
			name, seed := fmt.Sprintf("l%d.%s", layer, part), uint64(len(arrays))
			arrays = append(arrays,
				testkit.Array{Name: name + ".weight", Shape: shape, Seed: seed},
				testkit.Array{Name: name + ".bias", Shape: shape[:1], Seed: seed + 1})
		}
		for _, part := range []string{"q", "k", "v", "o"} {
			add(part, width, width)
		}
		add("norm1", width)
		add("up", 4*width, width)
		add("down", width, 4*width)
		add("norm2", width)
	}
	return arrays
}

// bucketDir returns the folder that the server serves. Its files are kept for the next run, until `make clean`.
func bucketDir(b *testing.B) string {
	dir := filepath.Join(testkit.Root(), "build", "link")
	for name, write := range map[string]func(testing.TB, string, ...testkit.Array){params: testkit.WriteParams, safetensors: writeSafetensors} {
		path := filepath.Join(dir, folder, name)
		if _, err := os.Stat(path); err != nil {
			write(b, path, weights()...)
			testkit.WriteBack(b, dir)
		}
	}
	return dir
}

// writeSafetensors orders the tensors by name, as the library does for those of one type.
func writeSafetensors(t testing.TB, path string, arrays ...testkit.Array) {
	slices.SortFunc(arrays, func(a, b testkit.Array) int { return strings.Compare(a.Name, b.Name) })
	entries, offset := make(map[string]any), int64(0)
	var data []io.Reader
	for _, a := range arrays {
		entries[a.Name] = map[string]any{"dtype": "F32", "shape": a.Shape, "data_offsets": []int64{offset, offset + a.Size()}}
		offset += a.Size()
		data = append(data, a.Reader())
	}
	header, err := json.Marshal(entries)
	testkit.Must(t, err)
	header = append(header, strings.Repeat(" ", -len(header)&7)...)

	testkit.Must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	file, err := os.Create(path + ".new")
	testkit.Must(t, err)
	_, err = file.Write(append(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header...))
	testkit.Must(t, err)
	_, err = io.CopyBuffer(struct{ io.Writer }{file}, struct{ io.Reader }{io.MultiReader(data...)}, make([]byte, mib))
	testkit.Must(t, err)
	testkit.Must(t, file.Close())
	testkit.Must(t, os.Rename(path+".new", path))
}
