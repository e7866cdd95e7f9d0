package local

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"ndfs/internal/testkit"
)

func TestMetrics(t *testing.T) {
	source := checkpoints(t)
	testkit.WriteFile(t, filepath.Join(source, "bad.params"), nil)
	m := testkit.Mount(t, source, "--metrics-addr", "127.0.0.1:0")
	wantBytes(t, m.Path("model.params/arg:w.raw"), weight.Bytes())
	wantErrno(t, "bad.params", listError(m.Path("bad.params")), syscall.EIO)
	var status struct {
		Address string `json:"metrics_addr"`
	}
	m.Status(&status)
	reply, err := http.Get("http://" + status.Address + "/metrics")
	testkit.Must(t, err)
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	testkit.Must(t, err)
	testkit.Contains(t, string(text), `ndfs_operation_duration_seconds_count{op="read"}`, `ndfs_operation_errors_total{op="readdir"} 1`,
		"ndfs_served_bytes_total 1.2", "ndfs_fetched_bytes_total 0", "ndfs_cache_bytes 0", "ndfs_store_retries_total 0", "ndfs_store_up 1",
		"ndfs_staged_bytes 0", "go_goroutines", "process_open_fds")
	if strings.Contains(string(text), "params") || strings.Contains(string(text), "arg:") {
		t.Error("a name is in the metrics")
	}
}

func TestARepeatedErrorIsCountedAndSeldomLogged(t *testing.T) {
	source := checkpoints(t)
	testkit.WriteFile(t, filepath.Join(source, "bad.params"), nil)
	m := testkit.Mount(t, source, "--log-level", "error")
	for range 200 {
		wantErrno(t, "bad.params", listError(m.Path("bad.params")), syscall.EIO)
	}
	for i := range 100 {
		wantErrno(t, "an impossible view", statError(m.Path(fmt.Sprintf("model.params/arg:b@%d.npy", 3+i))), syscall.ENOENT)
	}
	testkit.Contains(t, testkit.Run(t, "status", m.Dir), "200 times: readdir failed bad.params")
	if lines := strings.Count(m.Log(), "\n"); lines == 0 || lines > 10 || strings.Contains(m.Log(), "INFO") {
		t.Errorf("log:\n%s", m.Log())
	}
}

func TestACrashInTheBackgroundLeavesItsTrace(t *testing.T) {
	t.Setenv("XDG_RUNTIME_DIR", t.TempDir())
	source, dir := checkpoints(t), t.TempDir()
	trace := filepath.Join(os.Getenv("XDG_RUNTIME_DIR"), "ndfs/crash.log")
	testkit.Fails(t, testkit.NDFS(t, "mount", source+"/absent", dir), 1, "no such file")
	pid := mountInBackground(t, testkit.NDFS(t, "mount", source, dir), dir)
	testkit.Contains(t, testkit.Run(t, "status", "--json", dir), trace)
	wantBytes(t, trace, nil)
	testkit.Must(t, syscall.Kill(pid, syscall.SIGABRT))
	awaitEnd(t, pid)
	testkit.Contains(t, string(testkit.ReadFile(t, trace)), "SIGABRT", "daemon.RunMount")
	testkit.Fails(t, testkit.NDFS(t, "status", dir), 1, "has died", "crash.log")
}

func TestTheBackgroundLogsToSyslog(t *testing.T) {
	dir, err := os.MkdirTemp("", "syslog") // a socket's path must be short
	testkit.Must(t, err)
	defer os.RemoveAll(dir)
	server, err := net.ListenPacket("unixgram", filepath.Join(dir, "log"))
	testkit.Must(t, err)
	defer server.Close()
	inSandbox(t, `
if [ -e /dev/log ]; then mount --bind "$1" /dev/log; else mount -t tmpfs tmpfs /run && ln -s "$1" /run/syslog; fi
: >src/bad.params
./ndfs mount src mnt
fails ls mnt/bad.params
./ndfs unmount mnt
`, server.LocalAddr().String())
	testkit.Must(t, server.SetDeadline(time.Now().Add(10*time.Second)))
	// The priorities are those of daemon.info and daemon.err.
	for _, phrases := range [][]string{{"<30>", "ndfs[", "msg=mounted"}, {"<27>", "bad.params"}} {
		line := make([]byte, 4096)
		n, _, err := server.ReadFrom(line)
		testkit.Must(t, err)
		testkit.Contains(t, string(line[:n]), phrases...)
	}
}
