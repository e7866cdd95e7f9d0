package save

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"ndfs/internal/testkit"
	"ndfs/internal/testkit/minio"
)

const rounds = 5

// gibibyte is a model of 256 tensors, each with a small one after it.
func gibibyte() (arrays []testkit.Array) {
	for _, weight := range testkit.Arrays(256, 1023, 1024) {
		arrays = append(arrays, weight, testkit.Array{Name: weight.Name + ".bias", Shape: []int64{1024}, Seed: weight.Seed})
	}
	return arrays
}

// BenchmarkAsSafetensors times first reads, each through a mount of its own.
func BenchmarkAsSafetensors(b *testing.B) {
	f := folder(b.TempDir())
	testkit.WriteParams(b, f.path("model.params"), gibibyte()...)
	testkit.WriteParams(b, f.path("one.params"), testkit.Arrays(1, 1<<18, 1024)...)
	syscall.Sync()
	reading := func(name string) func() time.Duration {
		return func() time.Duration {
			m := testkit.Mount(b, string(f))
			defer m.Unmount()
			return testkit.TimeRead(b, m.Path(name), os.O_RDONLY)
		}
	}
	seconds := testkit.InTurns(rounds, reading("one.params/t0.npy"), reading("model.params/.ndfs/as.safetensors"))
	testkit.AtLeast("as.safetensors of 512 tensors, speed against one tensor file of 1 GiB", seconds[0]/seconds[1], 0.9)
}

func BenchmarkSave(b *testing.B) {
	f := folder(b.TempDir())
	testkit.WriteParams(b, f.path("model.params"), gibibyte()...)
	var peak int64
	writing := func(dest string, work func()) func() time.Duration {
		return func() time.Duration {
			syscall.Sync()
			defer os.Remove(f.path(dest))
			return testkit.Timed(work)
		}
	}
	seconds := testkit.InTurns(rounds,
		writing("copy", func() {
			testkit.Output(b, testkit.Command(b, "cp", "--reflink=never", f.path("model.params"), f.path("copy")))
			testkit.Output(b, testkit.Command(b, "sync", f.path("copy")))
		}),
		writing("out.safetensors", func() { peak = max(peak, peakMemory(b, f.save(b, "out.safetensors model.params"))) }),
	)
	testkit.AtLeast("save of 1 GiB from .params to .safetensors, speed against cp and sync", seconds[0]/seconds[1], 0.7)
	testkit.AtMost("the same, MiB of anonymous memory", float64(peak)/(1<<20), 128)

	bucket := minio.NewBucket(b)
	upload := f.save(b, bucket.URL("out.safetensors")+" model.params")
	upload.Env = append(os.Environ(), bucket.Env()...)
	testkit.AtMost("the same to S3, MiB of anonymous memory", float64(peakMemory(b, upload))/(1<<20), 128)
}

// peakMemory runs a command, and samples its anonymous memory: the kernel's own
// peak would count the mapped source too.
func peakMemory(b *testing.B, cmd *exec.Cmd) (peak int64) {
	cmd.Stderr = os.Stderr
	testkit.Must(b, cmd.Start())
	ended := make(chan error)
	go func() { ended <- cmd.Wait() }()
	for {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid)) // which goes with the process
		_, field, _ := strings.Cut(string(status), "RssAnon:")
		var kib int64
		_, _ = fmt.Sscan(field, &kib)
		peak = max(peak, kib<<10)
		select {
		case err := <-ended:
			if err != nil || peak == 0 {
				b.Fatalf("%s: %v, with a peak of %d bytes", cmd, err, peak)
			}
			return peak
		case <-time.After(10 * time.Millisecond):
		}
	}
}
