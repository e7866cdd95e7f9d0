package ndfs_test

import (
	"os"
	"path/filepath"
	"testing"

	"ndfs"
	"ndfs/internal/testkit"
)

// TestMain keeps the default cache and socket out of the user's own directories.
func TestMain(m *testing.M) {
	scratch, err := os.MkdirTemp("", "ndfs-test-")
	check(err)
	check(os.Setenv("XDG_CACHE_HOME", scratch))
	check(os.Setenv("XDG_RUNTIME_DIR", scratch))
	defer os.RemoveAll(scratch)
	m.Run()
}

var (
	// weight spans several reads of a socket.
	weight = testkit.Array{Name: "w", Shape: []int64{700, 1000}, Seed: 1}
	bias   = testkit.Array{Name: "b/\xff", Shape: []int64{3}, Seed: 2}
)

func newClient(t *testing.T, opts ndfs.Options) *ndfs.Client {
	t.Helper()
	client, err := ndfs.New(opts)
	testkit.Must(t, err)
	t.Cleanup(func() { testkit.Must(t, client.Close()) })
	return client
}

func mount(t *testing.T, client *ndfs.Client, source string) (*ndfs.Mount, string) {
	t.Helper()
	dir := t.TempDir()
	m, err := client.Mount(t.Context(), source, dir, ndfs.MountOptions{})
	testkit.Must(t, err)
	t.Cleanup(func() { testkit.Must(t, m.Unmount()) })
	return m, dir
}

// place is a directory that holds model.params and notes.txt.
type place struct {
	*ndfs.Client
	t *testing.T
	// source is where the files are written, and dir where they are read.
	source, dir string
}

func newPlace(t *testing.T) place {
	source := t.TempDir()
	testkit.WriteParams(t, filepath.Join(source, "model.params"), weight, bias)
	testkit.WriteFile(t, filepath.Join(source, "notes.txt"), []byte("plain\n"))
	return place{newClient(t, ndfs.Options{}), t, source, source}
}

// withAndWithoutAMount runs a test on plain paths, and on paths that a daemon serves.
func withAndWithoutAMount(t *testing.T, test func(*testing.T, place)) {
	t.Run("direct", func(t *testing.T) { test(t, newPlace(t)) })
	t.Run("mounted", func(t *testing.T) {
		p := newPlace(t)
		_, p.dir = mount(t, p.Client, p.source)
		test(t, p)
	})
}

func (p place) open(name string) *ndfs.Checkpoint {
	p.t.Helper()
	checkpoint, err := p.Open(p.t.Context(), filepath.Join(p.dir, name))
	testkit.Must(p.t, err)
	p.t.Cleanup(func() { testkit.Must(p.t, checkpoint.Close()) })
	return checkpoint
}

func elementsOf(t *testing.T, tensor *ndfs.Tensor, ops ...string) []byte {
	t.Helper()
	tensor, err := tensor.View(ops...)
	testkit.Must(t, err)
	elements := make([]byte, tensor.Info().Bytes)
	testkit.Must(t, tensor.ReadAt(t.Context(), elements, 0))
	return elements
}

// errorOf drops the first result of a call.
func errorOf[T any](_ T, err error) error { return err }
