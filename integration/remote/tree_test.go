package remote_test

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"testing"

	"ndfs/internal/testkit"
	"ndfs/internal/testkit/minio"
)

const writeFolder = `
import json, os, sys
import numpy as np
from safetensors.numpy import save_file
os.chdir(sys.argv[1])
os.makedirs("a b+%/shards")
arrays = {f"w{i}": np.random.default_rng(i).random((300, 700)) for i in range(3)}
np.savez("stored.npz", **arrays)
np.savez_compressed("a b+%/deflated.npz", **arrays)
save_file(arrays, "probed.bin")
for name in arrays:
    save_file({name: arrays[name]}, f"a b+%/shards/{name}.safetensors")
json.dump({"weight_map": {name: name + ".safetensors" for name in arrays}}, open("a b+%/shards/m.safetensors.index.json", "w"))
open("empty", "w")
`

// contents maps the path of each file beneath dir to its bytes.
func contents(t testing.TB, dir string) map[string]string {
	t.Helper()
	files := make(map[string]string)
	testkit.Must(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[name] = string(testkit.ReadFile(t, filepath.Join(dir, name)))
		}
		return err
	}))
	return files
}

func TestTheTreeIsThatOfALocalSource(t *testing.T) {
	dir := t.TempDir()
	testkit.Python(t, "-c", writeFolder, dir)
	testkit.WriteFile(t, filepath.Join(dir, modelName), model().data)
	local := testkit.Mount(t, dir)
	want := contents(t, local.Dir)
	onEachStore(t, func(t *testing.T, s *site) {
		for name, data := range contents(t, dir) {
			s.put(name, []byte(data))
		}
		if got := contents(t, s.mount().Dir); len(got) < len(model().tensors)+16 || !maps.Equal(got, want) {
			t.Errorf("the mount's %d files differ from the local source's %d", len(got), len(want))
		}
		if got := contents(t, testkit.MountEnv(t, s.env, s.url+"/stored.npz").Dir); !maps.Equal(got, contents(t, local.Path("stored.npz"))) {
			t.Error("a single file's mount differs")
		}
		for path, command := range map[string][]string{modelName: {"ls", "--json"}, "a b+%/deflated.npz/w1@7,::50.txt": {"cat"}} {
			if got := s.run(append(command, s.url+"/"+path)...); got == "" || got != testkit.Run(t, append(command, dir+"/"+path)...) {
				t.Errorf("%s of %s differs: %.200s", command, path, got)
			}
		}
		testkit.Contains(t, s.run("verify", s.url+"/stored.npz"), "3 tensors", "3 checksums")
	})
}

func TestStoreFlags(t *testing.T) {
	t.Parallel()
	bucket := minio.Start(t, "eu-north-1").NewBucket(t)
	s := inBucket(t, bucket)
	s.put("a", []byte("abc"))
	profiles := filepath.Join(t.TempDir(), "credentials")
	writeProfile(t, profiles, "work", bucket.Server)
	s.env = append(s.env, "AWS_ACCESS_KEY_ID=", "AWS_SHARED_CREDENTIALS_FILE="+profiles)
	holds(t, s.mount("--profile", "work").Path("a"), []byte("abc"))
	if counts := s.traffic(func() { s.mount("--profile", "work", "--region", "eu-north-1") }); counts.Requests != 1 {
		t.Errorf("with its region given, a mount took %d requests", counts.Requests)
	}
	bucket.AllowAnyone(t, "s3:GetObject", "s3:ListBucket")
	counts := s.traffic(func() {
		holds(t, s.mount("--no-sign-request", "--endpoint-url", bucket.Endpoint(), "--path-style").Path("a"), []byte("abc"))
	})
	if counts.Requests > 0 {
		t.Errorf("%d requests went to the environment's endpoint, and not the flag's", counts.Requests)
	}
}
