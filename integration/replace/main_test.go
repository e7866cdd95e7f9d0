// Package replace tests how a daemon ends: by being replaced, and by draining.
package replace

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"ndfs/internal/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }

const tensor = "model.params/t0.raw"

// model returns four tensors of 256 KiB. Another version has other bytes.
func model(version uint64) []testkit.Array {
	arrays := testkit.Arrays(4, 64, 1024)
	for i := range arrays {
		arrays[i].Seed += 1000 * version
	}
	return arrays
}

// source returns a directory that holds model.params.
func source(t testing.TB, version uint64) string {
	dir := t.TempDir()
	testkit.WriteParams(t, filepath.Join(dir, "model.params"), model(version)...)
	return dir
}

// inSandbox runs a script in a testkit.Sandbox, beside src and mnt. want has the bytes of $tensor.
func inSandbox(t *testing.T, script string) string {
	t.Helper()
	dir := t.TempDir()
	testkit.Must(t, os.Rename(source(t, 1), filepath.Join(dir, "src")))
	testkit.WriteFile(t, filepath.Join(dir, "want"), model(1)[0].Bytes())
	return testkit.Sandbox(t, dir, `tensor=$1
pid_at() { sed -n 's/.*"pid": \([0-9]*\).*/\1/p' "$@"; }
`+script, tensor)
}

func open(t testing.TB, path string) *os.File {
	t.Helper()
	file, err := os.Open(path)
	testkit.Must(t, err)
	t.Cleanup(func() { _ = file.Close() })
	return file
}

// reread reads the first tensor past the page cache, and so from the file's daemon.
func reread(file *os.File, version uint64) error {
	if err := unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED); err != nil {
		return err
	}
	want := model(version)[0].Bytes()
	got := make([]byte, len(want))
	if _, err := file.ReadAt(got, 0); err != nil {
		return err
	}
	if !bytes.Equal(got, want) {
		return fmt.Errorf("%s does not have the bytes of version %d", file.Name(), version)
	}
	return nil
}

type status struct {
	PID         int
	Socket      string
	MetricsAddr string `json:"metrics_addr"`
}

func statusOf(m *testkit.Mounted) (s status) {
	m.Status(&s)
	return s
}

func wantAtSocket(t testing.TB, socket string, pid int) {
	t.Helper()
	var got status
	testkit.Must(t, json.Unmarshal([]byte(testkit.Run(t, "status", "--json", "--socket", socket)), &got))
	if got.PID != pid {
		t.Errorf("process %d answers at the socket, want %d", got.PID, pid)
	}
}

// holdAddress listens on loopback until the test ends.
func holdAddress(t *testing.T) net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testkit.Must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

// metricsAt returns nothing if nobody answers.
func metricsAt(address string) string {
	reply, err := http.Get("http://" + address + "/metrics")
	if err != nil {
		return ""
	}
	defer reply.Body.Close()
	text, _ := io.ReadAll(reply.Body)
	return string(text)
}
