// Package testkit finds the programs that `make setup` installs for the tests,
// and runs the real ndfs binary. The packages beneath it start real servers.
package testkit

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"
)

// commandLimit ends any program that a test runs and that hangs.
const commandLimit = 5 * time.Minute

// packageDir is where go test started this binary. A test may leave it later.
var packageDir, _ = os.Getwd()

// Root returns the top of the checkout.
func Root() string {
	dir := packageDir
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			break
		}
	}
	return dir
}

// Tool returns a path beneath .tools, and fails the test if nothing is there.
func Tool(t testing.TB, path string) string {
	t.Helper()
	path = filepath.Join(Root(), ".tools", path)
	if _, err := os.Stat(path); err != nil {
		t.Fatalf("%v: run `make setup`", err)
	}
	return path
}

// Corpus returns the folder of third-party files beside the checkout, or the
// one that NDFS_CORPUS names. It skips the test if there is none.
func Corpus(t testing.TB) string {
	t.Helper()
	dir := os.Getenv("NDFS_CORPUS")
	if dir == "" {
		dir = filepath.Join(Root(), "..", "shared", "corpus")
	}
	if _, err := os.Stat(filepath.Join(dir, "manifest.json")); err != nil {
		t.Skipf("no corpus of third-party files: %v", err)
	}
	return dir
}

// Command returns a command that is killed if it hangs or outlives the test.
func Command(t testing.TB, name string, args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(context.Background(), commandLimit)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.WaitDelay = 5 * time.Second
	return cmd
}

// Output runs a command that must succeed, and returns its standard output.
func Output(t testing.TB, cmd *exec.Cmd) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%.300s: %v\n%s%s", cmd, err, out, &stderr)
	}
	return string(out)
}

// Python runs an interpreter that has NumPy, ml_dtypes, SciPy, PyTorch,
// safetensors, gguf and transformers, and returns what it printed.
func Python(t testing.TB, args ...string) string {
	t.Helper()
	return Output(t, Command(t, Tool(t, "conda/bin/python"), args...))
}

// MXNet is Python for the interpreter that has MXNet 1.9.1 and an old NumPy.
func MXNet(t testing.TB, args ...string) string {
	t.Helper()
	return Output(t, Command(t, Tool(t, "mxnet/bin/python"), args...))
}

// Must fails the test if err is not nil.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
