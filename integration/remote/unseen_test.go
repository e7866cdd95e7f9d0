package remote_test

import (
	"strings"
	"testing"
	"time"

	"ndfs/internal/testkit"
	"ndfs/internal/testkit/proxy"
)

// Python repeats a call after EINTR, so the reader calls libc itself.
const readUnderATimer = `
import ctypes, os, signal, sys
libc = ctypes.CDLL(None, use_errno=True)
fd, page = os.open(sys.argv[1], os.O_RDONLY), ctypes.create_string_buffer(4096)
signal.signal(signal.SIGALRM, lambda *_: None)
signal.setitimer(signal.ITIMER_REAL, 0.02, 0.02)
count = libc.pread(fd, page, 4096, ctypes.c_long(20 << 20))
signal.setitimer(signal.ITIMER_REAL, 0)
print("read", count, os.strerror(ctypes.get_errno()))
`

// In a sidecar container, the kernel gives the daemon 0 as each caller's PID.
func TestASignalDoesNotFailAReaderInAnotherPIDNamespace(t *testing.T) {
	t.Parallel()
	s := onS3(t).withModel()
	s.set(proxy.Faults{Latency: 300 * time.Millisecond, Only: proxy.IsObjectRead})
	script := `
env $4 unshare --pid --fork --kill-child=TERM ./ndfs mount -f --cache-dir cache "$1" mnt &
until mountpoint -q mnt; do kill -0 $!; sleep 0.05; done
"$2" -c "$3" mnt/model.params/.ndfs/source`
	env := strings.Join(s.env, " ")
	testkit.Contains(t, testkit.Sandbox(t, t.TempDir(), script, s.url, testkit.Tool(t, "conda/bin/python"), readUnderATimer, env), "read 4096")
}
