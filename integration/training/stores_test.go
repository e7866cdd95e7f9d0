package training

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"ndfs/internal/testkit"
	"ndfs/internal/testkit/fakecuda"
	"ndfs/internal/testkit/hadoop"
	"ndfs/internal/testkit/minio"
	"ndfs/internal/testkit/proxy"
)

// store is a folder of a test's own.
type store struct {
	url string
	env []string
	put func(name string, arrays []testkit.Array)
}

func params(t testing.TB, arrays []testkit.Array) []byte {
	path := filepath.Join(t.TempDir(), "made.params")
	testkit.WriteParams(t, path, arrays...)
	return testkit.ReadFile(t, path)
}

func localStore(t testing.TB) store {
	dir := t.TempDir()
	return store{dir, nil, func(name string, arrays []testkit.Array) {
		testkit.WriteParams(t, filepath.Join(dir, name), arrays...)
	}}
}

func s3Store(t testing.TB) (store, *proxy.Proxy) {
	bucket := minio.NewBucket(t)
	link := proxy.HTTP(t, bucket.Addr)
	return store{bucket.URL("models"), bucket.EnvVia(link.URL()), func(name string, arrays []testkit.Array) {
		bucket.Put(t, "models/"+name, params(t, arrays))
	}}, link
}

func hdfsStore(t testing.TB) store {
	cluster := hadoop.Shared(t)
	dir := cluster.NewDir(t)
	return store{cluster.URL(dir), cluster.Env(), func(name string, arrays []testkit.Array) {
		cluster.Put(t, dir+"/"+name, params(t, arrays))
	}}
}

func (s store) mount(t testing.TB, env []string, flags ...string) *testkit.Mounted {
	t.Helper()
	return testkit.MountEnv(t, slices.Concat(s.env, env), s.url, flags...)
}

var eachStore = map[string]func(testing.TB) store{
	"local": localStore,
	"s3":    func(t testing.TB) store { s, _ := s3Store(t); return s },
	"hdfs":  hdfsStore,
}

func TestALifetimeOnEachStore(t *testing.T) {
	for name, open := range eachStore {
		t.Run(name, func(t *testing.T) {
			s, machine := open(t), fakecuda.New(t)
			first, second := model(1, 10), model(2, 11)
			s.put("m.params", first)
			m := s.mount(t, machine.Env, "--metadata-ttl=0")
			j, path := startJob(t, slices.Concat(s.env, machine.Env)...), m.Path("m.params")
			j.do("copied, mapped, staged = %s, %s, %s", call("load", path), call("share", path), call("share", path, onGPU))
			holdsFirst := func() {
				t.Helper()
				j.holds("copied", 0, first)
				j.holds("mapped", len(first), first)
				j.holds("staged", len(first), first)
			}
			holdsFirst()
			j.fails(call("share", path, `names=["absent"]`), "absent")

			for _, variable := range []string{"mapped", "staged"} {
				j.do("ndfs.save(%q, %s)", s.url+"/"+variable+".safetensors", variable)
				j.holds(call("load", m.Path(variable+".safetensors")), 0, first)
			}
			j.fails(fmt.Sprintf("ndfs.save(%q, copied)", s.url+"/m.params"), "exists")

			s.put("m.params", second)
			j.holds(call("load", path), 0, second)
			j.holds(call("share", path), len(second), second)
			j.holds(call("share", path, onGPU), len(second), second)
			holdsFirst()

			socket := statusOf(m).Socket
			m.Kill()
			holdsFirst()
			j.fails(call("share", path), "daemon", "ended")
			j.fails(call("share", "m.params", fmt.Sprintf("socket=%q", socket)), "no ndfs daemon")
			j.do("del staged")
			testkit.Eventually(t, "the device to be empty", func() bool { return machine.InUse() == 0 })
		})
	}
}

func TestSharedArraysSurviveEviction(t *testing.T) {
	s, _ := s3Store(t)
	kept, other := model(1, 8), model(2, 80)
	s.put("kept.params", kept)
	s.put("other.params", other)
	flags := []string{"--cache-dir", t.TempDir(), "--cache-size=48M"}
	m, j := s.mount(t, nil, flags...), startJob(t)
	j.do("kept = %s", call("share", m.Path("kept.params")))
	j.holds(call("load", m.Path("other.params")), 0, other)
	j.holds("kept", len(kept), kept)

	// The pins outlive their daemon.
	m.Kill()
	m = s.mount(t, nil, flags...)
	j.do("other = %s", call("share", m.Path("other.params")))
	fitted := evaluate[int](j, "count_shared(other)")
	if fitted == 0 || fitted > 48-len(kept) {
		t.Errorf("%d MiB are shared beside %d, in a cache of 48", fitted, len(kept))
	}
	j.holds("other", fitted, other)
	j.holds("kept", len(kept), kept)

	// And they end with the arrays.
	j.do("del kept, other")
	s.put("next.params", model(3, 24))
	j.holds(call("share", m.Path("next.params")), 24, model(3, 24))
}

func TestSharingRowsFetchesOnlyThose(t *testing.T) {
	s, link := s3Store(t)
	whole := testkit.Array{Name: "w", Shape: []int64{8192, 1024}}
	s.put("m.params", []testkit.Array{whole})
	m, j := s.mount(t, nil), startJob(t)
	testkit.Names(t, m.Path("m.params"))
	link.Reset()
	rows := testkit.Array{Name: "w", Shape: []int64{1024, 1024}}
	j.holds(call("share", m.Path("m.params"), `names=["w@:1024"]`), 1, []testkit.Array{rows})
	if fetched := link.Counts().ObjectBytes; fetched > rows.Size()+2<<20 {
		t.Errorf("fetched %d bytes for %d", fetched, rows.Size())
	}
}

// stall mounts a listed container whose bytes do not arrive.
func stall(t *testing.T, env []string, flags ...string) (store, *proxy.Proxy, *testkit.Mounted) {
	s, link := s3Store(t)
	s.put("m.params", model(1, 24))
	m := s.mount(t, env, flags...)
	// A short --timeout may strike early on a busy machine.
	testkit.Eventually(t, "a listing", func() bool {
		_, err := os.ReadDir(m.Path("m.params"))
		return err == nil
	})
	link.Set(proxy.Faults{StallReply: true, Only: proxy.IsObjectRead})
	return s, link, m
}

func awaitStall(t *testing.T, link *proxy.Proxy) {
	t.Helper()
	testkit.Eventually(t, "a request to stall", func() bool { return link.Counts().Stalled > 0 })
}

var requests = map[string]func(path string) string{
	"load":  func(path string) string { return call("load", path) },
	"share": func(path string) string { return call("share", path) },
	"GPU":   func(path string) string { return call("share", path, onGPU) },
}

func TestInterruptedRequests(t *testing.T) {
	type scene struct {
		store
		link *proxy.Proxy
		m    *testkit.Mounted
		j    *job
		code string
	}
	for name, interrupt := range map[string]func(*testing.T, scene){
		"the daemon dies": func(t *testing.T, s scene) {
			s.m.Kill()
			testkit.Contains(t, s.j.await().Error, "daemon ended")
		},
		"the daemon stops": func(t *testing.T, s scene) {
			s.m.Unmount()
			testkit.Contains(t, s.j.await().Error, "daemon ended")
		},
		"the client dies": func(t *testing.T, s scene) {
			s.j.kill()
			testkit.Eventually(t, "the upload to be dropped", func() bool { return len(statusOf(s.m).Staged) == 0 })
			s.link.Set(proxy.Faults{})
			startJob(t).holds(call("load", s.m.Path("m.params")), 0, model(1, 24))
		},
		"the source is replaced": func(t *testing.T, s scene) {
			s.put("m.params", model(2, 24))
			s.link.Set(proxy.Faults{})
			testkit.Contains(t, s.j.await().Error, "m.params", "replaced")
			s.j.do("arrays = %s", s.code)
			s.j.holds("arrays", evaluate[int](s.j, "count_shared(arrays)"), model(2, 24))
			s.j.do("del arrays")
		},
	} {
		for kind, request := range requests {
			t.Run(kind+"/"+name, func(t *testing.T) {
				machine := fakecuda.New(t)
				s := scene{j: startJob(t, machine.Env...)}
				s.store, s.link, s.m = stall(t, machine.Env, "--metadata-ttl=0")
				s.code = request(s.m.Path("m.params"))
				s.j.begin("%s", s.code)
				awaitStall(t, s.link)
				interrupt(t, s)
				s.m.Unmount()
				testkit.Eventually(t, "the device to be empty", func() bool { return machine.InUse() == 0 })
			})
		}
	}
}

func TestAStoreThatStopsAnswering(t *testing.T) {
	machine := fakecuda.New(t)
	_, link, m := stall(t, machine.Env, "--timeout=1s")
	j, path := startJob(t, machine.Env...), m.Path("m.params")
	for _, request := range requests {
		j.fails(request(path), "m.params", "no answer")
	}
	if used := machine.InUse(); used != 0 {
		t.Errorf("%d bytes stay on the device", used)
	}
	link.Set(proxy.Faults{})
	testkit.Eventually(t, "the store to be used again", func() bool {
		j.begin("arrays = %s", call("share", path, onGPU))
		return j.await().Error == ""
	})
	j.holds("arrays", 24, model(1, 24))
}

func TestRewriteInPlaceDuringALoad(t *testing.T) {
	s := localStore(t)
	s.put("m.params", model(1, 4))
	m, j := s.mount(t, nil), startJob(t)
	// The job rewrites the file between being offered its bytes and copying them.
	j.do(`
fill = ndfs._arrays.Tensor.fill
def rewriting(*arguments):
    with open(%q, "ab") as file:
        file.write(b"more")
    fill(*arguments)
ndfs._arrays.Tensor.fill = rewriting`, filepath.Join(s.url, "m.params"))
	j.fails(call("load", m.Path("m.params")), "replaced")
}
