package remote_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"ndfs/internal/testkit"
	"ndfs/internal/testkit/hadoop"
	"ndfs/internal/testkit/proxy"
)

func TestEveryThirdRequestFails(t *testing.T) {
	onEachStore(t, func(t *testing.T, s *site) {
		for _, faults := range []proxy.Faults{{RefuseEvery: 3}, {CutEvery: 3, Middle: 10_000}} {
			s.set(faults)
			m := s.mount()
			counts := s.traffic(func() { readModel(t, m) })
			if errs := statusOf(m).RecentErrors; counts.Refused+counts.Cut < 10 || len(errs) > 0 {
				t.Errorf("%+v gave %+v and the errors %+v", faults, counts, errs)
			}
			m.Unmount()
		}
	})
}

func TestOutages(t *testing.T) {
	const timeout = 2 * time.Second
	onEachStore(t, func(t *testing.T, s *site) {
		m, want := s.mount("--timeout", timeout.String(), "--metadata-ttl", "0"), model().data
		cached := model().tensor("l3.q.weight")
		testkit.Must(t, readTensors(m.Path(modelName), cached))
		file := open(t, m.Path(modelName, ".ndfs/source"))
		for i, faults := range []*proxy.Faults{{StallReply: true}, {StallBody: true, Middle: 200, Only: proxy.IsObjectRead}, nil} {
			// Far from all that has been read, or read ahead.
			off := int64(2+2*i) * mib
			each(s.all, (*proxy.Proxy).Down)
			if faults != nil {
				each(s.all, func(p *proxy.Proxy) { p.Set(*faults); p.Reset(); p.Up() })
			}
			if faults != nil && faults.StallBody {
				go stallAllOnceOneHas(s)
			}
			var err error
			if took := testkit.Timed(func() { err = readPage(t, file, want, off) }); !errors.Is(err, syscall.EIO) || took > 2*timeout {
				t.Errorf("%+v: a read gives %v after %v", faults, err, took)
			}
			if faults != nil && stalls(s) == 0 {
				t.Errorf("%+v: nothing stalled", faults)
			}
			// Under a new name, so that the daemon's cache answers and not the kernel's.
			cached.name = fmt.Sprint("l3.q.weight@0:", 1000+i)
			testkit.Must(t, readTensors(m.Path(modelName), cached))
			testkit.Contains(t, testkit.Run(t, "status", m.Dir), "the store is unavailable since", "read failed", s.url+"/"+modelName)

			each(s.all, func(p *proxy.Proxy) { p.Down(); p.Set(proxy.Faults{}); p.Up() })
			testkit.Eventually(t, "reads to work again", func() bool { return readPage(t, file, want, off) == nil })
			testkit.Eventually(t, "the outage's end", func() bool { return statusOf(m).Store.UnavailableSince.IsZero() })
		}
	})
}

func stalls(s *site) (total int64) {
	each(s.all, func(p *proxy.Proxy) { total += p.Counts().Stalled })
	return total
}

// stallAllOnceOneHas keeps each new attempt from bringing half of what is left.
func stallAllOnceOneHas(s *site) {
	for stalls(s) == 0 && s.t.Context().Err() == nil {
		time.Sleep(time.Millisecond)
	}
	each(s.all, func(p *proxy.Proxy) { p.Set(proxy.Faults{StallReply: true}) })
}

func TestAReadOutlastsAShortOutage(t *testing.T) {
	onEachStore(t, func(t *testing.T, s *site) {
		m := s.mount()
		testkit.Names(t, m.Path(modelName))
		each(s.all, (*proxy.Proxy).Down)
		done := make(chan error)
		go func() { done <- readTensors(m.Path(modelName), model().tensors[0]) }()
		testkit.Eventually(t, "failed requests", func() bool { return statusOf(m).Store.Failures > 3 })
		each(s.all, (*proxy.Proxy).Up)
		testkit.Must(t, <-done)
	})
}

func TestAStalledReadHoldsNobody(t *testing.T) {
	t.Parallel()
	s := onS3(t).withModel()
	m := s.mount("--timeout", "1h")
	testkit.Names(t, m.Path(modelName))
	s.set(proxy.Faults{StallBody: true, Only: proxy.IsObjectRead})
	for name, end := range []func(reader *os.Process){
		func(reader *os.Process) { testkit.Must(t, reader.Kill()) },
		func(*os.Process) { testkit.Run(t, "unmount", "--force", m.Dir) },
	} {
		stalled := s.counts().Stalled
		reader := testkit.Command(t, "cat", m.Path(modelName, fmt.Sprintf("l%d.up.weight.npy", name)))
		testkit.Must(t, reader.Start())
		testkit.Eventually(t, "a stall", func() bool { return s.counts().Stalled > stalled })
		if end(reader.Process); reader.Wait() == nil {
			t.Error("the reader succeeded")
		}
	}
	m.Wait()
}

func TestADatanodeStops(t *testing.T) {
	t.Parallel()
	s, cluster := onHDFS(t).withModel(), hadoop.Shared(t)
	m := s.mount("--timeout", "3s")
	file := open(t, m.Path(modelName, ".ndfs/source"))
	testkit.Must(t, readPage(t, file, model().data, 0))
	// The one in use stops. Its proxy then hangs up on whoever comes.
	used := 0
	if s.data[1].Counts().Requests > s.data[0].Counts().Requests {
		used = 1
	}
	defer cluster.StopDatanode(t, used)()
	readModel(t, m)
	if s.data[used].Counts().Unreachable == 0 {
		t.Error("no read tried the stopped datanode")
	}
}

func TestReplacedWhileOpen(t *testing.T) {
	// The tensor is too large to be fetched whole when it is opened.
	sized := func(seed byte) *checkpoint { return pack(seed, []string{"embed"}, [][]int64{{17 << 10, 1024}}) }
	old, same := sized(1), sized(2)
	onEachStore(t, func(t *testing.T, s *site) {
		s.put("keep", nil)
		m := s.mount("--metadata-ttl", "100ms", "--cache-size", "4M")
		for name, next := range map[string]*checkpoint{"same.params": same, "shorter.params": newCheckpoint(3, 64, 2), "deleted.params": nil} {
			s.put(name, old.data)
			testkit.Eventually(t, name, func() bool { _, err := os.Stat(m.Path(name)); return err == nil })
			files := map[*os.File][]byte{open(t, m.Path(name, ".ndfs/source")): old.data, open(t, m.Path(name, "embed.raw")): old.tensors[0].data}
			for file, want := range files {
				testkit.Must(t, readPage(t, file, want, 0))
			}
			if next == nil {
				s.remove(name)
			} else {
				s.put(name, next.data)
			}
			for file, want := range files {
				if got, err := io.ReadAll(file); !errors.Is(err, syscall.ESTALE) || !bytes.HasPrefix(want, got) {
					t.Errorf("%s gives %d bytes and %v", file.Name(), len(got), err)
				}
			}
			time.Sleep(100 * time.Millisecond)
			if next != nil {
				testkit.Must(t, readTensors(m.Path(name), next.tensors...))
			} else if _, err := os.Stat(m.Path(name)); !errors.Is(err, fs.ErrNotExist) {
				t.Errorf("a deleted container gives %v", err)
			}
		}
		testkit.Contains(t, m.Log(), "replaced or deleted")
	})
}

func TestRepeatedErrorsAreLoggedAtABoundedRate(t *testing.T) {
	t.Parallel()
	const reads = 300
	s := onS3(t).withModel()
	m := s.mount()
	file := open(t, m.Path(modelName, ".ndfs/source"))
	s.remove(modelName)
	took := testkit.Timed(func() {
		for range reads {
			if readPage(t, file, model().data, 20*mib) == nil {
				t.Fatal("a deleted object was read")
			}
		}
	})
	errs := statusOf(m).RecentErrors
	if lines := strings.Count(m.Log(), "read failed"); lines == 0 || lines > 2+int(took.Seconds()) || len(errs) != 1 || errs[0].Count < reads {
		t.Errorf("%d failed reads gave %d lines, and the errors %+v", reads, lines, errs)
	}
}
