package local

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"ndfs"
	"ndfs/internal/testkit"
)

func TestAnOpenDuringRenamesGivesTheOldFileOrTheNew(t *testing.T) {
	source := t.TempDir()
	versions := []testkit.Array{{Name: "w", Shape: []int64{8, 16}, Seed: 1}, {Name: "w", Shape: []int64{8, 16}, Seed: 2}}
	replace := func(with testkit.Array) {
		testkit.WriteParams(t, filepath.Join(source, "model.params"), with)
		testkit.WriteParams(t, filepath.Join(source, "probed.bin"), with)
		testkit.WriteFile(t, filepath.Join(source, "plain"), with.Bytes()[:64])
	}
	replace(versions[0])
	m := testkit.Mount(t, source)
	client, err := ndfs.New(ndfs.Options{})
	testkit.Must(t, err)
	defer client.Close()

	ctx, stop := context.WithCancel(t.Context())
	var readers sync.WaitGroup
	var opens, failures atomic.Int64
	keepReading := func(name string, read func(path string) ([]byte, error)) {
		readers.Go(func() {
			for ; ctx.Err() == nil; opens.Add(1) {
				got, err := read(name)
				if !bytes.Equal(got, versions[0].Bytes()[:64]) && !bytes.Equal(got, versions[1].Bytes()[:64]) && failures.Add(1) < 5 {
					t.Errorf("%s: %d bytes of neither version: %v", name, len(got), err)
				}
			}
		})
	}
	for _, name := range []string{"model.params/w@0.raw", "model.params/w@0.raw", "probed.bin/w@0.raw", "plain"} {
		keepReading(m.Path(name), os.ReadFile)
	}
	keepReading(filepath.Join(source, "probed.bin"), func(path string) ([]byte, error) {
		checkpoint, err := client.Open(t.Context(), path)
		if err != nil {
			return nil, err
		}
		defer checkpoint.Close()
		got := make([]byte, 64)
		return got, checkpoint.Tensors()[0].ReadAt(t.Context(), got, 0)
	})
	for i := range 300 {
		replace(versions[i%2])
		// Giving the old file is right only for an open that began before the rename.
		wantBytes(t, m.Path("model.params/w@0.raw"), versions[i%2].Bytes()[:64])
		time.Sleep(2 * time.Millisecond)
	}
	stop()
	if readers.Wait(); failures.Load() > 0 {
		t.Errorf("%d of %d opens failed", failures.Load(), opens.Load())
	}
}

func TestIdleDescriptorsGoBeforeAnOpenFails(t *testing.T) {
	const limit, containers = 256, 500
	source := t.TempDir()
	for i := range containers {
		testkit.WriteParams(t, filepath.Join(source, fmt.Sprintf("%d.params", i)), bias)
	}
	m := testkit.Mount(t, source)
	testkit.Must(t, unix.Prlimit(m.Pid, unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: limit, Max: limit}, nil))
	tensorOf := func(i int) string { return m.Path(fmt.Sprintf("%d.params", i), "arg:b.raw") }
	for i := limit; i < containers; i++ {
		wantBytes(t, tensorOf(i), bias.Bytes())
	}
	var held []*os.File
	var err error
	for err == nil {
		var file *os.File
		if file, err = os.Open(tensorOf(len(held))); err == nil {
			defer file.Close()
			held = append(held, file)
		}
	}
	if len(held) < limit-20 {
		t.Errorf("only %d tensors could be held open", len(held))
	}
	wantErrno(t, "an open at the limit", err, syscall.ENFILE)
	testkit.Contains(t, testkit.Run(t, "status", m.Dir), "256 open files", "ulimit -n")

	testkit.Must(t, held[0].Close())
	testkit.Eventually(t, "a listing to get the freed descriptor", func() bool { return listError(m.Dir) == nil })
	wantBytes(t, tensorOf(len(held)), bias.Bytes())
}
