package storetest

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"syscall"
	"testing"

	"ndfs/internal/testkit"
	"ndfs/remote"
)

// several is a size that takes several parts or blocks in any store.
const several = 17<<20 + 5

// Write starts a file and writes all of it, in pieces of an odd size. It is aborted when the test ends.
func Write(ctx context.Context, t testing.TB, store remote.Store, path string, data []byte, replace bool) remote.Writer {
	t.Helper()
	w, err := store.Create(ctx, path, int64(len(data)), replace)
	testkit.Must(t, err)
	t.Cleanup(func() { testkit.Must(t, w.Abort()) })
	for piece := range slices.Chunk(data, 1<<20-3) {
		if n, err := w.Write(piece); err != nil || n != len(piece) {
			t.Fatalf("wrote %d of %d bytes: %v", n, len(piece), err)
		}
	}
	return w
}

func checkReadOnly(t *testing.T, f Fixture) {
	_, err := f.Store.Create(t.Context(), f.path("new"), 1, true)
	wantError(t, "creating a file", err, syscall.EROFS)
	if editor, ok := f.Store.(remote.Editor); ok {
		wantError(t, "removing a file", editor.Remove(t.Context(), f.path("neighbour")), syscall.EROFS)
	}
}

func checkCommit(t *testing.T, f Fixture) {
	for name, size := range map[string]int{"empty": 0, "small": 100, "exact": 10 << 20, "large": several} {
		data := Noise(2, size)
		w := Write(t.Context(), t, f.Store, f.path(name), data, false)
		if info, err := f.Store.Stat(t.Context(), f.path(name)); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("before Commit, Stat gives %+v, %v", info, err)
		}
		testkit.Must(t, w.Commit())
		testkit.Must(t, w.Abort())
		Holds(t, f.Store, f.path(name), data)
	}
	f.lists(t, "empty", "exact", "large", "neighbour", "small")
}

func checkExisting(t *testing.T, f Fixture) {
	if _, err := f.Store.Create(t.Context(), f.path("neighbour"), 1, false); !errors.Is(err, fs.ErrExist) {
		t.Errorf("creating an existing file gives %v", err)
	}
	for name, size := range map[string]int{"small": 100, "large": several} {
		data := Noise(3, size)
		loser := Write(t.Context(), t, f.Store, f.path(name), data, false)
		f.put(t, name, []byte("first"))
		if err := loser.Commit(); !errors.Is(err, fs.ErrExist) {
			t.Errorf("%s: committing over a file that appeared meanwhile gives %v", name, err)
		}
		testkit.Must(t, loser.Abort())
		forced := Write(t.Context(), t, f.Store, f.path(name), data, true)
		Holds(t, f.Store, f.path(name), []byte("first"))
		testkit.Must(t, forced.Commit())
		Holds(t, f.Store, f.path(name), data)
	}
	f.lists(t, "large", "neighbour", "small")
}

func checkAbort(t *testing.T, f Fixture) {
	for _, size := range []int{100, several} {
		ctx, cancel := context.WithCancel(t.Context())
		w := Write(ctx, t, f.Store, f.path("neighbour"), Noise(4, size), true)
		cancel()
		testkit.Must(t, w.Abort())
		if w.Commit() == nil {
			t.Error("Commit succeeded after Abort")
		}
	}
	Holds(t, f.Store, f.path("neighbour"), []byte("abcdefgh"))
	f.lists(t, "neighbour")
}
