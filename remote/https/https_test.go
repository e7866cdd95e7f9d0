package https_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"ndfs/internal/testkit"
	"ndfs/internal/testkit/hub"
	"ndfs/internal/testkit/nginx"
	"ndfs/internal/testkit/server"
	"ndfs/internal/testkit/storetest"
	"ndfs/remote"
	"ndfs/remote/https"
	"ndfs/remote/retry"
)

var (
	content, otherContent = storetest.Noise(1, 5000), storetest.Noise(2, 5000)
	longAgo               = time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)
)

func TestMain(m *testing.M) {
	hub.Isolate()
	os.Exit(m.Run())
}

func open(t *testing.T, origin, query string) remote.Store {
	store, err := https.New(origin, query)
	testkit.Must(t, err)
	t.Cleanup(func() { store.Close() })
	return store
}

// serve returns a store for a handler, with a query that no error may show.
func serve(t *testing.T, handler http.HandlerFunc) remote.Store {
	web := httptest.NewServer(handler)
	t.Cleanup(web.Close)
	return open(t, web.URL, "key=secret")
}

func send(w http.ResponseWriter, r *http.Request, tag string, modified time.Time, data []byte) {
	if tag != "" {
		w.Header().Set("ETag", tag)
	}
	http.ServeContent(w, r, "", modified, bytes.NewReader(data))
}

func stat(t *testing.T, store remote.Store, path string) remote.Info {
	t.Helper()
	file, err := store.Stat(t.Context(), path)
	testkit.Must(t, err)
	return file
}

// withDirectories takes directories from the disk, since HTTP has none, and escapes each name.
type withDirectories struct {
	remote.Store
	root string
}

func escaped(name string) string { return strings.ReplaceAll(name, "%", "%25") }

func (s withDirectories) Stat(ctx context.Context, name string) (remote.Info, error) {
	if info, err := os.Stat(s.root + name); err == nil && info.IsDir() {
		return remote.Info{Path: name, Kind: remote.Dir}, nil
	}
	info, err := s.Store.Stat(ctx, escaped(name))
	info.Path = name
	return info, err
}

func (s withDirectories) List(ctx context.Context, dir string) (infos []remote.Info, err error) {
	entries, err := os.ReadDir(s.root + dir)
	for _, entry := range entries {
		info, statErr := s.Stat(ctx, path.Join(dir, entry.Name()))
		infos, err = append(infos, info), errors.Join(err, statErr)
	}
	return infos, err
}

func (s withDirectories) Read(ctx context.Context, file remote.Info, off, n int64) (io.ReadCloser, error) {
	file.Path = escaped(file.Path)
	return s.Store.Read(ctx, file, off, n)
}

// Go reads SSL_CERT_FILE once, so no other test of this package can use TLS.
func TestContractWithNginx(t *testing.T) {
	web := nginx.Start(t, `location /dated/ { etag off; } location /whole/ { max_ranges 0; }`)
	server.Setenv(t, web.Env())
	modified := time.Now().Add(-30 * time.Minute)
	for _, dir := range []string{"/tagged", "/dated", "/whole"} {
		t.Run(dir[1:], func(t *testing.T) {
			storetest.Run(t, storetest.Fixture{
				Store: withDirectories{open(t, web.URL, ""), web.Root}, Dir: dir, ReadOnly: true,
				Put: func(t testing.TB, path string, data []byte) {
					modified = modified.Add(time.Second)
					testkit.WriteFile(t, web.Root+path, data)
					testkit.Must(t, os.Chtimes(web.Root+path, modified, modified))
				},
				Remove: func(t testing.TB, path string) { testkit.Must(t, os.Remove(web.Root+path)) },
			})
		})
	}
	t.Run("replaced within a second", func(t *testing.T) {
		store := open(t, web.URL, "")
		testkit.WriteFile(t, web.Root+"/new", content)
		old := stat(t, store, "/new")
		time.Sleep(20 * time.Millisecond) // the kernel's clock for files lags a little
		testkit.WriteFile(t, web.Root+"/new", otherContent)
		if _, err := storetest.Read(t.Context(), store, old, 0, 10); !errors.Is(err, remote.ErrChanged) {
			t.Errorf("the old version reads with %v", err)
		}
	})
}

// TestOddServers expects the right bytes from the middle of a file, or else the cause.
func TestOddServers(t *testing.T) {
	part := func(contentRange string, data []byte) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			if strings.HasPrefix(r.Header.Get("Range"), "bytes=0-") {
				send(w, r, `"1"`, longAgo, content)
				return
			}
			w.Header().Set("ETag", `"1"`)
			w.Header().Set("Content-Range", contentRange)
			w.WriteHeader(http.StatusPartialContent)
			_, _ = w.Write(data)
		}
	}
	redirect := func(to string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Location", to)
			w.WriteHeader(http.StatusFound)
		}
	}
	var failures atomic.Int64
	for name, c := range map[string]struct {
		handler http.HandlerFunc
		cause   string
	}{
		"a weak tag and a time": {func(w http.ResponseWriter, r *http.Request) { send(w, r, `W/"1"`, longAgo, content) }, ""},
		"a tag and no time":     {func(w http.ResponseWriter, r *http.Request) { send(w, r, `"1"`, time.Time{}, content) }, ""},
		"a tag and the present": {func(w http.ResponseWriter, r *http.Request) { send(w, r, `"1"`, time.Now(), content) }, ""},
		"a wider range":         {part("bytes 512-4999/5000", content[512:]), ""},
		"no total":              {part("bytes 1000-1999/*", content[1000:2000]), ""},
		"short ranges": {func(w http.ResponseWriter, r *http.Request) {
			var start int
			_, _ = fmt.Sscanf(r.Header.Get("Range"), "bytes=%d", &start)
			r.Header.Set("Range", fmt.Sprintf("bytes=%d-%d", start, start+299))
			send(w, r, `"1"`, longAgo, content)
		}, ""},
		"busy at first": {func(w http.ResponseWriter, r *http.Request) {
			if failures.Add(1)%3 != 0 {
				w.WriteHeader(http.StatusServiceUnavailable)
				return
			}
			send(w, r, `"1"`, longAgo, content)
		}, ""},
		"binary as text/html": {func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", "text/html")
			send(w, r, `"1"`, longAgo, content)
		}, ""},

		"no validator":    {func(w http.ResponseWriter, r *http.Request) { send(w, r, "", time.Time{}, content) }, "neither a strong ETag nor Last-Modified"},
		"only a weak tag": {func(w http.ResponseWriter, r *http.Request) { send(w, r, `W/"1"`, time.Time{}, content) }, "neither a strong ETag"},
		"only the present": {func(w http.ResponseWriter, r *http.Request) {
			now := time.Now()
			w.Header().Set("Date", now.UTC().Format(http.TimeFormat))
			send(w, r, "", now, content)
		}, "the present time as Last-Modified"},
		"no size": {func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("ETag", `"1"`)
			_, _ = w.Write(content)
		}, "does not tell the file's size"},
		"compressed": {func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Encoding", "br")
			send(w, r, `"1"`, longAgo, content)
		}, "compresses the file (Content-Encoding: br)"},
		"a page":            {func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "\n<!DOCTYPE html>Sign in") }, "sends a web page"},
		"a later range":     {part("bytes 1001-2000/5000", content[1001:2001]), "sent 1000 from 1001"},
		"an earlier range":  {part("bytes 0-999/5000", content[:1000]), "sent 1000 from 0"},
		"another total":     {part("bytes 1000-1999/6000", content[1000:2000]), "has 6000 bytes"},
		"another length":    {part("bytes 1000-1999/5000", content[:1200]), "does not fit"},
		"no range":          {part("", content[1000:2000]), "without a valid Content-Range"},
		"a loop":            {redirect("/again?key=secret"), "redirects more than 10 times"},
		"a malformed place": {redirect("http://[secret"), "not a URL of HTTP"},
		"another scheme":    {redirect("file:///secret"), "not a URL of HTTP"},
		"an echo":           {func(w http.ResponseWriter, r *http.Request) { http.Error(w, r.URL.String(), http.StatusForbidden) }, "may have expired"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			store := retry.Wrap(serve(t, c.handler), retry.Options{})
			file, err := store.Stat(t.Context(), "/f")
			var got []byte
			if err == nil {
				got, err = storetest.Read(t.Context(), store, file, 1000, 1000)
			}
			switch {
			case c.cause == "" && (err != nil || !bytes.Equal(got, content[1000:2000])):
				t.Errorf("read %d bytes: %v", len(got), err)
			case c.cause != "" && (err == nil || len(got) > 0 || !strings.Contains(err.Error(), c.cause) || strings.Contains(err.Error(), "secret")):
				t.Errorf("read %d bytes: %v; want %q", len(got), err, c.cause)
			}
		})
	}
}

func TestAReplacementDuringAReadIsNeverMixedIn(t *testing.T) {
	for _, ranges := range []bool{true, false} {
		var requests atomic.Int64
		store := retry.Wrap(serve(t, func(w http.ResponseWriter, r *http.Request) {
			if !ranges {
				r.Header.Del("Range")
			}
			switch requests.Add(1) {
			case 1:
				send(w, r, "", longAgo, content)
			case 2:
				send(&breaking{w, 1000}, r, "", longAgo, content)
			default:
				send(w, r, "", longAgo.Add(time.Second), otherContent)
			}
		}), retry.Options{})
		got, err := storetest.Read(t.Context(), store, stat(t, store, "/f"), 0, 5000)
		if !errors.Is(err, remote.ErrChanged) || !bytes.Equal(got, content[:1000]) {
			t.Errorf("read %d bytes: %v", len(got), err)
		}
	}
}

// breaking ends a body early.
type breaking struct {
	http.ResponseWriter
	left int
}

func (b *breaking) Write(p []byte) (int, error) {
	n, _ := b.ResponseWriter.Write(p[:min(len(p), b.left)])
	b.left -= n
	return n, io.ErrShortWrite
}

func TestARedirectIsFollowedAgainOnlyWhenItExpires(t *testing.T) {
	var valid, asked atomic.Int64
	second := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.RawQuery != fmt.Sprint("n=", valid.Load()) || r.Referer() != "" {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		send(w, r, `"1"`, longAgo, content)
	}))
	defer second.Close()
	store := serve(t, func(w http.ResponseWriter, r *http.Request) {
		asked.Add(1)
		http.Redirect(w, r, fmt.Sprint(second.URL, "/blob?n=", valid.Load()), http.StatusFound)
	})
	file := stat(t, store, "/f")
	for i := range int64(12) {
		valid.Store(i / 3)
		if got, err := storetest.Read(t.Context(), store, file, i, 10); err != nil || !bytes.Equal(got, content[i:i+10]) || asked.Load() != 1+i/3 {
			t.Fatalf("read %d, after %d redirects: %v", i, asked.Load(), err)
		}
	}
}

func TestTheURLIsSentAsItWasWritten(t *testing.T) {
	var seen atomic.Value
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		seen.Store(r.RequestURI)
		send(w, r, `"1"`, longAgo, content)
	}))
	defer web.Close()
	stat(t, open(t, web.URL, "b=%2b+/?&a=x y"), "/a%2Fb%3d=+/c d?é%\xff")
	if want := "/a%2Fb%3d=+/c%20d%3F%C3%A9%25%FF?b=%2b+/?&a=x%20y"; seen.Load() != want {
		t.Errorf("sent %s, want %s", seen.Load(), want)
	}
}

func TestAQueryIsPartOfTheVersionButASignatureIsNot(t *testing.T) {
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { send(w, r, "", longAgo, content) }))
	defer web.Close()
	version := func(query string) string { return stat(t, open(t, web.URL, query), "/download").Version }
	if one := version("id=secret1"); one == version("id=secret2") || one != version("id=secret1&X-Amz-Signature=1&X-Amz-Date=2") || strings.Contains(one, "secret") {
		t.Errorf("the version is %q", one)
	}
	if version("policy=ppo") == version("policy=dqn") {
		t.Error("a query with no signature is taken for one")
	}
}

func TestARefusedRangeIsNotTakenForAnEmptyFile(t *testing.T) {
	for _, data := range [][]byte{nil, content[:100]} {
		store := serve(t, func(w http.ResponseWriter, r *http.Request) {
			var start, last int
			if _, err := fmt.Sscanf(r.Header.Get("Range"), "bytes=%d-%d", &start, &last); err == nil && last >= len(data) {
				w.WriteHeader(http.StatusRequestedRangeNotSatisfiable)
				return
			}
			send(w, r, `"1"`, longAgo, data)
		})
		file := stat(t, store, "/f")
		if got, err := storetest.Read(t.Context(), store, file, 0, file.Size); err != nil || !bytes.Equal(got, data) {
			t.Errorf("read %d of %d bytes: %v", len(got), len(data), err)
		}
	}
}

func TestRetryAfterIsObeyed(t *testing.T) {
	for _, after := range []string{"120", time.Now().Add(2 * time.Minute).UTC().Format(http.TimeFormat), "99999999999999999999"} {
		var requests atomic.Int64
		store := serve(t, func(w http.ResponseWriter, _ *http.Request) {
			requests.Add(1)
			w.Header().Set("Retry-After", after)
			w.WriteHeader(http.StatusServiceUnavailable)
		})
		for range 3 {
			if _, err := store.Stat(t.Context(), "/f"); !errors.Is(err, remote.ErrUnavailable) || requests.Load() != 1 {
				t.Errorf("%s: %v, after %d requests", after, err, requests.Load())
			}
		}
	}
}

func TestThereAreNoDirectories(t *testing.T) {
	store := serve(t, func(http.ResponseWriter, *http.Request) { t.Error("a request was made") })
	if _, err := store.Stat(t.Context(), "/"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the root: %v", err)
	}
	if _, err := store.List(t.Context(), "/dir"); !errors.Is(err, fs.ErrPermission) {
		t.Errorf("a listing: %v", err)
	}
}
