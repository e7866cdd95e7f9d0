// Package writers_test runs real programs, unchanged, on writable mounts of each store.
package writers_test

import (
	"bytes"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"ndfs/internal/testkit"
	"ndfs/internal/testkit/hadoop"
	"ndfs/internal/testkit/minio"
)

func TestMain(m *testing.M) { testkit.Main(m) }

// files holds the bytes of a tree's files, by their relative paths.
type files map[string][]byte

func filesOf(t testing.TB, dir string) files {
	t.Helper()
	found, tree := make(files), os.DirFS(dir)
	testkit.Must(t, fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			found[name], err = fs.ReadFile(tree, name)
		}
		return err
	}))
	return found
}

func (f files) names() []string { return slices.Sorted(maps.Keys(f)) }

// place writes the files into a new folder, and returns that.
func (f files) place(t testing.TB) string {
	dir := t.TempDir()
	for name, data := range f {
		testkit.WriteFile(t, filepath.Join(dir, name), data)
	}
	return dir
}

func (f files) mustEqual(t testing.TB, what string, want files) {
	t.Helper()
	if !slices.Equal(f.names(), want.names()) {
		t.Fatalf("%s has %q, want %q", what, f.names(), want.names())
	}
	for name, data := range f {
		if !bytes.Equal(data, want[name]) {
			t.Fatalf("%s: %s has %d bytes, %.80q; want %d, %.80q", what, name, len(data), data, len(want[name]), want[name])
		}
	}
}

// store is an empty folder of a store.
type store struct {
	url string
	env []string
	// fetch reads a folder of it with the store's own client.
	fetch func(t testing.TB, dir string) files
}

var stores = []struct {
	name string
	open func(testing.TB) store
}{{"local", onDisk}, {"s3", onS3}, {"hdfs", onHDFS}}

func onDisk(t testing.TB) store {
	root := t.TempDir()
	return store{url: root, fetch: func(t testing.TB, dir string) files { return filesOf(t, filepath.Join(root, dir)) }}
}

func onS3(t testing.TB) store {
	bucket := minio.NewBucket(t)
	return store{bucket.URL(""), bucket.Env(), func(t testing.TB, dir string) files {
		found := make(files)
		for _, key := range bucket.Keys(t) {
			if name, within := strings.CutPrefix(key, dir+"/"); within {
				found[name] = bucket.Get(t, key)
			}
		}
		return found
	}}
}

func onHDFS(t testing.TB) store {
	cluster := hadoop.Shared(t)
	root := cluster.NewDir(t)
	return store{cluster.URL(root), cluster.Env(), func(t testing.TB, dir string) files {
		found := make(files)
		var walk func(name string)
		walk = func(name string) {
			whole := path.Join(root, dir, name)
			names := cluster.Names(t, whole)
			// The listing of a file is that file.
			if slices.Equal(names, []string{path.Base(whole)}) {
				found[name] = cluster.Get(t, whole)
				return
			}
			for _, child := range names {
				walk(path.Join(name, child))
			}
		}
		walk(".")
		return found
	}}
}

// site is a store with a writable mount.
type site struct {
	store
	*testkit.Mounted
}

// mount has a cache and a spool of its own, as another host would.
func (s store) mount(t testing.TB) site {
	t.Helper()
	m := testkit.MountEnv(t, s.env, s.url, "--writable", "--spool-dir", filepath.Join(t.TempDir(), "spool"))
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the daemon's log:\n%s", m.Log())
		}
	})
	return site{s, m}
}

// newFolder makes a folder through the mount, and returns its path there.
func (s site) newFolder(t testing.TB, dir string) string {
	t.Helper()
	testkit.Must(t, os.Mkdir(s.Path(dir), 0o755))
	return s.Path(dir)
}

// holds checks a folder in the store, and then in the mount.
func (s site) holds(t testing.TB, dir string, want files) {
	t.Helper()
	s.fetch(t, dir).mustEqual(t, "the store", want)
	filesOf(t, s.Path(dir)).mustEqual(t, "the mount", want)
}
