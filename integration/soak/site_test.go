package soak

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"ndfs/internal/testkit"
	"ndfs/internal/testkit/hadoop"
	"ndfs/internal/testkit/minio"
	"ndfs/internal/testkit/proxy"
	"ndfs/internal/testkit/server"
	"ndfs/remote/hdfs"
)

const (
	// cacheBytes is less than half of what a site holds.
	cacheBytes   = 16 << 20
	storeTimeout = 5 * time.Second
	outageLength = storeTimeout * 3 / 2
	// aftermath is how long after an outage a job may still report it.
	aftermath = 3 * storeTimeout
)

// site is one store's sources, their mount, and what its readers have seen.
type site struct {
	*testkit.Mounted
	t    *testing.T
	name string
	put  func(name string, data []byte)
	// probe reads a small file from a remote store, past the proxies.
	probe func()
	// data carries the files' bytes, and metadata whatever else the store says.
	data, metadata []*proxy.Proxy
	cacheDir       string
	generations    []int // the latest of each source

	mu           sync.Mutex
	excusedUntil time.Time
	outcomes     map[string]int
	checked      int64
}

func localSite(t *testing.T) *site {
	dir := t.TempDir()
	s := &site{t: t, name: "local", put: func(name string, data []byte) { testkit.WriteFile(t, filepath.Join(dir, name), data) }}
	return s.mount(nil, dir)
}

func s3Site(t *testing.T) *site {
	bucket := minio.NewBucket(t)
	link := proxy.HTTP(t, bucket.Addr)
	s := &site{t: t, name: "s3", data: []*proxy.Proxy{link}, put: func(name string, data []byte) { bucket.Put(t, "soak/"+name, data) }}
	bucket.Put(t, "probe", []byte("x"))
	s.probe = func() { bucket.Get(t, "probe") }
	return s.mount(bucket.EnvVia(link.URL()), bucket.URL("soak"))
}

func hdfsSite(t *testing.T) *site {
	cluster := hadoop.Shared(t)
	dir, links := cluster.NewDir(t), cluster.Proxied(t)
	s := &site{t: t, name: "hdfs", data: links.Datanodes, metadata: links.Namenodes}
	probe := cluster.NewDir(t) + "/probe"
	cluster.Put(t, probe, []byte("x"))
	s.probe = func() { cluster.Get(t, probe) }
	// The cluster's own Put would show a file before it is whole.
	server.Setenv(t, cluster.Env())
	store, err := hdfs.New(cluster.Authority)
	testkit.Must(t, err)
	t.Cleanup(func() { _ = store.Close() })
	s.put = func(name string, data []byte) {
		w, err := store.Create(t.Context(), dir+"/"+name, int64(len(data)), true)
		testkit.Must(t, err)
		_, err = w.Write(data)
		testkit.Must(t, cmp.Or(err, w.Commit()))
	}
	return s.mount(links.Env, "hdfs://"+dir)
}

func (s *site) mount(env []string, source string) *site {
	s.outcomes, s.generations, s.cacheDir = make(map[string]int), make([]int, plainMatrix.source+1), filepath.Join(s.t.TempDir(), "cache")
	for source := range s.generations {
		s.replace(source)
	}
	s.Mounted = testkit.MountEnv(s.t, env, source,
		"--cache-dir", s.cacheDir, "--cache-size", fmt.Sprint(cacheBytes), "--timeout", storeTimeout.String())
	return s
}

func (s *site) replace(source int) {
	s.generations[source]++
	name, data, err := sourceFile(context.Background(), source, s.generations[source])
	testkit.Must(s.t, err)
	s.put(name, data)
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

func (s *site) keepReplacing(ctx context.Context) {
	for pause(ctx, rand.N(4*time.Second)) {
		s.replace(rand.N(len(s.generations)))
		s.note("replacements", 0)
	}
}

// keepBreaking takes turns with faults that readers must not notice, and outages.
func (s *site) keepBreaking(ctx context.Context) {
	const middle = 100 << 10
	flaky := proxy.Faults{Latency: 5 * time.Millisecond, RefuseEvery: 11, CutEvery: 7, Middle: middle, Only: proxy.IsObjectRead}
	set := func(faults proxy.Faults) {
		for _, link := range s.data {
			link.Set(faults)
		}
	}
	all := func(do func(*proxy.Proxy)) {
		for _, link := range slices.Concat(s.data, s.metadata) {
			do(link)
		}
	}
	defer set(proxy.Faults{})
	outages := []func(){
		func() {
			set(proxy.Faults{StallBody: true, Middle: middle})
			pause(ctx, outageLength)
		},
		func() {
			all((*proxy.Proxy).Down)
			pause(ctx, outageLength)
			all((*proxy.Proxy).Up)
		},
		func() {
			set(proxy.Faults{StallReply: true})
			pause(ctx, outageLength)
		},
	}
	for turn := 0; pause(ctx, 2*time.Second); turn++ {
		if set(flaky); !pause(ctx, aftermath+rand.N(time.Duration(min(turn, 4)+1)*5*time.Second)) {
			return
		}
		s.excuse("outages", outageLength)
		outages[turn%len(outages)]()
		set(proxy.Faults{})
	}
}

// watchStore takes a store that is slow of itself, on a busy machine, for an outage.
// A read that meets faults needs many round trips within its timeout.
func (s *site) watchStore(ctx context.Context) {
	for going := true; going; {
		began := time.Now()
		slow := time.AfterFunc(storeTimeout/10, func() { s.excuse("slow spells", 0) })
		going = pause(ctx, 250*time.Millisecond)
		s.probe()
		if slow.Stop(); time.Since(began) > storeTimeout {
			s.excuse("long spells", 0)
		}
	}
}

// excuse allows EIO from now until the aftermath of an outage of that length.
func (s *site) excuse(cause string, length time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.outcomes[cause]++
	if end := time.Now().Add(length + aftermath); end.After(s.excusedUntil) {
		s.excusedUntil = end
	}
}

// note counts an outcome, and reports whether the promises allow it.
func (s *site) note(outcome string, checked int64) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.outcomes[outcome]++
	s.checked += checked
	switch outcome {
	case failed:
		return time.Now().Before(s.excusedUntil)
	case stale, busError:
		return s.data != nil // replacing a local file by rename is exact
	}
	return true
}

// checkRecovered wants the latest generation of everything, once all is calm.
func (s *site) checkRecovered() {
	for source, latest := range s.generations {
		m, path := plainMatrix, s.Path(plainFile)
		if source != plainMatrix.source {
			m.source = source
			path = s.Path(containers[source], m.name()+".raw")
		}
		want := m.bytes(latest)
		testkit.Eventually(s.t, "the latest "+path, func() bool {
			got, err := os.ReadFile(path)
			return err == nil && bytes.Equal(got, want)
		})
	}
}

// injected adds up what the proxies have done to the files' bytes.
func (s *site) injected() (total proxy.Counts) {
	for _, link := range s.data {
		counts := link.Counts()
		total.Refused += counts.Refused
		total.Cut += counts.Cut
		total.Stalled += counts.Stalled
		total.ObjectBytes += counts.ObjectBytes
	}
	return total
}

// exercised reports whether enough has happened for the soak to prove something.
func (s *site) exercised() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.outcomes["replacements"] == 0 || slices.ContainsFunc(kinds, func(kind string) bool { return s.outcomes[kind] == 0 }) {
		return false
	}
	faults := s.injected()
	return s.data == nil || min(faults.Refused, faults.Cut, faults.Stalled) > 0 && faults.ObjectBytes > 2*cacheBytes
}

func (s *site) logTotals() {
	faults := s.injected()
	s.t.Logf("%s: %d MiB checked, %d MiB fetched; %d refusals, %d cuts and %d stalls injected; %v",
		s.name, s.checked>>20, faults.ObjectBytes>>20, faults.Refused, faults.Cut, faults.Stalled, s.outcomes)
}
