package views

import (
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"ndfs/internal/testkit"
)

// numpy is a script of testdata that does timed jobs, running.
type numpy struct {
	jobs    io.Writer
	seconds io.Reader
}

func startNumPy(b *testing.B, script, file string) numpy {
	cmd := testkit.Command(b, testkit.Tool(b, "conda/bin/python"), script, file)
	cmd.Stderr = os.Stderr
	jobs, err := cmd.StdinPipe()
	testkit.Must(b, err)
	seconds, err := cmd.StdoutPipe()
	testkit.Must(b, err)
	testkit.Must(b, cmd.Start())
	b.Cleanup(func() {
		_ = jobs.Close()
		testkit.Must(b, cmd.Wait())
	})
	n := numpy{jobs, seconds}
	n.answer(b)
	flush(b, file)
	return n
}

func (n numpy) answer(b *testing.B) time.Duration {
	var seconds float64
	_, err := fmt.Fscanln(n.seconds, &seconds)
	testkit.Must(b, err)
	return time.Duration(seconds * float64(time.Second))
}

func (n numpy) contender(b *testing.B, tensor, job string) func() time.Duration {
	return func() time.Duration {
		fmt.Fprintln(n.jobs, tensor, job)
		return n.answer(b)
	}
}

// flush keeps a new file's write-back out of the timings.
func flush(b *testing.B, path string) {
	file, err := os.Open(path)
	testkit.Must(b, err)
	defer file.Close()
	testkit.Must(b, unix.Fdatasync(int(file.Fd())))
}

// command times the whole process, whose output goes to /dev/null.
func command(b *testing.B, args ...string) func() time.Duration {
	return func() time.Duration {
		cmd := testkit.NDFS(b, args...)
		cmd.Stderr = os.Stderr
		return testkit.Timed(func() { testkit.Must(b, cmd.Run()) })
	}
}

func BenchmarkAgainstNumPy(b *testing.B) {
	dir := b.TempDir()
	file := filepath.Join(dir, "weights.safetensors")
	reference := startNumPy(b, "testdata/reference.py", file)
	compare := func(what, tensor, job string, args ...string) {
		seconds := testkit.InTurns(3, reference.contender(b, tensor, job), command(b, args...))
		testkit.AtLeast(what+", speed as a multiple of NumPy's", seconds[0]/seconds[1], 1)
	}
	types := []string{"float32", "bfloat16", "float16"}
	for _, from := range types {
		for _, to := range types {
			if from != to {
				compare(fmt.Sprintf("Cast of 1 GiB of %s to %s", from, to), from, to, "cat", fmt.Sprintf("%s/%s@%s.raw", file, from, to))
			}
		}
	}
	compare("`show` of a 1 GiB tensor", "float32", "histogram", "show", file+"/float32.npy")

	container := filepath.Join(dir, "one.safetensors")
	testkit.Run(b, "save", container, file+"/float32.npy")
	compare("`show` of a 1 GiB container", "float32", "figures", "show", container)
}

func BenchmarkDequantize(b *testing.B) {
	file := filepath.Join(b.TempDir(), "weights.gguf")
	reference := startNumPy(b, "testdata/reference_gguf.py", file)
	for _, name := range []string{"q4_k", "q8_0"} {
		seconds := testkit.InTurns(3, reference.contender(b, name, "dequantize"), command(b, "cat", file+"/"+name+"@float32.raw"))
		testkit.AtLeast("Dequantizing "+name+" to 1 GiB of float32, speed as a multiple of gguf.quants.dequantize's", seconds[0]/seconds[1], 3)
	}
}

func BenchmarkRowSlice(b *testing.B) {
	const rows, rowBytes = 32768, 4 * 8192
	file := filepath.Join(b.TempDir(), "a.params")
	testkit.WriteParams(b, file, testkit.Arrays(1, rows, rowBytes/4)...)
	flush(b, file)

	local := testkit.Mount(b, file)
	firstRead := func(name string, share float64) func() time.Duration {
		return func() time.Duration {
			defer testkit.Uncache(b, local.Path(name))
			return time.Duration(float64(testkit.TimeRead(b, local.Path(name), 0)) / share)
		}
	}
	seconds := testkit.InTurns(9, firstRead("t0.npy", 1), firstRead("t0@7:-7.npy", float64(rows-14)/rows))
	testkit.AtLeast("Row slice, first read, speed as a share of the tensor file's", seconds[0]/seconds[1], 0.9)

	url, env, counter := behindProxy(b, file)
	remote := testkit.MountEnv(b, env, url)
	testkit.TimeRead(b, remote.Path("t0@12288:16384.npy"), 0)
	remote.Unmount()
	testkit.AtMost("One eighth of the rows from S3, MB fetched", float64(counter.Counts().ObjectBytes)/1e6, math.Floor(fetchLimit(rows/8*rowBytes)/1e5)/10)
}
