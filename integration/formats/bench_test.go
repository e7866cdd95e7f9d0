package formats

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"ndfs/internal/testkit"
	"ndfs/internal/testkit/lights3"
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
			mounted := testkit.MountEnv(b, bucket.EnvVia(link.URL()), bucket.URL("models"))
			defer mounted.Unmount()
			link.Reset()
			return timeListing(b, mounted.Path(name), tensors)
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

// listFromS3 returns the time of a first listing of 400 tensors, in round trips, and the
// bytes that it fetched. Each listing has a new daemon and an empty cache.
func listFromS3(b *testing.B, server *lights3.Server, name string) (trips float64, bytes int64) {
	seconds := testkit.InTurns(3, func() time.Duration {
		mounted := testkit.MountEnv(b, server.Env(), server.URL(""), "--cache-dir", b.TempDir())
		defer mounted.Unmount()
		server.Reset()
		return timeListing(b, mounted.Path(name), 400)
	})
	return seconds[0] / lights3.StoreLink.Latency.Seconds(), server.Counts().Bytes
}

func BenchmarkListingONNXFromS3(b *testing.B) {
	dir := generate(b, "conda", "write_large_onnx.py")
	server := lights3.Start(b, dir)
	for _, c := range []struct{ file, data, what string }{
		{"layers.onnx", "layers.onnx", "25 layers of BERT"},
		{"equal.onnx", "equal.onnx", "each of 512 KiB"},
		{"external.onnx", "external.onnx_data", "with external data"},
		{"irregular.onnx", "irregular.onnx", "of random sizes"},
	} {
		trips, bytes := listFromS3(b, server, c.file+".d")
		info, err := os.Stat(filepath.Join(dir, c.data))
		testkit.Must(b, err)
		what := "Listing ONNX of 400 initializers on S3, " + c.what
		testkit.AtMost(what+": round-trip times", trips, 50)
		testkit.AtMost(what+": % of its bytes", 100*float64(bytes)/float64(info.Size()), 5)
	}
}

func BenchmarkListingDCPFromS3(b *testing.B) {
	trips, _ := listFromS3(b, lights3.Start(b, generate(b, "conda", "large_dcp.py", "save", "8")), "step/dcp")
	testkit.AtMost("Listing a DCP folder of 400 tensors in 8 files on S3, round-trip times", trips, 10)
}

// BenchmarkLoadingDCP reads 1 GB from the page cache. Each turn is a new process, and the
// daemon is new too, so that no index is kept from the turn before.
func BenchmarkLoadingDCP(b *testing.B) {
	dir := generate(b, "conda", "large_dcp.py", "save", "640")
	syscall.Sync()
	load := func(by, folder string) time.Duration {
		cmd := testkit.Command(b, testkit.Tool(b, "conda/bin/python"), "-B", "testdata/large_dcp.py", by, folder)
		cmd.Env = append(os.Environ(), "PYTHONPATH="+filepath.Join(testkit.Root(), "python"))
		taken, err := time.ParseDuration(strings.TrimSpace(testkit.Output(b, cmd)) + "s")
		testkit.Must(b, err)
		return taken
	}
	seconds := testkit.InTurns(3, func() time.Duration { return load("torch", filepath.Join(dir, "step")) }, func() time.Duration {
		mounted := testkit.Mount(b, dir)
		defer mounted.Unmount()
		return load("ndfs", mounted.Path("step/dcp"))
	})
	const what = "ndfs.load of a DCP folder of 400 tensors, each in 8 chunks of rows: "
	testkit.Figure(what+"seconds", seconds[1])
	testkit.AtLeast(what+"speed / torch.distributed.checkpoint.load", seconds[0]/seconds[1], 1.5)
}

// timeListing keeps no names, so that its own heap does not grow with the directory.
func timeListing(b *testing.B, dir string, count int) time.Duration {
	return testkit.Timed(func() {
		file, err := os.Open(dir)
		testkit.Must(b, err)
		defer file.Close()
		listed := 0
		for names := []string(nil); err == nil; listed += len(names) {
			names, err = file.Readdirnames(1000)
		}
		if listed != count {
			b.Fatalf("%s lists %d names, then %v; want %d", dir, listed, err, count)
		}
	})
}

func BenchmarkScaleRecords(b *testing.B) {
	var peak float64
	listing := func(count int) func() time.Duration {
		path := writeNumbered(b, count)
		return func() time.Duration {
			mounted := testkit.Mount(b, filepath.Dir(path))
			defer mounted.Unmount()
			taken := timeListing(b, filepath.Join(mounted.Dir, "a.rec"), count)
			peak = max(peak, peakMiB(b, mounted))
			return taken
		}
	}
	seconds := testkit.InTurns(9, listing(100_000), listing(1_000_000))
	testkit.Figure("Listing 1,000,000 records, seconds", seconds[1])
	testkit.AtMost("Listing 1,000,000 records, times the time of 100,000", seconds[1]/seconds[0], 12)
	testkit.AtMost("Listing 1,000,000 records, the daemon's peak MiB", peak, 300)
}

// BenchmarkRefusingLimits makes each file large enough for what it declares.
func BenchmarkRefusingLimits(b *testing.B) {
	const size = 64 << 30
	dir := b.TempDir()
	heads := map[string][]byte{
		"tensors.params":     pack([]uint64{0x112, 0, 1e9}),
		"tensors.gguf":       pack("GGUF", uint32(3), uint64(1e9), uint64(0)),
		"name.gguf":          pack("GGUF", uint32(3), uint64(1), uint64(0), uint64(1<<30)),
		"header.safetensors": pack(uint64(1<<31), `{"`),
		"header.nd":          pack("\x93NUMPY\x02\x00", uint32(1<<31)),
		"pickle.pt":          pack("\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19.\x80\x02X", uint32(1<<30)),
		"rank-ubyte":         pack("\x00\x00\x08\xff"),
	}
	mounted := testkit.Mount(b, dir)
	var slowest time.Duration
	for name, head := range heads {
		testkit.Must(b, os.Truncate(write(b, head, dir, name), size))
		slowest = max(slowest, testkit.Timed(func() { checkRefused(b, mounted.Path(name), "over a limit") }))
	}
	testkit.AtMost("Refusing a header over the limits, slowest seconds", slowest.Seconds(), 1)
	testkit.AtMost("Refusing a header over the limits, the daemon's peak MiB", peakMiB(b, mounted), 100)
}

func peakMiB(b *testing.B, mounted *testkit.Mounted) float64 {
	return float64(testkit.ProcessBytes(b, mounted.Pid, "VmHWM")) / (1 << 20)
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
	mounted := testkit.Mount(b, dir, "--containers", "*.npy")
	var contenders []func() time.Duration
	for _, path := range paths {
		// The sources were written in different ways, which the page cache remembers.
		source, err := os.Open(filepath.Join(dir, filepath.Dir(path)))
		testkit.Must(b, err)
		testkit.Must(b, errors.Join(source.Sync(), source.Close()))
		testkit.Uncache(b, source.Name())
		testkit.TimeRead(b, source.Name(), os.O_RDONLY)
		contenders = append(contenders, func() time.Duration {
			defer testkit.Uncache(b, mounted.Path(path))
			return testkit.TimeRead(b, mounted.Path(path), os.O_RDONLY)
		})
	}
	seconds := testkit.InTurns(15, contenders...)
	testkit.Figure("Reading a second .params, speed as a share of the first's", seconds[0]/seconds[1])
	for i := 2; i < len(paths); i++ {
		testkit.AtLeast("Reading "+filepath.Dir(paths[i])+", speed as a share of a .params'", seconds[0]/seconds[i], 1)
	}
}
