package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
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
		ExtraFiles: []*os.File{childEnd}, SysProcAttr: &syscall.SysProcAttr{Setsid: true},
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

// tell sends readyWord or an error's message, and closes the pipe. It does nothing
// if there is no parent, or the parent has gone.
func (p *parentPipe) tell(text string) {
	if p != nil {
		_, _ = p.file.WriteString(text)
		_ = p.file.Close()
	}
}
