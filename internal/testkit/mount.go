package testkit

import (
	"crypto/rand"
	"encoding/json"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

// settleTime bounds the wait for anything that is sure to happen.
const settleTime = 60 * time.Second

// Mounted is a mount whose daemon is a child of the test.
type Mounted struct {
	Dir string
	Pid int

	t         testing.TB
	env, args []string
	cmd       *exec.Cmd
	logFile   string
	exited    chan struct{}
	killed    bool
	replaced  bool
}

// Mount mounts a source with a cache of its own, unless flags name one, until
// the test ends. The test fails if the daemon does not then end cleanly.
func Mount(t testing.TB, source string, flags ...string) *Mounted {
	t.Helper()
	return MountEnv(t, nil, source, flags...)
}

// MountEnv is Mount with more variables in the daemon's environment.
func MountEnv(t testing.TB, env []string, source string, flags ...string) *Mounted {
	t.Helper()
	scratch := t.TempDir()
	dir := filepath.Join(scratch, "mnt")
	Must(t, os.Mkdir(dir, 0o755))
	// A test that leaves a file open need not wait for the drain.
	return startDaemon(t, dir, env, append([]string{source, dir, "--cache-dir", filepath.Join(scratch, "cache"), "--drain=0"}, flags...))
}

// Replace mounts again with --replace, with the same source, environment and flags, and
// any more flags. It returns the new daemon. Wait sees the old one end.
func (m *Mounted) Replace(flags ...string) *Mounted {
	m.t.Helper()
	next := startDaemon(m.t, m.Dir, m.env, slices.Concat(m.args, flags), "--replace")
	m.replaced = true
	return next
}

func startDaemon(t testing.TB, dir string, env, args []string, mode ...string) *Mounted {
	t.Helper()
	m := &Mounted{Dir: dir, t: t, env: env, args: args, logFile: filepath.Join(t.TempDir(), "log"), exited: make(chan struct{})}
	log, err := os.Create(m.logFile)
	Must(t, err)
	defer log.Close()
	// The daemon says that it is ready as it would to systemd.
	notices, err := net.ListenPacket("unixgram", "@ndfs-test-"+rand.Text())
	Must(t, err)
	defer notices.Close()

	m.cmd = exec.Command(program, slices.Concat([]string{"mount", "-f"}, mode, args)...)
	m.cmd.Env = append(append(os.Environ(), env...), "NOTIFY_SOCKET="+notices.LocalAddr().String())
	m.cmd.Stdout, m.cmd.Stderr = log, log
	m.cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	Must(t, m.cmd.Start())
	m.Pid = m.cmd.Process.Pid
	go func() {
		_ = m.cmd.Wait() // Unmount looks at how it ended
		_ = notices.Close()
		close(m.exited)
	}()
	t.Cleanup(m.Unmount)
	Must(t, notices.SetDeadline(time.Now().Add(settleTime)))
	for notice := make([]byte, 64); !strings.HasPrefix(string(notice), "READY=1"); {
		if _, _, err := notices.ReadFrom(notice); err != nil {
			m.Kill()
			t.Fatalf("mount %s: never ready:\n%s", args[0], m.Log())
		}
	}
	return m
}

// Path joins names to the mount point.
func (m *Mounted) Path(names ...string) string {
	return filepath.Join(append([]string{m.Dir}, names...)...)
}

// Log returns what the daemon has logged.
func (m *Mounted) Log() string {
	text, _ := os.ReadFile(m.logFile)
	return string(text)
}

// Status decodes status.json into a value.
func (m *Mounted) Status(into any) {
	m.t.Helper()
	Must(m.t, json.Unmarshal(ReadFile(m.t, m.Path(".ndfs/status.json")), into))
}

// Kill ends the daemon with SIGKILL, and leaves the mount stale.
func (m *Mounted) Kill() {
	m.killed = true
	_ = m.cmd.Process.Kill()
	<-m.exited
}

// Wait checks that the daemon ends by itself, and cleanly.
func (m *Mounted) Wait() {
	m.t.Helper()
	select {
	case <-m.exited:
	case <-time.After(settleTime):
		_ = m.cmd.Process.Signal(syscall.SIGQUIT)
		<-m.exited
	}
	if log := m.Log(); !m.killed && (!m.cmd.ProcessState.Success() || strings.Contains(log, "internal error")) {
		m.t.Errorf("the daemon ended with %s:\n%s", m.cmd.ProcessState, log)
	}
	m.killed = true // reported once
}

// Unmount may be called before the test ends, and again.
func (m *Mounted) Unmount() {
	m.t.Helper()
	_ = m.cmd.Process.Signal(syscall.SIGTERM)
	m.Wait()
	if !m.replaced && IsMounted(m.Dir) && unix.Unmount(m.Dir, unix.MNT_DETACH) != nil {
		_ = exec.Command("fusermount3", "-uz", m.Dir).Run()
	}
}

// MountWith starts another file system's command, and waits until it has mounted dir.
func MountWith(t testing.TB, dir string, cmd *exec.Cmd) (unmount func()) {
	t.Helper()
	Must(t, cmd.Start())
	unmount = sync.OnceFunc(func() {
		if err := exec.Command("fusermount3", "-uz", dir).Run(); err != nil {
			t.Errorf("unmounting %s: %v", dir, err)
		}
		_ = cmd.Process.Kill() // with whatever it is still fetching
		if _ = cmd.Wait(); t.Failed() {
			t.Logf("%s:\n%s", cmd, cmd.Stderr)
		}
	})
	t.Cleanup(unmount)
	Eventually(t, cmd.Path+" to mount", func() bool { return IsMounted(dir) })
	return unmount
}

// IsMounted reports whether the mount table has a directory.
func IsMounted(dir string) bool {
	mounts, _ := mountinfo.GetMounts(mountinfo.SingleEntryFilter(dir))
	return len(mounts) > 0
}

// Eventually waits for something that is sure to happen.
func Eventually(t testing.TB, what string, happened func() bool) {
	t.Helper()
	for deadline := time.Now().Add(settleTime); !happened(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("still waiting for %s", what)
		}
	}
}
