package compat

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"ndfs/internal/testkit"
)

// index is an index.json, or what the manifest expects of one.
type index struct {
	Format   string
	Named    bool
	Metadata map[string]string
	Skipped  []struct{ Name, Reason string }
	Tensors  []tensor
}

type tensor struct {
	Name, File, DType string
	Shape             []int64
	// Hex is the tensor's bytes. Only the manifest has it.
	Hex string
}

func readJSON[T any](t *testing.T, path ...string) (value T) {
	t.Helper()
	testkit.Must(t, json.Unmarshal(testkit.ReadFile(t, filepath.Join(path...)), &value))
	return value
}

func TestSavedContainersOpenWhole(t *testing.T) {
	forEachRelease(t, func(t *testing.T, dir string) {
		manifest := readJSON[map[string]index](t, dir, "manifest.json")
		source := filepath.Join(dir, "containers")
		m := testkit.Mount(t, source, "--containers", "*.npy")
		files := slices.Sorted(maps.Keys(manifest))
		if listed := slices.Sorted(slices.Values(testkit.Names(t, m.Dir))); len(files) == 0 || !slices.Equal(listed, files) {
			t.Fatalf("the mount lists %q, and the manifest %q", listed, files)
		}
		for _, file := range files {
			t.Run(file, func(t *testing.T) {
				checkContainer(t, m.Path(file), manifest[file])
				testkit.Run(t, "verify", filepath.Join(source, file))
			})
		}
	})
}

func checkContainer(t *testing.T, dir string, want index) {
	got := readJSON[index](t, dir, ".ndfs/index.json")
	if got.Format != want.Format || got.Named != want.Named || !maps.Equal(got.Metadata, want.Metadata) ||
		len(got.Skipped) > 0 || len(got.Tensors) != len(want.Tensors) {
		t.Fatalf("index = %+v; want %+v", got, want)
	}
	var files []string
	for i, w := range want.Tensors {
		files = append(files, w.File)
		if g := got.Tensors[i]; g.Name != w.Name || g.File != w.File || g.DType != w.DType || !slices.Equal(g.Shape, w.Shape) {
			t.Errorf("tensor %d = %+v; want %+v", i, g, w)
			continue
		}
		data, err := hex.DecodeString(w.Hex)
		testkit.Must(t, err)
		if raw := testkit.ReadFile(t, filepath.Join(dir, strings.TrimSuffix(w.File, ".npy")+".raw")); !bytes.Equal(raw, data) {
			t.Errorf("tensor %q holds %x; want %x", w.Name, raw, data)
		}
		// The first newline after the binary preamble ends the header of a .npy file.
		const preambleBytes = 10
		if _, npy, _ := bytes.Cut(testkit.ReadFile(t, filepath.Join(dir, w.File))[preambleBytes:], []byte("\n")); !bytes.Equal(npy, data) {
			t.Errorf("%s holds %x; want %x", w.File, npy, data)
		}
	}
	if listed := testkit.Names(t, dir); !slices.Equal(listed, files) {
		t.Errorf("the directory lists %q; want %q", listed, files)
	}
}
