package formats

import (
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"ndfs/internal/testkit"
	"ndfs/internal/testkit/minio"
	"ndfs/internal/testkit/proxy"
)

func BenchmarkListingFromS3(b *testing.B) {
	const tensors, roundTrip = 400, 20 * time.Millisecond
	dir := generate(b, "conda", "write_large.py", strconv.Itoa(tensors), "65536")
	bucket := minio.NewBucket(b)
	bucket.PutFile(b, "models", dir)
	link := proxy.HTTP(b, bucket.Addr)
	link.Set(proxy.Faults{Latency: roundTrip, Bandwidth: 80e6})
	for _, name := range []string{"w.safetensors", "w.pt", "legacy.pt", "w.gguf", "w.npz"} {
		seconds := testkit.InTurns(5, func() time.Duration {
			mounted := testkit.MountEnv(b, bucket.EnvVia(link.URL()), bucket.URL("models")).Dir
			link.Reset()
			return timeListing(b, filepath.Join(mounted, name), tensors)
		})
		info, err := os.Stat(filepath.Join(dir, name))
		testkit.Must(b, err)
		what := "Listing " + name + " of 400 tensors on S3, "
		trips, share := seconds[0]/roundTrip.Seconds(), 100*float64(link.Counts().ObjectBytes)/float64(info.Size())
		if name == "w.npz" {
			testkit.AtMost(what+"round-trip times", trips, 50)
			testkit.Figure(what+"% of its bytes", share)
		} else {
			testkit.AtMost(what+"round-trip times", trips, 10)
			testkit.AtMost(what+"% of its bytes", share, 3)
		}
	}
}

func timeListing(b *testing.B, dir string, count int) time.Duration {
	return testkit.Timed(func() {
		if got := len(testkit.Names(b, dir)); got != count {
			b.Fatalf("%s lists %d names; want %d", dir, got, count)
		}
	})
}

func BenchmarkScaleRecords(b *testing.B) {
	var peakMiB float64
	listing := func(count int) func() time.Duration {
		path := writeNumbered(b, count)
		return func() time.Duration {
			mounted := testkit.Mount(b, filepath.Dir(path))
			defer mounted.Unmount()
			taken := timeListing(b, filepath.Join(mounted.Dir, "a.rec"), count)
			peakMiB = max(peakMiB, float64(testkit.ProcessBytes(b, mounted.Pid, "VmHWM"))/(1<<20))
			return taken
		}
	}
	seconds := testkit.InTurns(5, listing(100_000), listing(1_000_000))
	testkit.Figure("Listing 1,000,000 records, seconds", seconds[1])
	testkit.AtMost("Listing 1,000,000 records, times the time of 100,000", seconds[1]/seconds[0], 12)
	testkit.AtMost("Listing 1,000,000 records, the daemon's peak MiB", peakMiB, 300)
}

// BenchmarkPlainTensors times the first read through a mount. A second MXNet
// file shows how far two equal contenders come apart.
func BenchmarkPlainTensors(b *testing.B) {
	const size, stem = 128 << 20, "/model.layers.0.weight.raw"
	dir := generate(b, "conda", "write_large.py", "1", strconv.Itoa(size/4))
	content := strings.Repeat("0123456789abcdef", size/16)
	write(b, mxnet("w", content), dir, "w.params")
	write(b, mxnet("w", content), dir, "again.params")
	write(b, npy(content), dir, "w.npy")
	write(b, idx(content), dir, "w-ubyte")
	write(b, records(content), dir, "w.rec")
	write(b, pack(uint32(size/4), content), dir, "w.mshadow")
	paths := []string{
		"w.params/w.raw", "again.params/w.raw", "w.npy/data.raw", "w.npz" + stem, "w.safetensors" + stem, "w.pt" + stem,
		"legacy.pt" + stem, "w.gguf" + stem, "w-ubyte/data.raw", "w.rec/0.bin", "w.mshadow/data.raw",
	}
	var contenders []func() time.Duration
	buffer := make([]byte, 1<<20)
	for _, path := range paths {
		contenders = append(contenders, func() time.Duration {
			mounted := testkit.Mount(b, dir, "--containers", "*.npy")
			defer mounted.Unmount()
			file, err := os.Open(filepath.Join(mounted.Dir, path))
			testkit.Must(b, err)
			defer file.Close()
			return testkit.Timed(func() {
				for range size / len(buffer) {
					_, err := io.ReadFull(file, buffer)
					testkit.Must(b, err)
				}
			})
		})
	}
	seconds := testkit.InTurns(9, contenders...)
	testkit.Figure("Reading a second .params, speed as a share of the first's", seconds[0]/seconds[1])
	for i := 2; i < len(paths); i++ {
		testkit.AtLeast("Reading "+filepath.Dir(paths[i])+", speed as a share of a .params'", seconds[0]/seconds[i], 1)
	}
}
