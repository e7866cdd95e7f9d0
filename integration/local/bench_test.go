package local

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"ndfs/internal/testkit"
)

const (
	gib    = 1 << 30
	mib    = 1 << 20
	rounds = 7
)

// cachedContainer returns a file of so many 1 GiB tensors, in the page cache and
// with nothing left to write back.
func cachedContainer(b *testing.B, tensors int) string {
	path := filepath.Join(b.TempDir(), "big.params")
	testkit.WriteParams(b, path, testkit.Arrays(tensors, gib/4)...)
	testkit.Must(b, open(b, path).Sync())
	return path
}

func reading(b *testing.B, path string) func() time.Duration {
	return func() time.Duration { return testkit.TimeRead(b, path, 0) }
}

// firstRead uses a new mount each time, so that not even the daemon has touched the pages.
func firstRead(b *testing.B, container string, flags int, options ...string) func() time.Duration {
	return func() time.Duration {
		m := testkit.Mount(b, container, options...)
		defer m.Unmount()
		return testkit.TimeRead(b, m.Path("t0.npy"), flags)
	}
}

// secondRead times the read that follows a new mount's first.
func secondRead(b *testing.B, container string) func() time.Duration {
	return func() time.Duration {
		m := testkit.Mount(b, container)
		defer m.Unmount()
		testkit.TimeRead(b, m.Path("t0.npy"), 0)
		return testkit.TimeRead(b, m.Path("t0.npy"), 0)
	}
}

func mountRclone(b *testing.B, source string) string {
	dir := b.TempDir()
	cmd := testkit.Command(b, testkit.Tool(b, "conda/bin/rclone"), "mount", "--config", os.DevNull, "--read-only", source, dir)
	testkit.Must(b, cmd.Start())
	b.Cleanup(func() {
		_ = cmd.Process.Signal(syscall.SIGTERM)
		_ = cmd.Wait()
	})
	testkit.Eventually(b, "rclone's mount", func() bool { return testkit.IsMounted(dir) })
	return dir
}

func BenchmarkRead(b *testing.B) {
	container := cachedContainer(b, 1)
	source := filepath.Dir(container)
	testkit.Must(b, os.Link(container, filepath.Join(source, "ordinary")))
	m, peer := testkit.Mount(b, source), filepath.Join(mountRclone(b, source), "big.params")

	took := testkit.InTurns(rounds, reading(b, container), firstRead(b, container, 0), firstRead(b, container, syscall.O_DIRECT),
		secondRead(b, container), reading(b, m.Path("ordinary")), reading(b, m.Path("big.params/.ndfs/source")),
		firstRead(b, container, 0, "--direct-io"), func() time.Duration {
			testkit.Uncache(b, peer)
			return testkit.TimeRead(b, peer, 0)
		})
	direct := took[0]
	testkit.Figure("Reading the container directly, GiB/s", 1/direct)
	testkit.AtLeast("Tensor file, first read, of direct", direct/took[1], 0.35)
	testkit.AtLeast("The same, times rclone mount", took[7]/took[1], 5)
	testkit.AtLeast("The same with O_DIRECT, of direct", direct/took[2], 0.30)
	testkit.AtLeast("The same with --direct-io, of direct", direct/took[6], 0.50)
	testkit.AtLeast("Tensor file, second read, of direct", direct/took[3], 0.70)
	testkit.AtLeast("Ordinary file, of direct", direct/took[4], 0.90)
	testkit.AtLeast(".ndfs/source, of direct", direct/took[5], 0.90)
}

func BenchmarkNumPyLoad(b *testing.B) {
	container := cachedContainer(b, 1)
	tensor, plain := testkit.Mount(b, container).Path("t0.npy"), filepath.Join(b.TempDir(), "plain.npy")
	testkit.Output(b, testkit.Command(b, "dd", "bs=1M", "conv=fsync", "if="+tensor, "of="+plain))
	timed := func(path, statement string) func() time.Duration {
		script := "import numpy, sys, time\nstart = time.perf_counter()\n" + statement + "\nprint(time.perf_counter() - start)"
		return func() time.Duration {
			took, err := time.ParseDuration(strings.TrimSpace(testkit.Python(b, "-c", script, path)) + "s")
			testkit.Must(b, err)
			return took
		}
	}
	const load, scan = "w = numpy.load(sys.argv[1])", "numpy.load(sys.argv[1], mmap_mode='r').view('u4').max()"
	first := func(statement string) func() time.Duration {
		return func() time.Duration {
			m := testkit.Mount(b, container)
			defer m.Unmount()
			return timed(m.Path("t0.npy"), statement)()
		}
	}
	took := testkit.InTurns(5, timed(plain, load), first(load), timed(tensor, load),
		timed(plain, scan), first(scan), timed(tensor, scan),
		timed(testkit.Mount(b, container, "--direct-io").Path("t0.npy"), load))
	testkit.AtLeast("numpy.load, first time, of a plain .npy", took[0]/took[1], 1)
	testkit.AtLeast("numpy.load, again, of a plain .npy", took[0]/took[2], 1)
	testkit.AtLeast("numpy.load with --direct-io, of a plain .npy", took[0]/took[6], 1)
	testkit.Figure("Scan by mmap, first time, of a plain .npy", took[3]/took[4])
	testkit.Figure("Scan by mmap, again, of a plain .npy", took[3]/took[5])
}

// listing times a mount and ls -l, and leaves the daemon's memory in bytes.
func listing(b *testing.B, tensors int, memory *int64) func() time.Duration {
	container := filepath.Join(b.TempDir(), "many.params")
	testkit.WriteParams(b, container, testkit.Arrays(tensors, 2)...)
	return func() time.Duration {
		var m *testkit.Mounted
		var lines int
		took := testkit.Timed(func() {
			m = testkit.Mount(b, container)
			lines = strings.Count(testkit.Output(b, testkit.Command(b, "env", "LC_ALL=C", "ls", "-l", m.Dir)), ".npy\n")
		})
		if lines != tensors {
			b.Fatalf("listed %d of %d tensors", lines, tensors)
		}
		*memory = testkit.ProcessBytes(b, m.Pid, "RssAnon")
		m.Unmount()
		return took
	}
}

func BenchmarkListing(b *testing.B) {
	took := testkit.InTurns(5, listing(b, 10_000, new(int64)), listing(b, 100_000, new(int64)))
	testkit.Figure("Mount and ls -l of 100,000 tensors, seconds", took[1])
	testkit.AtMost("The same, times 10,000", took[1]/took[0], 12)
}

func BenchmarkScaleTensors(b *testing.B) {
	var small, large int64
	took := testkit.InTurns(1, listing(b, 100_000, &small), listing(b, 1_000_000, &large))
	testkit.AtMost("Mount and ls -l of a million tensors, times 100,000", took[1]/took[0], 10)
	testkit.Figure("The daemon's anonymous memory then, MiB", float64(large)/mib)
	testkit.AtMost("The same, times 100,000", float64(large)/float64(small), 10)
}

// BenchmarkScaleBytes drops each tensor after reading it, so that the container's
// own pages are never pushed out.
func BenchmarkScaleBytes(b *testing.B) {
	memory := make(map[int]int64)
	readAll := func(tensors int) func() time.Duration {
		container := cachedContainer(b, tensors)
		return func() (took time.Duration) {
			m := testkit.Mount(b, container)
			defer m.Unmount()
			for i := range tensors {
				tensor := m.Path(fmt.Sprintf("t%d.npy", i))
				took += testkit.TimeRead(b, tensor, 0)
				testkit.Uncache(b, tensor)
				memory[i+1] = max(memory[i+1], testkit.ProcessBytes(b, m.Pid, "RssAnon"))
			}
			return took
		}
	}
	took := testkit.InTurns(3, readAll(1), readAll(10))
	testkit.AtMost("The daemon's anonymous memory after reading 4 GiB, MiB", float64(memory[4])/mib, 64)
	testkit.AtMost("Reading a container of 10 GiB, times 1 GiB", took[1]/took[0], 10)
	testkit.AtMost("The daemon's anonymous memory then, times 1 GiB", float64(memory[10])/float64(memory[1]), 10)
}
