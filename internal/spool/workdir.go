package spool

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// A spool's directory has this layout. The version is in the first name, so that no
// release misreads or removes what a later one has stored.
//
//	v1/work/ID/            one process's, which holds a flock on it for as long as it lives
//	v1/work/ID/ID          a file that is being written
//	v1/work/ID/ID.leftover what an upload would leave in its store, as JSON
//	v1/kept/KEY-ID/        a finished file that its store did not take (see kept.go)
const (
	workName       = "v1/work"
	keptName       = "v1/kept"
	leftoverEnding = ".leftover"
)

// DirFor returns the absolute path of a spool's directory. If none is given, it is beside
// the cache's and not in it, since users delete that one freely.
func DirFor(given, cacheDir string) (string, error) {
	return filepath.Abs(cmp.Or(given, cacheDir+"-spool"))
}

// workDir is a process's directory in the spool, locked until close.
type workDir struct{ *os.File }

func newWorkDir(spool string) (*workDir, error) {
	if err := os.MkdirAll(spool, 0o700); err != nil {
		return nil, err
	}
	// Whoever can write there decides what is published, with this user's credentials.
	for _, name := range []string{filepath.Dir(workName), workName, keptName} {
		if err := makeOwnDir(filepath.Join(spool, name)); err != nil {
			return nil, err
		}
	}
	for {
		name, err := os.MkdirTemp(filepath.Join(spool, workName), "")
		if err != nil {
			return nil, err
		}
		// Until it is locked, another process may take it for abandoned.
		if dir, err := lockWorkDir(name); !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, unix.EWOULDBLOCK) {
			return dir, err
		}
	}
}

func makeOwnDir(name string) error {
	if err := os.Mkdir(name, 0o700); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return checkOwner(name)
}

func checkOwner(name string) error {
	info, err := os.Lstat(name)
	if err == nil && int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid() {
		return fmt.Errorf("%s belongs to another user", name)
	}
	return err
}

func lockWorkDir(name string) (*workDir, error) {
	dir, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	if err = os.NewSyscallError("flock", unix.Flock(int(dir.Fd()), unix.LOCK_EX|unix.LOCK_NB)); err == nil {
		_, err = os.Stat(name)
	}
	if err != nil {
		_ = dir.Close()
		return nil, err
	}
	return &workDir{dir}, nil
}

func (w *workDir) newName() string { return filepath.Join(w.Name(), rand.Text()) }

// claimAbandoned locks and empties the directories of dead processes, except for their
// records of leftovers. The caller closes them.
func (w *workDir) claimAbandoned() (abandoned []*workDir) {
	for _, name := range namesIn(filepath.Dir(w.Name())) {
		if dir, err := lockWorkDir(name); err == nil {
			_ = dir.removeFiles() // close tries again, and reports it
			abandoned = append(abandoned, dir)
		}
	}
	return abandoned
}

func (w *workDir) removeFiles() (err error) {
	for _, name := range namesIn(w.Name()) {
		if !strings.HasSuffix(name, leftoverEnding) {
			err = errors.Join(err, os.RemoveAll(name))
		}
	}
	return err
}

// close removes the directory, unless it records leftovers that are still in a store.
func (w *workDir) close() error {
	err := w.removeFiles()
	_ = os.Remove(w.Name())
	return errors.Join(err, w.Close())
}

// namesIn returns the paths of a directory's entries, or none if it cannot be read.
func namesIn(dir string) (names []string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		names = append(names, filepath.Join(dir, entry.Name()))
	}
	return names
}

func readJSON(name string, value any) error {
	text, err := os.ReadFile(name)
	if err != nil {
		return err
	}
	return json.Unmarshal(text, value)
}
