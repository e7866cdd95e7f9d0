package replace

import (
	"errors"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"testing"

	"ndfs/internal/testkit"
)

func signalAndAwaitDetach(t *testing.T, m *testkit.Mounted, signal syscall.Signal) {
	t.Helper()
	testkit.Must(t, syscall.Kill(m.Pid, signal))
	testkit.Eventually(t, "the mount to go", func() bool { return !testkit.IsMounted(m.Dir) })
}

func TestASignalDetachesAndServesWhatIsOpen(t *testing.T) {
	// Under nohup, the daemon would otherwise inherit an ignored SIGHUP.
	hangUps := make(chan os.Signal, 1)
	signal.Notify(hangUps, syscall.SIGHUP)
	defer signal.Stop(hangUps)
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP} {
		m := testkit.Mount(t, source(t, 1), "--drain=1h", "--metrics-addr=127.0.0.1:0")
		file, before := open(t, m.Path(tensor)), statusOf(m)
		complete := beginLoad(t, before.Socket)
		signalAndAwaitDetach(t, m, signal)
		if _, err := os.Stat(before.Socket); err == nil || metricsAt(before.MetricsAddr) != "" {
			t.Errorf("after %v, the next daemon could not have the socket or the metrics' address", signal)
		}
		testkit.Must(t, reread(file, 1))
		testkit.Must(t, file.Close())
		complete()
		if m.Wait(); strings.Contains(m.Log(), "the drain is over") {
			t.Errorf("it did not end with its last file:\n%s", m.Log())
		}
	}
}

func TestTheDrainEnds(t *testing.T) {
	for drain, secondSignal := range map[string]bool{"200ms": false, "1h": true} {
		m := testkit.Mount(t, source(t, 1), "--drain", drain)
		file := open(t, m.Path(tensor))
		beginLoad(t, statusOf(m).Socket)
		if signalAndAwaitDetach(t, m, syscall.SIGTERM); secondSignal {
			testkit.Must(t, syscall.Kill(m.Pid, syscall.SIGINT))
		}
		m.Wait()
		testkit.Contains(t, m.Log(), "the drain is over")
		if err := reread(file, 1); !errors.Is(err, syscall.ENOTCONN) {
			t.Errorf("a read after the drain gave %v", err)
		}
	}
}

func TestAnOrdinaryUsersDaemonDrainsByDefault(t *testing.T) {
	inSandbox(t, `
user TMPDIR="$PWD" ndfs mount src mnt
daemon=$(user cat mnt/.ndfs/status.json | pid_at)
user sh -ec "exec 3<mnt/$tensor; kill $daemon; while grep -q '$PWD/mnt' /proc/mounts; do sleep 0.02; done; sleep 0.3; cmp want - <&3"
`)
}

func TestServeDrains(t *testing.T) {
	socket := t.TempDir() + "/socket"
	daemon := testkit.NDFS(t, "serve", source(t, 1), "--socket", socket, "--drain=1h")
	testkit.Must(t, daemon.Start())
	answers := func() bool { return testkit.Finish(t, testkit.NDFS(t, "status", "--socket", socket)).Status == 0 }
	testkit.Eventually(t, "the socket", answers)
	complete := beginLoad(t, socket)
	testkit.Must(t, daemon.Process.Signal(syscall.SIGTERM))
	testkit.Eventually(t, "the socket to go", func() bool { return !answers() })
	complete()
	testkit.Must(t, daemon.Wait())
}
