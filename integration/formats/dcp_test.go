package formats

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"ndfs/internal/testkit"
	"ndfs/internal/testkit/lights3"
)

func TestDistributedCheckpoints(t *testing.T) {
	t.Parallel()
	dir := generate(t, "conda", "write_dcp.py", testkit.Tool(t, "models"))
	manifest := readManifest(t, dir)
	server := lights3.Start(t, dir)
	server.Set(lights3.Link{})
	t.Run("equal what torch loads", func(t *testing.T) {
		local, remote := testkit.Mount(t, dir), testkit.MountEnv(t, server.Env(), server.URL(""))
		verify := []string{"verify"}
		for _, want := range manifest {
			t.Run(want.File, func(t *testing.T) {
				checkContainer(t, local.Path(want.File), want)
				if want.File != "gpt2/dcp" {
					checkContainer(t, remote.Path(want.File), want)
				}
				if names := testkit.Names(t, filepath.Dir(local.Path(want.File))); !slices.Contains(names, "dcp") {
					t.Errorf("the folder lists %q", names)
				}
			})
			verify = append(verify, filepath.Join(dir, want.File))
		}
		testkit.Run(t, verify...)
	})
	t.Run("name their other values", func(t *testing.T) { checkValues(t, dir) })
	t.Run("fetch little", func(t *testing.T) { checkChunkRequests(t, server, dir) })
	t.Run("name their damage", func(t *testing.T) { checkDamagedFolders(t, dir) })
}

func checkValues(t *testing.T, dir string) {
	type entry struct {
		Name     string
		NoTensor bool `json:"no_tensor"`
	}
	type notes struct{ Skipped, Warnings []entry }
	indexOf := func(folder string) notes {
		return decode[notes](t, []byte(testkit.Run(t, "cat", filepath.Join(dir, folder, "dcp/.ndfs/index.json"))))
	}
	want := []entry{{"step", true}, {"pair", false}, {"betas", true}, {"params", true}, {"random", false}}
	for _, folder := range []string{"plain", "apart", "zstd", "ranks", "blobs"} {
		got := indexOf(folder)
		if len(got.Skipped) != len(want) || slices.ContainsFunc(want, func(e entry) bool { return !slices.Contains(got.Skipped, e) }) {
			t.Errorf("%s: %+v; want only the tuples of a tensor and of an array to be suspect", folder, got.Skipped)
		}
		if folder != "ranks" && len(got.Warnings) > 0 {
			t.Errorf("%s has the warnings %+v", folder, got.Warnings)
		}
	}
	testkit.Run(t, "save", "--strict", filepath.Join(t.TempDir(), "all.safetensors"), filepath.Join(dir, "trained"))
	if got := indexOf("ranks"); !slices.Contains(got.Warnings, entry{Name: "model.whole"}) || slices.Contains(got.Warnings, entry{Name: "model.rows"}) {
		t.Errorf("%+v; want a warning for each tensor that ranks saved copies of", got)
	}
}

func checkChunkRequests(t *testing.T, server *lights3.Server, dir string) {
	mounted := testkit.MountEnv(t, server.Env(), server.URL(""), "--cache-dir", t.TempDir(), "--metadata-ttl", "1h")
	server.Reset()
	testkit.Names(t, mounted.Path("plain/dcp"))
	const chunkBytes, blockBytes, files = 1 << 20, 16 << 10, 4
	if got, want := server.Counts().Bytes, len(read(t, dir, "plain/.metadata")); got > int64(want)+2*files*blockBytes {
		t.Errorf("a listing fetched %d bytes; want the %d of .metadata, and the values that start each file", got, want)
	}
	if got := server.Counts().Requests; got > 4+files {
		t.Errorf("a listing took %d requests", got)
	}
	// The tensor has four chunks of 1 MiB, and these rows are all of the third.
	server.Reset()
	rows := read(t, mounted.Dir, "plain/dcp/model.large@1024:1536.raw")
	if got := server.Counts().Bytes; got > chunkBytes+3*blockBytes {
		t.Errorf("a slice of one chunk fetched %d bytes", got)
	}
	if !slices.Equal(rows, read(t, mounted.Dir, "plain/dcp/model.large.raw")[2*chunkBytes:3*chunkBytes]) {
		t.Error("the slice differs from those rows of the tensor")
	}
}

func checkDamagedFolders(t *testing.T, dir string) {
	copyOf := func(folder string) string {
		own := t.TempDir()
		testkit.Must(t, os.CopyFS(own, os.DirFS(filepath.Join(dir, folder))))
		return own
	}
	folder := copyOf("plain")
	checkpoint, second := filepath.Join(folder, "dcp"), read(t, folder, "__1_0.distcp")
	checkFails(t, "ls", filepath.Join(folder, "__1_0.distcp"), "one part of a distributed checkpoint", checkpoint)
	checkFails(t, "verify", filepath.Join(folder, "__1_0.distcp"), checkpoint)

	mounted := testkit.Mount(t, folder, "--metadata-ttl", "0s")
	before := read(t, mounted.Dir, "dcp/model.large.raw")
	flipped := slices.Clone(second)
	flipped[len(flipped)/2] ^= 1
	write(t, flipped, folder, "__1_0.distcp")
	if slices.Equal(read(t, mounted.Dir, "dcp/model.large.raw"), before) {
		t.Error("a replaced file still gives its old bytes")
	}
	checkFails(t, "verify", checkpoint, "__1_0.distcp", `"model.large"`, "CRC")

	write(t, append(make([]byte, 64), second...), folder, "__1_0.distcp")
	checkFails(t, "cat", checkpoint+"/model.large.raw", "__1_0.distcp", `the chunk of "model.large"`)
	write(t, cut(second, 10), folder, "__1_0.distcp")
	checkRefused(t, mounted.Path("dcp"), "__1_0.distcp is cut short in tensor", "10 are missing")
	testkit.Must(t, os.Remove(filepath.Join(folder, "__1_0.distcp")))
	checkRefused(t, mounted.Path("dcp"), "__1_0.distcp is missing")
	write(t, []byte("version:\n  channel: stable\n"), folder, ".metadata")
	checkAbsent(t, mounted.Dir, "dcp")

	folder = copyOf("ranks")
	checkFails(t, "ls", filepath.Join(folder, "__3.metadata"), filepath.Join(folder, "dcp"))
	testkit.Must(t, os.Remove(filepath.Join(folder, "__3.metadata")))
	checkFails(t, "ls", filepath.Join(folder, "dcp"), "__3.metadata is missing")
	testkit.Must(t, os.Remove(filepath.Join(folder, "__3_0.distcp")))
	checkFails(t, "ls", filepath.Join(folder, "dcp"), "a rank's part is missing")
}
