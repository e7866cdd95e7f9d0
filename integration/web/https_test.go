package web_test

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"ndfs/internal/testkit"
	"ndfs/internal/testkit/hub"
	"ndfs/internal/testkit/nginx"
)

// signed is the query without which /signed/ refuses.
const signed = "?expires=1.5/2&signature=" + hub.Signature

const locations = `
	location /signed/ { if ($arg_signature != "` + hub.Signature + `") { return 403; } }
	location /unlisted/ { try_files $uri =403; }
	location /moved/ { rewrite ^/moved/(.*) /signed/$1` + signed + ` redirect; }
	location /insecure/ { return 302 http://127.0.0.1:$server_port/plain/m.params` + signed + `; }
	location = /bucket { return 200 "<?xml?>"; }
	location /indexed/ { autoindex on; }
	location /whole/ { max_ranges 0; }
	location /dated/ { etag off; }
	location /gzip/ { gzip on; gzip_types *; }
	location /packed/ { gzip_static always; }
	location /unknown/ { etag off; add_header Last-Modified ""; }`

type site struct {
	*nginx.Server
	t        *testing.T
	modified time.Time
}

func startNginx(t *testing.T) *site {
	return &site{nginx.Start(t, locations), t, time.Now().Add(-time.Hour)}
}

// put gives each file a time of its own in the past, so that ndfs need not wait for it to settle.
func (s *site) put(name string, data []byte) {
	s.modified = s.modified.Add(time.Second)
	testkit.WriteFile(s.t, s.Root+"/next", data)
	testkit.Must(s.t, errors.Join(os.Chtimes(s.Root+"/next", s.modified, s.modified), os.MkdirAll(filepath.Dir(s.Root+name), 0o755)))
	testkit.Must(s.t, os.Rename(s.Root+"/next", s.Root+name))
}

func TestEveryCommandTakesASignedURL(t *testing.T) {
	t.Parallel()
	web, arrays := startNginx(t), testkit.Arrays(2, 100, 100)
	web.put("/signed/m.params", container(t, arrays...))
	web.put("/signed/notes.txt", []byte("no container"))
	u, file, dir := newUser(t, web.Env()), web.URL+"/signed/m.params", t.TempDir()

	u.ends(0, []string{"ls", file + signed}, "t0", "t1")
	u.run("ls", "--json", file+"/t0.npy"+signed)
	npy := u.run("cat", file+"/t1.npy"+signed)
	holds(t, []byte(npy), arrays[1])
	u.ends(0, []string{"show", file + "/t0.npy" + signed}, "float32")
	u.ends(0, []string{"verify", file + signed}, file+": ok")
	u.run("prefetch", file+signed)
	u.run("save", dir+"/saved.npz", file+signed)
	u.run("diff", "--json", dir+"/saved.npz", file+signed)
	doctor := testkit.Finish(t, u.command("doctor", file+signed)).Stdout
	u.noSecret("the doctor's report", doctor)
	testkit.Contains(t, doctor, "found it and read a byte", "its index is sound")
	holds(t, testkit.ReadFile(t, u.mount(file+signed).Path("t0.npy")), arrays[0])
	holds(t, testkit.ReadFile(t, u.mount(web.URL+"/moved/m.params").Path("t1.npy")), arrays[1])

	web.put("/signed/bias.npy", []byte(npy))
	u.run("save", dir+"/bare.safetensors", web.URL+"/signed/bias.npy"+signed)
	testkit.Contains(t, u.run("ls", dir+"/bare.safetensors"), "bias ")

	u.ends(1, []string{"ls", file}, "403")
	u.ends(1, []string{"ls", strings.Replace(file, "//", "/", 1) + signed}, "two slashes")
	u.ends(1, []string{"ls", web.URL + "/signed/notes.txt" + signed}, "notes.txt")
	u.ends(1, []string{"cat", file + "/absent.npy" + signed}, "absent")
	u.ends(1, []string{"mount", web.URL + "/signed/absent" + signed, t.TempDir()}, "404")
	u.ends(1, []string{"save", web.URL + "/signed/new.npz" + signed, dir + "/saved.npz"}, "read-only")
	u.ends(2, []string{"ls", file + signed, file + signed}, "2 arguments")
	u.ends(2, []string{"show", file + signed, "--png", dir + "/picture.png"}, "has 2")
}

func TestShardsAreFoundBesideTheirIndex(t *testing.T) {
	t.Parallel()
	web, arrays := startNginx(t), testkit.Arrays(2, 100, 100)
	for name, data := range shardSet(t, arrays[0], arrays[1]) {
		web.put("/signed/my model/"+name, data)
	}
	u, index := newUser(t, web.Env()), web.URL+"/signed/my%20model/model.safetensors.index.json"
	m := u.mount(index + signed)
	holds(t, testkit.ReadFile(t, m.Path("t0.npy")), arrays[0])
	holds(t, []byte(u.run("cat", index+"/t1.npy"+signed)), arrays[1])
	testkit.Must(t, os.Remove(web.Root+"/signed/my model/part#2.safetensors"))
	u.ends(1, []string{"ls", index + signed}, "shard part#2.safetensors is missing")
}

func TestRightBytesOrTheCause(t *testing.T) {
	t.Parallel()
	web, array := startNginx(t), testkit.Arrays(1, 1<<20)[0]
	data, packed := container(t, array), new(bytes.Buffer)
	for _, dir := range []string{"plain", "dated", "gzip", "unknown", "indexed", "unlisted"} {
		web.put("/"+dir+"/m.params", data)
	}
	packer := gzip.NewWriter(packed)
	_, err := packer.Write(data[:10_000])
	testkit.Must(t, errors.Join(err, packer.Close()))
	web.put("/packed/m.params.gz", packed.Bytes())

	u := newUser(t, web.Env())
	for _, dir := range []string{"plain", "dated", "gzip", "unlisted"} {
		holds(t, []byte(u.run("cat", web.URL+"/"+dir+"/m.params/t0.npy")), array)
	}
	for path, cause := range map[string]string{
		"/packed/m.params":        "compresses the file",
		"/unknown/m.params":       "neither a strong ETag nor Last-Modified",
		"/insecure/m.params":      "has no TLS",
		"/indexed/":               "web page",
		"/indexed/absent.params":  "absent.params: file does not exist: HTTP 404",
		"/bucket/absent.params":   "absent.params: file does not exist: HTTP 404",
		"/packed/m.params/t0.npy": "compresses the file",
		"/plain/absent.params":    "absent.params: file does not exist: HTTP 404",
	} {
		u.ends(1, []string{"ls", web.URL + path}, cause)
	}
	newUser(t, nil).ends(1, []string{"ls", web.URL + "/plain/m.params" + signed}, "certificate", "not trusted")
	u.ends(1, []string{"ls", strings.Replace(hub.Start(t).Endpoint, "http:", "https:", 1) + "/m.params"}, "does not speak TLS")
}

func TestAServerThatIgnoresRangeIsReadOnce(t *testing.T) {
	t.Parallel()
	web, arrays := startNginx(t), testkit.Arrays(8, 1<<20)
	data, file := container(t, arrays...), web.URL+"/whole/m.params"
	web.put("/whole/m.params", data)
	u := newUser(t, web.Env())
	m := u.mount(file, "--metadata-ttl=0")
	for _, i := range []int{7, 0, 3} {
		holds(t, testkit.ReadFile(t, m.Path(arrays[i].Name+".npy")), arrays[i])
	}
	holds(t, []byte(u.run("cat", file+"/t5.npy")), arrays[5])
	var gets, complete int
	for _, r := range web.Requests(t) {
		if r.Method == http.MethodGet && r.Status == http.StatusOK {
			if gets++; r.Bytes == int64(len(data)) {
				complete++
			}
		}
	}
	// Each process also starts one request to learn the version, and drops it.
	if complete != 1 || gets > 3 {
		t.Errorf("%d requests for the file, of which %d ran to its end", gets, complete)
	}
	newUser(t, web.Env()).ends(1, []string{"ls", file, "--cache-size=8M"}, "ignores Range", "--cache-size")
}

func TestAFileIsReplacedDuringARead(t *testing.T) {
	t.Parallel()
	// Opening a container as a plain file fetches only its start.
	arrays := testkit.Arrays(2, 4<<20)
	before, after := container(t, arrays[0]), arrays[1]
	after.Name = arrays[0].Name
	web := startNginx(t)
	for _, name := range []string{"/plain/m.params", "/dated/m.params"} {
		web.put(name, before)
		m := newUser(t, web.Env()).mount(web.URL+name, "--metadata-ttl=0")
		opened, err := os.Open(m.Path(".ndfs/source"))
		testkit.Must(t, err)
		web.put(name, container(t, after))
		got, err := io.ReadAll(opened)
		if opened.Close(); !errors.Is(err, syscall.ESTALE) || !bytes.HasPrefix(before, got) {
			t.Errorf("%s: read %d bytes: %v", name, len(got), err)
		}
		holds(t, testkit.ReadFile(t, m.Path("t0.npy")), after)
	}
}
