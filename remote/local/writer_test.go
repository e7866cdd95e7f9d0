package local

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"ndfs/internal/testkit"
)

// destination is a file in a folder of its own, and one way to write it.
type destination struct {
	*testing.T
	path  string
	named bool
}

func withEachTemporary(t *testing.T, test func(destination)) {
	for name, named := range map[string]bool{"unnamed": false, "named": true} {
		t.Run(name, func(t *testing.T) { test(destination{t, filepath.Join(t.TempDir(), "f"), named}) })
	}
}

func (d destination) write(ctx context.Context, text string, replace bool) (*writer, error) {
	w := &writer{ctx: ctx, path: d.path, replace: replace}
	open := w.openUnnamed
	if d.named {
		open = w.openNamed
	}
	if err := w.start(1<<20, open); err != nil {
		return nil, err
	}
	_, err := w.Write([]byte(text))
	return w, err
}

func (d destination) mustWrite(text string, replace bool) *writer {
	w, err := d.write(d.Context(), text, replace)
	testkit.Must(d, err)
	return w
}

// checkFolder compares all the folder's files, written as NAME=CONTENTS.
func (d destination) checkFolder(want string) {
	d.Helper()
	entries, err := os.ReadDir(filepath.Dir(d.path))
	testkit.Must(d, err)
	var files []string
	for _, entry := range entries {
		data, _ := os.ReadFile(filepath.Join(filepath.Dir(d.path), entry.Name()))
		files = append(files, fmt.Sprintf("%s=%s", entry.Name(), data))
	}
	if got := strings.Join(files, " "); got != want {
		d.Errorf("the folder holds %q; want %q", got, want)
	}
}

func TestOfTwoWritersTheFirstToCommitWins(t *testing.T) {
	withEachTemporary(t, func(d destination) {
		loser, winner := d.mustWrite("loser", false), d.mustWrite("winner", false)
		testkit.Must(d, winner.Commit())
		testkit.Must(d, winner.Abort())
		_, lateErr := d.write(d.Context(), "late", false)
		if err := loser.Commit(); !errors.Is(err, fs.ErrExist) || !errors.Is(lateErr, fs.ErrExist) {
			d.Errorf("errors = %v and %v; want %v", err, lateErr, fs.ErrExist)
		}
		d.checkFolder("f=winner")
	})
}

func TestReplacingKeepsPermissions(t *testing.T) {
	withEachTemporary(t, func(d destination) {
		testkit.Must(d, os.WriteFile(d.path, []byte("old"), 0o600))
		testkit.Must(d, os.Chmod(d.path, 0o660))
		testkit.Must(d, d.mustWrite("new", true).Commit())
		d.checkFolder("f=new")
		if info, err := os.Stat(d.path); err != nil || info.Mode() != 0o660 {
			d.Errorf("got %v, %v; want mode 0660", info, err)
		}
	})
}

func TestReplacingALinkSparesItsTarget(t *testing.T) {
	withEachTemporary(t, func(d destination) {
		testkit.Must(d, os.WriteFile(d.path+"blob", []byte("old"), 0o600))
		testkit.Must(d, os.Symlink("fblob", d.path))
		testkit.Must(d, d.mustWrite("new", true).Commit())
		d.checkFolder("f=new fblob=old")
	})
}

func TestAbortedAndCancelledWritesLeaveTheOldFile(t *testing.T) {
	withEachTemporary(t, func(d destination) {
		testkit.Must(d, os.WriteFile(d.path, []byte("old"), 0o600))
		aborted := d.mustWrite("new", true)
		testkit.Must(d, aborted.Abort())
		ctx, cancel := context.WithCancel(d.Context())
		cancelled, err := d.write(ctx, "new", true)
		testkit.Must(d, err)
		cancel()
		if first, second := aborted.Commit(), cancelled.Commit(); !errors.Is(first, fs.ErrClosed) || !errors.Is(second, context.Canceled) {
			d.Errorf("errors = %v and %v", first, second)
		}
		d.checkFolder("f=old")
	})
}

func TestOnlyFilesAreReplaced(t *testing.T) {
	dir := t.TempDir()
	testkit.Must(t, unix.Mkfifo(dir+"/fifo", 0o600))
	for path, phrase := range map[string]string{dir: "is a directory", dir + "/fifo": "regular file", dir + "/no/f": "no/f: no such file"} {
		if _, err := (Store{}).Create(t.Context(), path, 0, true); err == nil || !strings.Contains(err.Error(), phrase) {
			t.Errorf("error = %v; want %q", err, phrase)
		}
	}
}
