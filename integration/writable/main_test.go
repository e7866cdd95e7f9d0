// Package writable_test changes files through writable mounts of a local folder, MinIO and
// Hadoop, and judges the result by each store's own client.
package writable_test

import (
	"bytes"
	"cmp"
	"io/fs"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/s3"

	"ndfs/internal/spool"
	"ndfs/internal/testkit"
	"ndfs/internal/testkit/hadoop"
	"ndfs/internal/testkit/minio"
	"ndfs/internal/testkit/proxy"
)

func TestMain(m *testing.M) { testkit.Main(m) }

const mib = 1 << 20

// site is an empty folder of a store.
type site struct {
	t   *testing.T
	url string
	env []string
	put func(name string, data []byte)
	get func(name string) []byte
	// names lists the files in a folder. It may list folders too.
	names func(dir string) []string
	// parts counts the parts in the unfinished uploads of a file, which no listing shows.
	parts func(name string) int
	// links lead to the store, and are nil for a local one.
	links []*proxy.Proxy
	// refuse makes the store refuse or accept writes.
	refuse func(bool)
}

func onDisk(t *testing.T) *site {
	dir := t.TempDir()
	return &site{
		t: t, url: dir, parts: func(string) int { return 0 },
		put: func(name string, data []byte) { testkit.WriteFile(t, filepath.Join(dir, name), data) },
		get: func(name string) []byte { return testkit.ReadFile(t, filepath.Join(dir, name)) },
		names: func(inner string) []string {
			return slices.Sorted(slices.Values(testkit.Names(t, filepath.Join(dir, inner))))
		},
		refuse: func(refusing bool) {
			testkit.NeedRoot(t)
			testkit.Output(t, testkit.Command(t, "chattr", map[bool]string{true: "+i", false: "-i"}[refusing], dir))
		},
	}
}

func onS3(t *testing.T) *site {
	bucket := minio.NewBucket(t)
	var refusing atomic.Bool
	toStore := &httputil.ReverseProxy{
		Director: func(r *http.Request) {
			r.URL = &url.URL{Scheme: "http", Host: bucket.Addr, Path: r.URL.Path, RawPath: r.URL.RawPath, RawQuery: r.URL.RawQuery}
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) },
	}
	gate := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if refusing.Load() && (r.Method == http.MethodPut || r.Method == http.MethodPost) {
			_, _ = new(bytes.Buffer).ReadFrom(r.Body)
			http.Error(w, "<Error><Code>AccessDenied</Code></Error>", http.StatusForbidden)
			return
		}
		toStore.ServeHTTP(w, r)
	}))
	t.Cleanup(gate.Close)
	link := proxy.HTTP(t, gate.Listener.Addr().String())
	return &site{
		t: t, url: bucket.URL("run"), env: bucket.EnvVia(link.URL()), links: []*proxy.Proxy{link}, refuse: refusing.Store,
		put: func(name string, data []byte) { bucket.Put(t, "run/"+name, data) },
		get: func(name string) []byte { return bucket.Get(t, "run/"+name) },
		parts: func(name string) (count int) {
			uploads, err := bucket.Client.ListMultipartUploads(t.Context(), &s3.ListMultipartUploadsInput{Bucket: &bucket.Name, Prefix: new("run/" + name)})
			testkit.Must(t, err)
			for _, upload := range uploads.Uploads {
				// It fails for an upload that has just gone.
				if parts, err := bucket.Client.ListParts(t.Context(), &s3.ListPartsInput{Bucket: &bucket.Name, Key: upload.Key, UploadId: upload.UploadId}); err == nil {
					count += len(parts.Parts)
				}
			}
			return count
		},
		names: func(dir string) (names []string) {
			for _, key := range bucket.Keys(t) {
				if path.Dir(key) == path.Join("run", dir) {
					names = append(names, path.Base(key))
				}
			}
			return names
		},
	}
}

// sharedCluster lets one test at a time have the shared cluster's proxies.
var sharedCluster sync.Mutex

func onHDFS(t *testing.T) *site {
	sharedCluster.Lock()
	t.Cleanup(sharedCluster.Unlock)
	cluster := hadoop.Shared(t)
	links, dir := cluster.Proxied(t), cluster.NewDir(t)
	return &site{
		t: t, url: "hdfs://" + dir, env: append(links.Env, "HADOOP_USER_NAME=trainer"), links: slices.Concat(links.Namenodes, links.Datanodes),
		put:    func(name string, data []byte) { cluster.Put(t, path.Join(dir, name), data) },
		get:    func(name string) []byte { return cluster.Get(t, path.Join(dir, name)) },
		names:  func(inner string) []string { return cluster.Names(t, path.Join(dir, inner)) },
		parts:  func(string) int { return 0 },
		refuse: func(refusing bool) { cluster.Mkdir(t, dir, map[bool]fs.FileMode{true: 0o755, false: 0o777}[refusing]) },
	}
}

func onEachStore(t *testing.T, test func(*testing.T, *site)) {
	t.Parallel()
	for name, open := range map[string]func(*testing.T) *site{"local": onDisk, "s3": onS3, "hdfs": onHDFS} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, open(t))
		})
	}
}

func (s *site) mount(flags ...string) *testkit.Mounted {
	s.t.Helper()
	return testkit.MountEnv(s.t, s.env, s.url, append([]string{"--writable"}, flags...)...)
}

// ndfs runs a command that can reach the store.
func (s *site) ndfs(args ...string) testkit.Result {
	cmd := testkit.NDFS(s.t, args...)
	cmd.Env = append(cmd.Environ(), s.env...)
	return testkit.Finish(s.t, cmd)
}

// expect checks the bytes that the store has under a name.
func (s *site) expect(name string, want []byte) {
	s.t.Helper()
	if got := s.get(name); !bytes.Equal(got, want) {
		s.t.Fatalf("the store's %s has %d bytes, starting %.20q; want %d, starting %.20q", name, len(got), got, len(want), want)
	}
}

func spoolOf(m *testkit.Mounted) spool.Status {
	var status struct{ Spool spool.Status }
	m.Status(&status)
	return status.Spool
}

// awaitIdle waits for the last closes, which the kernel reports after they have returned.
func awaitIdle(t *testing.T, m *testkit.Mounted) {
	t.Helper()
	testkit.Eventually(t, "an empty spool", func() bool {
		left, err := filepath.Glob(filepath.Join(spoolOf(m).Dir, "v1/work/*/*"))
		return err == nil && !slices.ContainsFunc(left, func(name string) bool { return !strings.HasSuffix(name, ".leftover") })
	})
}

// newRandom is seeded by NDFS_SEED, so that a run can be repeated, and others tried.
func newRandom(t *testing.T) *rand.Rand {
	seed, err := strconv.ParseUint(cmp.Or(os.Getenv("NDFS_SEED"), "1"), 10, 64)
	testkit.Must(t, err)
	var salt uint64
	for _, c := range t.Name() {
		salt = 31*salt + uint64(c)
	}
	return rand.New(rand.NewPCG(seed, salt))
}

// model returns a small container, whose bytes depend on the number of its rows.
func model(t *testing.T, rows int64) []byte {
	name := filepath.Join(t.TempDir(), "model.params")
	testkit.WriteParams(t, name, testkit.Arrays(2, rows, 256)...)
	return testkit.ReadFile(t, name)
}

// shell runs a script in a mount, and stops at its first failure.
func shell(t *testing.T, m *testkit.Mounted, script string) string {
	t.Helper()
	return testkit.Output(t, testkit.Command(t, "bash", "-ec", `cd "$0"; `+script, m.Dir, testkit.Binary()))
}
