package formats

import (
	"os"
	"path/filepath"
	"testing"

	"ndfs/internal/testkit"
	"ndfs/internal/testkit/lights3"
)

func TestONNX(t *testing.T) {
	t.Parallel()
	dir := generate(t, "conda", "write_onnx.py", testkit.Tool(t, "models"))
	manifest := readManifest(t, dir)
	if len(manifest) != 8 {
		t.Fatalf("the script wrote %d models; want 6 of its own and 2 published ones", len(manifest))
	}
	t.Run("equals what onnx loads", func(t *testing.T) {
		mounted, verify := testkit.Mount(t, dir), []string{"verify"}
		for _, want := range manifest {
			checkContainer(t, mounted.Path(want.File+".d"), want)
			verify = append(verify, filepath.Join(dir, want.File))
		}
		testkit.Run(t, verify...)
	})
	t.Run("on S3", func(t *testing.T) {
		server := lights3.Start(t, dir)
		server.Set(lights3.Link{})
		mounted := testkit.MountEnv(t, server.Env(), server.URL(""))
		for _, want := range manifest[:6] {
			checkContainer(t, mounted.Path(want.File+".d"), want)
		}
	})
	model, data := read(t, dir, "one/model.onnx"), read(t, dir, "one/model.onnx_data")
	t.Run("follows its external data", func(t *testing.T) { checkExternalData(t, model, data) })
	t.Run("stays in its folder", func(t *testing.T) { checkLinks(t, model, data) })
}

func checkExternalData(t *testing.T, model, data []byte) {
	const tensorBytes = 50 * 30 * 4
	dir := t.TempDir()
	path := write(t, model, dir, "model.onnx")
	mounted := testkit.Mount(t, dir, "--metadata-ttl", "0s")
	checkRefused(t, mounted.Path("model.onnx.d"), "data file model.onnx_data is missing")
	write(t, data[:100], dir, "model.onnx_data")
	checkFails(t, "ls", path, `model.onnx_data is cut short in tensor "w0"`)
	for _, content := range [][]byte{data, make([]byte, len(data))} {
		write(t, content, dir, "model.onnx_data")
		checkContent(t, string(content[:tensorBytes]), mounted.Dir, "model.onnx.d/w0.raw")
	}
	// A mount of the model alone still offers both files to a loader.
	checkContent(t, string(read(t, dir, "model.onnx_data")), testkit.Mount(t, path).Dir, ".ndfs/files/model.onnx_data")
}

func checkLinks(t *testing.T, model, data []byte) {
	dir := t.TempDir()
	link := func(target, name string) string {
		name = filepath.Join(dir, name)
		testkit.Must(t, os.MkdirAll(filepath.Dir(name), 0o755))
		testkit.Must(t, os.Symlink(target, name))
		return name
	}
	for _, name := range []string{"private", "inside/parts/data", "hub/models--a--b/blobs/data", "hub/blobs/ab/shared"} {
		write(t, data, dir, name)
	}
	write(t, model, dir, "hub/models--a--b/blobs/model")
	link("../../blobs/ab/shared", "hub/models--a--b/blobs/shared")
	link("../../../private", "hub/models--a--b/blobs/private")
	for folder, c := range map[string]struct {
		target  string
		allowed bool
	}{
		"inside":                            {"parts/data", true},
		"outside":                           {"../private", false},
		"absolute":                          {filepath.Join(dir, "private"), false},
		"hub/models--a--b/snapshots/1/onnx": {"../../../blobs/data", true},
		"hub/models--a--b/snapshots/2":      {"../../blobs/shared", true},
		"hub/models--a--b/snapshots/3":      {"../../blobs/private", false},
	} {
		link(c.target, folder+"/model.onnx_data")
		path := link(filepath.Join(dir, "hub/models--a--b/blobs/model"), folder+"/model.onnx")
		if !c.allowed {
			checkFails(t, "cat", path+"/w0.raw", "leads out of the model's folder")
		} else if got := testkit.Run(t, "cat", path+".d/w0.raw"); got != string(data[:50*30*4]) {
			t.Errorf("%s/w0.raw has other bytes than its data file", path)
		}
	}
}
