package s3_test

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"ndfs/internal/testkit"
	"ndfs/internal/testkit/minio"
	"ndfs/internal/testkit/proxy"
	"ndfs/internal/testkit/server"
	"ndfs/internal/testkit/storetest"
	"ndfs/remote"
	"ndfs/remote/retry"
	"ndfs/remote/s3"
)

func open(t *testing.T, bucket string, opts s3.Options, timeout time.Duration) remote.Store {
	t.Helper()
	store, err := s3.New(t.Context(), bucket, opts)
	testkit.Must(t, err)
	t.Cleanup(func() { store.Close() })
	return retry.Wrap(store, retry.Options{Timeout: timeout})
}

// behindProxy points the environment at a proxy before the bucket's server.
func behindProxy(t *testing.T, bucket *minio.Bucket) *proxy.Proxy {
	link := proxy.HTTP(t, bucket.Addr)
	server.Setenv(t, bucket.EnvVia(link.URL()))
	return link
}

func fixture(t *testing.T, bucket *minio.Bucket) storetest.Fixture {
	return storetest.Fixture{
		Store:   open(t, bucket.Name, s3.Options{}, 0),
		Dir:     "/",
		Put:     func(t testing.TB, path string, data []byte) { bucket.Put(t, path[1:], data) },
		Remove:  func(t testing.TB, path string) { bucket.Remove(t, path[1:]) },
		Uploads: func(t testing.TB, path string) int { return bucket.Uploads(t, path[1:]) },
	}
}

func TestContract(t *testing.T) {
	for name, faults := range map[string]proxy.Faults{"sound": {}, "faulty": {RefuseEvery: 3, CutEvery: 3}} {
		t.Run(name, func(t *testing.T) {
			bucket := minio.NewBucket(t)
			link := behindProxy(t, bucket)
			link.Set(faults)
			storetest.Run(t, fixture(t, bucket))
			if counts := link.Counts(); name == "faulty" && (counts.Refused < 50 || counts.Cut < 50) {
				t.Errorf("too few faults: %+v", counts)
			}
			if n := bucket.Uploads(t, "abort/neighbour") + bucket.Uploads(t, "existing file/large"); name == "sound" && n > 0 {
				t.Errorf("%d uploads were left unfinished", n)
			}
		})
	}
}

func TestRequestsOfStatAndList(t *testing.T) {
	bucket := minio.NewBucket(t)
	link := behindProxy(t, bucket)
	store := open(t, bucket.Name, s3.Options{}, 0)
	for i := range 1100 {
		bucket.Put(t, fmt.Sprintf("many/a-%04d", i), nil)
	}
	for _, key := range []string{"many/a/x", "model", "model.json", "marker/"} {
		bucket.Put(t, key, nil)
	}
	for _, tc := range []struct {
		path     string
		kind     remote.Kind
		requests int64
	}{{"/", remote.Dir, 1}, {"/model", remote.File, 1}, {"/many", remote.Dir, 1}, {"/marker", remote.Dir, 1}, {"/many/a", remote.Dir, 2}} {
		link.Reset()
		if info, err := store.Stat(t.Context(), tc.path); err != nil || info.Kind != tc.kind || link.Counts().Requests != tc.requests {
			t.Errorf("Stat(%q) = %+v, %v in %d requests", tc.path, info, err, link.Counts().Requests)
		}
	}
	if entries, err := store.List(t.Context(), "/marker"); len(entries) != 0 || err != nil {
		t.Errorf("an empty folder lists %v, %v", entries, err)
	}
	link.Reset()
	link.Set(proxy.Faults{RefuseEvery: 2})
	if entries, err := store.List(t.Context(), "/many"); len(entries) != 1101 || err != nil || link.Counts().Requests != 3 {
		t.Errorf("two pages and a refusal gave %d entries, %v in %d requests", len(entries), err, link.Counts().Requests)
	}
}

func TestPublicBucket(t *testing.T) {
	bucket := minio.NewBucket(t)
	bucket.Put(t, "a", []byte("abc"))
	server.Setenv(t, bucket.Env())
	store := open(t, bucket.Name, s3.Options{NoSignRequest: true}, 0)
	if _, err := store.Stat(t.Context(), "/a"); !errors.Is(err, fs.ErrPermission) || !strings.Contains(err.Error(), "AccessDenied") {
		t.Errorf("a private object gives %v", err)
	}
	bucket.AllowAnyone(t, "s3:GetObject")
	storetest.Holds(t, store, "/a", []byte("abc"))
	if _, err := store.List(t.Context(), "/"); !errors.Is(err, fs.ErrPermission) {
		t.Errorf("a forbidden listing gives %v", err)
	}
}

func TestRefusalsNameTheCause(t *testing.T) {
	bucket := minio.NewBucket(t)
	const secret = "not-the-right-secret"
	process := filepath.Join(t.TempDir(), "config")
	testkit.Must(t, os.WriteFile(process, []byte("[default]\ncredential_process = echo "+secret), 0o600))
	for want, tc := range map[string]struct {
		bucket string
		env    []string
		kind   error
	}{
		"NoSuchBucket":          {"absent", nil, fs.ErrNotExist},
		"SignatureDoesNotMatch": {bucket.Name, []string{"AWS_SECRET_ACCESS_KEY=" + secret}, fs.ErrPermission},
		"InvalidAccessKeyId":    {bucket.Name, []string{"AWS_ACCESS_KEY_ID=" + secret}, fs.ErrPermission},
		"no AWS credentials":    {bucket.Name, []string{"AWS_ACCESS_KEY_ID="}, fs.ErrPermission},
		"credential_process":    {bucket.Name, []string{"AWS_ACCESS_KEY_ID=", "AWS_CONFIG_FILE=" + process}, fs.ErrPermission},
	} {
		t.Run(want, func(t *testing.T) {
			link := behindProxy(t, bucket)
			server.Setenv(t, tc.env)
			_, err := open(t, tc.bucket, s3.Options{}, 0).Stat(t.Context(), "/a")
			if !errors.Is(err, tc.kind) || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), secret) || link.Counts().Requests > 1 {
				t.Errorf("got %v after %d requests", err, link.Counts().Requests)
			}
		})
	}
	server.Setenv(t, bucket.Env())
	for _, opts := range []s3.Options{{Endpoint: bucket.Addr}, {Endpoint: "http://me:" + secret + "@" + bucket.Addr}, {Profile: "absent"}} {
		if _, err := s3.New(t.Context(), bucket.Name, opts); err == nil || strings.Contains(err.Error(), secret) {
			t.Errorf("New(%+v) gives %v", opts, err)
		}
	}
}

func TestRegionDiscoveryAndRewrittenProfile(t *testing.T) {
	bucket := minio.Start(t, "eu-north-1").NewBucket(t)
	bucket.Put(t, "a", []byte("abc"))
	link := behindProxy(t, bucket)
	file := filepath.Join(t.TempDir(), "credentials")
	writeProfile := func() {
		text := fmt.Sprintf("[work]\naws_access_key_id = %s\naws_secret_access_key = %s\n", bucket.AccessKey, bucket.SecretKey)
		testkit.Must(t, os.WriteFile(file, []byte(text), 0o600))
	}
	writeProfile()
	server.Setenv(t, []string{"AWS_ACCESS_KEY_ID=", "AWS_SHARED_CREDENTIALS_FILE=" + file})
	// A retry does not count, since a server that has just started may ask for one.
	var mu sync.Mutex
	asked := make(map[string]bool)
	link.Set(proxy.Faults{Only: func(r *http.Request) bool {
		mu.Lock()
		defer mu.Unlock()
		asked[fmt.Sprint(r.Method, r.URL, strings.Contains(r.Header.Get("Authorization"), "/eu-north-1/"))] = true
		return false
	}})
	store := open(t, bucket.Name, s3.Options{Profile: "work"}, 0)
	storetest.Holds(t, store, "/a", []byte("abc"))
	mu.Lock()
	if len(asked) != 3 {
		t.Errorf("a wrong guess, a stat and a read took the requests %v", asked)
	}
	mu.Unlock()
	bucket.ChangeKeys(t)
	if _, err := store.Stat(t.Context(), "/a"); !errors.Is(err, fs.ErrPermission) {
		t.Errorf("revoked keys give %v", err)
	}
	writeProfile()
	storetest.Holds(t, store, "/a", []byte("abc"))
}

func TestCommitOutlivesALostReply(t *testing.T) {
	bucket := minio.NewBucket(t)
	link := behindProxy(t, bucket)
	store := open(t, bucket.Name, s3.Options{}, 0)
	for _, size := range []int{10, 9 << 20} {
		key, data := fmt.Sprint(size), storetest.Noise(0, size)
		w := storetest.Write(t.Context(), t, store, "/"+key, data, false)
		link.Reset()
		link.Set(proxy.Faults{LoseEvery: 1, Only: func(r *http.Request) bool {
			return r.Header.Get("If-None-Match") != "" && link.Counts().Lost == 0
		}})
		if err := w.Commit(); err != nil || link.Counts().Lost != 1 || !bytes.Equal(bucket.Get(t, key), data) {
			t.Errorf("%d bytes: %v, %+v", size, err, link.Counts())
		}
	}
}

func TestAStalledUploadFails(t *testing.T) {
	bucket := minio.NewBucket(t)
	link := behindProxy(t, bucket)
	w, err := open(t, bucket.Name, s3.Options{}, 2*time.Second).Create(t.Context(), "/a", 0, false)
	testkit.Must(t, err)
	link.Set(proxy.Faults{StallReply: true, Only: func(r *http.Request) bool { return r.Method == http.MethodPut }})
	n, err := w.Write(make([]byte, 200<<20))
	if !errors.Is(err, remote.ErrUnavailable) || n > 160<<20 || link.Counts().Stalled < 6 || w.Commit() == nil {
		t.Errorf("took %d bytes and gave %v, with %+v", n, err, link.Counts())
	}
	testkit.Must(t, w.Abort())
	if keys, uploads := bucket.Keys(t), bucket.Uploads(t, "a"); len(keys)+uploads > 0 {
		t.Errorf("left %q and %d uploads", keys, uploads)
	}
}
