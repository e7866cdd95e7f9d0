// Package views tests slices, casts, text and `ndfs show` on the real binary.
package views

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"ndfs/internal/testkit"
	"ndfs/internal/testkit/minio"
	"ndfs/internal/testkit/proxy"
)

var seed = flag.Int("seed", 1, "the seed of the property test against NumPy")

func TestMain(m *testing.M) { testkit.Main(m) }

// samples returns a folder of the containers that testdata/samples.py describes.
func samples(t *testing.T) string {
	dir := t.TempDir()
	testkit.Python(t, "testdata/samples.py", dir)
	return dir
}

func TestAgainstNumPy(t *testing.T) {
	source := t.TempDir()
	m := testkit.Mount(t, source)
	t.Setenv("PYTHONPATH", filepath.Join(testkit.Root(), "internal/view/testdata"))
	printed := testkit.Python(t, "testdata/views.py", strconv.Itoa(*seed), source, m.Dir, testkit.Binary())
	if views, _ := strconv.Atoi(strings.TrimSpace(printed)); views < 500 {
		t.Errorf("%q views were judged", printed)
	}
}

func TestQuantizedGGUFAndStrings(t *testing.T) {
	source := t.TempDir()
	m := testkit.Mount(t, source, "--containers", "*.npy")
	t.Setenv("PYTHONPATH", filepath.Join(testkit.Root(), "internal/view/testdata"))
	printed := testkit.Python(t, "testdata/decoded.py", strconv.Itoa(*seed), source, m.Dir, testkit.Binary())
	if views, _ := strconv.Atoi(strings.TrimSpace(printed)); views < 200 {
		t.Errorf("%q views were judged", printed)
	}
}

func TestSparseTensorsOfMXNet(t *testing.T) {
	source := t.TempDir()
	m := testkit.Mount(t, source)
	testkit.Contains(t, testkit.MXNet(t, "testdata/sparse.py", source, m.Dir), "4 tensors agree")

	for name, reason := range map[string]string{
		"rows@indptr.npy":     "only @values and @indices",
		"csr@0:2@values.npy":  "must be the first operation",
		"csr@values@data.npy": "expected a slice",
	} {
		checkImpossible(t, m, source, "sparse.params/"+name, reason)
	}

	const bad = "bad.params/rows"
	if _, err := os.ReadFile(m.Path(bad + ".npy")); !errors.Is(err, syscall.EIO) {
		t.Errorf("a row index out of range: got %v, want EIO", err)
	}
	testkit.Fails(t, testkit.NDFS(t, "cat", filepath.Join(source, bad+".raw")), 1, "indices[1] is 99, outside the 4 rows")
	if got := strings.Fields(string(testkit.ReadFile(t, m.Path(bad+"@indices.txt")))); fmt.Sprint(got) != "[1 99]" {
		t.Errorf("its indices are %v", got)
	}
}

func checkImpossible(t *testing.T, m *testkit.Mounted, source, name, reason string) {
	t.Helper()
	if _, err := os.Stat(m.Path(name)); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("%s: got %v, want ENOENT", name, err)
	}
	for _, root := range []string{source, m.Dir} {
		if result := testkit.Fails(t, testkit.NDFS(t, "cat", filepath.Join(root, name)), 1, reason); result.Stdout != "" {
			t.Errorf("%s printed %q", name, result.Stdout)
		}
	}
}

func TestMalformedAndImpossibleViews(t *testing.T) {
	source := samples(t)
	m := testkit.Mount(t, source)
	const malformed = "expected a slice"
	for reason, names := range map[string][]string{
		malformed:                     {"w@.npy", "w@@0.npy", "w@0,.npy", "w@1:2:3:4.npy", "w@x.npy", "w@1.5.npy", "w@ 1.npy", "w@+1.npy", "w@....npy", "w@FLOAT32.npy"},
		"out of range":                {"w@2.npy", "w@-3.raw", "w@0,4.txt", "w@0:0@0.npy", "w@99999999999999999999.npy"},
		"the step is zero":            {"w@::0.npy"},
		"too many indices":            {"w@0,0,0,0.npy", "w@0@0@0@:.npy"},
		"cannot cast to int32":        {"w@int32.npy"},
		"cannot cast complex64":       {"z@float32.npy"},
		"cannot hold complex":         {"z.txt"},
		"not sparse":                  {"w@values.npy", "w@indptr.npy"},
		"ends in .npy, .raw or .txt":  {"w", "w@0", "w@0.csv"},
		`no tensor has the stem "ww"`: {"ww@0.npy"},
	} {
		for _, name := range names {
			checkImpossible(t, m, source, "small.npz/"+name, reason)
		}
	}
	checkImpossible(t, m, source, "big-endian.gguf/q@float32.npy", "cannot cast q8_0 of a big-endian file")
	checkImpossible(t, m, source, "labels.npz/classes@float32.npy", "cannot cast strings")
	checkImpossible(t, m, source, "labels.npz/classes@0,1.npy", "whose last axis is their characters")
	checkImpossible(t, m, source, "packed.gguf/q.txt", "q8_0 is packed")
	checkImpossible(t, m, source, "packed.gguf/q@:,:16.npy", "whole blocks of 32")
	testkit.Contains(t, m.Log(), malformed, "index 2 is out of range for a length of 2")

	whole := testkit.ReadFile(t, m.Path("packed.gguf/q.raw"))
	if got := testkit.ReadFile(t, m.Path("packed.gguf/q@1,32:.raw")); !bytes.Equal(got, whole[3*34:]) {
		t.Errorf("the last block is % x", got)
	}
	if got := testkit.Names(t, m.Path("small.npz")); fmt.Sprint(got) != "[w.npy z.npy]" {
		t.Errorf("after views were asked for, the listing is %v", got)
	}
}

// behindProxy puts a file on S3, and returns its URL and the way to it.
func behindProxy(t testing.TB, file string) (url string, env []string, counter *proxy.Proxy) {
	bucket := minio.NewBucket(t)
	bucket.PutFile(t, filepath.Base(file), file)
	counter = proxy.HTTP(t, bucket.Addr)
	return bucket.URL(filepath.Base(file)), bucket.EnvVia(counter.URL()), counter
}

// fetchLimit is what reading some rows may cost.
func fetchLimit(rowBytes int64) float64 { return 1.1*float64(rowBytes) + 1e6 }

func TestRowsFromS3FetchOnlyThoseRows(t *testing.T) {
	file, arrays := filepath.Join(t.TempDir(), "a.params"), testkit.Arrays(2, 2048, 4096)
	testkit.WriteParams(t, file, arrays...)
	url, env, counter := behindProxy(t, file)
	want := arrays[0].Bytes()[768*4*4096 : 1024*4*4096]
	for how, read := range map[string]func() []byte{
		"a mount": func() []byte {
			m := testkit.MountEnv(t, env, url)
			defer m.Unmount()
			return testkit.ReadFile(t, m.Path("t0@768:1024.raw"))
		},
		"ndfs cat": func() []byte {
			cmd := testkit.NDFS(t, "cat", "--cache-dir", t.TempDir(), url+"/t0@768:1024.raw")
			cmd.Env = append(os.Environ(), env...)
			return []byte(testkit.Output(t, cmd))
		},
	} {
		counter.Reset()
		if !bytes.Equal(read(), want) {
			t.Errorf("%s gave other bytes", how)
		}
		if fetched := counter.Counts().ObjectBytes; float64(fetched) > fetchLimit(int64(len(want))) {
			t.Errorf("%s fetched %d bytes for rows of %d", how, fetched, len(want))
		}
	}
}
