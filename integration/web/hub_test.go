package web_test

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"ndfs"
	"ndfs/internal/testkit"
	"ndfs/internal/testkit/hub"
	"ndfs/internal/testkit/server"
)

const (
	repo    = "owner/name"
	repoURL = "hf://" + repo

	gpt2    = "distilbert/distilgpt2"
	gpt2URL = "hf://" + gpt2
)

// startGPT2 returns a Hub that has the published model, and the folder of the original.
func startGPT2(t testing.TB) (s *hub.Server, dir string) {
	files, dir := hub.DistilGPT2(t)
	s = hub.Start(t)
	s.Commit(gpt2, "main", files)
	return s, dir
}

func startSmall(t *testing.T, arrays ...testkit.Array) *hub.Server {
	s := hub.Start(t)
	s.Commit(repo, "main", hub.Files{"m.params": {Data: container(t, arrays...), LFS: true}, "README.md": {Data: []byte("a model")}})
	return s
}

func inLFS(files map[string][]byte) hub.Files {
	tree := make(hub.Files)
	for name, data := range files {
		tree[name] = hub.File{Data: data, LFS: !strings.HasSuffix(name, ".json")}
	}
	return tree
}

func TestTheRealClientAcceptsTheServer(t *testing.T) {
	t.Parallel()
	files, dir := hub.DistilGPT2(t)
	files["a folder/small.bin"] = hub.File{Data: []byte("in LFS"), LFS: true}
	args := []string{dir, hub.Token}
	var last *hub.Server
	for _, settings := range []hub.Settings{{PageSize: 2, Gzip: true}, {Mirror: true}, {Gated: true}, {Private: true}, {Rationed: time.Hour}} {
		last = hub.Start(t)
		last.Set(settings)
		last.Commit("datasets/"+gpt2, "refs/pr/1", hub.Files{"rows.txt": {Data: []byte("rows")}})
		args = append(args, last.Endpoint+" "+last.Commit(gpt2, "main", files))
	}
	newUser(t, last.Env()).python("real_client.py", args...)
}

func TestAListingFetchesOnlyAHeader(t *testing.T) {
	t.Parallel()
	s, dir := startGPT2(t)
	u := newUser(t, s.Env())
	if got, want := u.run("ls", gpt2URL+"/model.safetensors"), u.run("ls", dir+"/model.safetensors"); got != want {
		t.Errorf("listed:\n%s\nwant:\n%s", got, want)
	}
	if counts := s.Counts(); counts.Hub != 2 || counts.CDN != 1 || counts.Bytes > 100_000 {
		t.Errorf("%+v", counts)
	}
	const rows = "/model.safetensors/transformer.wte.weight@50000:50002.npy"
	if u.run("cat", gpt2URL+rows) != u.run("cat", dir+rows) {
		t.Error("the rows differ")
	}
}

func TestPythonLoadsARealModel(t *testing.T) {
	t.Parallel()
	s, dir := startGPT2(t)
	s.Set(hub.Settings{Gated: true})
	u := newUser(t, s.Env("HF_TOKEN="+hub.Token))
	m := u.mount(gpt2URL, "--files")
	web, arrays := startNginx(t), testkit.Arrays(1, 1000)
	web.put("/signed/m.params", container(t, arrays...))
	testkit.WriteFile(t, web.Root+"/t0.raw", arrays[0].Bytes())
	u.with(web.Env()...).with("XDG_CACHE_HOME="+t.TempDir()).
		python("real_model.py", dir, m.Dir, gpt2URL, web.URL+"/signed/m.params", signed, web.Root+"/t0.raw")
	// The mount reads three files, and the client one.
	if counts := s.Counts(); counts.Hub > (2*3+3)+(2*1+3) {
		t.Errorf("%+v", counts)
	}
}

func TestEveryCommandTakesTheHub(t *testing.T) {
	t.Parallel()
	arrays := testkit.Arrays(2, 100, 100)
	s := hub.Start(t)
	s.Commit(repo, "main", inLFS(shardSet(t, arrays[0], arrays[1])))
	s.Set(hub.Settings{Private: true, Mirror: true, PageSize: 2})
	testkit.WriteFile(t, s.TokenFile, []byte(hub.Token+"\n"))
	u, saved := newUser(t, s.Env()), filepath.Join(t.TempDir(), "saved.npz")

	u.ends(0, []string{"ls", repoURL}, "model.safetensors", "part#2.safetensors")
	holds(t, []byte(u.run("cat", repoURL+"/model.safetensors/t1.npy")), arrays[1])
	u.ends(0, []string{"show", repoURL + "@main/model.safetensors/t0.npy"}, "float32")
	u.ends(0, []string{"verify", repoURL}, "model.safetensors: ok")
	u.run("prefetch", repoURL)
	u.run("save", saved, repoURL)
	u.run("diff", saved, repoURL)
	testkit.Contains(t, testkit.Finish(t, u.command("doctor", repoURL)).Stdout, "the store accepts them", "listed 3 names and read a byte")

	u.ends(1, []string{"save", repoURL + "/new.npz", saved}, "read-only")
	u.ends(1, []string{"ls", repoURL + "/absent"}, "does not exist")
	u.ends(2, []string{"ls", "hf://gpt2"}, "OWNER/NAME")
	u.with("HF_TOKEN_PATH="+os.DevNull).ends(1, []string{"mount", repoURL, t.TempDir()}, "private", "HF_TOKEN")
}

func TestAMountStaysOnItsCommit(t *testing.T) {
	t.Parallel()
	arrays := testkit.Arrays(3, 100, 100)
	moved := arrays[2]
	moved.Name = arrays[1].Name
	s := hub.Start(t)
	commit := s.Commit(repo, "main", inLFS(shardSet(t, arrays[0], arrays[1])))
	u := newUser(t, s.Env())
	m := u.mount(repoURL, "--metadata-ttl=0")
	s.Commit(repo, "main", inLFS(shardSet(t, arrays[0], moved)))

	holds(t, testkit.ReadFile(t, m.Path("model.safetensors/t0.npy")), arrays[0])
	holds(t, testkit.ReadFile(t, m.Path("model.safetensors/t1.npy")), arrays[1])
	var status struct{ Store struct{ Commit string } }
	if m.Status(&status); status.Store.Commit != commit {
		t.Errorf("the status gives the commit %q", status.Store.Commit)
	}
	if counts := s.Counts(); counts.Hub > 2*3+3 {
		t.Errorf("%+v for three files", counts)
	}
	u.unmount(m)

	s.Reset()
	holds(t, []byte(u.run("cat", repoURL+"/part 1.safetensors/t0.npy")), arrays[0])
	if counts := s.Counts(); counts.CDN != 0 {
		t.Errorf("%+v for a shard that the new commit did not change", counts)
	}
	holds(t, []byte(u.run("cat", repoURL+"/model.safetensors/t1.npy")), moved)
	holds(t, []byte(u.run("cat", repoURL+"@"+commit+"/model.safetensors/t1.npy")), arrays[1])
}

func TestSignedURLsExpireDuringARead(t *testing.T) {
	t.Parallel()
	large := testkit.Arrays(1, 6<<20)[0]
	s := startSmall(t, large)
	s.Set(hub.Settings{UsesPerURL: 6})
	m := newUser(t, s.Env("HF_TOKEN="+hub.Token)).mount(repoURL)
	holds(t, testkit.ReadFile(t, m.Path("m.params/t0.npy")), large)
	if counts := s.Counts(); counts.Expired == 0 || counts.Hub-1 > (counts.CDN-counts.Expired)/6+1 {
		t.Errorf("%+v, want a new URL only when one has expired", counts)
	}
}

func TestALoginReachesAMountOfAGatedRepository(t *testing.T) {
	t.Parallel()
	array := testkit.Arrays(1, 100)[0]
	s := startSmall(t, array)
	s.Set(hub.Settings{Gated: true})
	u := newUser(t, s.Env())
	u.ends(1, []string{"ls", repoURL + "/m.params"}, "gated", "HF_TOKEN")
	m := u.mount(repoURL)
	if _, err := os.ReadFile(m.Path("m.params/t0.npy")); !errors.Is(err, fs.ErrPermission) {
		t.Errorf("without a token: %v", err)
	}
	testkit.Contains(t, m.Log(), "gated")
	testkit.WriteFile(t, s.TokenFile, []byte(hub.Token))
	testkit.Eventually(t, "the token to be used", func() bool {
		data, _ := os.ReadFile(m.Path("m.params/t0.npy"))
		return bytes.HasSuffix(data, array.Bytes())
	})
}

func TestAReaderWaitsOutARation(t *testing.T) {
	t.Parallel()
	array := testkit.Arrays(1, 1<<20)[0]
	s := startSmall(t, array)
	u := newUser(t, s.Env())
	m := u.mount(repoURL)
	s.Set(hub.Settings{Rationed: 1900 * time.Millisecond})
	if holds(t, testkit.ReadFile(t, m.Path("m.params/t0.npy")), array); s.Counts().Rationed != 1 {
		t.Errorf("%+v, want one refusal", s.Counts())
	}
	s.Set(hub.Settings{Rationed: 4 * time.Minute})
	u.ends(1, []string{"ls", repoURL, "--timeout=2s"}, "429", "no request for another", "HF_HUB_OFFLINE=1")
}

func TestOfflineTheCacheServes(t *testing.T) {
	t.Parallel()
	arrays := testkit.Arrays(2, 1<<20)
	s := startSmall(t, arrays...)
	online := newUser(t, s.Env())
	offline := online.with("HF_HUB_OFFLINE=1")
	offline.ends(1, []string{"ls", repoURL}, "HF_HUB_OFFLINE is set", "ndfs prefetch")
	online.run("ls", repoURL+"/m.params")
	offline.ends(0, []string{"ls", repoURL + "/m.params"}, "t1")
	offline.ends(1, []string{"cat", repoURL + "/m.params/t1.npy"}, "HF_HUB_OFFLINE is set")
	online.run("prefetch", repoURL)

	s.Reset()
	m := offline.mount(repoURL)
	holds(t, testkit.ReadFile(t, m.Path("m.params/t1.npy")), arrays[1])
	if text := testkit.ReadFile(t, m.Path("README.md")); string(text) != "a model" || s.Counts() != (hub.Counts{}) {
		t.Errorf("read %q, with %+v", text, s.Counts())
	}
}

func TestTheGoPackageReadsTheHub(t *testing.T) {
	array := testkit.Arrays(1, 100)[0]
	server.Setenv(t, startSmall(t, array).Env())
	client, err := ndfs.New(ndfs.Options{CacheDir: t.TempDir()})
	testkit.Must(t, err)
	defer client.Close()
	entries, err := client.ReadDir(t.Context(), repoURL+"/m.params")
	testkit.Must(t, err)
	file, err := client.OpenFile(t.Context(), entries[0].Path)
	testkit.Must(t, err)
	defer file.Close()
	data, err := io.ReadAll(io.NewSectionReader(file, 0, file.Size()))
	testkit.Must(t, err)
	holds(t, data, array)
}
