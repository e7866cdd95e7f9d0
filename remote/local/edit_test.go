package local

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"ndfs/internal/testkit"
	"ndfs/remote"
)

func TestEditsSpareTheAvoidedDirectory(t *testing.T) {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	testkit.Must(t, err)
	s, ctx := Store{Avoid: dir + "/above/mount"}, t.Context()
	testkit.WriteFile(t, s.Avoid+"/file", []byte("abc"))
	testkit.WriteFile(t, dir+"/outside", nil)
	for name, target := range map[string]string{"in": "above/mount", "near": "above", "tofile": "above/mount/file"} {
		testkit.Must(t, os.Symlink(target, dir+"/"+name))
	}
	private := remote.Attrs{Mode: new(fs.FileMode(0o700))}
	for name, want := range map[string]error{
		"above": unix.EBUSY, "above/mount": unix.EBUSY, "near/mount": unix.EBUSY, "above/mount/file": unix.ENOENT, "in/file": unix.ENOENT,
	} {
		path := dir + "/" + name
		_, createErr := s.Create(ctx, path, 0, true)
		for i, err := range []error{createErr, s.Mkdir(ctx, path), s.Remove(ctx, path), s.Rename(ctx, path, dir+"/moved"), s.Rename(ctx, dir+"/outside", path)} {
			if !errors.Is(err, want) {
				t.Errorf("edit %d of %s gives %v, want %v", i, name, err, want)
			}
		}
		if err := s.SetAttrs(ctx, path, private); name != "above" && !errors.Is(err, unix.ENOENT) {
			t.Errorf("changing %s gives %v", name, err)
		}
	}
	testkit.Must(t, s.SetAttrs(ctx, dir+"/tofile", private))
	testkit.Must(t, s.Remove(ctx, dir+"/in"))
	if info, err := os.Stat(s.Avoid + "/file"); err != nil || info.Size() != 3 || info.Mode() == *private.Mode {
		t.Errorf("the file inside is %v, %v", info, err)
	}
}

func TestDiscardRemovesANamedTemporaryFile(t *testing.T) {
	d := destination{t, filepath.Join(t.TempDir(), "f"), true}
	var leftover remote.Leftover
	w, err := d.write(remote.WithLeftovers(t.Context(), func(l remote.Leftover) error {
		d.checkFolder("")
		leftover = l
		return nil
	}), "half", false)
	testkit.Must(t, err)
	d.checkFolder(".ndfs-" + leftover.ID + ".tmp=half")
	testkit.Must(t, Store{}.Discard(t.Context(), leftover))
	d.checkFolder("")
	testkit.Must(t, w.Abort())
}
