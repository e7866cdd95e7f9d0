package control

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"ndfs/internal/testkit"
)

func listenAt(t *testing.T, path string, public bool) *Socket {
	t.Helper()
	socket, err := Listen(path, public)
	testkit.Must(t, err)
	t.Cleanup(socket.Close)
	return socket
}

func TestModeAndRemoval(t *testing.T) {
	for public, want := range map[bool]fs.FileMode{false: 0o600, true: 0o666} {
		// Longer than a socket's address.
		dir := filepath.Join(t.TempDir(), strings.Repeat("long", 30))
		testkit.Must(t, os.Mkdir(dir, 0o700))
		socket := listenAt(t, filepath.Join(dir, "socket"), public)
		if info, err := os.Stat(socket.Path); err != nil || info.Mode() != fs.ModeSocket|want {
			t.Errorf("public is %v, and the socket is %v, %v", public, info, err)
		}
		socket.Close()
		if _, err := os.Stat(socket.Path); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("after Close: %v", err)
		}
	}
}

func TestOnlyADeadSocketIsReplaced(t *testing.T) {
	path := filepath.Join(t.TempDir(), "socket")
	first := listenAt(t, path, false)
	if _, err := Listen(path, false); !errors.Is(err, errInUse) {
		t.Errorf("beside a live socket: %v", err)
	}
	testkit.Must(t, first.listener.Close())
	listenAt(t, path, false).Close()

	testkit.Must(t, os.WriteFile(path, []byte("precious"), 0o600))
	_, err := Listen(path, false)
	if content, _ := os.ReadFile(path); err == nil || string(content) != "precious" {
		t.Errorf("over a file: %v, and it now holds %q", err, content)
	}
}

func TestDefaultPaths(t *testing.T) {
	runtime := t.TempDir()
	t.Setenv("XDG_RUNTIME_DIR", runtime)
	var paths [3]string
	for i := range paths {
		socket, err := ListenDefault("one mount", false)
		testkit.Must(t, err)
		defer socket.Close()
		if paths[i] = socket.Path; i == 1 {
			testkit.Must(t, socket.listener.Close()) // as after kill -9
		}
	}
	if filepath.Dir(paths[0]) != filepath.Join(runtime, "ndfs") || paths[0] == paths[1] || paths[1] != paths[2] {
		t.Errorf("the paths are %q", paths)
	}
}

func TestALinkIsNoFolderForSockets(t *testing.T) {
	link := filepath.Join(t.TempDir(), "ndfs")
	testkit.Must(t, os.Symlink(t.TempDir(), link))
	if err := makeOwnDir(link); err == nil {
		t.Error("a link was accepted")
	}
}
