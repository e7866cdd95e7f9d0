package soak

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"

	"ndfs/internal/testkit"
	"ndfs/internal/testkit/hadoop"
	"ndfs/internal/testkit/minio"
	"ndfs/internal/testkit/proxy"
	"ndfs/internal/testkit/server"
	"ndfs/remote/hdfs"
)

const (
	// cacheBytes is less than half of what a site holds.
	cacheBytes   = 16 * mib
	storeTimeout = 5 * time.Second
)

// site is one store's sources, their mount, a writable mount, and the judge of both.
type site struct {
	t      *testing.T
	name   string
	judge  *judge
	failed atomic.Bool
	// url and env lead ndfs to the sources, which put writes.
	url string
	env []string
	put func(name string, data []byte)
	// These use the store's own client, past the proxies. Only S3 has uploads.
	get     func(name string) ([]byte, error)
	names   func(dir string) []string
	uploads func(name string) []upload
	// data carries the files' bytes, and metadata whatever else the store says.
	data, metadata []*proxy.Proxy
	// setting guards the faults of data, and how many uploads are spared from them.
	setting sync.Mutex
	faults  proxy.Faults
	spared  int
	// reachable is held during an outage, and by whoever cannot bear one.
	reachable sync.Mutex
	// writing is held while a source is replaced.
	writing sync.Mutex

	// upgraded is set if the daemons are replaced now and then, so that their levels mean nothing.
	upgraded  bool
	handovers []time.Duration
	mounted   atomic.Pointer[testkit.Mounted]
	disk      atomic.Pointer[disk]
	saves     *saves
	daemons   daemons
}

func localSite(t *testing.T) *site {
	dir := t.TempDir()
	return &site{
		t: t, name: "local", url: dir,
		put:   func(name string, data []byte) { testkit.WriteFile(t, filepath.Join(dir, name), data) },
		get:   func(name string) ([]byte, error) { return os.ReadFile(filepath.Join(dir, name)) },
		names: func(name string) []string { return testkit.Names(t, filepath.Join(dir, name)) },
	}
}

func s3Site(t *testing.T) *site {
	bucket := minio.NewBucket(t)
	link := proxy.HTTP(t, bucket.Addr)
	return &site{
		t: t, name: "s3", url: bucket.URL("soak"), env: bucket.EnvVia(link.URL()), data: []*proxy.Proxy{link},
		put:     func(name string, data []byte) { bucket.Put(t, "soak/"+name, data) },
		get:     func(name string) ([]byte, error) { return bucket.TryGet("soak/" + name) },
		uploads: func(name string) []upload { return uploadsOf(t, bucket, "soak/"+name) },
		names: func(dir string) (names []string) {
			for _, key := range bucket.Keys(t) {
				if name, ok := strings.CutPrefix(key, "soak/"+dir+"/"); ok {
					names = append(names, name)
				}
			}
			return names
		},
	}
}

// upload is an unfinished one in S3.
type upload struct {
	began instant
	empty bool
}

func uploadsOf(t *testing.T, bucket *minio.Bucket, key string) (uploads []upload) {
	listed, err := bucket.Client.ListMultipartUploads(t.Context(), &s3.ListMultipartUploadsInput{Bucket: &bucket.Name, Prefix: &key})
	testkit.Must(t, err)
	for _, u := range listed.Uploads {
		// This fails for one that is just being removed.
		parts, err := bucket.Client.ListParts(t.Context(), &s3.ListPartsInput{Bucket: &bucket.Name, Key: u.Key, UploadId: u.UploadId})
		uploads = append(uploads, upload{now() - time.Since(*u.Initiated), err == nil && len(parts.Parts) == 0})
	}
	return uploads
}

func upgradedSite(t *testing.T) *site {
	s := s3Site(t)
	s.name, s.upgraded = "s3, upgraded", true
	return s
}

func hdfsSite(t *testing.T) *site {
	cluster := hadoop.Shared(t)
	dir, links := cluster.NewDir(t), cluster.Proxied(t)
	s := &site{t: t, name: "hdfs", url: "hdfs://" + dir, env: links.Env, data: links.Datanodes, metadata: links.Namenodes}
	for _, kind := range writerKinds {
		cluster.Mkdir(t, path.Join(dir, savesDir, kind), 0o777)
	}
	s.get = func(name string) ([]byte, error) { return cluster.TryGet(dir + "/" + name) }
	s.names = func(name string) []string { return cluster.Names(t, dir+"/"+name) }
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
	return s
}

// mount writes the first generation of each source, and starts the daemon.
func (s *site) mount(cache *disk) *site {
	s.judge = newJudge(s.data == nil)
	for source := range sources {
		s.replace(source)
	}
	s.use(testkit.MountEnv(s.t, s.env, s.url, cacheFlags(cache)...), cache)
	return s
}

func cacheFlags(cache *disk) []string {
	return []string{"--cache-dir", cache.dir, "--cache-size", fmt.Sprint(cacheBytes), "--timeout", storeTimeout.String()}
}

func (s *site) use(daemon *testkit.Mounted, cache *disk) {
	s.mounted.Store(s.started(daemon))
	s.disk.Store(cache)
}

func (s *site) daemon() *testkit.Mounted { return s.mounted.Load() }

func (s *site) cache() *disk { return s.disk.Load() }

func (s *site) replace(source int) {
	s.writing.Lock()
	defer s.writing.Unlock()
	data, err := sourceFile(context.Background(), source, s.judge.latest(source)+1)
	testkit.Must(s.t, err)
	s.judge.replacement(source, func() { s.put(sourceName(source), data) })
}

// checkRecovered wants the latest generation of everything, once all is calm.
func (s *site) checkRecovered() {
	for source := range sources {
		m, path := plainMatrix, s.daemon().Path(plainFile)
		if source != plainMatrix.source {
			m.source = source
			path = s.daemon().Path(containers[source], m.name()+".raw")
		}
		if got, err := os.ReadFile(path); err != nil || !bytes.Equal(got, m.bytes(s.judge.latest(source))) {
			s.fail(fmt.Errorf("%s is not of the latest generation; the error is %v", path, err)) //nolint:errorlint // it may be nil
		}
	}
}

// injected adds up what the proxies have done to the files' bytes.
func (s *site) injected() (total proxy.Counts) {
	for _, link := range s.data {
		total = total.Plus(link.Counts())
	}
	return total
}

// untried returns what has yet to happen for the soak to prove something.
func (s *site) untried() []string {
	counts, _, _ := s.judge.totals()
	wanted := slices.Concat([]string{replacedSources, killedReaders, killedSharers, killedWriters, largeSaves}, kinds, writerKinds)
	if s.data != nil {
		faults := s.injected()
		counts["refusals"], counts["cuts"], counts["stalls"] = int(faults.Refused), int(faults.Cut), int(faults.Stalled)
		counts["evictions"] = int(faults.ObjectBytes / (2 * cacheBytes))
		wanted = append(wanted, outages, failed, "refusals", "cuts", "stalls", "evictions")
	}
	if s.metadata != nil { // there every outage strikes the writers
		wanted = append(wanted, pushes)
	}
	if s.upgraded {
		wanted = append(wanted, replacedDaemons, replacedWritable, failedDisks)
	} else if s.cache().root != "" {
		wanted = append(wanted, fullDisks)
	}
	if s.saves.spool.root != "" {
		wanted = append(wanted, fullSpools, noSpace+" saves")
	}
	return slices.DeleteFunc(wanted, func(what string) bool { return counts[what] > 0 })
}

func (s *site) logTotals() {
	counts, checked, longest := s.judge.totals()
	faults := s.injected()
	s.t.Logf("%s: %d MiB checked, %d MiB fetched; the longest call was %s; %d refusals, %d cuts and %d stalls injected; %v",
		s.name, checked/mib, faults.ObjectBytes/mib, longest, faults.Refused, faults.Cut, faults.Stalled, counts)
	if times := slices.Sorted(slices.Values(s.handovers)); len(times) > 0 {
		s.t.Logf("%s: a replacement of the daemon took %v in the median, and at most %v", s.name, times[len(times)/2], slices.Max(times))
	}
}
