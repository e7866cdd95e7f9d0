package writers_test

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"ndfs/internal/testkit"
)

func TestWriters(t *testing.T) {
	python, mxnet := startJob(t, "conda", "writers"), startJob(t, "mxnet", "mxnet_writers")
	var opened []store
	for _, kind := range stores {
		opened = append(opened, kind.open(t)) // while Python imports
	}
	for i, kind := range stores {
		t.Run(kind.name, func(t *testing.T) {
			s := opened[i].mount(t)
			for _, writer := range []string{"torch", "safetensors", "npy", "npz", "pretrained", "dcp"} {
				t.Run(writer, func(t *testing.T) { saveTwice(t, s, python, writer) })
			}
			t.Run("mxnet", func(t *testing.T) { saveTwice(t, s, mxnet, "mxnet") })
			t.Run("log", func(t *testing.T) { keepALogOpen(t, s, python) })
			t.Run("example", func(t *testing.T) { killAndResume(t, opened[i].mount(t), python) })
			t.Run("shell", func(t *testing.T) { useTheShell(t, s) })
		})
	}
}

// saveTwice has a writer save over its own files. Its loader judges the mount and the store.
func saveTwice(t *testing.T, s site, j *job, writer string) {
	mounted, plain := s.newFolder(t, writer), t.TempDir()
	for _, version := range []int{1, 2} {
		j.call(t, "save_"+writer, mounted, version)
		stored := s.fetch(t, writer)
		j.call(t, "load_"+writer, stored.place(t), version)
		stored.mustEqual(t, "the store", filesOf(t, mounted))
		// Some writers record their path or the time, so only the names can be compared.
		j.call(t, "save_"+writer, plain, version)
		if want := filesOf(t, plain).names(); !slices.Equal(stored.names(), want) {
			t.Fatalf("version %d: the store has %q, and a plain folder %q", version, stored.names(), want)
		}
	}
}

func keepALogOpen(t *testing.T, s site, python *job) {
	log, closed := filepath.Join(s.newFolder(t, "log"), "train.log"), files{}
	for range 2 {
		const epochs = 2
		written := slices.Clone(closed["train.log"])
		for epoch := range epochs {
			written = fmt.Appendf(written, "%d [0, 1]\n%[1]d [2, 3]\n", epoch)
		}
		python.call(t, "log_epochs", log, epochs)
		filesOf(t, filepath.Dir(log)).mustEqual(t, "the mount", files{"train.log": written})
		// The workers wrote nothing, so their exits published nothing.
		if stored := s.fetch(t, "log")["train.log"]; string(stored) != string(closed["train.log"]) {
			t.Fatalf("while the log is open, the store has %q", stored)
		}
		python.call(t, "close_log", log)
		closed = files{"train.log": written}
		s.holds(t, "log", closed)
	}
}

func killAndResume(t *testing.T, s site, python *job) {
	train := func(output, fatalPath string, wantStatus int, wantPrinted string) {
		t.Helper()
		command := []string{filepath.Join(testkit.Root(), "examples/checkpointing.py"), output, "--steps=30", "--save-every=5"}
		var ended struct {
			Status  int
			Printed string
		}
		testkit.Must(t, json.Unmarshal(python.call(t, "run_script", command, fatalPath), &ended))
		if ended.Status != wantStatus || ended.Printed != wantPrinted {
			t.Fatalf("the run ended as %+v, want %d and %q", ended, wantStatus, wantPrinted)
		}
	}
	train(s.Path("run"), s.Path("run/step-00000020/trainer.pt"), -int(syscall.SIGKILL), "")
	want := []string{
		"step-00000010/complete", "step-00000010/model.pt", "step-00000010/trainer.pt",
		"step-00000015/complete", "step-00000015/model.pt", "step-00000015/trainer.pt",
		"step-00000020/model.pt", "train.log",
	}
	s.Unmount() // so that the daemon has done all that it will do
	if left := s.fetch(t, "run").names(); !slices.Equal(left, want) {
		t.Fatalf("after the kill the store has %q, want %q", left, want)
	}

	elsewhere, undisturbed := s.mount(t), t.TempDir()
	train(elsewhere.Path("run"), "", 0, "resumed from step-00000015\n")
	train(undisturbed, "", 0, "")
	stored, same := s.fetch(t, "run"), filesOf(t, undisturbed)
	stored.mustEqual(t, "the store", filesOf(t, elsewhere.Path("run")))
	// A pickle's bytes depend on which strings were shared, and loading changes that.
	for _, name := range []string{"step-00000025/trainer.pt", "step-00000030/trainer.pt"} {
		same[name] = stored[name]
	}
	stored.mustEqual(t, "the store", same)
}
