package fakecuda

import (
	"os"
	"path/filepath"
	"testing"

	"ndfs/internal/testkit"
)

func TestRules(t *testing.T) {
	rules := filepath.Join(t.TempDir(), "rules")
	testkit.Output(t, testkit.Command(t, "gcc", "-D_GNU_SOURCE", "-Wall", "-Werror", "-pthread",
		"-isystem", testkit.Tool(t, "cuda/include"), "-o", rules, "testdata/rules.c", Library(t), "-ldl"))
	run := func(t *testing.T, machine *Machine, name string) int {
		cmd := testkit.Command(t, rules, name)
		cmd.Env = append(os.Environ(), machine.Env...)
		cmd.Dir = t.TempDir() // for core files
		testkit.Output(t, cmd)
		return cmd.Process.Pid
	}

	for _, name := range []string{
		"before_init", "after_fork", "other_thread", "superseded_names", "host_access", "junk", "outlives_exporter",
		"bad_descriptors", "bad_arguments", "no_access", "read_only", "out_of_bounds", "late_copies",
	} {
		t.Run(name, func(t *testing.T) { run(t, New(t), name) })
	}
	t.Run("devices", func(t *testing.T) {
		run(t, New(t, "FAKECUDA_DEVICES=3", "FAKECUDA_MEMORY=4194304", "CUDA_VISIBLE_DEVICES=2,0,7,1"), "devices")
	})
	t.Run("peers", func(t *testing.T) {
		machine := New(t, "FAKECUDA_DEVICES=3", "FAKECUDA_ISLAND=2")
		pid := run(t, machine, "peers")
		if n := machine.Processes()[pid].UnpinnedCopies; n != 1 {
			t.Errorf("%d copies from unpinned memory, want 1", n)
		}
	})
	t.Run("injected", func(t *testing.T) {
		machine := New(t)
		machine.Fail("cuCtxSynchronize", Unknown, 1)
		run(t, machine, "injected")
	})
	t.Run("counters", func(t *testing.T) {
		machine := New(t)
		leaky, tidy := run(t, machine, "start_with_everything"), run(t, machine, "tidy")
		counters := machine.Processes()
		if want := (Counters{Live{1, 1, 1, 1, 1, 1, 1}, 1, 0}); counters[leaky] != want {
			t.Errorf("a process that frees nothing: %+v, want %+v", counters[leaky], want)
		}
		if want := (Counters{Allocations: 1}); counters[tidy] != want {
			t.Errorf("a process that frees all: %+v, want %+v", counters[tidy], want)
		}
	})
}
