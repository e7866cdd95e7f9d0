package testkit

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// binaryVariable names a program that is already built. `make test` sets it.
const binaryVariable = "NDFS_BINARY"

var program = os.Getenv(binaryVariable)

// Main runs tests that need the ndfs binary, with an environment that leads to
// no real store and to no cache of the user's.
func Main(m *testing.M) {
	scratch, err := os.MkdirTemp("", "ndfs-test-")
	if err == nil {
		err = prepare(scratch)
	}
	status := 1
	if err == nil {
		status = m.Run()
	} else {
		fmt.Fprintln(os.Stderr, err)
	}
	_ = os.RemoveAll(scratch)
	os.Exit(status)
}

func prepare(scratch string) error {
	if program == "" {
		program = filepath.Join(scratch, "ndfs")
		build := exec.Command("go", "build", "-o", program, "./cmd/ndfs")
		build.Dir = Root()
		if output, err := build.CombinedOutput(); err != nil {
			return fmt.Errorf("build ndfs: %w\n%s", err, output)
		}
	}
	// Go's own cache would otherwise move with XDG_CACHE_HOME.
	goCache, err := exec.Command("go", "env", "GOCACHE").Output()
	for name, value := range map[string]string{
		"GOCACHE":                     strings.TrimSpace(string(goCache)),
		"XDG_CACHE_HOME":              filepath.Join(scratch, "cache"),
		"XDG_RUNTIME_DIR":             scratch,
		"AWS_EC2_METADATA_DISABLED":   "true",
		"AWS_CONFIG_FILE":             os.DevNull,
		"AWS_SHARED_CREDENTIALS_FILE": os.DevNull,
		"GORACE":                      "halt_on_error=1 atexit_sleep_ms=0",
	} {
		err = errors.Join(err, os.Setenv(name, value))
	}
	return err
}

// Binary returns the path of the ndfs binary.
func Binary() string { return program }

// NDFS returns a command that runs the binary, for Start, Finish or Output.
func NDFS(t testing.TB, args ...string) *exec.Cmd { return Command(t, program, args...) }

// Result is how a command ended.
type Result struct {
	Stdout, Stderr string
	Status         int
}

// Finish runs a command that may fail.
func Finish(t testing.TB, cmd *exec.Cmd) Result {
	t.Helper()
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); err != nil && !errors.As(err, new(*exec.ExitError)) {
		t.Fatalf("%s: %v", cmd, err)
	}
	return Result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// Run runs the binary, which must succeed, and returns what it printed.
func Run(t testing.TB, args ...string) string {
	t.Helper()
	return Output(t, NDFS(t, args...))
}

// Fails runs a command that must end with the given status and say all the phrases.
func Fails(t testing.TB, cmd *exec.Cmd, status int, phrases ...string) Result {
	t.Helper()
	result := Finish(t, cmd)
	if result.Status != status {
		t.Errorf("%.300s: exit status %d, want %d\n%s", cmd, result.Status, status, result.Stderr)
	}
	Contains(t, result.Stderr, phrases...)
	return result
}

// Contains checks that a text holds all the phrases.
func Contains(t testing.TB, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			t.Errorf("%q is missing from: %.2000s", phrase, text)
		}
	}
}
