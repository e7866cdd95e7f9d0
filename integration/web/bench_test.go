package web_test

import (
	"encoding/pem"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"ndfs/internal/testkit"
	"ndfs/internal/testkit/hub"
	"ndfs/internal/testkit/lights3"
)

// arena has distilgpt2 in a light S3 server, which is also the web server and the Hub's second
// host. So every source has the same link, and each reply of the Hub takes as long as theirs.
type arena struct {
	b     *testing.B
	hub   *hub.Server
	store *lights3.Server
	// original is the file of weights, and path is its place on the web server.
	original, path string
	size           int64
}

func newArena(b *testing.B) arena {
	s, dir := startGPT2(b)
	original, err := filepath.EvalSymlinks(dir + "/model.safetensors")
	testkit.Must(b, err)
	info, err := os.Stat(original)
	testkit.Must(b, err)
	testkit.TimeRead(b, original, 0) // the server must not wait for a disk
	store := lights3.Start(b, filepath.Dir(original))
	// huggingface_hub would take the same host name for the Hub itself.
	cdn := strings.Replace(store.Endpoint(), "127.0.0.1", "localhost", 1)
	s.Set(hub.Settings{Latency: lights3.StoreLink.Latency, CDN: cdn + "/" + lights3.Bucket})
	return arena{b, s, store, original, "/" + lights3.Bucket + "/" + info.Name(), info.Size()}
}

// load returns a contender that starts a new process with empty caches.
func (a arena) load(loader, source string, env ...string) func() time.Duration {
	return func() time.Duration {
		home := a.b.TempDir()
		defer os.RemoveAll(home)
		testkit.WriteBack(a.b, home)
		testkit.WarmMemory(a.b, 3*a.size)
		u := user{t: a.b, env: slices.Concat(a.store.Env(), a.hub.Env("XDG_CACHE_HOME="+home, "HF_HOME="+home), env)}
		took, err := time.ParseDuration(u.python("timed_load.py", loader, source, a.original))
		testkit.Must(a.b, err)
		return took
	}
}

func (a arena) s3URL() string { return a.store.URL(filepath.Base(a.path)) }

func BenchmarkHubRequests(b *testing.B) {
	a := newArena(b)
	newUser(b, a.hub.Env()).run("ls", gpt2URL+"/model.safetensors")
	fromHub, fromStore := a.hub.Counts(), a.store.Counts()
	testkit.AtMost("Listing distilgpt2 from hf://: requests", float64(fromHub.Hub+fromStore.Requests), 6)
	testkit.AtMost("Listing distilgpt2 from hf://: percent of the bytes", 100*float64(fromHub.Bytes+fromStore.Bytes)/float64(a.size), 1)

	a.hub.Reset()
	a.load("numpy", gpt2URL)()
	testkit.AtMost("Requests to the Hub itself: ndfs.load of 1 file", float64(a.hub.Counts().Hub), 2*1+3)

	a.hub.Reset()
	m := newUser(b, a.hub.Env()).mount(gpt2URL, "--files")
	names := testkit.Names(b, m.Dir)
	for _, name := range names {
		testkit.TimeRead(b, m.Path(name), 0)
	}
	testkit.AtMost("Requests to the Hub itself: reading all 3 files of a mount", float64(a.hub.Counts().Hub), float64(2*len(names)+3))
}

func BenchmarkHubAgainstS3(b *testing.B) {
	a := newArena(b)
	seconds := testkit.InTurns(9, a.load("numpy", a.s3URL()), a.load("numpy", gpt2URL), a.load("numpy", a.store.Endpoint()+a.path))
	testkit.Figure("ndfs.load of distilgpt2 from S3, seconds", seconds[0])
	testkit.AtLeast("ndfs.load from hf://: speed against S3", seconds[0]/seconds[1], 0.9)
	testkit.AtLeast("ndfs.load from http://: speed against S3", seconds[0]/seconds[2], 0.9)
}

func BenchmarkHTTPSAgainstS3(b *testing.B) {
	a := newArena(b)
	secure := httptest.NewTLSServer(a.store)
	defer secure.Close()
	authority := filepath.Join(b.TempDir(), "authority.pem")
	testkit.WriteFile(b, authority, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw}))
	env := append(a.store.EnvVia(secure.URL), "SSL_CERT_FILE="+authority, "SSL_CERT_DIR="+b.TempDir(), "AWS_CA_BUNDLE=")
	seconds := testkit.InTurns(9, a.load("numpy", a.s3URL(), env...), a.load("numpy", secure.URL+a.path, env...))
	testkit.Figure("ndfs.load of distilgpt2 from S3 with TLS, seconds", seconds[0])
	testkit.AtLeast("ndfs.load from https://: speed against S3 with TLS", seconds[0]/seconds[1], 0.9)
}

func BenchmarkHubAgainstDownload(b *testing.B) {
	a := newArena(b)
	seconds := testkit.InTurns(3, a.load("download", gpt2URL), a.load("torch", gpt2URL))
	testkit.Figure("hf_hub_download and load_file of distilgpt2, seconds", seconds[0])
	testkit.AtLeast("ndfs.load from hf://: speed against those", seconds[0]/seconds[1], 2)
}
