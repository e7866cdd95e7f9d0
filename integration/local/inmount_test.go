package local

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"ndfs/internal/testkit"
)

func socketOf(m *testkit.Mounted) string {
	var status struct{ Socket string }
	m.Status(&status)
	return status.Socket
}

// bytesThroughFUSE asks the socket, since reading the status file would add to them.
func bytesThroughFUSE(t *testing.T, socket string) int64 {
	var status struct {
		Served struct {
			Bytes int64 `json:"served_bytes"`
		}
	}
	testkit.Must(t, json.Unmarshal([]byte(testkit.Run(t, "status", "--json", "--socket", socket)), &status))
	return status.Served.Bytes
}

// commandOutputs runs each command that reads on a directory from checkpoints. The
// result does not depend on the directory's name.
func commandOutputs(t *testing.T, dir string, flags ...string) string {
	model, saved := dir+"/model.params", filepath.Join(t.TempDir(), "saved.npz")
	var all string
	for _, args := range [][]string{
		{"ls", dir}, {"ls", "--json", dir}, {"ls", model}, {"ls", "--json", model + "/arg:w@3.npy"},
		{"cat", model + "/arg:w@::7,5.txt", dir + "/notes.txt"}, {"show", "--json", model}, {"show", model + "/arg:w.npy"},
		{"verify", dir, model + "/arg:b.npy"}, {"save", saved, model}, {"prefetch", dir},
	} {
		printed, _, _ := strings.Cut(testkit.Run(t, append(args, flags...)...), ", in ") // the time of a prefetch
		all += printed
	}
	return strings.ReplaceAll(all, dir, "DIR") + string(testkit.ReadFile(t, saved))
}

func TestCommandsInAMountUseItsSocket(t *testing.T) {
	source := checkpoints(t)
	m := testkit.Mount(t, source)
	socket, want := socketOf(m), commandOutputs(t, source)
	before := bytesThroughFUSE(t, socket)
	if commandOutputs(t, m.Dir) != want {
		t.Error("the commands print something else in a mount")
	}
	if read := bytesThroughFUSE(t, socket) - before; read != 0 {
		t.Errorf("the commands read %d bytes through FUSE", read)
	}
}

func TestCommandsUseAMountsFilesIfTheyMust(t *testing.T) {
	source := checkpoints(t)
	m := testkit.Mount(t, source)
	want := commandOutputs(t, source)
	if commandOutputs(t, m.Dir, "--containers", "*.weights") != want {
		t.Error("with options of their own, the commands print something else")
	}
	testkit.Contains(t, testkit.Run(t, "ls", m.Dir, "--containers", "*.txt"), "notes.txt     container")

	testkit.Must(t, os.Remove(socketOf(m)))
	if commandOutputs(t, m.Dir) != want {
		t.Error("without a socket, the commands print something else")
	}
	if status := testkit.Run(t, "cat", m.Path(".ndfs/status.json")); !json.Valid([]byte(status)) {
		t.Errorf("the status is %q", status)
	}
}

func TestCommandsFollowALinkOutOfAMount(t *testing.T) {
	source := t.TempDir()
	testkit.Must(t, os.Symlink(checkpoints(t), filepath.Join(source, "out")))
	testkit.Must(t, os.Symlink("loop", filepath.Join(source, "loop")))
	m := testkit.Mount(t, source)
	testkit.Contains(t, testkit.Run(t, "ls", m.Path("out")), "model.params")
	testkit.Contains(t, testkit.Run(t, "ls", m.Path("out/model.params")), "arg:w")
	testkit.Fails(t, testkit.NDFS(t, "ls", m.Path("loop")), 1, "loop")
}

func TestCommandsInABoundSubdirectory(t *testing.T) {
	testkit.NeedRoot(t)
	m, bound := testkit.Mount(t, checkpoints(t)), t.TempDir()
	testkit.Must(t, unix.Mount(m.Path("model.params"), bound, "", unix.MS_BIND, ""))
	t.Cleanup(func() { testkit.Must(t, unix.Unmount(bound, unix.MNT_DETACH)) })
	testkit.Contains(t, testkit.Run(t, "verify", bound), "ok, 2 tensors")
}

func TestCommandsDoNotHangOnAStuckMount(t *testing.T) {
	m := testkit.Mount(t, checkpoints(t))
	testkit.Must(t, syscall.Kill(m.Pid, syscall.SIGSTOP))
	var commands sync.WaitGroup
	for _, command := range []string{"ls", "cat", "show", "verify", "prefetch", "unstage"} {
		commands.Go(func() { testkit.Fails(t, testkit.NDFS(t, command, m.Path("model.params")), 1, "does not answer") })
	}
	commands.Wait()
	testkit.Must(t, syscall.Kill(m.Pid, syscall.SIGCONT))
}
