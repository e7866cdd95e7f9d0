package writers_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"ndfs/internal/testkit"
	"ndfs/internal/testkit/lights3"
)

// view gives the paths at which one kind of mount has a container's tensors and its file.
type view struct {
	flags          []string
	suffix, folder string
}

var views = []view{{nil, "", ".ndfs/files"}, {[]string{"--files"}, ".d", ""}, {[]string{"--writable"}, ".d", ""}}

func BenchmarkReadsBesideWrites(b *testing.B) {
	const smallTensors = 2000
	dir := b.TempDir()
	testkit.WriteParams(b, filepath.Join(dir, "large.params"), testkit.Arrays(1, 256*mib/4)...)
	testkit.WriteParams(b, filepath.Join(dir, "small.params"), testkit.Arrays(smallTensors, 1024)...)
	testkit.WriteBack(b, dir)
	server := lights3.Start(b, dir)
	reads := []struct {
		title string
		read  func(m *testkit.Mounted, v view)
	}{
		{"a tensor of 256 MiB", func(m *testkit.Mounted, v view) {
			testkit.TimeRead(b, m.Path("large.params"+v.suffix, "t0.npy"), os.O_RDONLY)
		}},
		{"its container as a file", func(m *testkit.Mounted, v view) { testkit.TimeRead(b, m.Path(v.folder, "large.params"), os.O_RDONLY) }},
		{"2,000 small tensors", func(m *testkit.Mounted, v view) {
			for i := range smallTensors {
				testkit.ReadFile(b, m.Path("small.params"+v.suffix, fmt.Sprintf("t%d.npy", i)))
			}
		}},
	}
	for _, source := range []struct {
		name string
		store
	}{{"local", store{url: dir}}, {"s3", store{url: server.URL(""), env: server.Env()}}} {
		b.Run(source.name, func(b *testing.B) {
			for _, r := range reads {
				var turns []func() time.Duration
				for _, v := range views {
					// Each turn is the first read of a new mount.
					turns = append(turns, func() time.Duration {
						cache := b.TempDir()
						defer os.RemoveAll(cache)
						m := testkit.MountEnv(b, source.env, source.url, append([]string{"--cache-dir", filepath.Join(cache, "cache")}, v.flags...)...)
						defer m.Unmount()
						testkit.WarmMemory(b, 512*mib)
						return testkit.Timed(func() { r.read(m, v) })
					})
				}
				seconds := testkit.InTurns(9, turns...)
				for i, v := range views[1:] {
					testkit.AtLeast(fmt.Sprintf("Reading %s, %s, %s: speed against a default mount", r.title, source.name, v.flags[0]), seconds[0]/seconds[i+1], 0.95)
				}
			}
		})
	}
}
