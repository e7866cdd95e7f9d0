package training

import (
	"fmt"
	"math"
	"os"
	"syscall"
	"testing"
	"time"

	"ndfs/internal/testkit"
)

// checkpoint is 400 tensors that come to 1 GiB, as MXNet and safetensors write them.
type checkpoint struct {
	b                        *testing.B
	dir, params, safetensors string
	size                     int64
	total                    float64
	mxnet                    *job
}

func newCheckpoint(b *testing.B) checkpoint {
	dir := b.TempDir()
	c := checkpoint{b: b, dir: dir, params: dir + "/m.params", safetensors: dir + "/m.safetensors", mxnet: startJobIn(b, "mxnet")}
	c.mxnet.do("import bench, mxnet as mx; mx.nd.save(%q, {k: mx.nd.array(v) for k, v in bench.weights().items()})", c.params)
	writer := c.job()
	writer.do("weights = bench.weights(); safetensors.numpy.save_file(weights, %q)", c.safetensors)
	c.total = evaluate[float64](writer, "bench.total(weights)")
	writer.kill()
	syscall.Sync() // now, and not during someone's turn
	info, err := os.Stat(c.params)
	testkit.Must(b, err)
	c.size = info.Size()
	return c
}

func (c checkpoint) job() *job {
	j := startJob(c.b)
	j.do("import bench, safetensors.numpy")
	return j
}

// timed returns a contender that times code, and then checks and frees the arrays that it made.
func (c checkpoint) timed(j *job, code string) func() time.Duration {
	return func() time.Duration {
		took := j.do("arrays = %s", code).Seconds
		if total := evaluate[float64](j, "bench.total(arrays)"); math.Abs(total/c.total-1) > 1e-6 {
			c.b.Fatalf("%s adds up to %g, want %g", code, total, c.total)
		}
		j.do("del arrays")
		return time.Duration(took * float64(time.Second))
	}
}

// first is timed for a load as the first of its job, with a checkpoint's worth of memory ready.
func (c checkpoint) first(j *job, code string) func() time.Duration {
	return func() time.Duration {
		j.do("bench.forget(); bench.warm(%d)", c.size*5/4)
		return c.timed(j, code)()
	}
}

func BenchmarkClient(b *testing.B) {
	c := newCheckpoint(b)
	m := testkit.Mount(b, c.dir)
	for _, name := range testkit.Names(b, m.Dir) {
		testkit.Names(b, m.Path(name))
	}
	c.share(m)
	c.memory(m)
	c.load(m)
}

func (c checkpoint) share(m *testkit.Mounted) {
	const thenSum = "; bench.total(arrays)"
	j := c.job()
	seconds := testkit.InTurns(7,
		c.timed(j, call("share", m.Path("m.params"))+thenSum),
		c.timed(j, fmt.Sprintf("bench.plain_mmap(%q)", c.params)+thenSum))
	testkit.Figure("share, then summing every tensor: seconds", seconds[0])
	testkit.AtLeast("share, then summing every tensor: speed / plain mmap", seconds[1]/seconds[0], 0.9)
}

func (c checkpoint) memory(m *testkit.Mounted) {
	jobs, before := make([]*job, 8), make([]float64, 8)
	for i := range jobs {
		jobs[i] = c.job()
	}
	for i, j := range jobs {
		before[i] = evaluate[float64](j, "bench.private_bytes()")
	}
	for _, j := range jobs {
		j.do("arrays = %s; bench.total(arrays)", call("share", m.Path("m.params")))
	}
	var most float64
	for i, j := range jobs {
		most = max(most, evaluate[float64](j, "bench.private_bytes()")-before[i])
	}
	for _, j := range jobs {
		j.kill()
	}
	testkit.AtMost("8 processes share and read it all: largest growth of private memory, % of the checkpoint", 100*most/float64(c.size), 2)
}

func (c checkpoint) load(m *testkit.Mounted) {
	j, repeater := c.job(), startJobIn(c.b, "mxnet")
	repeater.do("import bench, mxnet as mx")
	mxnetLoad := fmt.Sprintf("mx.nd.load(%q); mx.nd.waitall()", c.params)
	seconds := testkit.InTurns(5,
		c.timed(j, call("share", m.Path("m.params"))),
		c.first(j, call("load", m.Path("m.params"))),
		c.first(c.mxnet, mxnetLoad),
		c.first(j, call("load", m.Path("m.safetensors"))),
		c.first(j, fmt.Sprintf("safetensors.numpy.load_file(%q)", c.safetensors)),
		c.timed(repeater, mxnetLoad))
	testkit.Figure("share of 400 tensors, untouched: milliseconds", 1000*seconds[0])
	testkit.AtLeast("share of 400 tensors, untouched: speed / mx.nd.load", seconds[2]/seconds[0], 20)
	testkit.Figure("load: seconds", seconds[1])
	testkit.AtLeast("load: speed / mx.nd.load", seconds[2]/seconds[1], 1)
	testkit.AtLeast("load: speed / safetensors.numpy.load_file", seconds[4]/seconds[3], 1)
	testkit.Figure("load: speed / mx.nd.load repeated in one process, which may reuse its heap", seconds[5]/seconds[1])
}
