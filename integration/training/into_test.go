package training

import (
	"fmt"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"ndfs/internal/testkit"
	"ndfs/internal/testkit/lights3"
)

// fetchedByOneRank loads a model of testdata/layers.py, and returns how many times its own bytes the store sent.
func fetchedByOneRank(t testing.TB, width, layers int) float64 {
	dir := t.TempDir()
	server := lights3.Start(t, dir)
	j := startJob(t, append(server.Env(), "XDG_CACHE_HOME="+t.TempDir())...)
	j.do("import layers; whole = layers.saved(%q, %d, %d)", filepath.Join(dir, "m.safetensors"), width, layers)
	j.do("model = layers.model(%d, %d, world=8)", width, layers)
	j.do(`ndfs.load_into(model, %q, shard={"*": 0}, rank=3, world=8)`, server.URL("m.safetensors"))
	j.do("layers.check(model, whole, rank=3, world=8)")
	return float64(server.Counts().Bytes) / evaluate[float64](j, "layers.size(model)")
}

func TestARankFetchesOnlyItsRows(t *testing.T) {
	if ratio := fetchedByOneRank(t, 1024, 2); ratio < 1 || ratio > 1.15 {
		t.Errorf("one rank of 8 fetched %.2f times its share", ratio)
	}
}

func BenchmarkLoadInto(b *testing.B) {
	const width, layers = 1024, 32 // 1 GiB of float32
	testkit.AtMost("load_into, one rank of 8 from S3: bytes fetched / its share", fetchedByOneRank(b, width, layers/2), 1.15)

	path := filepath.Join(b.TempDir(), "m.safetensors")
	j := startJob(b)
	j.do("import bench, layers, safetensors.torch, torch; layers.saved(%q, %d, %d)", path, width, layers)
	syscall.Sync() // now, and not during someone's turn
	for _, c := range []struct {
		what, options string
		hasTarget     bool
	}{
		{"load_into", "", true},
		{"load_into, casting to bfloat16", "dtype=torch.bfloat16", false},
		{"load_into, on the meta device", `device="meta"`, false},
	} {
		var peaks [3]float64
		contender := func(peak *float64, code string) func() time.Duration {
			return func() time.Duration {
				j.do("model = layers.model(%d, %d, %s); bench.warm(1 << 30); layers.rest(); before = layers.reset_peak(model)", width, layers, c.options)
				took := j.do("%s", code).Seconds
				*peak = max(*peak, evaluate[float64](j, "layers.peak_beyond(model, before)"))
				j.do("layers.check(model, safetensors.torch.load_file(%q)); del model; bench.forget()", path)
				return time.Duration(took * float64(time.Second))
			}
		}
		contenders := []func() time.Duration{
			contender(&peaks[0], fmt.Sprintf("ndfs.load_into(model, %q)", path)),
			contender(&peaks[1], fmt.Sprintf("layers.with_memory(model).load_state_dict(safetensors.torch.load_file(%q))", path)),
		}
		if c.hasTarget {
			contenders = append(contenders, contender(&peaks[2], fmt.Sprintf("layers.plain_reads(model, %q)", path)))
		}
		seconds := testkit.InTurns(5, contenders...)
		testkit.Figure(c.what+": seconds", seconds[0])
		if speed := c.what + ": speed / load_file and load_state_dict"; c.hasTarget {
			testkit.AtLeast(speed, seconds[1]/seconds[0], 1.5)
			testkit.Figure("plain reads into the model, which bound that: speed / load_file and load_state_dict", seconds[1]/seconds[2])
			testkit.Figure("load_file and load_state_dict: peak memory beyond the model, MiB", peaks[1]/(1<<20))
		} else {
			testkit.Figure(speed, seconds[1]/seconds[0])
		}
		testkit.AtMost(c.what+": peak memory beyond the model, MiB", peaks[0]/(1<<20), 128)
	}
}
