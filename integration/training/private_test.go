package training

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"ndfs/internal/testkit"
	"ndfs/internal/testkit/lights3"
)

func TestNoDaemonOnEachStore(t *testing.T) {
	for name, open := range eachStore {
		t.Run(name, func(t *testing.T) {
			s := open(t)
			s.put("m.params", modelA)
			j := startJob(t, s.env...)
			j.holds(call("load", s.url+"/m.params"), 0, modelA)
			j.holds(call("share", s.url), len(modelA), modelA)
			j.holds(call("load", s.url+"/m.params/t1.npy"), 0, modelA[1:2])
			j.fails(call("load", s.url+"/absent.params"), s.url+"/absent.params")
		})
	}
}

func TestALoadAfterASaveIsFresh(t *testing.T) {
	for name, open := range eachStore {
		t.Run(name, func(t *testing.T) {
			s := open(t)
			s.put("first.params", modelA)
			m, j := s.mount(t, nil, "--metadata-ttl=1h"), startJob(t, append(s.env, "NDFS_OPTIONS=--metadata-ttl=1h")...)
			j.do("import numpy")
			for _, folder := range []string{s.url, m.Dir} {
				j.fails(call("load", folder+"/new/model.safetensors"), "new")
			}
			s.put("new/first.params", modelA) // a local save needs its folder
			for step := range 3 {
				j.do(`ndfs.save(%q, {"step": numpy.full(%d, %[2]d)}, force=True)`, s.url+"/new/model.safetensors", step)
				for _, path := range []string{s.url + "/new/model.safetensors", s.url + "/new", m.Path("new/model.safetensors"), m.Path("new")} {
					if got := evaluate[int](j, "int("+call("load", path)+`["step"].sum())`); got != step*step {
						t.Errorf("after save %d, %s adds up to %d", step, path, got)
					}
				}
			}
		})
	}
}

func TestThePrivateDaemonFollowsTheCredentials(t *testing.T) {
	s, _ := s3Store(t)
	s.put("m.params", modelA)
	j, load := startJob(t, s.env...), call("load", s.url+"/m.params")
	j.do(`import os; right = os.environ["AWS_SECRET_ACCESS_KEY"]`)
	for range 2 {
		j.do(`os.environ["AWS_SECRET_ACCESS_KEY"] = "wrong"`)
		j.do("try: %s\nexcept ndfs.Error as error: kind = error.kind", load)
		if kind := evaluate[string](j, `globals().pop("kind")`); kind != "permission" {
			t.Errorf("a wrong key gave the kind %q", kind)
		}
		j.do(`os.environ["AWS_SECRET_ACCESS_KEY"] = right`)
		j.holds(load, 0, modelA)
	}
}

func TestPrivateDaemonsShareOneCopy(t *testing.T) {
	s := localStore(t)
	s.put("m.params", modelA)
	s3 := lights3.Start(t, s.url)
	env := withCache(t, s3.Env(), "")
	// What a short program has loaded is in the cache when it ends.
	testkit.Output(t, python(t, "conda", env, "-c", "import ndfs; "+call("load", s3.URL("m.params"))))
	s3.Reset()
	const mapped = `{line.split()[4] for line in open("/proc/self/maps") if "/v1/" in line}.pop()`
	var inodes [2]string
	for i := range inodes {
		j := startJob(t, env...)
		j.do("arrays = %s", call("share", s3.URL("m.params")))
		j.holds("arrays", len(modelA), modelA)
		inodes[i] = evaluate[string](j, mapped)
	}
	if fetched := s3.Counts().Bytes; fetched > 0 || inodes[0] != inodes[1] {
		t.Errorf("two more jobs fetched %d bytes, and mapped the inodes %q", fetched, inodes)
	}
}

func BenchmarkFirstLoad(b *testing.B) {
	s := localStore(b)
	s.put("m.params", modelA)
	script := fmt.Sprintf("import numpy, time; start = time.perf_counter(); import ndfs; %s; print(time.perf_counter() - start)", call("load", s.url+"/m.params"))
	whole := func(script string) func() time.Duration {
		return func() time.Duration {
			return testkit.Timed(func() { testkit.Output(b, python(b, "conda", nil, "-c", script)) })
		}
	}
	took := testkit.InTurns(15, whole("import numpy"), whole(script), func() time.Duration {
		printed, err := strconv.ParseFloat(strings.TrimSpace(testkit.Output(b, python(b, "conda", nil, "-c", script))), 64)
		testkit.Must(b, err)
		return time.Duration(printed * float64(time.Second))
	})
	testkit.Figure("import ndfs and load 4 MiB with no daemon running: milliseconds", 1000*took[2])
	testkit.AtMost("A whole program that does so: milliseconds beyond one that imports NumPy", 1000*(took[1]-took[0]), 150)
}
