package formats

import (
	"bytes"
	"encoding/binary"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"ndfs/internal/testkit"
	"ndfs/internal/testkit/formattest"
	"ndfs/internal/testkit/minio"
)

// generate runs a script of testdata in a new folder, which it returns.
func generate(t testing.TB, env, script string, args ...string) string {
	t.Helper()
	script, err := filepath.Abs(filepath.Join("testdata", script))
	testkit.Must(t, err)
	cmd := testkit.Command(t, testkit.Tool(t, env+"/bin/python"), append([]string{"-B", script}, args...)...)
	cmd.Dir = t.TempDir()
	testkit.Output(t, cmd)
	return cmd.Dir
}

// inEachStore checks a folder through a mount of it, and of a copy on S3.
func inEachStore(t *testing.T, dir string, check func(t *testing.T, mounted string)) {
	t.Run("local", func(t *testing.T) { check(t, testkit.Mount(t, dir, "--containers", "*.npy").Dir) })
	t.Run("s3", func(t *testing.T) {
		bucket := minio.NewBucket(t)
		bucket.PutFile(t, "models", dir)
		check(t, testkit.MountEnv(t, bucket.Env(), bucket.URL("models"), "--containers", "*.npy").Dir)
	})
}

func TestWhatLibrariesWriteReadsBack(t *testing.T) {
	for script, env := range map[string]string{
		"write_numpy.py": "conda", "write_safetensors.py": "conda", "write_gguf.py": "conda", "write_mxnet.py": "mxnet",
	} {
		t.Run(script, func(t *testing.T) {
			dir := generate(t, env, script)
			manifest := readManifest(t, dir)
			inEachStore(t, dir, func(t *testing.T, mounted string) {
				for _, want := range manifest {
					t.Run(want.File, func(t *testing.T) { checkContainer(t, filepath.Join(mounted, want.File), want) })
				}
				if env == "mxnet" {
					checkVastSparse(t, mounted)
					checkRecords(t, mounted)
				}
			})
			verify := []string{"verify"}
			for _, want := range manifest {
				verify = append(verify, filepath.Join(dir, want.File))
			}
			testkit.Run(t, verify...)
		})
	}
}

func TestSeveralNumPySavesNeverPassForOne(t *testing.T) {
	dir := generate(t, "conda", "write_repeated.py")
	for _, name := range []string{"savez.npz", "savez_compressed.npz", "savez-appended.npz"} {
		testkit.Fails(t, testkit.NDFS(t, "ls", filepath.Join(dir, name)), 1, "several zip archives")
	}
	listing := testkit.Output(t, testkit.NDFS(t, "ls", "--json", filepath.Join(dir, "save.npy")))
	if got := decode[index](t, []byte(listing)); len(got.Tensors) != 1 || len(got.Skipped) != 1 || !strings.Contains(got.Skipped[0].Reason, "further arrays") {
		t.Errorf("two calls of numpy.save give %+v", got)
	}
}

func checkVastSparse(t *testing.T, mounted string) {
	want := append(make([]byte, 4000), read(t, mounted, "vast-last-row.raw")...)
	file, err := os.Open(filepath.Join(mounted, "vast.params/w.raw"))
	testkit.Must(t, err)
	defer file.Close()
	got := make([]byte, len(want))
	if _, err = file.ReadAt(got, 4e12-int64(len(got))); err != nil || !bytes.Equal(got, want) {
		t.Errorf("the last two of a billion rows are wrong: %v", err)
	}
}

func TestRawTensorsOfEachGeneration(t *testing.T) {
	const elements = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKL"
	for _, tc := range []struct {
		flag  string
		sizes any
		shape []int64
	}{
		{"mshadow:2:float32:0", []uint32{4, 3, 8}, []int64{3, 4}},
		{"mshadow:2:float64:1", []uint32{2, 3}, []int64{3, 2}},
		{"mshadow:3:float16:2", []uint32{2, 3, 4}, []int64{2, 3, 4}},
		{"mshadow:2:uint8:2", []uint64{6, 8}, []int64{6, 8}},
	} {
		t.Run(tc.flag, func(t *testing.T) {
			file := write(t, formattest.Pack(binary.LittleEndian, tc.sizes, elements), t.TempDir(), "mean")
			mounted := testkit.Mount(t, file, "--format", tc.flag).Dir
			got := decode[index](t, read(t, mounted, ".ndfs/index.json")).Tensors[0]
			if !slices.Equal(got.Shape, tc.shape) || got.DType != strings.Split(tc.flag, ":")[2] || string(read(t, mounted, "data.raw")) != elements {
				t.Errorf("tensor = %+v; want the shape %v and the file's elements", got, tc.shape)
			}
		})
	}
}

func TestPublishedModels(t *testing.T) {
	cache, shards := testkit.Tool(t, "models"), t.TempDir()
	compared := testkit.Python(t, "testdata/models.py", cache, testkit.Mount(t, cache).Dir, shards, testkit.Mount(t, shards, "--metadata-ttl", "0s").Dir)
	if want := "82\n122\n76\n"; compared != want {
		t.Errorf("compared %q tensors of distilgpt2, resnet18 and the shards; want %q", compared, want)
	}
}
