// Package local tests the real binary on mounts of local files.
package local

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"ndfs/internal/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }

var (
	weight = testkit.Array{Name: "arg:w", Shape: []int64{300, 1000}, Seed: 1}
	bias   = testkit.Array{Name: "arg:b", Shape: []int64{3}, Seed: 2}
)

// checkpoints returns a directory that holds model.params and notes.txt.
func checkpoints(t testing.TB) string {
	dir := t.TempDir()
	testkit.WriteParams(t, filepath.Join(dir, "model.params"), weight, bias)
	testkit.WriteFile(t, filepath.Join(dir, "notes.txt"), []byte("plain\n"))
	return dir
}

type index struct {
	Version int
	Format  string
	Named   bool
	Skipped []struct{ Name, Reason string }
	Tensors []struct {
		Name, File, DType string
		Shape             []int64
		Bytes             int64
	}
}

func wantBytes(t testing.TB, path string, want []byte) {
	t.Helper()
	if got := testkit.ReadFile(t, path); !bytes.Equal(got, want) {
		t.Errorf("%s: %d bytes that start %.16x, want %d that start %.16x", path, len(got), got, len(want), want)
	}
}

func wantNames(t testing.TB, dir string, want ...string) {
	t.Helper()
	if got := testkit.Names(t, dir); !slices.Equal(got, want) {
		t.Errorf("%s lists %q, want %q", dir, got, want)
	}
}

func wantErrno(t testing.TB, what string, err error, want syscall.Errno) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("%s: %v, want %v", what, err, want)
	}
}

func statError(path string) error {
	_, err := os.Lstat(path)
	return err
}

func listError(path string) error {
	_, err := os.ReadDir(path)
	return err
}

func inodeOf(t testing.TB, path string) uint64 {
	t.Helper()
	var stat syscall.Stat_t
	testkit.Must(t, syscall.Lstat(path, &stat))
	return stat.Ino
}

func open(t testing.TB, path string) *os.File {
	t.Helper()
	file, err := os.Open(path)
	testkit.Must(t, err)
	t.Cleanup(func() { _ = file.Close() })
	return file
}
