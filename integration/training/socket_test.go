package training

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"ndfs/internal/testkit"
	"ndfs/internal/testkit/fakecuda"
)

// serve runs ndfs serve until the test ends, and checks that it then tidies up.
func serve(t *testing.T, binary, source string, env []string) (socket string) {
	socket = filepath.Join(t.TempDir(), "socket")
	cmd := testkit.Command(t, binary, "serve", source, "--socket", "socket")
	cmd.Dir, cmd.Env = filepath.Dir(socket), append(os.Environ(), env...)
	testkit.Must(t, cmd.Start())
	t.Cleanup(func() {
		testkit.Must(t, errors.Join(cmd.Process.Signal(syscall.SIGTERM), cmd.Wait()))
		if _, err := os.Stat(socket); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("the socket is left: %v", err)
		}
	})
	testkit.Eventually(t, "the socket", func() bool {
		return testkit.Finish(t, testkit.NDFS(t, "status", "--socket", socket)).Status == 0
	})
	return socket
}

func TestServe(t *testing.T) {
	s, machine := localStore(t), fakecuda.New(t)
	s.put("in/a.params", modelA)
	j := startJob(t, machine.Env...)
	for source, path := range map[string]string{s.url: "in/a.params", s.url + "/in/a.params": "."} {
		socket := serve(t, testkit.Binary(), source, machine.Env)
		stage := testkit.NDFS(t, "stage", path, "--device=cuda:0", "--socket", socket)
		stage.Env = append(os.Environ(), machine.Env...)
		testkit.Output(t, stage)
		through := fmt.Sprintf("socket=%q", socket)
		j.holds(call("load", path, through), 0, modelA)
		j.holds(call("share", path, through), 4, modelA)
		j.holds(call("share", path, through, onGPU), 4, modelA)
		testkit.Contains(t, testkit.Run(t, "status", "--socket", socket), source, "held")
		testkit.Run(t, "unstage", ".", "--socket", socket)
		testkit.Fails(t, testkit.NDFS(t, "serve", source, "--socket", socket), 1, "another daemon")
	}
	testkit.Fails(t, testkit.NDFS(t, "serve", s.url), 2, "--socket")
}

func TestAMountHasASocketWithNoEnvironment(t *testing.T) {
	s := localStore(t)
	s.put("a.params", modelA)
	m := s.mount(t, []string{"HOME=", "XDG_RUNTIME_DIR=", "XDG_CACHE_HOME=", "TMPDIR="})
	socket := statusOf(m).Socket
	startJob(t).holds(call("share", m.Path("a.params")), 4, modelA)
	m.Unmount()
	if _, err := os.Stat(socket); socket == "" || !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the socket %q is left: %v", socket, err)
	}
}

func TestASocketInsideTheMountPointIsRefused(t *testing.T) {
	dir := t.TempDir()
	testkit.Fails(t, testkit.NDFS(t, "mount", "-f", t.TempDir(), dir, "--socket", dir+"/socket"), 1, "inside the mount point")
	if names := testkit.Names(t, dir); len(names) > 0 {
		t.Errorf("%q is left", names)
	}
}

func TestAnotherUser(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can become another user")
	}
	s, machine, dir := localStore(t), fakecuda.New(t), t.TempDir()
	testkit.Must(t, errors.Join(os.Chmod(dir, 0o755), os.Chmod(filepath.Dir(dir), 0o755)))
	s.put("a.params", modelA)
	testkit.Must(t, os.Chmod(filepath.Join(s.url, "a.params"), 0o600))
	// What it needs is loaded first, since the other user may be unable to read this checkout.
	j := startJob(t, machine.Env...)
	j.do("import os, concurrent.futures.thread; gpu = ndfs._cuda.Device(0); os.setgid(65534); os.setuid(65534)")

	private, public := filepath.Join(dir, "private"), filepath.Join(dir, "public")
	s.mount(t, machine.Env, "--socket", private)
	asking := call("load", "a.params", fmt.Sprintf("socket=%q", private))
	j.fails(asking, "Permission denied")
	testkit.Must(t, os.Chmod(private, 0o666))
	j.fails(asking, "only user 0", "--allow-other")

	m := s.mount(t, machine.Env, "--socket", public, "--allow-other")
	j.holds(call("share", m.Path("a.params")), 4, modelA)
	j.holds(call("load", m.Path("a.params")), 0, modelA)
	j.fails(call("share", m.Path("a.params"), onGPU), "only user 0", "GPU memory")
	if n := machine.Allocations(); n != 0 {
		t.Errorf("%d allocations were made for another user", n)
	}
}
