package writable_test

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"ndfs/internal/testkit"
)

// side is a folder, with the files that are open in it.
type side struct {
	dir  string
	open [3]*os.File
}

func (s *side) path(name string) string { return filepath.Join(s.dir, name) }

func (s *side) close(slot int) error {
	file := s.open[slot]
	if s.open[slot] = nil; file == nil {
		return nil
	}
	return file.Close()
}

// step is one operation, which gives the same text and errno in any correct folder.
type step struct {
	name string
	run  func(*side) (string, error)
}

func doing(name string, run func(*side) error) step {
	return step{name, func(s *side) (string, error) { return "", run(s) }}
}

func randomStep(random *rand.Rand) step {
	anyName := func() string {
		return path.Join([]string{"", "", "", "a", "a", "b", "a/b"}[random.IntN(7)], []string{"a", "b", "x", "x", "y ü%+"}[random.IntN(5)])
	}
	name, other, slot := anyName(), anyName(), random.IntN(3)
	off, data := random.Int64N(3000), bytes.Repeat([]byte{byte(1 + random.IntN(255))}, 1+random.IntN(5000))
	if random.IntN(40) == 0 { // enough for an upload to start early
		off, data = 0, bytes.Repeat(data[:1], 9*mib)
	}
	flags := os.O_RDWR | []int{0, os.O_CREATE, os.O_CREATE | os.O_TRUNC, os.O_CREATE | os.O_EXCL, os.O_CREATE | os.O_APPEND}[random.IntN(5)]
	withFile := func(what string, use func(fd int) error) step {
		return doing(fmt.Sprintf("%s of slot %d, %d bytes at %d", what, slot, len(data), off), func(s *side) error {
			if s.open[slot] == nil {
				return nil
			}
			return use(int(s.open[slot].Fd()))
		})
	}
	open := doing(fmt.Sprintf("open %s in slot %d with %#o", name, slot, flags), func(s *side) (err error) {
		if err = s.close(slot); err == nil {
			s.open[slot], err = os.OpenFile(s.path(name), flags, 0o644)
		}
		return err
	})
	write := withFile("pwrite", func(fd int) error {
		_, err := unix.Pwrite(fd, data, off)
		return err
	})
	rename := doing("rename "+name+" to "+other, func(s *side) error { return unix.Rename(s.path(name), s.path(other)) })
	mkdir := doing("mkdir "+path.Dir(name), func(s *side) error { return os.Mkdir(s.path(path.Dir(name)), 0o755) })
	steps := []step{
		open, open, open, write, write, write, rename, rename, rename, mkdir, mkdir,
		withFile("ftruncate", func(fd int) error { return unix.Ftruncate(fd, off) }),
		withFile("fallocate", func(fd int) error { return unix.Fallocate(fd, 0, off, 100) }),
		withFile("fsync", unix.Fsync),
		doing(fmt.Sprint("close slot ", slot), func(s *side) error { return s.close(slot) }),
		doing(fmt.Sprintf("save %d bytes as %s", len(data), name), func(s *side) error { return os.WriteFile(s.path(name), data, 0o644) }),
		doing(fmt.Sprintf("truncate %s to %d", name, off), func(s *side) error { return os.Truncate(s.path(name), off) }),
		doing("chmod "+name, func(s *side) error { return os.Chmod(s.path(name), 0o750) }),
		doing("unlink "+name, func(s *side) error { return unix.Unlink(s.path(name)) }),
		doing("rmdir "+name, func(s *side) error { return unix.Rmdir(s.path(name)) }),
		{"read " + name, func(s *side) (string, error) {
			data, err := os.ReadFile(s.path(name))
			return string(data), err
		}},
		{fmt.Sprint("read slot ", slot), func(s *side) (string, error) {
			got := make([]byte, 6000)
			n, _ := s.open[slot].ReadAt(got, off)
			return string(got[:n]), nil
		}},
		{"walk", (*side).walk},
	}
	return steps[random.IntN(len(steps))]
}

// walk describes all that is in the folder.
func (s *side) walk() (string, error) {
	var all strings.Builder
	err := fs.WalkDir(os.DirFS(s.dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			fmt.Fprintf(&all, "%s/; ", name)
			return err
		}
		info, err := entry.Info()
		if err == nil {
			fmt.Fprintf(&all, "%s %d; ", name, info.Size())
		}
		return err
	})
	return all.String(), err
}

func errnoOf(err error) syscall.Errno {
	errno, _ := errors.AsType[syscall.Errno](err)
	return errno
}

func TestRandomOperationsGiveWhatAPlainFolderGives(t *testing.T) {
	onEachStore(t, func(t *testing.T, s *site) {
		m, random := s.mount(), newRandom(t)
		plain, mounted := &side{dir: t.TempDir()}, &side{dir: m.Dir}
		var history []string
		for range 4 {
			for range 150 {
				next := randomStep(random)
				history = append(history, next.name)
				want, wantErr := next.run(plain)
				if got, err := next.run(mounted); got != want || errnoOf(err) != errnoOf(wantErr) {
					t.Fatalf("got %.200q, %v; want %.200q, %v; after:\n%s\n%s", got, err, want, wantErr, strings.Join(history[max(0, len(history)-40):], "\n"), m.Log())
				}
			}
			for slot := range plain.open {
				testkit.Must(t, errors.Join(plain.close(slot), mounted.close(slot)))
			}
			awaitIdle(t, m)
			s.expectTree(plain.dir, ".")
		}
		if log := m.Log(); strings.Contains(log, "level=ERROR") {
			t.Errorf("the daemon logged errors:\n%s", log)
		}
	})
}

// expectTree checks that the store has the same files as a local folder.
func (s *site) expectTree(local, dir string) {
	entries, err := os.ReadDir(filepath.Join(local, dir))
	testkit.Must(s.t, err)
	extra := s.names(dir)
	for _, entry := range entries {
		extra = slices.DeleteFunc(extra, func(name string) bool { return name == entry.Name() })
		if name := path.Join(dir, entry.Name()); entry.IsDir() {
			s.expectTree(local, name)
		} else {
			s.expect(name, testkit.ReadFile(s.t, filepath.Join(local, name)))
		}
	}
	if len(extra) > 0 {
		s.t.Fatalf("the store's %s also has %q", dir, extra)
	}
}
