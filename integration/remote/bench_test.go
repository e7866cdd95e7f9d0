package remote_test

import (
	"fmt"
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
)

const (
	roundTrip = 20 * time.Millisecond
	bandwidth = 80e6
	rounds    = 3
	// memoryLimit is in MiB.
	memoryLimit = 256
)

var large = sync.OnceValue(func() *checkpoint { return newCheckpoint(0, 768, 24) })

// race is the large checkpoint, behind a link like that to a real store.
type race struct {
	*site
	b      *testing.B
	bucket *minio.Bucket
}

var largeBucket *minio.Bucket

func newRace(b *testing.B) race {
	if largeBucket == nil {
		bucket := minio.NewBucket(b)
		bucket.Put(b, "models/"+modelName, large().data)
		largeBucket = bucket
	}
	r := race{inBucket(b, largeBucket), b, largeBucket}
	r.set(proxy.Faults{Latency: roundTrip, Bandwidth: bandwidth})
	return r
}

// cold runs work on a fresh mount with an empty cache.
func (s *site) cold(work func(m *testkit.Mounted)) {
	cache := s.t.TempDir()
	m := s.mount("--cache-dir", cache)
	work(m)
	m.Unmount()
	testkit.Must(s.t, os.RemoveAll(cache)) // before the kernel writes it out, during someone else's turn
}

// against returns the seconds that ours, raw and the fastest peer take. Peers run
// once, and the fastest of them then takes turns with the others.
func (r race) against(what string, ours func() time.Duration, read func(path string) time.Duration) (ndfs, raw, fastest float64) {
	endpoint := r.data[0].URL()
	var runs []func() time.Duration
	var first []time.Duration
	for i, p := range peers {
		runs = append(runs, func() (took time.Duration) {
			p.mounted(r.b, r.bucket, endpoint, func(dir string) { took = read(filepath.Join(dir, modelName)) })
			return took
		})
		row := what + ": " + p.name + ", seconds"
		if first = append(first, runs[i]()); first[i] == readLimit {
			row += " (stopped unfinished)"
		}
		testkit.Figure(row, first[i].Seconds())
	}
	best := slices.Index(first, slices.Min(first))
	name := peers[best].name
	if first[best] == readLimit {
		name, runs[best] = "the limit at which every peer was stopped,", func() time.Duration { return readLimit }
	}
	medians := testkit.InTurns(rounds, ours, runs[best], func() time.Duration {
		return r.bucket.RawGets(r.b, endpoint, "models/"+modelName, large().size())
	})
	testkit.Figure(what+": "+name+" in turns, seconds", medians[1])
	testkit.Figure(what+": raw, seconds", medians[2])
	testkit.Figure(what+": ndfs, seconds", medians[0])
	return medians[0], medians[2], medians[1]
}

func readWhole(b *testing.B, path string) time.Duration {
	return timedRead(b, "read", piece{path, 0, large().data})
}

// readSource times a cold read of the whole container, and notes the daemon's memory.
func (s *site) readSource(b *testing.B, memory *float64) (took time.Duration) {
	s.cold(func(m *testkit.Mounted) {
		*memory = max(*memory, peakMemory(b, m, func() { took = readWhole(b, m.Path(modelName, ".ndfs/source")) }))
	})
	return took
}

// peakMemory samples the daemon's anonymous memory while work runs, in MiB.
func peakMemory(b *testing.B, m *testkit.Mounted, work func()) float64 {
	done, peak := make(chan struct{}), make(chan int64, 1)
	go func() {
		var most int64
		for ended := false; !ended; most = max(most, testkit.ProcessBytes(b, m.Pid, "RssAnon")) {
			select {
			case <-done:
				ended = true
			case <-time.After(20 * time.Millisecond):
			}
		}
		peak <- most
	}()
	func() {
		defer close(done)
		work()
	}()
	return float64(<-peak) / mib
}

func BenchmarkS3Whole(b *testing.B) {
	const what = "S3, whole container"
	r, memory := newRace(b), 0.0
	ndfs, raw, fastest := r.against(what, func() time.Duration { return r.readSource(b, &memory) },
		func(path string) time.Duration { return readWhole(b, path) })
	testkit.AtLeast(what+": speed against raw", raw/ndfs, 0.55)
	testkit.AtLeast(what+": speed against the fastest peer", fastest/ndfs, 1.5)
	testkit.AtMost(what+": anonymous memory, MiB", memory, memoryLimit)
}

// tensorFiles returns the elements of each tensor's listed file.
func tensorFiles(m *testkit.Mounted, tensors ...tensor) (pieces []piece) {
	for _, t := range tensors {
		pieces = append(pieces, piece{m.Path(modelName, t.name+".npy"), -int64(len(t.data)), t.data})
	}
	return pieces
}

func share(counts proxy.Counts) float64 { return float64(counts.ObjectBytes) / float64(large().size()) }

func BenchmarkS3Shuffled(b *testing.B) {
	const what = "S3, every tensor shuffled, by mmap"
	r, order, fetched := newRace(b), large().shuffled(1), 0.0
	ndfs, raw, fastest := r.against(what, func() (took time.Duration) {
		counts := r.traffic(func() {
			r.cold(func(m *testkit.Mounted) {
				testkit.Names(b, m.Path(modelName))
				took = timedRead(b, "mmap", tensorFiles(m, order...)...)
			})
		})
		fetched = max(fetched, share(counts))
		return took
	}, func(path string) time.Duration {
		var pieces []piece
		for _, t := range order {
			pieces = append(pieces, piece{path, t.offset, t.data})
		}
		return timedRead(b, "mmap", pieces...)
	})
	testkit.AtMost(what+": time against raw", ndfs/raw, 2)
	testkit.AtLeast(what+": speed against the fastest peer", fastest/ndfs, 2)
	testkit.AtMost(what+": bytes fetched against the container's", fetched, 1.05)
}

func BenchmarkS3Listing(b *testing.B) {
	r := newRace(b)
	var cache string
	var counts proxy.Counts
	list := func() (took time.Duration) {
		var m *testkit.Mounted
		counts = r.traffic(func() {
			m = r.mount("--cache-dir", cache)
			took = testkit.Timed(func() {
				if names := testkit.Names(b, m.Path(modelName)); len(names) != len(large().tensors) {
					b.Fatalf("listed %d tensors", len(names))
				}
			})
		})
		m.Unmount()
		return took
	}
	first := testkit.InTurns(rounds, func() time.Duration { cache = b.TempDir(); return list() })
	testkit.AtMost("S3, first listing: round-trip times", first[0]/roundTrip.Seconds(), 50)
	testkit.AtMost("S3, first listing: per cent of the bytes", 100*share(counts), 3)
	list()
	testkit.AtMost("S3, listing after a remount: requests, the mount's included", float64(counts.Requests), 3)
	testkit.AtMost("S3, listing after a remount: requests for the object's bytes", float64(counts.ObjectRequests), 0)
}

func BenchmarkS3OneTensor(b *testing.B) {
	r, one := newRace(b), large().tensor("l11.up.weight")
	r.cold(func(m *testkit.Mounted) {
		testkit.Names(b, m.Path(modelName))
		counts := r.traffic(func() {
			testkit.Figure("S3, one 9 MB tensor, once listed: seconds", timedRead(b, "read", tensorFiles(m, one)...).Seconds())
			time.Sleep(10 * roundTrip) // for whatever else it set off
		})
		testkit.AtMost("S3, one 9 MB tensor, once listed: MB fetched", float64(counts.ObjectBytes)/1e6, 1.1*float64(len(one.data))/1e6+1)
	})
}

func BenchmarkS3EightReaders(b *testing.B) {
	const what = "S3, 8 processes reading everything"
	r := newRace(b)
	r.cold(func(m *testkit.Mounted) {
		memory := peakMemory(b, m, func() {
			var readers sync.WaitGroup
			for seed := range uint64(8) {
				readers.Go(func() {
					if timedRead(b, "read", tensorFiles(m, large().shuffled(seed)...)...) == readLimit {
						b.Error("a reader did not finish")
					}
				})
			}
			readers.Wait()
		})
		testkit.AtMost(what+": bytes fetched against the container's", share(r.counts()), 1.05)
		testkit.AtMost(what+": anonymous memory, MiB", memory, memoryLimit)
	})
}

func BenchmarkS3ManyOpen(b *testing.B) {
	const objects = 1000
	s, small := onS3(b), newCheckpoint(0, 8, 24)
	for i := range objects {
		s.put(fmt.Sprint(i, ".params"), small.data)
	}
	s.cold(func(m *testkit.Mounted) {
		var files []*os.File
		memory := peakMemory(b, m, func() {
			for i := range objects {
				files = append(files, open(b, m.Path(fmt.Sprint(i, ".params"), "embed.raw")))
				testkit.Must(b, readPage(b, files[i], small.tensors[0].data, 0))
			}
		})
		testkit.AtMost("S3, 1,000 containers of 385 tensors open: anonymous memory, MiB", memory, memoryLimit)
		for _, file := range files {
			file.Close()
		}
	})
}

func BenchmarkHDFSWhole(b *testing.B) {
	const what = "HDFS, whole container"
	cluster := hadoop.Start(b, hadoop.Options{Optimised: true})
	dir, memory := cluster.NewDir(b), 0.0
	cluster.PutLarge(b, dir+"/"+modelName, large().data)
	s := &site{t: b, url: cluster.URL(dir), env: cluster.Env()}
	medians := testkit.InTurns(rounds,
		func() time.Duration { return s.readSource(b, &memory) },
		func() time.Duration { return cluster.Cat(b, dir+"/"+modelName) })
	testkit.Figure(what+": hdfs dfs -cat, seconds", medians[1])
	testkit.Figure(what+": ndfs, seconds", medians[0])
	testkit.AtLeast(what+": speed against hdfs dfs -cat", medians[1]/medians[0], 1)
	testkit.AtMost(what+": anonymous memory, MiB", memory, memoryLimit)
}
