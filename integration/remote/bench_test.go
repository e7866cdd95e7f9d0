package remote_test

import (
	"fmt"
	"os"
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

var largeBucket *minio.Bucket

// onLargeS3 is the large checkpoint, behind a link like that to a real store.
func onLargeS3(b *testing.B) *site {
	if largeBucket == nil {
		bucket := minio.NewBucket(b)
		bucket.Put(b, "models/"+modelName, large().data)
		largeBucket = bucket
	}
	s := inBucket(b, largeBucket)
	s.set(proxy.Faults{Latency: roundTrip, Bandwidth: bandwidth})
	return s
}

// cold runs work on a fresh mount with an empty cache.
func (s *site) cold(work func(m *testkit.Mounted)) {
	cache := s.t.TempDir()
	m := s.mount("--cache-dir", cache)
	work(m)
	m.Unmount()
	testkit.Must(s.t, os.RemoveAll(cache)) // before the kernel writes it out, during someone else's turn
}

// readSource times a cold cat of the whole container, and notes the daemon's memory.
func (s *site) readSource(b *testing.B, memory *float64) (took time.Duration) {
	s.cold(func(m *testkit.Mounted) {
		source := m.Path(modelName, ".ndfs/source")
		cat := testkit.Command(b, "cat", source)
		*memory = max(*memory, peakMemory(b, m, func() { took = testkit.Timed(func() { testkit.Must(b, cat.Run()) }) }))
		timedRead(b, piece{source, 0, large().data}) // checks the bytes
	})
	return took
}

// peakMemory samples the daemon's anonymous and shared memory while work runs, in MiB.
func peakMemory(b *testing.B, m *testkit.Mounted, work func()) float64 {
	done, peak := make(chan struct{}), make(chan int64, 1)
	go func() {
		var most int64
		for ended := false; !ended; most = max(most, testkit.ProcessBytes(b, m.Pid, "RssAnon")+testkit.ProcessBytes(b, m.Pid, "RssShmem")) {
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

// tensorFiles returns the elements of each tensor's listed file.
func tensorFiles(m *testkit.Mounted, tensors ...tensor) (pieces []piece) {
	for _, t := range tensors {
		pieces = append(pieces, piece{m.Path(modelName, t.name+".npy"), -int64(len(t.data)), t.data})
	}
	return pieces
}

func share(counts proxy.Counts) float64 { return float64(counts.ObjectBytes) / float64(large().size()) }

func BenchmarkS3Listing(b *testing.B) {
	s := onLargeS3(b)
	var cache string
	var counts proxy.Counts
	list := func() (took time.Duration) {
		var m *testkit.Mounted
		counts = s.traffic(func() {
			m = s.mount("--cache-dir", cache)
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
	s, one := onLargeS3(b), large().tensor("l11.up.weight")
	s.cold(func(m *testkit.Mounted) {
		testkit.Names(b, m.Path(modelName))
		counts := s.traffic(func() {
			testkit.Figure("S3, one 9 MB tensor, once listed: seconds", timedRead(b, tensorFiles(m, one)...).Seconds())
			time.Sleep(10 * roundTrip) // for whatever else it set off
		})
		testkit.AtMost("S3, one 9 MB tensor, once listed: MB fetched", float64(counts.ObjectBytes)/1e6, 1.1*float64(len(one.data))/1e6+1)
	})
}

func BenchmarkS3EightReaders(b *testing.B) {
	const what = "S3, 8 processes reading everything"
	s := onLargeS3(b)
	s.cold(func(m *testkit.Mounted) {
		memory := peakMemory(b, m, func() {
			var readers sync.WaitGroup
			for seed := range uint64(8) {
				readers.Go(func() { timedRead(b, tensorFiles(m, large().shuffled(seed)...)...) })
			}
			readers.Wait()
		})
		testkit.AtMost(what+": bytes fetched against the container's", share(s.counts()), 1.05)
		testkit.AtMost(what+": anonymous and shared memory, MiB", memory, memoryLimit)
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
		testkit.AtMost("S3, 1,000 containers of 385 tensors open: anonymous and shared memory, MiB", memory, memoryLimit)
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
	testkit.AtLeast(what+": speed against hdfs dfs -cat", medians[1]/medians[0], 0.9)
	testkit.AtMost(what+": anonymous and shared memory, MiB", memory, memoryLimit)
}
