package replace

import (
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"ndfs/internal/fdconn"
	"ndfs/internal/testkit"
	"ndfs/internal/wire"
)

// replaceInBackground returns a command as a user would give it. Its mount ends with the test.
func replaceInBackground(t testing.TB, m *testkit.Mounted, source string, flags ...string) *exec.Cmd {
	t.Cleanup(func() {
		if testkit.IsMounted(m.Dir) {
			testkit.Run(t, "unmount", "--force", m.Dir)
		}
	})
	return testkit.NDFS(t, append([]string{"mount", "--replace", source, m.Dir, "--log-file", os.DevNull}, flags...)...)
}

func TestTheNewDaemonHasItsOwnSourceAndTheOldOnesSocket(t *testing.T) {
	old := testkit.Mount(t, source(t, 1))
	file, socket := open(t, old.Path(tensor)), statusOf(old).Socket
	testkit.Output(t, replaceInBackground(t, old, source(t, 2)))
	testkit.Must(t, reread(open(t, old.Path(tensor)), 2))
	testkit.Must(t, reread(file, 1))
	now := statusOf(old)
	if now.PID == old.Pid || now.Socket != socket {
		t.Errorf("after %d at %s: %+v", old.Pid, socket, now)
	}
	testkit.Must(t, file.Close())
	old.Wait()
	testkit.Contains(t, old.Log(), "replaced")
	wantAtSocket(t, socket, now.PID)
}

func TestAnotherSocketMayBeNamed(t *testing.T) {
	dir := t.TempDir()
	old := testkit.Mount(t, source(t, 1), "--socket", dir+"/old")
	open(t, old.Path(tensor))
	next := old.Replace("--socket", dir+"/new")
	wantAtSocket(t, dir+"/new", next.Pid)
	testkit.Eventually(t, "the old socket to go", func() bool { return len(testkit.Names(t, dir)) == 1 })
}

func TestTheMetricsMoveWhileTheOldDaemonServes(t *testing.T) {
	old := testkit.Mount(t, source(t, 1), "--metrics-addr=127.0.0.1:0", "--cache-size=1M")
	file, address := open(t, old.Path(tensor)), statusOf(old).MetricsAddr
	next := old.Replace("--metrics-addr", address, "--cache-size=2M")
	testkit.Eventually(t, "the new daemon's metrics", func() bool { return strings.Contains(metricsAt(address), "ndfs_cache_limit_bytes 2.097152e+06") })
	testkit.Must(t, reread(file, 1))
	if got := statusOf(next).MetricsAddr; got != address {
		t.Errorf("the status has %s, want %s", got, address)
	}
}

// beginLoad returns a function that completes a load of the container, for which the daemon waits.
func beginLoad(t *testing.T, path string) (complete func()) {
	socket, err := wire.Dial(path)
	testkit.Must(t, err)
	conn := fdconn.New(socket)
	t.Cleanup(conn.Close)
	testkit.Must(t, conn.Send(0, wire.Request{Version: wire.Version, Op: wire.OpLoad, Path: []byte("model.params")}))
	listing, err := conn.Receive()
	testkit.Must(t, err)
	listing.Close()
	return func() {
		t.Helper()
		for event := (wire.Event{}); !event.Done; {
			message, err := conn.Receive()
			testkit.Must(t, err)
			message.Close()
			testkit.Must(t, message.Decode(&event))
			testkit.Must(t, event.Err())
			if !event.Done {
				testkit.Must(t, conn.Send(message.Call, struct{}{}))
			}
		}
	}
}

func TestARequestUnderWayIsAnsweredByTheOldDaemon(t *testing.T) {
	old := testkit.Mount(t, source(t, 1))
	complete := beginLoad(t, statusOf(old).Socket)
	old.Replace().Replace()
	testkit.Eventually(t, "the old daemon to see it", func() bool { return strings.Contains(old.Log(), "replaced") })
	complete()
	old.Wait()
}

func TestASignalToTheOldDaemonLeavesTheNewMount(t *testing.T) {
	old := testkit.Mount(t, source(t, 1))
	open(t, old.Path(tensor))
	next := old.Replace()
	old.Unmount()
	testkit.Must(t, reread(open(t, next.Path(tensor)), 1))
	wantAtSocket(t, statusOf(next).Socket, next.Pid)
}

func TestADaemonThatCannotStartLeavesTheOldOne(t *testing.T) {
	good, sockets := source(t, 1), t.TempDir()
	old := testkit.Mount(t, good, "--socket", sockets+"/socket", "--metrics-addr=127.0.0.1:0")
	before, anothers := statusOf(old), statusOf(testkit.Mount(t, good)).Socket
	testkit.WriteFile(t, good+"/bad.params", nil)
	noFolder := replaceInBackground(t, old, good, "--metrics-addr", before.MetricsAddr)
	noFolder.Env = append(os.Environ(), "TMPDIR="+good+"/absent")
	for phrase, cmd := range map[string]*exec.Cmd{
		"no such file":                replaceInBackground(t, old, good+"/absent"),
		"bad.params":                  replaceInBackground(t, old, good+"/bad.params"),
		"lies inside the mount point": replaceInBackground(t, old, old.Path("model.params")),
		"another daemon":              replaceInBackground(t, old, good, "--socket", anothers),
		"cannot serve metrics":        replaceInBackground(t, old, good, "--metrics-addr", holdAddress(t).Addr().String()),
		"set TMPDIR":                  noFolder,
		"use --replace":               testkit.NDFS(t, "mount", good, old.Dir),
	} {
		testkit.Fails(t, cmd, 1, phrase)
		wantAtSocket(t, before.Socket, old.Pid)
		if statusOf(old) != before || metricsAt(before.MetricsAddr) == "" || len(testkit.Names(t, sockets)) != 1 {
			t.Errorf("after %q: %+v, and the sockets %q", phrase, statusOf(old), testkit.Names(t, sockets))
		}
	}
}

func TestWhatFusermountRefusesLeavesTheOldMount(t *testing.T) {
	testkit.Contains(t, inSandbox(t, `
: >fuse.conf && mount --bind fuse.conf /etc/fuse.conf
user TMPDIR="$PWD" ndfs mount src mnt --socket socket
before=$(user cat mnt/.ndfs/status.json | pid_at)
fails user TMPDIR="$PWD" ndfs mount --replace src mnt --socket socket --allow-other
fails ./ndfs mount --replace src mnt
test "$(user cat mnt/.ndfs/status.json | pid_at)" = "$before"
user ndfs status --socket socket | grep -q "$before"
`), "user_allow_other", "only user 65534 can replace it")
}

func TestOnlyAMountOfNdfsIsReplaced(t *testing.T) {
	testkit.Contains(t, inSandbox(t, `
./ndfs mount --replace src mnt
kill -9 "$(pid_at mnt/.ndfs/status.json)"
while stat -f mnt >/dev/null 2>&1; do sleep 0.05; done
./ndfs mount src mnt -o replace
cmp want "mnt/$tensor"
./ndfs unmount mnt
exec 3<>/dev/fuse
mount -i -t fuse.other -o fd=3,rootmode=40000,user_id=0,group_id=0 theirs mnt
fails ./ndfs mount --replace src mnt 3>&-
`), "is busy: theirs is mounted there; unmount it")
}

func TestAStoppedDaemonIsReplaced(t *testing.T) {
	t.Parallel() // it waits for the old daemon's status
	old := testkit.Mount(t, source(t, 1))
	testkit.Must(t, syscall.Kill(old.Pid, syscall.SIGSTOP))
	defer syscall.Kill(old.Pid, syscall.SIGCONT) //nolint:errcheck // for a test that fails
	next := old.Replace()
	testkit.Must(t, reread(open(t, next.Path(tensor)), 1))
	testkit.Must(t, syscall.Kill(old.Pid, syscall.SIGCONT))
	old.Wait()
	wantAtSocket(t, statusOf(next).Socket, next.Pid)
}

func TestReplacementsAtOnceLeaveOneMountWithItsSocket(t *testing.T) {
	from := source(t, 1)
	old := testkit.Mount(t, from)
	var rivals []*exec.Cmd
	for range 4 {
		rivals = append(rivals, replaceInBackground(t, old, from))
	}
	for _, rival := range rivals {
		testkit.Must(t, rival.Start())
	}
	for _, rival := range rivals {
		_ = rival.Wait() // one that lost is told to try again
	}
	old.Wait()
	now := statusOf(old)
	wantAtSocket(t, now.Socket, now.PID)
	if n := strings.Count(string(testkit.ReadFile(t, "/proc/mounts")), " "+old.Dir+" "); n != 1 {
		t.Errorf("%d mounts", n)
	}
}

// Under systemd all mounts are shared, and a container sees a copy of each.
func TestAnotherNamespaceFollows(t *testing.T) {
	inSandbox(t, `
mount --make-rshared /
./ndfs mount src mnt
old=$(pid_at mnt/.ndfs/status.json)
mkfifo entered
unshare --mount --propagation slave sh -c 'echo >entered; exec sleep 300' >/dev/null 2>&1 &
read -r <entered
./ndfs mount --replace src mnt
test "$(pid_at "/proc/$!/root/$PWD/mnt/.ndfs/status.json")" = "$(pid_at mnt/.ndfs/status.json)"
test "$(grep -c "$PWD/mnt" /proc/$!/mounts)" = 1
fails grep -q ndfs-replace- /proc/$!/mounts
timeout 60 sh -c "while grep -qv ') Z ' /proc/$old/stat 2>/dev/null; do sleep 0.05; done"
`)
}
