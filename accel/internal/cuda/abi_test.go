package cuda

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"ndfs/internal/testkit"
)

func TestDeclarationsMatchNVIDIAsHeader(t *testing.T) {
	declarations, err := os.ReadFile("types.h")
	testkit.Must(t, err)
	var names strings.Builder
	for _, name := range regexp.MustCompile(`\bCU\w+`).FindAllString(string(declarations), -1) {
		switch {
		case name == "CUDA" || strings.HasSuffix(name, "_st"):
		case name == strings.ToUpper(name):
			fmt.Fprintf(&names, "CONSTANT(%s)\n", name)
		default:
			fmt.Fprintf(&names, "TYPE(%s)\n", name)
		}
	}
	dir := t.TempDir()
	testkit.Must(t, os.WriteFile(filepath.Join(dir, "names.h"), []byte(names.String()), 0o666))
	abi := func(flags ...string) string {
		program := filepath.Join(dir, "abi")
		testkit.Output(t, testkit.Command(t, "gcc", append(flags, "-I", dir, "-o", program, "testdata/abi.c")...))
		return testkit.Output(t, testkit.Command(t, program))
	}
	ours, theirs := abi(), abi("-DNVIDIA", "-I", testkit.Tool(t, "cuda/include"))
	if ours != theirs || !strings.Contains(ours, "CUmemAllocationProp 32 8\n") {
		t.Errorf("our declarations give:\n%s\nNVIDIA's give:\n%s", ours, theirs)
	}
}
