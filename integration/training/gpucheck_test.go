package training

import (
	"io/fs"
	"path/filepath"
	"strings"
	"testing"

	"ndfs/internal/testkit"
	"ndfs/internal/testkit/fakecuda"
)

func TestGPUCheck(t *testing.T) {
	run := built(t, "gpu-check", "run")
	var size int64
	testkit.Must(t, filepath.Walk(filepath.Dir(run), func(_ string, info fs.FileInfo, err error) error {
		if err == nil {
			size += info.Size()
		}
		return err
	}))
	if size >= 40e6 {
		t.Errorf("the folder takes %d bytes", size)
	}
	machine := fakecuda.New(t, "FAKECUDA_MEMORY=67108864")
	cmd := testkit.Command(t, run, "--mib=8")
	cmd.Env = append([]string{"PATH=/usr/bin:/bin", "PYTHON=" + testkit.Tool(t, "conda/bin/python")}, machine.Env...)
	result := testkit.Fails(t, cmd, 3)
	testkit.Contains(t, result.Stdout,
		"passed  bytes of every type", "passed  slices and casts", "passed  a remote source", "passed  two processes",
		"passed  a job that numbers", "passed  two gpus", "passed  a peer reads it: by a copy", "passed  a job cannot write",
		"passed  memory survives", "passed  memory comes back", "passed  the budget", "passed  a device that others",
		"NOT RUN torch takes", "NOT RUN load into casts", "NOT RUN staging against a pinned copy: the test double has no speed")
	if strings.Contains(result.Stdout, "GB/s") {
		t.Errorf("it gave a speed for the double:\n%s", result.Stdout)
	}
}
