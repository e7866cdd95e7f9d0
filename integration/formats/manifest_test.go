package formats

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"ndfs/internal/testkit"
)

// expectation is an entry of a manifest: what a correct reader finds in a file.
type expectation struct {
	File, Format, Refuse string
	Tensors              []tensor
	// Views are tensors named by a stem and operations.
	Views    []tensor
	Metadata map[string]any
	AnyOrder bool `json:"any_order"`
	Records  int
	Payloads []string `json:"payload_sha256"`
}

type tensor struct {
	Name, File, DType, SHA256, Refuse string
	Shape                             []int64
}

// index is an index.json.
type index struct {
	Format   string
	Metadata map[string]any
	Tensors  []tensor
	Skipped  []struct{ Name, Reason string }
}

func decode[T any](t testing.TB, text []byte) (value T) {
	t.Helper()
	testkit.Must(t, json.Unmarshal(text, &value))
	return value
}

func readManifest(t testing.TB, dir string) []expectation {
	t.Helper()
	return decode[[]expectation](t, read(t, dir, "manifest.json"))
}

func checkDigest(t testing.TB, want string, path ...string) {
	t.Helper()
	if got := fmt.Sprintf("%x", sha256.Sum256(read(t, path...))); got != want {
		t.Errorf("%s has the digest %s; want %s", filepath.Join(path...), got, want)
	}
}

// checkContainer compares a mounted container with what is expected of it.
func checkContainer(t *testing.T, dir string, want expectation) {
	t.Helper()
	got := decode[index](t, read(t, dir, ".ndfs/index.json"))
	if got.Format != want.Format {
		t.Errorf("format = %q; want %q", got.Format, want.Format)
	}
	for key, value := range want.Metadata {
		if !reflect.DeepEqual(got.Metadata[key], value) {
			t.Errorf("metadata[%q] = %v; want %v", key, got.Metadata[key], value)
		}
	}
	var files []string
	for _, tensor := range got.Tensors {
		files = append(files, tensor.File)
	}
	if listed := testkit.Names(t, dir); !slices.Equal(listed, files) {
		t.Errorf("the directory lists %q, index.json %q", listed, files)
	}
	checkSkipped(t, got, want.Tensors)
	served := slices.DeleteFunc(slices.Clone(want.Tensors), func(t tensor) bool { return t.Refuse != "" })
	if want.AnyOrder {
		for _, tensors := range [][]tensor{served, got.Tensors} {
			slices.SortFunc(tensors, func(a, b tensor) int { return strings.Compare(a.Name, b.Name) })
		}
	}
	if len(got.Tensors) != len(served) {
		t.Fatalf("tensors = %+v; want %+v", got.Tensors, served)
	}
	for i, w := range served {
		g := got.Tensors[i]
		if g.Name != w.Name || g.DType != w.DType || !slices.Equal(g.Shape, w.Shape) {
			t.Errorf("tensor %d = %+v; want %+v", i, g, w)
		}
		checkDigest(t, w.SHA256, dir, strings.TrimSuffix(g.File, ".npy")+".raw")
	}
	for _, view := range want.Views {
		checkDigest(t, view.SHA256, dir, view.Name+".raw")
	}
}

func checkSkipped(t *testing.T, got index, tensors []tensor) {
	t.Helper()
	var skipped, refused []string
	for _, entry := range got.Skipped {
		skipped = append(skipped, entry.Name)
	}
	for _, tensor := range tensors {
		if tensor.Refuse != "" {
			refused = append(refused, tensor.Name)
		}
	}
	if !slices.Equal(skipped, refused) {
		t.Errorf("skipped = %+v; want %q", got.Skipped, refused)
	}
}

// withStrings has NumPy fill in the arrays of bytes that a manifest lets a reader skip.
func withStrings(t *testing.T, file string, want expectation) expectation {
	const describe = `import hashlib, json, numpy, sys
a = numpy.load(sys.argv[1])[sys.argv[2]]
print(json.dumps({"name": sys.argv[2], "dtype": "bytes", "shape": [*a.shape, a.itemsize], "sha256": hashlib.sha256(a.tobytes()).hexdigest()}))`
	for i, entry := range want.Tensors {
		if strings.HasPrefix(entry.Refuse, "non-numeric dtype |S") {
			want.Tensors[i] = decode[tensor](t, []byte(testkit.Python(t, "-c", describe, file, entry.Name)))
		}
	}
	return want
}

func TestCorpusMatchesItsManifest(t *testing.T) {
	corpus := testkit.Corpus(t)
	mounted := testkit.Mount(t, corpus, "--containers", "*.npy", "--containers", "*.idx", "--containers", "*.best").Dir
	for _, want := range readManifest(t, corpus) {
		if want.Format == "mxnet" {
			continue // integration/local has those
		}
		t.Run(want.File, func(t *testing.T) {
			dir := filepath.Join(mounted, want.File)
			switch {
			case want.Refuse != "":
				checkRefused(t, dir, map[string]string{"idx": "needs 36 bytes, the file holds 72", "npy": "object array"}[want.Format])
			case want.Format == "recordio":
				if got := len(testkit.Names(t, dir)); got != want.Records {
					t.Errorf("%d records; want %d", got, want.Records)
				}
				for i, digest := range want.Payloads {
					checkDigest(t, digest, dir, fmt.Sprintf("%d.bin", i))
				}
			default:
				checkContainer(t, dir, withStrings(t, filepath.Join(corpus, want.File), want))
			}
		})
	}
}
