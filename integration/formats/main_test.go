// Package formats tests every format through the real binary, against the
// libraries that write it, and tests what ndfs says of damaged files.
package formats

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"ndfs/internal/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }

func read(t testing.TB, path ...string) []byte {
	t.Helper()
	return testkit.ReadFile(t, filepath.Join(path...))
}

// write puts a file in place by rename, and returns its path.
func write(t testing.TB, data []byte, path ...string) string {
	t.Helper()
	testkit.WriteFile(t, filepath.Join(path...), data)
	return filepath.Join(path...)
}

func checkContent(t testing.TB, want string, path ...string) {
	t.Helper()
	if got, err := os.ReadFile(filepath.Join(path...)); err != nil || string(got) != want {
		t.Errorf("%s = %.100q, %v; want %.100q", filepath.Join(path...), got, err, want)
	}
}

func checkAbsent(t testing.TB, path ...string) {
	t.Helper()
	if _, err := os.Stat(filepath.Join(path...)); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("stat %s gives %v; want ENOENT", filepath.Join(path...), err)
	}
}

// checkRefused checks that a mounted container cannot be listed, and says why.
func checkRefused(t testing.TB, dir string, phrases ...string) {
	t.Helper()
	if _, err := os.ReadDir(dir); !errors.Is(err, syscall.EIO) {
		t.Fatalf("listing %s gives %v; want EIO", dir, err)
	}
	testkit.Contains(t, string(read(t, dir, ".ndfs/error")), phrases...)
}

// checkFails checks that a command fails for a path, and says why.
func checkFails(t testing.TB, command, path string, phrases ...string) {
	t.Helper()
	testkit.Fails(t, testkit.NDFS(t, command, path), 1, phrases...)
}
