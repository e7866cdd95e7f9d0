// Package library tests the package ndfs as a program in another module uses it.
package library

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"ndfs/internal/testkit"
)

func TestAnotherModuleBuildsWithoutCgoOrANetwork(t *testing.T) {
	module := t.TempDir()
	testkit.WriteFile(t, filepath.Join(module, "main.go"), testkit.ReadFile(t, "testdata/main.go"))
	// With a network, `go mod tidy` would add the same requirements and checksums.
	_, requirements, _ := strings.Cut(string(testkit.ReadFile(t, filepath.Join(testkit.Root(), "go.mod"))), "\n")
	testkit.WriteFile(t, filepath.Join(module, "go.mod"),
		fmt.Appendf(nil, "module example.com/job\n%s\nrequire ndfs v0.0.0\n\nreplace ndfs => %q\n", requirements, testkit.Root()))
	testkit.WriteFile(t, filepath.Join(module, "go.sum"), testkit.ReadFile(t, filepath.Join(testkit.Root(), "go.sum")))
	goCommand := func(args ...string) string {
		cmd := testkit.Command(t, "go", args...)
		cmd.Dir, cmd.Env = module, append(os.Environ(), "CGO_ENABLED=0", "GOPROXY=off", "GOWORK=off")
		return testkit.Output(t, cmd)
	}

	if packages := goCommand("list", "-deps"); strings.Contains(packages, "ndfs/accel") || strings.Contains(packages, "spf13") {
		t.Errorf("the package needs the GPU code or the command line:\n%s", packages)
	}
	// These are the flags of the Makefile's build without cgo, so the two share their work.
	goCommand("build", "-trimpath", "-gcflags", "all=-N -l -dwarf=false", "-o", "job")
	job := testkit.Command(t, filepath.Join(module, "job"), filepath.Join(testkit.Root(), "testdata/tiny.safetensors"), t.TempDir())
	job.Env = append(os.Environ(), "XDG_CACHE_HOME="+t.TempDir(), "XDG_RUNTIME_DIR="+t.TempDir())
	if got, want := testkit.Output(t, job), "0000803f000080bf 0000803f000080bf\n"; got != want {
		t.Errorf("the program printed %q, want %q", got, want)
	}
}
