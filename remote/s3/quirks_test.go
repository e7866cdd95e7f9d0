package s3

import (
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"ndfs/internal/testkit"
	"ndfs/internal/testkit/minio"
	"ndfs/internal/testkit/server"
	"ndfs/internal/testkit/storetest"
	"ndfs/remote"
)

// These tests script the replies that MinIO never gives.

var scriptedKeys = minio.Server{AccessKey: "scripted-access", SecretKey: "scripted-secret"}

func storeAt(t *testing.T, endpoint string, env ...string) remote.Store {
	server.Setenv(t, append(scriptedKeys.EnvVia(endpoint), env...))
	store, err := New(t.Context(), "bucket", Options{PathStyle: true})
	testkit.Must(t, err)
	return store
}

func scripted(t *testing.T, handler http.HandlerFunc) remote.Store {
	web := httptest.NewServer(handler)
	t.Cleanup(web.Close)
	return storeAt(t, web.URL)
}

func listing(keys ...string) string {
	text := "<ListBucketResult><IsTruncated>false</IsTruncated>"
	for _, key := range keys {
		if strings.HasSuffix(key, "/") {
			text += "<CommonPrefixes><Prefix>" + key + "</Prefix></CommonPrefixes>"
		} else {
			text += "<Contents><Key>" + key + "</Key><ETag>v</ETag></Contents>"
		}
	}
	return text + "</ListBucketResult>"
}

func TestAwkwardKeys(t *testing.T) {
	store := scripted(t, func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, listing("d/z+%41", "d/both", "d/both/", "d//", "d/./", "d/../", "d/.."))
	})
	entries, err := store.List(t.Context(), "/d")
	if want := []remote.Info{{Path: "/d/both", Kind: remote.Dir}, {Path: "/d/z+%41", Version: "v"}}; err != nil || !slices.Equal(entries, want) {
		t.Errorf("List = %+v, %v", entries, err)
	}
	if info, err := store.Stat(t.Context(), "/d/both"); err != nil || info.Kind != remote.Dir {
		t.Errorf("Stat = %+v, %v", info, err)
	}
}

func TestBadListingsAreErrors(t *testing.T) {
	for _, reply := range []string{"", "<html>Welcome</html>", "<ListBucketResult><IsTruncated>true</IsTruncated></ListBucketResult>", listing("a", "b")[:100]} {
		store := scripted(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, reply) })
		if entries, err := store.List(t.Context(), "/"); err == nil {
			t.Errorf("%q lists %v", reply, entries)
		}
	}
}

func TestARenameTouchesOnlyItsFolder(t *testing.T) {
	store := scripted(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet {
			t.Errorf("%s %s", r.Method, r.URL)
		}
		_, _ = io.WriteString(w, listing("a/x", "other"))
	})
	if err := store.(remote.Editor).Rename(t.Context(), "/a", "/b"); err == nil {
		t.Error("a listing that ignores its prefix was believed")
	}
}

func TestIgnoredHeadersGiveNoBytes(t *testing.T) {
	for name, tc := range map[string]struct {
		etag, contentRange, body string
		changed                  bool
	}{
		"condition ignored": {`"new"`, "bytes 2-4/8", "CDE", true},
		"other size":        {`"v"`, "bytes 2-4/9", "CDE", true},
		"range ignored":     {`"v"`, "", "abcdefgh", false},
		"other range":       {`"v"`, "bytes 0-2/8", "abc", false},
		"other length":      {`"v"`, "bytes 2-4/8", "abcd", false},
		"no version":        {"", "bytes 2-4/8", "cde", false},
	} {
		store := scripted(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("ETag", tc.etag)
			w.Header().Set("Content-Range", tc.contentRange)
			_, _ = io.WriteString(w, tc.body)
		})
		got, err := storetest.Read(t.Context(), store, remote.Info{Path: "/a", Size: 8, Version: "v"}, 2, 3)
		if len(got) > 0 || err == nil || errors.Is(err, remote.ErrChanged) != tc.changed {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

func TestEchoedKeysAreHidden(t *testing.T) {
	store := scripted(t, func(w http.ResponseWriter, r *http.Request) {
		w.WriteHeader(http.StatusForbidden)
		fmt.Fprintf(w, "<Error><Code>Refused</Code><Message>%s</Message></Error>", r.Header.Get("Authorization"))
	})
	if _, err := store.Stat(t.Context(), "/"); err == nil || !strings.Contains(err.Error(), "Credential=[hidden]/") {
		t.Errorf("got %v", err)
	}
}

func TestTLSAndPathStyle(t *testing.T) {
	web := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.ProtoMajor == 1 && r.URL.Path == "/bucket" {
			_, _ = io.WriteString(w, listing())
		}
	}))
	web.EnableHTTP2 = true
	web.StartTLS()
	defer web.Close()
	if _, err := storeAt(t, web.URL).Stat(t.Context(), "/"); err == nil || errors.Is(err, remote.ErrUnavailable) {
		t.Errorf("an unknown certificate gives %v", err)
	}
	bundle := filepath.Join(t.TempDir(), "ca.pem")
	testkit.Must(t, os.WriteFile(bundle, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: web.Certificate().Raw}), 0o600))
	_, err := storeAt(t, web.URL, "AWS_CA_BUNDLE="+bundle).Stat(t.Context(), "/")
	testkit.Must(t, err)

	// Only an endpoint with a name, not an address, needs the option.
	plain := httptest.NewServer(web.Config.Handler)
	defer plain.Close()
	_, err = storeAt(t, strings.Replace(plain.URL, "127.0.0.1", "localhost", 1)).Stat(t.Context(), "/")
	testkit.Must(t, err)
}

func TestPartsHoldAnyFile(t *testing.T) {
	const gib = 1 << 30
	for _, tc := range []struct{ announced, actual, largest int64 }{
		{gib, gib, 5 << 20}, {200 * gib, 200 * gib, 25 << 20}, {0, 23 * gib, 5 << 20}, {0, 5120 * gib, 5 * gib}, {5120 * gib, 5120 * gib, 600 << 20},
		{100 * gib, 200 * gib, 5 * gib},
	} {
		parts := 0
		for left := tc.actual; left > 0; parts++ {
			size := int64(partSize(tc.announced, parts))
			if left -= size; size > tc.largest || parts == maxParts {
				t.Fatalf("%+v: part %d has %d bytes", tc, parts+1, size)
			}
		}
	}
}
