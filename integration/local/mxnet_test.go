package local

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"ndfs/internal/testkit"
)

func TestWhatMXNetWritesReadsBackThroughNumPy(t *testing.T) {
	source := t.TempDir()
	testkit.MXNet(t, "testdata/write_mxnet.py", source)
	m := testkit.Mount(t, source)
	want := `cifar_mean.bin 1
exported-0000.params 8
gluon.params 8
large.params 2
list.nd 3
lone.ndarray 1
nothing.params 0
types.params 7
v3.params 3
`
	if got := testkit.Python(t, "testdata/compare.py", source, m.Dir); got != want {
		t.Errorf("compared:\n%swant:\n%s", got, want)
	}
	wantBytes(t, m.Path("exported-symbol.json"), testkit.ReadFile(t, filepath.Join(source, "exported-symbol.json")))
}

func TestCorpusOfMXNetFiles(t *testing.T) {
	corpus := testkit.Corpus(t)
	var manifest []struct {
		File    string
		Tensors []struct {
			Name, DType, SHA256 string
			Shape               []int64
		}
	}
	testkit.Must(t, json.Unmarshal(testkit.ReadFile(t, filepath.Join(corpus, "manifest.json")), &manifest))
	checked := 0
	for _, want := range manifest {
		if !strings.HasPrefix(want.File, "mxnet/") {
			continue
		}
		checked++
		m := testkit.Mount(t, filepath.Join(corpus, want.File))
		got := readIndex(t, m.Dir)
		if len(got.Tensors) != len(want.Tensors) {
			t.Fatalf("%s: %d tensors, want %d", want.File, len(got.Tensors), len(want.Tensors))
		}
		for i, w := range want.Tensors {
			g := got.Tensors[i]
			sum := fmt.Sprintf("%x", sha256.Sum256(testkit.ReadFile(t, m.Path(strings.TrimSuffix(g.File, ".npy")+".raw"))))
			if g.Name != w.Name || g.DType != w.DType || !slices.Equal(g.Shape, w.Shape) || sum != w.SHA256 {
				t.Errorf("%s: tensor %d is %v with sum %s, want %v", want.File, i, g, sum, w)
			}
		}
		m.Unmount()
	}
	if files := testkit.Names(t, filepath.Join(corpus, "mxnet")); checked != len(files) {
		t.Errorf("checked %d of %q", checked, files)
	}
}

func readIndex(t testing.TB, container string) (ix index) {
	t.Helper()
	testkit.Must(t, json.Unmarshal(testkit.ReadFile(t, filepath.Join(container, ".ndfs/index.json")), &ix))
	return ix
}
