// Package storetest is the contract of [remote.Store], as tests that every store passes.
package storetest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"ndfs/internal/testkit"
	"ndfs/remote"
)

// Fixture is a store, and a way to change its files behind its back.
type Fixture struct {
	Store remote.Store
	// Dir is a path in the store beneath which nothing exists yet.
	Dir string
	// Put makes a file and its parents, or replaces it with a new one.
	Put    func(t testing.TB, path string, data []byte)
	Remove func(t testing.TB, path string)
	// ReadOnly is set for a store that cannot be written.
	ReadOnly bool
	// Mode returns a file's mode. It is nil if the store keeps no attributes.
	Mode func(t testing.TB, path string) fs.FileMode
	// Uploads counts the unfinished uploads of a path. It is nil if the store has none.
	Uploads func(t testing.TB, path string) int
}

type check struct {
	name string
	run  func(*testing.T, Fixture)
}

// Run checks the contract of remote.Store.
func Run(t *testing.T, f Fixture) {
	f.run(t, []check{
		{"stat", checkStat},
		{"list", checkList},
		{"awkward names", checkNames},
		{"ranges", checkRanges},
		{"parallel reads", checkParallelReads},
		{"replacement", checkReplacement},
		{"cancellation", checkCancellation},
	})
	if f.ReadOnly {
		f.run(t, []check{{"read-only", checkReadOnly}})
		return
	}
	f.run(t, []check{
		{"commit", checkCommit},
		{"existing file", checkExisting},
		{"abort", checkAbort},
	})
}

func (f Fixture) run(t *testing.T, checks []check) {
	for _, check := range checks {
		t.Run(check.name, func(t *testing.T) {
			own := f
			own.Dir = path.Join(f.Dir, check.name)
			own.put(t, "neighbour", []byte("abcdefgh"))
			check.run(t, own)
		})
	}
}

// Noise returns n bytes that depend only on the seed.
func Noise(seed byte, n int) []byte {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data) // never fails
	return data
}

// Read returns the bytes of a range that arrived, and the error that followed them.
func Read(ctx context.Context, store remote.Store, file remote.Info, off, n int64) ([]byte, error) {
	body, err := store.Read(ctx, file, off, n)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	return io.ReadAll(body)
}

// Holds fails the test unless the file at path holds want.
func Holds(t testing.TB, store remote.Store, path string, want []byte) {
	t.Helper()
	file, err := store.Stat(t.Context(), path)
	testkit.Must(t, err)
	if got, err := Read(t.Context(), store, file, 0, file.Size); err != nil || !bytes.Equal(got, want) {
		t.Fatalf("%s: read %d bytes, %v; want the %d that were written", path, len(got), err, len(want))
	}
}

func (f Fixture) path(name string) string { return path.Join(f.Dir, name) }

func (f Fixture) stat(t *testing.T, name string) remote.Info {
	t.Helper()
	info, err := f.Store.Stat(t.Context(), f.path(name))
	testkit.Must(t, err)
	return info
}

func (f Fixture) put(t *testing.T, name string, data []byte) remote.Info {
	t.Helper()
	f.Put(t, f.path(name), data)
	return f.stat(t, name)
}

// lists checks the folder's names, and that Stat agrees on each entry.
func (f Fixture) lists(t *testing.T, want ...string) {
	t.Helper()
	entries, err := f.Store.List(t.Context(), f.Dir)
	testkit.Must(t, err)
	var names []string
	for _, listed := range entries {
		name := strings.TrimPrefix(listed.Path, f.Dir+"/")
		names = append(names, name)
		found := f.stat(t, name)
		if found.Path != listed.Path || found.Kind != listed.Kind || found.Mode != listed.Mode ||
			(found.Kind == remote.File && (found.Size != listed.Size || found.Version != listed.Version || !found.ModTime.Equal(listed.ModTime))) {
			t.Errorf("List gives %+v, and Stat %+v", listed, found)
		}
	}
	if !slices.Equal(names, want) {
		t.Errorf("listed %q, want %q", names, want)
	}
}

func checkStat(t *testing.T, f Fixture) {
	file := f.put(t, "dir/file", []byte("abc"))
	if file.Path != f.path("dir/file") || file.Kind != remote.File || file.Size != 3 || file.Version == "" || time.Since(file.ModTime).Abs() > time.Hour {
		t.Errorf("file = %+v", file)
	}
	if url := f.Store.URL(file.Path); !strings.HasSuffix(url, file.Path) {
		t.Errorf("URL = %q", url)
	}
	for _, dir := range []string{"/", f.path("dir")} {
		if info, err := f.Store.Stat(t.Context(), dir); err != nil || info.Kind != remote.Dir || info.Path != dir {
			t.Errorf("Stat(%q) = %+v, %v", dir, info, err)
		}
	}
	for _, name := range []string{"absent", "di", "dir/fil", "dir/file2", "absent/file", "dir/file/beneath"} {
		if info, err := f.Store.Stat(t.Context(), f.path(name)); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("Stat(%q) = %+v, %v", name, info, err)
		}
	}
}

func checkList(t *testing.T, f Fixture) {
	// As keys, "a.b" sorts before "a/".
	for _, name := range []string{"a/deep/x", "a/y", "a.b", "a0", "B", "empty"} {
		f.put(t, name, []byte(strings.TrimPrefix(name, "empty")))
	}
	f.lists(t, "B", "a", "a.b", "a0", "empty", "neighbour")
	if entries, err := f.Store.List(t.Context(), f.path("absent")); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("listing nothing gives %v, %v", entries, err)
	}
	if entries, err := f.Store.List(t.Context(), f.path("B")); err == nil || errors.Is(err, remote.ErrUnavailable) {
		t.Errorf("listing a file gives %v, %v", entries, err)
	}
}

func checkNames(t *testing.T, f Fixture) {
	names := []string{" a b ", "a+b", "100%", "%2F", "a?b#c", "a&b=<c>", `"q'`, "é模型", "a\tb\x01", "...", "*[a]{b}"}
	for _, name := range names {
		f.put(t, name, []byte(name))
		Holds(t, f.Store, f.path(name), []byte(name))
	}
	f.lists(t, slices.Sorted(slices.Values(append(names, "neighbour")))...)
	f.put(t, "x +%/y +%", nil)
	f.Dir = f.path("x +%")
	f.lists(t, "y +%")
}

func checkRanges(t *testing.T, f Fixture) {
	file := f.stat(t, "neighbour")
	for _, r := range [][2]int64{{0, 8}, {2, 3}, {0, 1}, {7, 1}, {3, 0}, {8, 0}} {
		got, err := Read(t.Context(), f.Store, file, r[0], r[1])
		if want := "abcdefgh"[r[0]:][:r[1]]; string(got) != want || err != nil {
			t.Errorf("%d bytes at %d = %q, %v; want %q", r[1], r[0], got, err, want)
		}
	}
	if got, err := Read(t.Context(), f.Store, file, 6, 4); err == nil || errors.Is(err, remote.ErrUnavailable) {
		t.Errorf("a range across the end = %q, %v", got, err)
	}
	f.put(t, "empty", nil)
	Holds(t, f.Store, f.path("empty"), nil)
}

func checkParallelReads(t *testing.T, f Fixture) {
	data := Noise(1, 5<<20+77)
	file := f.put(t, "large", data)
	Holds(t, f.Store, file.Path, data)
	var readers errgroup.Group
	for seed := range uint64(96) {
		readers.Go(func() error {
			random := rand.New(rand.NewPCG(seed, 0))
			off := random.Int64N(file.Size)
			n := random.Int64N(min(file.Size-off, 2<<20>>(seed%12))) + 1
			if got, err := Read(t.Context(), f.Store, file, off, n); err != nil || !bytes.Equal(got, data[off:off+n]) {
				return errors.Join(fmt.Errorf("%d bytes at %d are wrong", n, off), err)
			}
			return nil
		})
	}
	testkit.Must(t, readers.Wait())
}

func checkReplacement(t *testing.T, f Fixture) {
	for name, next := range map[string][]byte{"same size": []byte("ABCDEFGH"), "longer": []byte("ABCDEFGHI"), "shorter": []byte("A"), "deleted": nil} {
		old := f.put(t, name, []byte("abcdefgh"))
		Holds(t, f.Store, old.Path, []byte("abcdefgh"))
		if next == nil {
			f.Remove(t, old.Path)
		} else if f.put(t, name, next).Version == old.Version {
			t.Errorf("%s: the version is still %q", name, old.Version)
		}
		// A store that still has the old version may serve it.
		got, err := Read(t.Context(), f.Store, old, 4, 4)
		if string(got) != "efgh"[:len(got)] || (len(got) < 4 && !errors.Is(err, remote.ErrChanged)) {
			t.Errorf("%s: the old version reads %q, %v", name, got, err)
		}
	}
}

func checkCancellation(t *testing.T, f Fixture) {
	file := f.stat(t, "neighbour")
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if got, err := Read(ctx, f.Store, file, 0, 8); !errors.Is(err, context.Canceled) && string(got) != "abcdefgh" {
		t.Errorf("a cancelled read gives %q, %v", got, err)
	}
	body, err := f.Store.Read(t.Context(), file, 0, 8)
	testkit.Must(t, err)
	testkit.Must(t, body.Close())
	Holds(t, f.Store, file.Path, []byte("abcdefgh"))
}
