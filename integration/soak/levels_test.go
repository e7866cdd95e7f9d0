package soak

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"ndfs/internal/testkit"
)

// gauge is something of a daemon's that must level off.
type gauge struct {
	name string
	read func(*site) int64
	// slack is how far the load alone may move it.
	slack int64
}

var gauges = []gauge{
	{"MiB of anonymous memory", func(s *site) int64 { return testkit.ProcessBytes(s.t, s.Pid, "RssAnon") >> 20 }, 64},
	{"descriptors", func(s *site) int64 { return int64(len(testkit.Names(s.t, fmt.Sprintf("/proc/%d/fd", s.Pid)))) }, 30},
	{"mappings", func(s *site) int64 {
		return int64(bytes.Count(testkit.ReadFile(s.t, fmt.Sprintf("/proc/%d/maps", s.Pid)), []byte("\n")))
	}, 40},
	{"goroutines", func(s *site) int64 {
		var status struct{ Goroutines int64 }
		s.Status(&status)
		return status.Goroutines
	}, 50},
}

// watchLevels compares the last quarter of the soak with the second. Whatever
// grows steadily more than doubles between them.
func (s *site) watchLevels(ctx context.Context) {
	samples := make([][]int64, len(gauges))
	for pause(ctx, 500*time.Millisecond) {
		for i, g := range gauges {
			samples[i] = append(samples[i], g.read(s))
		}
	}
	if len(samples[0]) < 4 {
		s.t.Errorf("%s: too few samples to judge the levels", s.name)
		return
	}
	for i, g := range gauges {
		var quarters [4]int64
		for q := range quarters {
			part := slices.Sorted(slices.Values(samples[i][q*len(samples[i])/4 : (q+1)*len(samples[i])/4]))
			quarters[q] = part[len(part)/2]
		}
		s.t.Logf("%s: %s, the median of each quarter: %v; at most %d", s.name, g.name, quarters, slices.Max(samples[i]))
		if quarters[3] > quarters[1]*3/2+g.slack {
			s.t.Errorf("%s: the daemon's %s do not level off", s.name, g.name)
		}
	}
}

// checkCacheSize needs a cache at rest, since a walk takes time.
func (s *site) checkCacheSize() {
	var used int64
	testkit.Must(s.t, filepath.WalkDir(s.cacheDir, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		if info, err := entry.Info(); err == nil {
			used += info.Sys().(*syscall.Stat_t).Blocks * 512
		}
		return nil
	}))
	if used > cacheBytes {
		s.t.Errorf("%s: the cache takes %d bytes; want at most %d", s.name, used, cacheBytes)
	}
}
