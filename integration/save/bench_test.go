package save

import (
	"errors"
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

// timeEqual leaves out the import of torch. It prints the seconds of each line that it is sent.
const timeEqual = `
import sys, time, torch
from safetensors.torch import load_file
def equal():
    a, b = load_file(sys.argv[1]), load_file(sys.argv[2])
    return a.keys() == b.keys() and all(torch.equal(a[name], b[name]) for name in a)
for _ in sys.stdin:
    start = time.perf_counter()
    assert equal()
    print(time.perf_counter() - start, flush=True)
`

func BenchmarkDiff(b *testing.B) {
	f := folder(b.TempDir())
	// Random bits hold NaNs, at which torch.equal would stop. The bits of small floats do not.
	testkit.Python(b, "-c", `
import sys, numpy, safetensors.numpy
random = numpy.random.default_rng(0)
tensors = {f"t{i}": random.random((1024, 1024), "f4") for i in range(256)}
for file in sys.argv[1:]:
    safetensors.numpy.save_file(tensors, file)`, f.path("a.safetensors"), f.path("b.safetensors"))
	syscall.Sync()
	python := testkit.Command(b, testkit.Tool(b, "conda/bin/python"), "-c", timeEqual, f.path("a.safetensors"), f.path("b.safetensors"))
	ask, err := python.StdinPipe()
	testkit.Must(b, err)
	answers, err := python.StdoutPipe()
	testkit.Must(b, err)
	testkit.Must(b, python.Start())
	diff := func() *exec.Cmd { return testkit.NDFS(b, "diff", f.path("a.safetensors"), f.path("b.safetensors")) }
	seconds := testkit.InTurns(3*rounds,
		func() time.Duration {
			var taken float64
			_, _ = fmt.Fprintln(ask) // the answer shows a failure
			_, err := fmt.Fscanln(answers, &taken)
			testkit.Must(b, err)
			time.Sleep(300 * time.Millisecond) // OpenMP's threads spin for a while after their work
			return time.Duration(taken * float64(time.Second))
		},
		func() time.Duration { return testkit.Timed(func() { testkit.Output(b, diff()) }) },
	)
	testkit.Must(b, errors.Join(ask.Close(), python.Wait()))
	testkit.Figure("diff of two equal 1 GiB files, seconds", seconds[1])
	testkit.AtLeast("the same, speed against load_file of both and torch.equal, with torch already imported", seconds[0]/seconds[1], 2)
	script := testkit.Command(b, python.Path, python.Args[1:]...)
	script.Stdin = strings.NewReader("\n")
	testkit.Figure("the same, speed against that as a script of its own", testkit.Timed(func() { testkit.Output(b, script) }).Seconds()/seconds[1])
	// A child's peak starts at its parent's, so the parent must be small.
	var kib float64
	_, err = fmt.Sscan(testkit.Python(b, append([]string{"-c", `
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)`}, diff().Args...)...), &kib)
	testkit.Must(b, err)
	testkit.AtMost("the same, MiB of resident memory", kib/1024, 128)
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
