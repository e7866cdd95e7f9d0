package storetest

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"ndfs/internal/testkit"
	"ndfs/remote"
)

// RunEdits checks the contract of remote.Editor, and what it needs of a Writer.
func RunEdits(t *testing.T, f Fixture) {
	f.run(t, []check{
		{"mkdir", checkMkdir},
		{"remove", checkRemove},
		{"rename a file", checkRenameFile},
		{"rename a folder", checkRenameFolder},
		{"refused renames", checkRefusedRenames},
		{"attributes", checkAttrs},
		{"leftovers", checkLeftovers},
	})
}

func (f Fixture) editor() remote.Editor { return f.Store.(remote.Editor) }

// mkdir reports whether the store has empty directories.
func (f Fixture) mkdir(t *testing.T, name string) bool {
	t.Helper()
	err := f.editor().Mkdir(t.Context(), f.path(name))
	if !errors.Is(err, errors.ErrUnsupported) {
		testkit.Must(t, err)
	}
	return err == nil
}

func (f Fixture) rename(t *testing.T, from, to string) error {
	return f.editor().Rename(t.Context(), f.path(from), f.path(to))
}

func wantError(t *testing.T, what string, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("%s gives %v, want %v", what, err, want)
	}
}

func checkMkdir(t *testing.T, f Fixture) {
	if !f.mkdir(t, "new") {
		f.lists(t, "neighbour")
		return
	}
	for name, want := range map[string]error{"new": syscall.EEXIST, "neighbour": syscall.EEXIST, "absent/a": syscall.ENOENT, "neighbour/a": syscall.ENOTDIR} {
		wantError(t, "making "+name, f.editor().Mkdir(t.Context(), f.path(name)), want)
	}
	testkit.Must(t, Write(t.Context(), t, f.Store, f.path("new/a"), nil, false).Commit())
	f.lists(t, "neighbour", "new")
}

func checkRemove(t *testing.T, f Fixture) {
	remove := func(name string) error { return f.editor().Remove(t.Context(), f.path(name)) }
	f.put(t, "dir/file", []byte("abc"))
	f.put(t, "dir.json", nil)
	f.put(t, "a +%", nil)
	wantError(t, "removing a full folder", remove("dir"), syscall.ENOTEMPTY)
	wantError(t, "removing nothing", remove("di"), syscall.ENOENT)
	Holds(t, f.Store, f.path("dir/file"), []byte("abc"))
	testkit.Must(t, remove("a +%"))
	testkit.Must(t, remove("dir/file"))
	if f.mkdir(t, "empty") {
		testkit.Must(t, remove("empty"))
		testkit.Must(t, remove("dir"))
	}
	f.lists(t, "dir.json", "neighbour")
}

func checkRenameFile(t *testing.T, f Fixture) {
	const awkward = "a+b ?#%2F é"
	for _, size := range []int{0, 100, 32<<20 + 5} { // the last is copied in parts
		data := Noise(5, size)
		f.put(t, awkward, data)
		testkit.Must(t, f.rename(t, awkward, "b &"))
		Holds(t, f.Store, f.path("b &"), data)
		f.lists(t, "b &", "neighbour")
	}
	testkit.Must(t, f.rename(t, "neighbour", "neighbour"))
	Holds(t, f.Store, f.path("neighbour"), []byte("abcdefgh"))
}

func checkRenameFolder(t *testing.T, f Fixture) {
	names := []string{"a", "b +", "deep/er/c", "deep/d"}
	for _, name := range names {
		f.put(t, "tmp/"+name, []byte(name))
	}
	f.put(t, "tmp.json", nil)
	testkit.Must(t, f.rename(t, "tmp", "tmp2"))
	f.mkdir(t, "final")
	testkit.Must(t, f.rename(t, "tmp2", "final"))
	f.lists(t, "final", "neighbour", "tmp.json")
	for _, name := range names {
		Holds(t, f.Store, f.path("final/"+name), []byte(name))
	}
}

func checkRefusedRenames(t *testing.T, f Fixture) {
	f.put(t, "a/x", []byte("x"))
	f.put(t, "b/y", []byte("y"))
	for _, tc := range []struct {
		from, to string
		want     error
	}{
		{"absent", "neighbour", syscall.ENOENT},
		{"neighbour", "a", syscall.EISDIR},
		{"neighbour", "neighbour/in", syscall.ENOTDIR},
		{"a", "neighbour", syscall.ENOTDIR},
		{"a", "b", syscall.ENOTEMPTY},
		{"a", "a/in", syscall.EINVAL},
	} {
		wantError(t, "renaming "+tc.from+" to "+tc.to, f.rename(t, tc.from, tc.to), tc.want)
	}
	f.lists(t, "a", "b", "neighbour")
	for name, data := range map[string]string{"a/x": "x", "b/y": "y", "neighbour": "abcdefgh"} {
		Holds(t, f.Store, f.path(name), []byte(data))
	}
}

func checkAttrs(t *testing.T, f Fixture) {
	then := time.Unix(1_600_000_000, 0)
	set := func(name string, attrs remote.Attrs) error {
		return f.editor().SetAttrs(t.Context(), f.path(name), attrs)
	}
	has := func(name string, mode fs.FileMode) {
		t.Helper()
		if got, info := f.Mode(t, f.path(name)), f.stat(t, name); got != mode || info.Mode != mode || !info.ModTime.Equal(then) {
			t.Errorf("%s has the mode %v, and Stat gives %+v", name, got, info)
		}
	}
	w := Write(t.Context(), t, f.Store, f.path("file"), []byte("abc"), false)
	if f.Mode != nil {
		w.(remote.AttrWriter).SetAttrs(remote.Attrs{Mode: new(fs.FileMode(0o440)), ModTime: &then})
	}
	testkit.Must(t, w.Commit())
	if f.Mode == nil {
		testkit.Must(t, set("file", remote.Attrs{Mode: new(fs.FileMode(0o600)), ModTime: &then}))
		Holds(t, f.Store, f.path("file"), []byte("abc"))
		return
	}
	has("file", 0o440)
	then = then.Add(time.Hour)
	testkit.Must(t, set("file", remote.Attrs{ModTime: &then}))
	has("file", 0o440)
	testkit.Must(t, set("file", remote.Attrs{Mode: new(fs.FileMode(0o660))}))
	has("file", 0o660)
	testkit.Must(t, Write(t.Context(), t, f.Store, f.path("file"), []byte("new"), true).Commit())
	testkit.Must(t, set("file", remote.Attrs{ModTime: &then}))
	has("file", 0o660)
	Holds(t, f.Store, f.path("file"), []byte("new"))
	f.mkdir(t, "dir")
	testkit.Must(t, set("dir", remote.Attrs{Mode: new(fs.FileMode(0o710)), ModTime: &then}))
	has("dir", 0o710)
	wantError(t, "changing nothing", set("absent", remote.Attrs{ModTime: &then}), syscall.ENOENT)
}

// checkLeftovers plays a process that dies at the worst moment: just after it has
// recorded a leftover, or with all its bytes written.
func checkLeftovers(t *testing.T, f Fixture) {
	var mu sync.Mutex
	recorded := map[remote.Leftover]bool{}
	recording := func(err error) context.Context {
		return remote.WithLeftovers(t.Context(), func(leftover remote.Leftover) error {
			mu.Lock()
			defer mu.Unlock()
			recorded[leftover] = true
			return err
		})
	}
	name, data := f.path("neighbour"), Noise(6, several)
	write := func(ctx context.Context) (remote.Writer, error) {
		w, err := f.Store.Create(ctx, name, 0, true)
		if err == nil {
			t.Cleanup(func() { testkit.Must(t, w.Abort()) })
			_, err = w.Write(data)
		}
		return w, err
	}
	errFull := errors.New("no room for the record")
	w, err := write(recording(errFull))
	if err == nil {
		err = w.Commit()
	}
	wantError(t, "a write whose leftover cannot be recorded", err, errFull)

	if f.Uploads == nil { // parts that are still on their way could revive an upload
		_, err = write(recording(nil))
		testkit.Must(t, err)
	} else if n := f.Uploads(t, name); n != 1 {
		t.Errorf("%d uploads were begun", n)
	}
	mu.Lock()
	leftovers := slices.Collect(maps.Keys(recorded))
	mu.Unlock()
	other, err := write(t.Context())
	testkit.Must(t, err)
	for _, leftover := range slices.Repeat(leftovers, 2) {
		testkit.Must(t, f.editor().Discard(t.Context(), leftover))
	}
	// A damaged record must not cost a file.
	for _, id := range []string{"", path.Base(name), "/../" + path.Base(name), strings.Repeat("A", 26)} {
		_ = f.editor().Discard(t.Context(), remote.Leftover{Path: name, ID: id})
	}
	Holds(t, f.Store, name, []byte("abcdefgh"))
	testkit.Must(t, other.Commit())
	Holds(t, f.Store, name, data)
	f.lists(t, "neighbour")
	if f.Uploads != nil && f.Uploads(t, name) > 0 {
		t.Errorf("%d uploads are left", f.Uploads(t, name))
	}
}
