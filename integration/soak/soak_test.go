// Package soak reads and saves through local, S3 and HDFS mounts with many processes, while
// their sources and daemons are replaced, their stores and disks fail, and processes are
// stopped and killed. A judge knows what was done to which file and when, and fails the
// test for any wrong byte, lost save, long wait, other error or leak.
//
// It lasts a minute, or as long as NDFS_SOAK says.
package soak

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"ndfs/internal/config"
	"ndfs/internal/testkit"
)

// overtime is for a short soak in which, by chance, something has not happened yet.
const overtime = 2 * time.Minute

func TestMain(m *testing.M) {
	if kind := os.Getenv(readerVariable); kind != "" {
		fmt.Fprintln(os.Stderr, runReader(kind, os.Args[1]))
		os.Exit(1)
	}
	if kind := os.Getenv(writerVariable); kind != "" {
		fmt.Fprintln(os.Stderr, runWriter(kind, os.Args[1]))
		os.Exit(1)
	}
	testkit.Main(m)
}

func TestSoak(t *testing.T) {
	length, err := time.ParseDuration(cmp.Or(os.Getenv("NDFS_SOAK"), "1m"))
	if err != nil || length < time.Minute {
		t.Fatalf("NDFS_SOAK must be a time of 1m or more: %v, %v", length, err)
	}
	sites := mountSites(t)
	for _, s := range sites {
		defer s.keepEvidence()
	}
	ctx, stop := context.WithTimeout(t.Context(), length+overtime)
	defer stop()
	var running sync.WaitGroup
	// A part that ends early has failed, and ends the soak.
	start := func(part func(context.Context)) {
		running.Go(func() {
			defer stop()
			part(ctx)
		})
	}
	start(func(ctx context.Context) { watchHost(ctx, t) })
	for _, s := range sites {
		for _, part := range s.parts() {
			start(part)
		}
	}
	unproven := func(s *site) bool { return len(s.untried()) > 0 }
	for going := pause(ctx, length); going && slices.ContainsFunc(sites, unproven); {
		going = pause(ctx, time.Second)
	}
	stop()
	running.Wait()
	for _, s := range sites {
		s.logTotals()
	}
	if t.Failed() {
		return
	}
	time.Sleep(recovery + config.DefaultMetadataTTL)
	for _, s := range sites {
		running.Go(func() {
			s.checkCacheSize()
			s.checkRecovered()
			s.checkSaved()
			if unproven(s) {
				s.fail(fmt.Errorf("there were no %q", s.untried()))
			}
		})
	}
	running.Wait()
}

func mountSites(t *testing.T) []*site {
	if !canMakeDisks(t) {
		sites := []*site{localSite(t), s3Site(t), hdfsSite(t)}
		for _, s := range sites {
			s.mount(soundDisk(t)).mountWritable(soundDisk(t))
		}
		return sites
	}
	sites := []*site{localSite(t), s3Site(t), hdfsSite(t), upgradedSite(t)}
	for _, s := range sites {
		s.mount(smallDisk(t)).mountWritable(diskOf(t, spoolMiB))
	}
	return sites
}

// parts returns all that runs on a site until the soak ends.
func (s *site) parts() []func(context.Context) {
	parts := []func(context.Context){s.keepReplacing, s.keepSharing}
	for _, kind := range kinds {
		parts = append(parts, reader{s, kind}.keepRunning)
	}
	for _, w := range s.saves.writers {
		parts = append(parts, w.keepRunning)
	}
	if s.saves.spool.root != "" {
		parts = append(parts, s.keepFillingSpool)
	}
	if s.data != nil {
		parts = append(parts, s.keepBreaking)
	}
	if s.upgraded {
		return append(parts, s.keepReplacingDaemon, s.keepReplacingWritable)
	}
	if s.cache().root != "" {
		parts = append(parts, s.keepFillingDisk)
	}
	return append(parts, s.watchLevels)
}

// pause reports whether the soak goes on.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
