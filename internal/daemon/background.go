package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"

	"ndfs/internal/control"
)

// Go cannot fork, so a mount goes to the background by running itself again. The
// child finds childVariable set, and answers on its first extra descriptor with
// readyWord or an error.
const (
	childVariable = "_NDFS_BACKGROUND"
	parentFD      = 3
	readyWord     = "\x00"
)

// runInBackground returns once the child has mounted, or with the child's error.
func runInBackground(ctx context.Context) error {
	program, err := os.Executable()
	if err != nil {
		return err
	}
	answers, childEnd, err := os.Pipe()
	if err != nil {
		return err
	}
	defer answers.Close()
	child := &exec.Cmd{
		Path: program, Args: os.Args, Env: append(os.Environ(), childVariable+"=1"),
		ExtraFiles: []*os.File{childEnd},
	}
	if err := errors.Join(child.Start(), childEnd.Close()); err != nil {
		return err
	}
	stop := context.AfterFunc(ctx, func() { _ = child.Process.Signal(syscall.SIGTERM) })
	answer, err := io.ReadAll(answers)
	if stop() && string(answer) == readyWord {
		return nil
	}
	ended := child.Wait()
	if len(answer) == 0 || string(answer) == readyWord {
		return fmt.Errorf("the daemon ended as it started (-f shows why): %w", cmp.Or(err, ended, context.Cause(ctx), io.EOF))
	}
	return errors.New(string(answer))
}

// parentPipe leads to the parent that waits in runInBackground.
type parentPipe struct{ file *os.File }

// waitingParent returns nil unless this process is such a child.
func waitingParent() *parentPipe {
	if os.Getenv(childVariable) == "" {
		return nil
	}
	_ = os.Unsetenv(childVariable)
	syscall.CloseOnExec(parentFD)
	return &parentPipe{os.NewFile(parentFD, "parent")}
}

// leave starts a session, and lets the parent return. It must come after the mount: autofs
// makes all but the automounter's process group wait at the mount point until it is mounted.
func (p *parentPipe) leave() {
	if p != nil {
		_, _ = syscall.Setsid() // it fails only for the leader of a group, which a new child is not
		p.tell(readyWord)
	}
}

// keepCrashes points standard error at a file, since the trace of a crash cannot go to
// syslog. It returns the file's path, or nothing if the file cannot be made.
func keepCrashes() string {
	dir, err := control.RuntimeDir(false)
	if err != nil {
		return ""
	}
	file, err := os.OpenFile(filepath.Join(dir, "crash.log"), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return ""
	}
	defer file.Close()
	if unix.Dup3(int(file.Fd()), unix.Stderr, 0) != nil {
		return ""
	}
	return file.Name()
}

// tell sends readyWord or an error's message, and closes the pipe. The parent may have gone.
func (p *parentPipe) tell(text string) {
	_, _ = p.file.WriteString(text)
	_ = p.file.Close()
}
