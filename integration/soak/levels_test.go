package soak

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"ndfs/internal/testkit"
)

const mib = 1 << 20

// gauge is something of a daemon's that must level off.
type gauge struct {
	name string
	read func(testing.TB, *testkit.Mounted) float64
	// slack is how far the load alone may move it, and warmUp what it may gain while
	// the daemon's pools fill.
	slack, warmUp float64
}

func resident(fields ...string) func(testing.TB, *testkit.Mounted) float64 {
	return func(t testing.TB, m *testkit.Mounted) (total float64) {
		for _, field := range fields {
			total += float64(testkit.ProcessBytes(t, m.Pid, field)) / mib
		}
		return total
	}
}

// The cache's buffers are shared memory, and take up to 184 MiB.
var memory = gauge{"MiB of memory", resident("RssAnon", "RssShmem"), 0, 184 + 64}

// A daemon keeps up to 128 idle objects, each with a descriptor and a mapping.
var gauges = []gauge{
	memory,
	// The sum could hide a leak behind buffers that shrink.
	{"MiB of anonymous memory", resident("RssAnon"), 32, 64},
	{"descriptors", func(t testing.TB, m *testkit.Mounted) float64 {
		return float64(len(testkit.Names(t, fmt.Sprintf("/proc/%d/fd", m.Pid))))
	}, 20, 128},
	{"mappings", func(t testing.TB, m *testkit.Mounted) float64 {
		return float64(bytes.Count(testkit.ReadFile(t, fmt.Sprintf("/proc/%d/maps", m.Pid)), []byte("\n")))
	}, 20, 128},
	{"goroutines", func(_ testing.TB, m *testkit.Mounted) float64 {
		var status struct{ Goroutines float64 }
		m.Status(&status)
		return status.Goroutines
	}, 20, 40},
}

// levels is the samples of some gauges of one daemon.
type levels struct {
	gauges  []gauge
	samples [][]float64
}

func newLevels(gauges ...gauge) *levels { return &levels{gauges, make([][]float64, len(gauges))} }

func (l *levels) sample(t testing.TB, m *testkit.Mounted) {
	for i, g := range l.gauges {
		l.samples[i] = append(l.samples[i], g.read(t, m))
	}
}

// verdict logs the figures of a soak of this length, and returns its leaks.
func (l *levels) verdict(t testing.TB, name string, length time.Duration) (err error) {
	if len(l.samples[0]) < 4 {
		return errors.New("too few samples to judge the levels")
	}
	for i, g := range l.gauges {
		medians := quarters(l.samples[i])
		t.Logf("%s: %s: the median of each quarter is %.0f, the last against the second %.2f, and the peak %.0f",
			name, g.name, medians, medians[3]/medians[1], slices.Max(l.samples[i]))
		if leak := g.levelsOff(medians, length); leak != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", name, leak))
		}
	}
	return err
}

// watchLevels needs daemons that last as long as the soak.
func (s *site) watchLevels(ctx context.Context) {
	began, reading, writing := time.Now(), newLevels(gauges...), newLevels(gauges...)
	for pause(ctx, 500*time.Millisecond) {
		reading.sample(s.t, s.daemon())
		writing.sample(s.t, s.writable())
	}
	length := time.Since(began)
	if err := errors.Join(reading.verdict(s.t, s.name, length), writing.verdict(s.t, s.name+", writable", length)); err != nil && !s.t.Failed() {
		s.fail(err)
	}
}

// watchHost ends the soak before it uses up the machine.
func watchHost(ctx context.Context, t *testing.T) {
	const reserve = 512 * mib
	for second := 0; pause(ctx, time.Second); second++ {
		available, err := testkit.ProcBytes("/proc/meminfo", "MemAvailable")
		var disk unix.Statfs_t
		testkit.Must(t, errors.Join(err, unix.Statfs(os.TempDir(), &disk)))
		free := int64(disk.Bavail) * disk.Bsize
		left := fmt.Sprintf("after %ds the host has %d MiB of memory available, and %d MiB of disk", second, available[0]/mib, free/mib)
		if min(available[0], free) < reserve {
			t.Errorf("stopping: %s", left)
			return
		}
		if second%30 == 0 {
			t.Log(left)
		}
	}
}

// checkCacheSize needs a cache at rest, since a walk takes time.
func (s *site) checkCacheSize() {
	var used int64
	testkit.Must(s.t, filepath.WalkDir(s.cache().dir, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		if info, err := entry.Info(); err == nil {
			used += info.Sys().(*syscall.Stat_t).Blocks * 512
		}
		return nil
	}))
	if used > cacheBytes {
		s.fail(fmt.Errorf("the cache takes %d bytes; want at most %d", used, cacheBytes))
	}
}
