package link_test

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"ndfs/internal/testkit"
)

// place is where a contender offers the checkpoint.
type place struct {
	// file is the checkpoint as a plain file. Only ndfs also has a folder of tensors.
	file, tensors string
	// download, if there is one, makes the file. Its time counts.
	download func()
}

// workload reads the checkpoint within turn.measure.
type workload func(t *turn, p place)

// cat keeps nothing, so compareFile checks its bytes in a turn of its own.
func cat(t *turn, p place) {
	cmd := t.command("cat", p.file)
	t.measure(func() time.Duration { return testkit.Timed(func() { t.must(cmd, cmd.Run()) }) })
}

func compareFile(t *turn, p place) {
	file, err := os.Open(p.file)
	testkit.Must(t.b, err)
	defer file.Close()
	t.measure(func() time.Duration { return testkit.Timed(func() { t.compare(file) }) })
}

// compare fails unless it reads the checkpoint's bytes. Its blocks are as large as cat's.
func (t *turn) compare(from io.Reader) {
	original, err := os.Open(t.original)
	testkit.Must(t.b, err)
	defer original.Close()
	got, want := make([]byte, 128<<10), make([]byte, 128<<10)
	for offset, ended := 0, false; !ended; offset += len(want) {
		testkit.Must(t.b, context.Cause(t.ctx))
		n, err := io.ReadFull(from, got)
		wanted, wantedErr := io.ReadFull(original, want)
		if !bytes.Equal(got[:n], want[:wanted]) || !errors.Is(err, wantedErr) {
			t.b.Fatalf("the block at %d is wrong: read %d of %d bytes: %v", offset, n, wanted, err)
		}
		ended = err != nil
	}
}

// onTensors and onFile run a loader of testdata/load.py, in so many threads.
func onTensors(loader string, threads int) workload {
	return func(t *turn, p place) { t.python(loader, p.tensors, threads, p.download) }
}

func onFile(loader string, threads int) workload {
	return func(t *turn, p place) { t.python(loader, p.file, threads, p.download) }
}

// again measures the second of two runs, each in its own process.
func again(work workload) workload {
	return func(t *turn, p place) {
		work(t, p)
		work(t, p)
	}
}

// python leaves the interpreter's start, its imports and its check of the bytes out of the time.
func (t *turn) python(loader, path string, threads int, download func(), env ...string) {
	cmd := t.command(testkit.Tool(t.b, "conda/bin/python"), "testdata/load.py", loader, path, fmt.Sprint(threads),
		filepath.Join(filepath.Dir(t.original), safetensors))
	cmd.Env = append(append(cmd.Env, "PYTHONPATH="+filepath.Join(testkit.Root(), "python")), env...)
	input, err := cmd.StdinPipe()
	testkit.Must(t.b, err)
	output, err := cmd.StdoutPipe()
	testkit.Must(t.b, err)
	testkit.Must(t.b, cmd.Start())
	defer cmd.Process.Kill() //nolint:errcheck // it has ended, unless the turn failed
	lines := bufio.NewScanner(output)
	nextLine := func() string {
		if !lines.Scan() {
			t.must(cmd, errors.Join(io.ErrUnexpectedEOF, cmd.Wait()))
		}
		return lines.Text()
	}
	nextLine()
	t.measure(func() (took time.Duration) {
		if download != nil {
			took = testkit.Timed(download)
		}
		_, _ = fmt.Fprintln(input) // nextLine reports its end
		loading, err := time.ParseDuration(nextLine())
		testkit.Must(t.b, err)
		return took + loading
	})
	input.Close()
	t.must(cmd, cmd.Wait())
}
