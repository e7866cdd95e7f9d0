package helper

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"ndfs/internal/fdconn"
)

// exitGrace is how long a helper has to exit once its socket is closed.
const exitGrace = 5 * time.Second

// Process is the daemon's side of one helper. It is safe for concurrent use.
type Process struct {
	cmd     *exec.Cmd
	conn    *fdconn.Conn
	caller  *fdconn.Caller
	timeout time.Duration
	exited  chan struct{}

	mu    sync.Mutex
	cause error // why it ended, or is being ended
}

// Start runs this program again with args, which must make it call Serve.
// A call that gets no reply within timeout ends the helper.
func Start(args []string, timeout time.Duration) (*Process, error) {
	if err := setCloseOnExec(); err != nil {
		return nil, err
	}
	conn, theirs, err := fdconn.Pair()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	// Unlike its path, /proc/self/exe is still this program after an upgrade.
	cmd := exec.Command("/proc/self/exe", args...)
	cmd.Args[0] = "ndfs"
	cmd.ExtraFiles = []*os.File{theirs}
	// A Ctrl-C at the daemon's terminal is for the daemon, which then ends the helper.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	stderr, err := cmd.StderrPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		conn.Close()
		return nil, fmt.Errorf("starting the CUDA helper: %w", err)
	}
	p := &Process{cmd: cmd, conn: conn, caller: fdconn.NewCaller(conn), timeout: timeout, exited: make(chan struct{})}
	go p.reap(stderr)
	return p, nil
}

// setCloseOnExec marks every descriptor close-on-exec. The /dev/fuse descriptor of
// a direct mount lacks that flag. If the helper inherited it and the daemon died,
// readers of the mount would hang instead of failing.
func setCloseOnExec() error {
	entries, err := os.ReadDir("/proc/self/fd")
	for _, entry := range entries {
		if fd, _ := strconv.Atoi(entry.Name()); fd > syscall.Stderr {
			syscall.CloseOnExec(fd)
		}
	}
	return err
}

func (p *Process) reap(stderr io.Reader) {
	defer close(p.exited)
	// The first line of a crash report gives the cause.
	firstLine, _ := bufio.NewReader(io.LimitReader(stderr, 512)).ReadString('\n')
	_, _ = io.Copy(io.Discard, stderr)
	_ = p.cmd.Wait() // ProcessState has the result
	p.end(fmt.Errorf("the CUDA helper ended: %s", strings.TrimSpace(p.cmd.ProcessState.String()+" "+firstLine)))
}

// end records the first cause, and closes the socket, which tells the helper to exit.
func (p *Process) end(cause error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.cause == nil {
		p.cause = cause
	}
	p.conn.Close()
}

// Err returns why the helper can take no more calls, or nil.
func (p *Process) Err() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.cause
}

// Call makes a request. The caller still owns files. Only Export returns a file,
// which the caller must close. The reply is valid even with an error.
func (p *Process) Call(request Request, files ...*os.File) (Reply, *os.File, error) {
	watchdog := time.AfterFunc(p.timeout, func() {
		p.end(fmt.Errorf("the CUDA helper did not answer for %v, and was ended", p.timeout))
		_ = p.cmd.Process.Kill()
	})
	defer watchdog.Stop()
	var reply Reply
	message, err := p.caller.Call(request, files...)
	if err != nil {
		p.waitForExit()
		p.end(fmt.Errorf("the CUDA helper: %w", err))
		return reply, nil, p.Err()
	}
	if err = message.Decode(&reply); err == nil && reply.Error != "" {
		err = errors.New(reply.Error)
	}
	if reply.Broken {
		p.end(fmt.Errorf("the CUDA helper was ended after a failure: %w", err))
		p.waitForExit()
	}
	if err != nil || len(message.Files) == 0 {
		message.Close()
		return reply, nil, err
	}
	return reply, message.Files[0], nil
}

// waitForExit waits for the helper to exit, and kills it after exitGrace. It gives
// up after a second exitGrace, since a process can be stuck in the kernel.
func (p *Process) waitForExit() {
	for range 2 {
		select {
		case <-p.exited:
			return
		case <-time.After(exitGrace):
			_ = p.cmd.Process.Kill()
		}
	}
}

// Stop ends the helper.
func (p *Process) Stop() {
	p.end(errors.New("the CUDA helper was stopped"))
	p.waitForExit()
}
