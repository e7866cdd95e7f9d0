package remote_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"ndfs/internal/testkit"
	"ndfs/internal/testkit/proxy"
)

func TestTheCacheOutlivesAMount(t *testing.T) {
	onEachStore(t, func(t *testing.T, s *site) {
		dir := filepath.Join(t.TempDir(), "cache")
		first := s.mount("--cache-dir", dir)
		readModel(t, first)
		first.Unmount()
		if counts := s.traffic(func() { readModel(t, s.mount("--cache-dir", dir)) }); counts.ObjectRequests > 0 {
			t.Errorf("a second mount fetched %+v", counts)
		}
		testkit.Must(t, filepath.Walk(dir, func(name string, info fs.FileInfo, err error) error {
			if err == nil && info.Mode().Perm()&0o077 != 0 {
				t.Errorf("%s has mode %v", name, info.Mode())
			}
			return err
		}))
	})
}

func TestDaemonsShareACacheSmallerThanTheContainer(t *testing.T) {
	t.Parallel()
	s, dir := onS3(t).withModel(), t.TempDir()
	var readers errgroup.Group
	var mounts []*testkit.Mounted
	for seed := range uint64(2) {
		m := s.mount("--cache-dir", dir, "--cache-size", "6M")
		mounts = append(mounts, m)
		readers.Go(func() error { return readTensors(m.Path(modelName), model().shuffled(seed)...) })
		readers.Go(func() error { return readTensors(m.Path(modelName), model().tensors...) })
	}
	testkit.Must(t, readers.Wait())
	holds(t, mounts[0].Path(modelName, ".ndfs/source"), model().data)
	for _, m := range mounts {
		m.Unmount()
	}
	if used := diskUsage(dir); used > 6*mib || used < mib {
		t.Errorf("the cache takes %d bytes", used)
	}
}

func TestTheCachesDiskIsFull(t *testing.T) {
	t.Parallel()
	disk := t.TempDir()
	if err := unix.Mount("tmpfs", disk, "tmpfs", 0, "size=8m"); errors.Is(err, unix.EPERM) {
		t.Skip("making a small disk needs the right to mount")
	} else {
		testkit.Must(t, err)
	}
	t.Cleanup(func() { testkit.Must(t, unix.Unmount(disk, unix.MNT_DETACH)) })
	s, filler := onS3(t).withModel(), filepath.Join(disk, "filler")
	if err := os.WriteFile(filler, make([]byte, 9*mib), 0o600); !errors.Is(err, unix.ENOSPC) {
		t.Fatalf("filling the disk gives %v", err)
	}
	m := s.mount("--cache-dir", disk+"/cache", "--cache-size", "1G")
	readModel(t, m)
	if cache := statusOf(m).Cache; cache.Bypassed == 0 {
		t.Errorf("the disk had room: %+v", cache)
	}
	// Now the cache itself fills the disk.
	testkit.Must(t, os.Remove(filler))
	holds(t, m.Path(modelName, ".ndfs/source"), model().data)
	if used := diskUsage(disk); used < 4*mib {
		t.Errorf("with room again, the cache takes only %d bytes", used)
	}
}

func TestKilledInMidFetch(t *testing.T) {
	onEachStore(t, func(t *testing.T, s *site) {
		dir := t.TempDir()
		m := s.mount("--cache-dir", dir)
		testkit.Names(t, m.Path(modelName))
		s.set(proxy.Faults{StallBody: true, Middle: 600_000, Only: proxy.IsObjectRead})
		reader := testkit.Command(t, "cat", m.Path(modelName, "embed.npy"))
		testkit.Must(t, reader.Start())
		testkit.Eventually(t, "several stalls", func() bool { return s.counts().Stalled >= 3 })
		if m.Kill(); reader.Wait() == nil {
			t.Error("the reader succeeded")
		}
		s.set(proxy.Faults{})
		again := s.mount("--cache-dir", dir)
		readModel(t, again)
		if fetched := statusOf(again).Store.FetchedBytes; fetched >= model().size() {
			t.Errorf("nothing was kept: fetched %d bytes", fetched)
		}
	})
}

func TestPrefetchAndStatus(t *testing.T) {
	onEachStore(t, func(t *testing.T, s *site) {
		dir := t.TempDir()
		s.put("sub/notes.txt", []byte("notes"))
		if result := s.ndfs("prefetch", s.url, "--cache-size", "1M"); result.Status != 1 || !strings.Contains(result.Stderr, "--cache-size") {
			t.Errorf("too small a cache gives %+v", result)
		}
		if result := s.ndfs("prefetch", s.url, "--cache-dir", dir); result.Status != 0 || result.Stderr != "" || !strings.Contains(result.Stdout, "2 files") {
			t.Errorf("without a terminal, prefetch gives %+v", result)
		}
		byMount := s.mount()
		testkit.Run(t, "prefetch", byMount.Dir)
		for _, m := range []*testkit.Mounted{byMount, s.mount("--cache-dir", dir)} {
			counts := s.traffic(func() {
				readModel(t, m)
				holds(t, m.Path("sub/notes.txt"), []byte("notes"))
			})
			if got := statusOf(m); counts.ObjectRequests > 0 || got.Cache.Bytes < model().size() || got.Cache.Hits == 0 || got.Store.Requests == 0 {
				t.Errorf("after prefetch, reading takes %+v, with %+v", counts, got)
			}
			testkit.Contains(t, testkit.Run(t, "status", m.Dir), s.url, "hit rate", "request", "none")
		}
	})
}

func TestPrefetchShowsProgressOnATerminal(t *testing.T) {
	t.Parallel()
	s := onS3(t).withModel()
	s.set(proxy.Faults{Bandwidth: 1 * mib})
	cmd := testkit.Command(t, testkit.Tool(t, "conda/bin/python"), "-c", "import pty, sys; pty.spawn(sys.argv[1:])",
		testkit.Binary(), "prefetch", s.url+"/"+modelName, "--cache-dir", t.TempDir())
	cmd.Env = append(os.Environ(), s.env...)
	testkit.Contains(t, testkit.Output(t, cmd), "fetching", "/26 MiB", "B/s", "s]", "1 file")
}
