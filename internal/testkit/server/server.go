// Package server runs a program that cannot outlive the test binary, however
// that ends, so that many tests may share it.
package server

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"
)

const startLimit = 3 * time.Minute

// Process is a running server.
type Process struct {
	// Stop kills the server and waits for it. It may be called again.
	Stop func()
	log  string
	done chan struct{}
}

// held keeps the lifelines' finalizers from closing them.
var held sync.Map

// onExit runs a shell script whose descriptor 3 ends when release is called or this process ends.
func onExit(cmd *exec.Cmd) (release func(), err error) {
	theirs, ours, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	held.Store(ours, nil)
	release = func() { held.Delete(ours); ours.Close() }
	cmd.ExtraFiles = []*os.File{theirs}
	if err := cmd.Start(); err != nil {
		release()
		return nil, err
	}
	return release, nil
}

// TempDir makes a folder that is removed shortly after this process ends.
func TempDir(name string) (string, error) {
	dir, err := os.MkdirTemp("", "ndfs-"+name+"-")
	if err != nil {
		return "", err
	}
	_, err = onExit(exec.Command("sh", "-c", `trap '' INT; read -r _ <&3; sleep 1; rm -rf "$0"`, dir))
	return dir, err
}

// Start runs a program in dir with exactly the given environment.
func Start(dir string, env []string, command ...string) (*Process, error) {
	p := &Process{log: filepath.Join(dir, filepath.Base(command[0])+".log"), done: make(chan struct{})}
	log, err := os.Create(p.log)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	const script = `"$0" "$@" & server=$!; (read -r _ <&3; kill -9 $server) & wait $server; kill $!`
	cmd := exec.Command("sh", append([]string{"-c", script}, command...)...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = dir, append([]string{"PATH=" + os.Getenv("PATH") + ":/usr/sbin"}, env...), log, log
	release, err := onExit(cmd)
	if err != nil {
		return nil, err
	}
	go func() {
		_ = cmd.Wait() // Await reports an early end, with the log
		close(p.done)
	}()
	p.Stop = func() { release(); <-p.done }
	return p, nil
}

// Await polls until ready succeeds. Otherwise it stops the server, and returns the end of its log.
func (p *Process) Await(ready func() error) error {
	limit := time.After(startLimit)
	for {
		err := ready()
		if err == nil {
			return nil
		}
		select {
		case <-time.After(25 * time.Millisecond):
			continue
		case <-p.done:
		case <-limit:
		}
		p.Stop()
		log, _ := os.ReadFile(p.log)
		return fmt.Errorf("server did not start: %w\n%s", err, log[max(0, len(log)-8000):])
	}
}

// FreeAddress returns a loopback address on which nothing listens.
func FreeAddress() (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	defer listener.Close()
	return listener.Addr().String(), nil
}

// Setenv sets a server's variables in this process, for the rest of the test.
func Setenv(t testing.TB, env []string) {
	for _, pair := range env {
		name, value, _ := strings.Cut(pair, "=")
		t.Setenv(name, value)
	}
}
