package remote_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"ndfs/internal/telemetry"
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

func smallDisk(t *testing.T, size string) string {
	disk := t.TempDir()
	if err := unix.Mount("tmpfs", disk, "tmpfs", 0, "size="+size); errors.Is(err, unix.EPERM) {
		t.Skip("making a small disk needs the right to mount")
	} else {
		testkit.Must(t, err)
	}
	t.Cleanup(func() { testkit.Must(t, unix.Unmount(disk, unix.MNT_DETACH)) })
	return disk
}

// A thin disk accepts writes, and finds that it has no room only at writeback.
func TestTheCachesDiskLosesWrites(t *testing.T) {
	t.Parallel()
	image, disk := filepath.Join(smallDisk(t, "16m"), "image"), t.TempDir()
	testkit.Output(t, testkit.Command(t, "/usr/sbin/mkfs.ext4", "-q", "-b", "4096", "-N", "256", "-J", "size=4", "-E", "nodiscard,lazy_journal_init=0", image, "256M"))
	if result := testkit.Finish(t, testkit.Command(t, "mount", "-o", "loop,dioread_lock", image, disk)); result.Status != 0 {
		t.Skipf("this host has no loop device to give: %s", result.Stderr)
	}
	t.Cleanup(func() { testkit.Must(t, unix.Unmount(disk, unix.MNT_DETACH)) })
	m := onS3(t).withModel().mount("--cache-dir", disk+"/cache", "--cache-size", "128M")
	source := m.Path(modelName, ".ndfs/source")
	testkit.Finish(t, testkit.NDFS(t, "prefetch", source)) // it may already see the loss
	testkit.Eventually(t, "the loss to show in the status", func() bool {
		files, _ := filepath.Glob(disk + "/cache/v1/*-*")
		for _, name := range files {
			if file, err := os.Open(name); err == nil {
				_ = file.Sync() // fails, and leaves the pages clean
				_ = unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED)
				file.Close()
			}
		}
		testkit.Uncache(t, source)
		holds(t, source, model().data)
		return slices.ContainsFunc(statusOf(m).RecentErrors, func(p telemetry.Problem) bool { return strings.Contains(p.Error, "lost writes") })
	})
}

func TestTheCachesDiskIsFull(t *testing.T) {
	t.Parallel()
	disk := smallDisk(t, "8m")
	s, filler := onS3(t).withModel(), filepath.Join(disk, "filler")
	if err := os.WriteFile(filler, make([]byte, 9*mib), 0o600); !errors.Is(err, unix.ENOSPC) {
		t.Fatalf("filling the disk gives %v", err)
	}
	m := s.mount("--cache-dir", disk+"/cache", "--cache-size", "1G")
	readModel(t, m)
	if status := statusOf(m); status.Cache.Bypassed == 0 || len(status.RecentErrors) == 0 {
		t.Errorf("the status does not show the full disk: %+v", status)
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
