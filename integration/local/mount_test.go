package local

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"ndfs/internal/testkit"
)

// mountInBackground runs the command as a user would, and returns the daemon's PID.
func mountInBackground(t *testing.T, cmd *exec.Cmd, dir string) int {
	t.Helper()
	t.Cleanup(func() {
		if testkit.IsMounted(dir) {
			testkit.Run(t, "unmount", "--force", dir)
		}
	})
	testkit.Output(t, cmd)
	var status struct{ PID int }
	testkit.Must(t, json.Unmarshal(testkit.ReadFile(t, filepath.Join(dir, ".ndfs/status.json")), &status))
	return status.PID
}

func awaitEnd(t *testing.T, pid int) {
	t.Helper()
	testkit.Eventually(t, "the daemon to end", func() bool {
		stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
		return err != nil || strings.Contains(string(stat), ") Z ")
	})
}

func TestEachWayToUnmountEndsTheDaemon(t *testing.T) {
	source, dir := checkpoints(t), t.TempDir()
	for _, unmount := range [][]string{{testkit.Binary(), "unmount"}, {"umount"}, {"fusermount3", "-u"}} {
		// With relative paths, no HOME and no PATH.
		cmd := testkit.NDFS(t, "mount", ".", dir, "--log-file", "../log")
		cmd.Dir, cmd.Env = source, []string{}
		pid := mountInBackground(t, cmd, dir)
		wantBytes(t, filepath.Join(dir, "model.params/arg:b.raw"), bias.Bytes())
		testkit.Output(t, testkit.Command(t, unmount[0], append(unmount[1:], dir)...))
		awaitEnd(t, pid)
	}
	if log := string(testkit.ReadFile(t, filepath.Join(source, "../log"))); strings.Count(log, "msg=unmounted") != 3 {
		t.Errorf("log:\n%s", log)
	}
}

func TestSignalsUnmountEvenWhenBusy(t *testing.T) {
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGINT} {
		m := testkit.Mount(t, checkpoints(t))
		open(t, m.Path("model.params/arg:w.npy"))
		testkit.Must(t, syscall.Kill(m.Pid, signal))
		if m.Wait(); testkit.IsMounted(m.Dir) {
			t.Errorf("still mounted after %v", signal)
		}
	}
}

func TestADaemonOutlivesItsTerminalAndItsLog(t *testing.T) {
	inSandbox(t, `
mkfifo log
nohup ./ndfs mount -f src mnt 2>log >/dev/null &
head -n 1 log
kill -HUP $!
fails cat mnt/model.params/arg:w@999.npy
sleep 0.2
cmp mnt/notes.txt src/notes.txt
./ndfs unmount mnt
wait $!
`)
}

func TestUnmountingWhatIsBusyOrStuckTakesForce(t *testing.T) {
	testkit.NeedRoot(t)
	m := testkit.Mount(t, checkpoints(t))
	file := open(t, m.Path("model.params/arg:w.npy"))
	testkit.Fails(t, testkit.NDFS(t, "unmount", m.Dir), 1, "busy", "--force")
	testkit.Must(t, syscall.Kill(m.Pid, syscall.SIGSTOP))
	testkit.Fails(t, testkit.NDFS(t, "status", m.Dir), 1, "does not answer", "--force")
	waiting := make(chan error)
	go func() {
		_, err := file.Read(make([]byte, 1))
		waiting <- err
	}()
	testkit.Run(t, "unmount", "--force", m.Dir)
	if err := <-waiting; err == nil || testkit.IsMounted(m.Dir) {
		t.Errorf("after --force, a read gave %v and mounted is %t", err, testkit.IsMounted(m.Dir))
	}
	testkit.Must(t, syscall.Kill(m.Pid, syscall.SIGCONT))
	m.Wait()
}

func TestTheNextMountClearsAStaleOne(t *testing.T) {
	source := checkpoints(t)
	m := testkit.Mount(t, source)
	m.Kill()
	for _, command := range []string{"status", "ls"} {
		testkit.Fails(t, testkit.NDFS(t, command, m.Dir), 1, "has died", "mount it again")
	}
	pid := mountInBackground(t, testkit.NDFS(t, "mount", source, m.Dir), m.Dir)
	wantBytes(t, m.Path("model.params/arg:b.raw"), bias.Bytes())
	testkit.Run(t, "unmount", m.Dir)
	if awaitEnd(t, pid); testkit.IsMounted(m.Dir) {
		t.Error("the stale mount lay beneath the new one")
	}
}

func TestFailuresToMountSayWhatToDo(t *testing.T) {
	source, dir := checkpoints(t), t.TempDir()
	busy := testkit.Mount(t, source).Dir
	testkit.WriteParams(t, filepath.Join(dir, "inner/m.params"), bias)
	testkit.Must(t, os.Symlink(filepath.Join(dir, "inner"), filepath.Join(source, "link")))
	for _, c := range []struct {
		args   []string
		phrase string
	}{
		{[]string{source, dir + "/absent"}, "create it with `mkdir -p"},
		{[]string{source, source + "/notes.txt"}, "not a directory"},
		{[]string{source, busy}, "is busy: " + source + " is mounted there"},
		{[]string{source + "/absent", dir}, "no such file"},
		{[]string{dir, dir}, "lies inside the mount point"},
		{[]string{dir + "/inner/m.params", dir}, "lies inside the mount point"},
		{[]string{source + "/link", dir}, "lies inside the mount point"},
		{[]string{source, dir, "--cache-dir", dir + "/cache"}, "cache directory"},
		{[]string{source, dir, "--log-file", source + "/absent/log"}, "cannot use the log file"},
		{[]string{source, dir, "--metrics-addr", "127.0.0.1:99999"}, "cannot serve metrics"},
	} {
		for _, mode := range [][]string{{"mount"}, {"mount", "-f"}} {
			testkit.Fails(t, testkit.NDFS(t, append(mode, c.args...)...), 1, c.phrase)
		}
	}
	if testkit.IsMounted(dir) {
		t.Error("a failed mount stayed")
	}
}

func TestAMountPointInsideItsSourceIsLeftOut(t *testing.T) {
	source := checkpoints(t)
	dir := filepath.Join(source, "mnt")
	testkit.Must(t, os.Mkdir(dir, 0o755))
	testkit.Must(t, os.Symlink("mnt/notes.txt", filepath.Join(source, "inward")))
	alias := filepath.Join(t.TempDir(), "alias")
	testkit.Must(t, os.Symlink(filepath.Dir(source), alias))
	mountInBackground(t, testkit.NDFS(t, "mount", filepath.Join(alias, filepath.Base(source)), dir), dir)
	wantNames(t, dir, "inward", "model.params", "notes.txt")
	if target, err := os.Readlink(filepath.Join(dir, "inward")); target != "mnt/notes.txt" {
		t.Errorf("a link into the mount points to %q: %v", target, err)
	}
}
