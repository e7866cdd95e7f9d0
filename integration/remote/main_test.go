// Package remote_test drives the real binary against MinIO and Hadoop, through
// proxies that slow or break the way to them.
package remote_test

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"testing"

	"ndfs/internal/cache"
	"ndfs/internal/objects"
	"ndfs/internal/telemetry"
	"ndfs/internal/testkit"
	"ndfs/internal/testkit/hadoop"
	"ndfs/internal/testkit/minio"
	"ndfs/internal/testkit/proxy"
)

func TestMain(m *testing.M) { testkit.Main(m) }

const (
	mib       = 1 << 20
	modelName = "model.params"
)

// model is the checkpoint of 27 MB that most tests read.
var model = sync.OnceValue(func() *checkpoint { return newCheckpoint(0, 256, 6) })

// site is a folder of a store, reached through proxies.
type site struct {
	t   testing.TB
	url string
	env []string
	// data are the proxies that files' bytes pass, and all includes the others.
	data, all []*proxy.Proxy
	put       func(name string, data []byte)
	remove    func(name string)
}

func onS3(t testing.TB) *site { return inBucket(t, minio.NewBucket(t)) }

func inBucket(t testing.TB, bucket *minio.Bucket) *site {
	links := []*proxy.Proxy{proxy.HTTP(t, bucket.Addr)}
	return &site{
		t: t, url: bucket.URL("models"), env: bucket.EnvVia(links[0].URL()), data: links, all: links,
		put:    func(name string, data []byte) { bucket.Put(t, "models/"+name, data) },
		remove: func(name string) { bucket.Remove(t, "models/"+name) },
	}
}

// sharedCluster lets one test at a time have the shared cluster's proxies.
var sharedCluster sync.Mutex

func onHDFS(t testing.TB) *site {
	sharedCluster.Lock()
	t.Cleanup(sharedCluster.Unlock)
	return inCluster(t, hadoop.Shared(t))
}

func inCluster(t testing.TB, cluster *hadoop.Cluster) *site {
	links, dir := cluster.Proxied(t), cluster.NewDir(t)
	return &site{
		t: t, url: "hdfs://" + dir, env: links.Env, data: links.Datanodes, all: append(links.Namenodes, links.Datanodes...),
		put:    func(name string, data []byte) { cluster.Put(t, dir+"/"+name, data) },
		remove: func(name string) { cluster.Remove(t, dir+"/"+name) },
	}
}

// onEachStore runs a test against S3 and HDFS, with the model in place.
func onEachStore(t *testing.T, test func(*testing.T, *site)) {
	t.Parallel()
	for name, open := range map[string]func(testing.TB) *site{"s3": onS3, "hdfs": onHDFS} {
		t.Run(name, func(t *testing.T) { test(t, open(t).withModel()) })
	}
}

func (s *site) withModel() *site {
	s.put(modelName, model().data)
	return s
}

func (s *site) mount(flags ...string) *testkit.Mounted {
	s.t.Helper()
	return testkit.MountEnv(s.t, s.env, s.url, flags...)
}

// ndfs runs a command with the site's environment and, unless args name one, an empty cache.
func (s *site) ndfs(args ...string) testkit.Result {
	s.t.Helper()
	cmd := testkit.NDFS(s.t, args...)
	cmd.Env = append(append(os.Environ(), s.env...), "XDG_CACHE_HOME="+s.t.TempDir())
	return testkit.Finish(s.t, cmd)
}

// run is ndfs for a command that must succeed.
func (s *site) run(args ...string) string {
	s.t.Helper()
	result := s.ndfs(args...)
	if result.Status != 0 {
		s.t.Fatalf("ndfs %q: status %d: %s", args, result.Status, result.Stderr)
	}
	return result.Stdout
}

// set gives these faults to the way of files' bytes, which on S3 is the only way.
func (s *site) set(faults proxy.Faults) { each(s.data, func(p *proxy.Proxy) { p.Set(faults) }) }

func each(links []*proxy.Proxy, do func(*proxy.Proxy)) {
	for _, link := range links {
		do(link)
	}
}

func (s *site) counts() (sum proxy.Counts) {
	each(s.data, func(p *proxy.Proxy) { sum = sum.Plus(p.Counts()) })
	return sum
}

// traffic returns what passed while work ran.
func (s *site) traffic(work func()) proxy.Counts {
	each(s.data, (*proxy.Proxy).Reset)
	work()
	return s.counts()
}

type status struct {
	Store        objects.Stats
	Cache        cache.Stats
	RecentErrors []telemetry.Problem `json:"recent_errors"`
}

func statusOf(m *testkit.Mounted) (s status) {
	m.Status(&s)
	return s
}

// readTensors fails at the first tensor that cannot be read or is wrong.
func readTensors(container string, tensors ...tensor) error {
	for _, want := range tensors {
		got, err := os.ReadFile(filepath.Join(container, want.name+".raw"))
		if err != nil {
			return err
		}
		if !bytes.Equal(got, want.data) {
			return fmt.Errorf("%s: the %d bytes read are wrong", want.name, len(got))
		}
	}
	return nil
}

func readModel(t testing.TB, m *testkit.Mounted) {
	t.Helper()
	if err := readTensors(m.Path(modelName), model().shuffled(0)...); err != nil {
		t.Fatalf("%v\n%s", err, m.Log())
	}
}

func holds(t testing.TB, path string, want []byte) {
	t.Helper()
	if got := testkit.ReadFile(t, path); !bytes.Equal(got, want) {
		t.Errorf("%s: its %d bytes are not the %d expected", path, len(got), len(want))
	}
}

func open(t testing.TB, path string) *os.File {
	t.Helper()
	file, err := os.Open(path)
	testkit.Must(t, err)
	t.Cleanup(func() { file.Close() })
	return file
}

// readPage reads a page of a file that holds want. Wrong bytes fail the test, even before an error.
func readPage(t testing.TB, file *os.File, want []byte, off int64) error {
	t.Helper()
	page := make([]byte, 4096)
	n, err := file.ReadAt(page, off)
	if !bytes.Equal(page[:n], want[off:][:n]) {
		t.Errorf("%s: the bytes at %d are wrong", file.Name(), off)
	}
	return err
}

// diskUsage is du, which counts too much while files change.
func diskUsage(dir string) (total int64) {
	_ = filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error { // what has gone takes no space
		if err == nil {
			total += info.Sys().(*syscall.Stat_t).Blocks * 512
		}
		return nil
	})
	return total
}
