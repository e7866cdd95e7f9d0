package local

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"ndfs/internal/testkit"
)

func TestBadFilesAreExplainedAndHarmNoNeighbour(t *testing.T) {
	source := checkpoints(t)
	good := testkit.ReadFile(t, filepath.Join(source, "model.params"))
	patched := func(off int, patch ...byte) []byte { return slices.Concat(good[:off], patch, good[off+len(patch):]) }
	cases := map[string]struct {
		content []byte
		phrases []string
	}{
		"cut.params":     {good[:1000], []string{"offset 64", "expected 1200000 bytes", "found 936", "cut short"}},
		"type.params":    {patched(60, 99), []string{"offset 60", "expected a type flag", "found 99"}},
		"count.params":   {patched(16, 0xff, 0xff, 0xff, 0xff, 0xff), []string{"offset 16", "at most 10000000 tensors"}},
		"foreign.params": {bytes.Repeat([]byte("\x89PNG\r\n\x1a\n"), 40), []string{"a PNG picture"}},
	}
	for name, c := range cases {
		testkit.WriteFile(t, filepath.Join(source, name), c.content)
	}
	m := testkit.Mount(t, source)
	for name, c := range cases {
		said := append([]string{filepath.Join(source, name)}, c.phrases...)
		wantErrno(t, name, listError(m.Path(name)), syscall.EIO)
		wantErrno(t, name+"/arg:w.npy", statError(m.Path(name, "arg:w.npy")), syscall.EIO)
		wantNames(t, m.Path(name, ".ndfs"), "error", "source")
		wantBytes(t, m.Path(name, ".ndfs/source"), c.content)
		testkit.Contains(t, string(testkit.ReadFile(t, m.Path(name, ".ndfs/error"))), said...)
		testkit.Contains(t, m.Log(), said...)
		testkit.Contains(t, testkit.Run(t, "status", m.Dir), said...)
		testkit.Fails(t, testkit.NDFS(t, "ls", m.Path(name)), 1, said...)
		testkit.Fails(t, testkit.NDFS(t, "ls", filepath.Join(source, name)), 1, said...)
		testkit.Fails(t, testkit.NDFS(t, "mount", filepath.Join(source, name), t.TempDir()), 1, said...)
	}
	wantBytes(t, m.Path("model.params/arg:w.raw"), weight.Bytes())

	testkit.WriteFile(t, filepath.Join(source, "cut.params"), good)
	wantNames(t, m.Path("cut.params"), "arg:w.npy", "arg:b.npy")
}

// large is longer than anything that the kernel reads ahead.
func large(seed uint64) testkit.Array {
	return testkit.Array{Name: "w", Shape: []int64{8 << 20}, Seed: seed}
}

func TestASourceThatChangesWhileOpen(t *testing.T) {
	old := large(1).Bytes()
	for name, c := range map[string]struct {
		change func(t *testing.T, path string)
		// stale says that the old bytes are gone. now is what a new open gives.
		stale bool
		now   []byte
	}{
		"replaced by rename": {func(t *testing.T, path string) { testkit.WriteParams(t, path, large(2)) }, false, large(2).Bytes()},
		"deleted":            {func(t *testing.T, path string) { testkit.Must(t, os.Remove(path)) }, false, nil},
		"truncated":          {func(t *testing.T, path string) { testkit.Must(t, os.Truncate(path, 5000)) }, true, nil},
		"rewritten in place": {func(t *testing.T, path string) {
			testkit.WriteParams(t, path+".other", large(3))
			testkit.Must(t, os.WriteFile(path, testkit.ReadFile(t, path+".other"), 0o644))
		}, true, large(3).Bytes()},
	} {
		t.Run(name, func(t *testing.T) {
			source := t.TempDir()
			testkit.WriteParams(t, filepath.Join(source, "m.params"), large(1))
			m := testkit.Mount(t, source, "--metadata-ttl", "1h")
			file := open(t, m.Path("m.params/w.raw"))
			before := inodeOf(t, file.Name())
			c.change(t, filepath.Join(source, "m.params"))

			got, err := io.ReadAll(file)
			if c.stale {
				wantErrno(t, "read", err, syscall.ESTALE)
			} else if err != nil || len(got) != len(old) {
				t.Errorf("read %d of %d bytes: %v", len(got), len(old), err)
			}
			if !bytes.HasPrefix(old, got) {
				t.Error("read bytes of another version")
			}
			fresh, err := os.ReadFile(file.Name())
			if !bytes.Equal(fresh, c.now) || (err == nil) != (c.now != nil) {
				t.Errorf("a new open gave %d bytes, want the %d new ones: %v", len(fresh), len(c.now), err)
			}
			if c.now != nil && inodeOf(t, file.Name()) == before {
				t.Error("a new version has the old inode")
			}
		})
	}
}

func TestAMappingOfATruncatedSourceGetsSIGBUS(t *testing.T) {
	source := filepath.Join(t.TempDir(), "m.params")
	testkit.WriteParams(t, source, large(1))
	m := testkit.Mount(t, source)
	script := `import numpy, os, sys
w = numpy.load(sys.argv[1], mmap_mode="r")
os.truncate(sys.argv[2], 5000)
print(w[-1])`
	cmd := testkit.Command(t, testkit.Tool(t, "conda/bin/python"), "-c", script, m.Path("w.npy"), source)
	if result := testkit.Finish(t, cmd); cmd.ProcessState.Sys().(syscall.WaitStatus).Signal() != syscall.SIGBUS {
		t.Errorf("ended with %s: %+v", cmd.ProcessState, result)
	}
	testkit.WriteParams(t, source, bias)
	wantBytes(t, m.Path("arg:b.raw"), bias.Bytes())
}

func TestTruncationInMidReadNeverEndsTheDaemon(t *testing.T) {
	source := filepath.Join(t.TempDir(), "m.params")
	testkit.WriteParams(t, source, large(1))
	whole := testkit.ReadFile(t, source)
	m := testkit.Mount(t, source)
	for round := range 12 {
		// A plain range faults in the kernel, and a cast in the daemon.
		file := open(t, m.Path([]string{"w.raw", "w@float16.raw"}[round%2]))
		info, err := file.Stat()
		testkit.Must(t, err)
		_, err = file.Read(make([]byte, 1))
		testkit.Must(t, err)
		go os.Truncate(source, 4096) //nolint:errcheck // awaited below
		if n, err := io.Copy(io.Discard, file); err == nil && n+1 != info.Size() {
			t.Fatalf("an early end of file, after %d of %d bytes", n+1, info.Size())
		}
		testkit.Eventually(t, "the truncation", func() bool { return len(testkit.ReadFile(t, source)) == 4096 })
		testkit.WriteFile(t, source, whole)
	}
	wantBytes(t, m.Path("w.raw"), large(1).Bytes())
}

func TestNamesAreSeenAfreshAfterTheirTime(t *testing.T) {
	source := checkpoints(t)
	m := testkit.Mount(t, source, "--metadata-ttl", "0")
	wantBytes(t, m.Path("model.params/arg:b.raw"), bias.Bytes())
	testkit.Must(t, os.Remove(filepath.Join(source, "model.params")))
	wantErrno(t, "a deleted container", statError(m.Path("model.params")), syscall.ENOENT)
	testkit.WriteFile(t, filepath.Join(source, "model.params/inner"), []byte("now a folder"))
	wantNames(t, m.Path("model.params"), "inner")
}
