package web_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"ndfs/internal/testkit"
)

func TestTheFirstExampleOfTheREADME(t *testing.T) {
	t.Parallel()
	_, rest, _ := strings.Cut(string(testkit.ReadFile(t, filepath.Join(testkit.Root(), "README.md"))), "```console\n")
	block, _, _ := strings.Cut(rest, "```")
	script, want := "trap 'ndfs unmount --force gpt2 2>/dev/null || true' EXIT\n", ""
	for line := range strings.Lines(block) {
		if command, ok := strings.CutPrefix(line, "$ "); ok {
			script += command
		} else {
			want += line
		}
	}
	s, _ := startGPT2(t)
	shell := testkit.Command(t, "bash", "-ec", script)
	shell.Dir = t.TempDir()
	shell.Env = append(append(os.Environ(), newUser(t, s.Env()).env...), "COLUMNS=", "PATH="+filepath.Dir(testkit.Binary())+":"+os.Getenv("PATH"))
	if got := testkit.Output(t, shell); got != want || !strings.Contains(want, "tensors") {
		t.Errorf("the commands print:\n%s\nand the README shows:\n%s", got, want)
	}
}
