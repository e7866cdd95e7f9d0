package formats

import (
	"archive/zip"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"ndfs/internal/testkit"
	"ndfs/internal/testkit/formattest"
	"ndfs/internal/testkit/lights3"
)

func TestEveryReadableFileHasADirectory(t *testing.T) {
	dir := writeShards(t)
	files := map[string]struct {
		data   []byte
		tensor string
	}{
		"best.pth.tar":    {safetensors("w", "data"), "w"},
		"LORA.SFT":        {safetensors("w", "data"), "w"},
		"no ending":       {gguf("w", "data"), "w"},
		"array.npy":       {npy("data"), "data"},
		"model.params":    {mxnet("bias", "data"), "bias"},
		"with-readme.zip": {formattest.Zip(zip.Store, "README", "hello", "w.npy", string(npy("data"))), "w"},
	}
	for name, file := range files {
		write(t, file.data, dir, name)
	}
	write(t, []byte(cleanIndex), dir, "m.index.json")
	write(t, []byte("some notes, which hold no tensors"), dir, "notes.txt")
	write(t, []byte("version https://git-lfs.github.com/spec/v1\n"), dir, "pointer.onnx")
	write(t, npy("data"), dir, "taken.npy")
	write(t, []byte("real"), dir, "taken.npy.d/file")
	server := lights3.Start(t, dir)
	server.Set(lights3.Link{})
	for _, mounted := range []*testkit.Mounted{testkit.Mount(t, dir), testkit.MountEnv(t, server.Env(), server.URL(""))} {
		for name, file := range files {
			checkContent(t, "data", mounted.Dir, name+".d", file.tensor+".raw")
			if name != "model.params" {
				checkContent(t, string(file.data), mounted.Dir, name)
			}
			if got := testkit.Run(t, "cat", mounted.Path(name+".d/"+file.tensor+".raw")); got != "data" {
				t.Errorf("cat in %s.d gives %q", name, got)
			}
		}
		checkContent(t, "ggg", mounted.Dir, "m.index.json.d/größe.raw")
		checkContent(t, "real", mounted.Dir, "taken.npy.d/file")
		checkRefused(t, mounted.Path("pointer.onnx.d"), "Git LFS pointer")
		for _, name := range []string{"notes.txt.d", "missing.d", ".d", "taken.npy.d.d", "taken.npy.d/data.raw", ".ndfs/files/array.npy.d"} {
			checkAbsent(t, mounted.Dir, name)
		}
		listed := slices.DeleteFunc(testkit.Names(t, mounted.Dir), func(name string) bool { return filepath.Ext(name) != ".d" })
		if !slices.Equal(listed, []string{"taken.npy.d"}) {
			t.Errorf("the mount lists %q", listed)
		}
	}
	checkFails(t, "ls", filepath.Join(dir, "notes.txt.d"), "plain text")
}

func TestFolderStandsForItsCheckpoint(t *testing.T) {
	dir := writeShards(t)
	mounted := testkit.Mount(t, dir, "--metadata-ttl", "0s")
	checkAbsent(t, mounted.Dir, ".ndfs/checkpoint")
	checkFails(t, "ls", filepath.Join(dir, ".ndfs/checkpoint"), "2 containers", "one.safetensors, two.safetensors")
	// Each of these is preferred to those before it.
	write(t, []byte(cleanIndex), dir, "weights.index.json")
	checkContent(t, "aaa", mounted.Dir, ".ndfs/checkpoint/a.raw")
	write(t, safetensors("a", "bin"), dir, "pytorch_model.bin")
	checkContent(t, "bin", mounted.Dir, ".ndfs/checkpoint/a.raw")
	write(t, []byte(cleanIndex), dir, "model.safetensors.index.json")
	checkContent(t, "aaa", mounted.Dir, ".ndfs/checkpoint/a.raw")

	write(t, safetensors("a", "sft"), dir, "only/lora.sft")
	write(t, []byte("{}"), dir, "only/config.json")
	checkContent(t, "sft", mounted.Dir, "only/.ndfs/checkpoint/a.raw")
	write(t, []byte("version https://git-lfs.github.com/spec/v1\n"), dir, "only/pytorch_model.bin")
	checkRefused(t, mounted.Path("only/.ndfs/checkpoint"), "Git LFS pointer")
	testkit.Must(t, os.Mkdir(filepath.Join(dir, "empty"), 0o755))
	checkFails(t, "ls", filepath.Join(dir, "empty/.ndfs/checkpoint"), "no checkpoint in it")
}

func TestVerifyingAFolderPassesOverNoCheckpoint(t *testing.T) {
	dir := t.TempDir()
	sound := safetensors("w", "data")
	write(t, sound, dir, "lora.sft")
	write(t, []byte("\xfd7zXZ\x00 and so on"), dir, "packed.pth.tar")
	result := testkit.Fails(t, testkit.NDFS(t, "verify", dir), 0, "not checked", "packed.pth.tar", "xz stream")
	testkit.Contains(t, result.Stdout, "lora.sft: ok")

	write(t, sound[:len(sound)-1], dir, "cut/best.pth.tar")
	write(t, sound, dir, "unfinished/scheduler.pt")
	write(t, sound, dir, "unfinished/__0_0.distcp")
	for _, root := range []string{dir, testkit.Mount(t, dir).Dir} {
		checkFails(t, "verify", root, "best.pth.tar", "cut short", "unfinished: it has __0_0.distcp but no .metadata")
		checkFails(t, "show", filepath.Join(root, "unfinished"), "the save did not finish")
	}
}

func TestContainerInATarReadsInPlace(t *testing.T) {
	members, dir := t.TempDir(), t.TempDir()
	long := "a-folder-whose-name-is-too-long-for-the-name-field-of-an-old-tar-header/and-another-one-within-it/weights.ckpt"
	write(t, []byte("model: {}\n"), members, "model_config.yaml")
	write(t, read(t, "../../format/torch/testdata/small-zip-2.pt"), members, long)
	write(t, formattest.Zip(zip.Deflate, "w.npy", string(npy("data"))), members, "deflated.npz")
	write(t, safetensors("w", "data"), members, "plain.safetensors")
	pack := func(name, kind string, files ...string) string {
		path := filepath.Join(dir, name)
		testkit.Output(t, testkit.Command(t, "tar", append([]string{"-cf", path, "-H", kind, "-C", members}, files...)...))
		return path
	}
	mounted := testkit.Mount(t, dir)
	for _, kind := range []string{"gnu", "pax", "ustar"} {
		for _, member := range []string{long, "deflated.npz", "plain.safetensors"} {
			name := kind + filepath.Ext(member) + ".nemo"
			testkit.Run(t, "verify", pack(name, kind, "./model_config.yaml", "./"+member))
			want := testkit.Run(t, "cat", filepath.Join(members, member, ".ndfs/as.safetensors"))
			checkContent(t, want, mounted.Dir, name+".d/.ndfs/as.safetensors")
			testkit.Contains(t, string(read(t, mounted.Dir, name+".d/.ndfs/index.json")), "and not model_config.yaml")
		}
	}
	checkFails(t, "ls", pack("two.tar", "pax", "deflated.npz", "plain.safetensors"), "several containers (deflated.npz, plain.safetensors)")
	checkFails(t, "ls", pack("none.tar", "pax", "model_config.yaml"), "no checkpoint among")
}
