package writers_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"ndfs/internal/config"
	"ndfs/internal/testkit"
	"ndfs/internal/testkit/lights3"
)

// view is a kind of mount. A container's tensors are under its name and suffix, and its
// file is in folder.
type view struct {
	flags          []string
	suffix, folder string
}

var views = []view{{nil, "", ".ndfs/files"}, {[]string{"--files"}, ".d", ""}, {[]string{"--writable"}, ".d", ""}}

const smallTensors, smallFiles = 2000, 200

var reads = []struct {
	name, title string
	read        func(b *testing.B, m *testkit.Mounted, v view)
}{
	{"tensor", "a tensor of 256 MiB", func(b *testing.B, m *testkit.Mounted, v view) {
		testkit.TimeRead(b, m.Path("large.params"+v.suffix, "t0.npy"), os.O_RDONLY)
	}},
	{"container", "a container of 256 MiB as a file", func(b *testing.B, m *testkit.Mounted, v view) {
		testkit.TimeRead(b, m.Path(v.folder, "large.params"), os.O_RDONLY)
	}},
	{"small-tensors", "2,000 small tensors", func(b *testing.B, m *testkit.Mounted, v view) {
		for i := range smallTensors {
			testkit.ReadFile(b, m.Path("small.safetensors"+v.suffix, fmt.Sprintf("t%d.npy", i)))
		}
	}},
	{"small-files", "200 small files, 32 at a time", func(b *testing.B, m *testkit.Mounted, _ view) {
		var readers errgroup.Group
		readers.SetLimit(32)
		for i := range smallFiles {
			readers.Go(func() error {
				_, err := os.ReadFile(m.Path("data", fmt.Sprintf("%d.txt", i)))
				return err
			})
		}
		testkit.Must(b, readers.Wait())
	}},
}

func BenchmarkReadsBesideWrites(b *testing.B) {
	dir := b.TempDir()
	testkit.WriteParams(b, filepath.Join(dir, "large.params"), testkit.Arrays(1, 256*mib/4)...)
	testkit.WriteParams(b, filepath.Join(dir, "small.params"), testkit.Arrays(smallTensors, 1024)...)
	testkit.Run(b, "save", filepath.Join(dir, "small.safetensors"), filepath.Join(dir, "small.params"))
	for i := range smallFiles {
		testkit.WriteFile(b, filepath.Join(dir, "data", fmt.Sprintf("%d.txt", i)), make([]byte, 4096))
	}
	testkit.WriteBack(b, dir)
	server := lights3.Start(b, dir)
	for _, r := range reads {
		for name, source := range map[string]store{"local": {url: dir}, "s3": {url: server.URL(""), env: server.Env()}} {
			b.Run(name+"/"+r.name, func(b *testing.B) { compareViews(b, source, r.title+", "+name, r.read) })
		}
	}
}

// repeatTime covers several lives of a name in the kernel. A single pass over small files is
// shorter than one, and so is quick or slow by whether their names happen to expire in it.
const repeatTime = 3 * config.DefaultMetadataTTL

// compareViews times a new mount's first read and, once the second has filled the caches, the
// mean of further ones. Both differ from one mount to the next, so each turn has a new one.
func compareViews(b *testing.B, source store, title string, read func(*testing.B, *testkit.Mounted, view)) {
	const rounds = 9
	var turns []func() time.Duration
	repeats := make([][]float64, len(views))
	for i, v := range views {
		turns = append(turns, func() time.Duration {
			scratch := b.TempDir()
			defer os.RemoveAll(scratch)
			m := testkit.MountEnv(b, source.env, source.url, append([]string{"--cache-dir", filepath.Join(scratch, "cache")}, v.flags...)...)
			defer m.Unmount()
			testkit.WarmMemory(b, 256*mib)
			timed := func() time.Duration { return testkit.Timed(func() { read(b, m, v) }) }
			first, _ := timed(), timed()
			var total time.Duration
			var passes float64
			for ; total < repeatTime; passes++ {
				total += timed()
			}
			repeats[i] = append(repeats[i], total.Seconds()/passes)
			return first
		})
	}
	report := func(when string, seconds []float64) {
		testkit.Figure(fmt.Sprintf("Reading %s, %s: a default mount, milliseconds", title, when), 1000*seconds[0])
		for i, v := range views[1:] {
			testkit.AtLeast("The same under "+v.flags[0]+": speed against that", seconds[0]/seconds[i+1], 0.95)
		}
	}
	report("first", testkit.InTurns(rounds, turns...))
	var again []float64
	for _, taken := range repeats {
		again = append(again, testkit.Median(taken))
	}
	report("again", again)
}
