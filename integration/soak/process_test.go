package soak

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"ndfs/internal/testkit"
)

const (
	// readerVariable makes this binary a reader.
	readerVariable = "NDFS_SOAK_READER"
	python         = "python"

	// restLimit bounds the silence of a reader that is in no call, as when it starts.
	restLimit = time.Minute
	// killLimit bounds the death of a killed reader. It is less than the store's
	// timeout, which would free a reader that cannot be killed.
	killLimit = storeTimeout * 4 / 5
)

var kinds = []string{"read", "mmap", "view", python, "list", "export", "plain"}

// reader is a place for one process after another.
type reader struct {
	*site
	kind string
}

func (r reader) keepRunning(ctx context.Context) {
	for ctx.Err() == nil {
		life, end := context.WithTimeout(ctx, rand.N(time.Minute))
		err := r.run(life)
		end()
		if err != nil {
			r.fail(fmt.Errorf("%s: %w", r.kind, err))
			if errors.Is(err, errHang) {
				// The daemon logs its goroutines as it ends, which also frees the other readers.
				_ = syscall.Kill(r.daemon().Pid, syscall.SIGQUIT)
			}
			return
		}
		r.judge.count(killedReaders)
	}
}

func (r reader) command() *exec.Cmd {
	mount := r.daemon().Dir
	cmd := exec.Command(os.Args[0], mount)
	if r.kind == python {
		cmd = exec.Command(testkit.Tool(r.t, "conda/bin/python"), append([]string{"-B", "testdata/client.py", mount}, containers[:]...)...)
	}
	cmd.Env = append(os.Environ(), readerVariable+"="+r.kind, "PYTHONPATH="+filepath.Join(testkit.Root(), "python"), "OPENBLAS_NUM_THREADS=1")
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd
}

// run has one process judged, and kills it when its life ends.
func (r reader) run(life context.Context) error {
	cmd := r.command()
	var stderr strings.Builder
	cmd.Stderr = &stderr
	stdout, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return err
	}
	reports := make(chan report)
	go func() {
		defer close(reports)
		for lines := json.NewDecoder(stdout); ; {
			var next report
			if lines.Decode(&next) != nil {
				break
			}
			reports <- next
		}
		_ = cmd.Wait() // how it ended is looked at below
	}()
	verdict := r.follow(life, reports)
	_ = cmd.Process.Kill()
	for deadline, open := time.After(killLimit), true; open; {
		select {
		case _, open = <-reports:
		case <-deadline:
			stack, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stack", cmd.Process.Pid)) // for root only
			return errors.Join(verdict, fmt.Errorf("%w: process %d outlives SIGKILL\n%s", errHang, cmd.Process.Pid, stack))
		}
	}
	if cmd.ProcessState.Sys().(syscall.WaitStatus).Signal() != syscall.SIGKILL {
		return errors.Join(verdict, fmt.Errorf("%s: %s", cmd.ProcessState, &stderr))
	}
	return verdict
}

// follow passes reports to the judge until the process is to be killed, or has ended.
//
// A kill must not hide a hang. So the end of a life never cuts short a call that is
// under way: the kill comes in the first moments of a later one.
func (r reader) follow(life context.Context, reports <-chan report) error {
	var kill <-chan time.Time
	for last := (report{At: now()}); ; {
		limit := restLimit
		if last.Call != "" {
			limit = r.judge.maxWait
		}
		select {
		case <-kill:
			return nil
		case <-time.After(limit):
			if last.Call == "" {
				return fmt.Errorf("the reader has been silent for %v", limit)
			}
			return r.judge.waited(last, now()-last.At)
		case next, open := <-reports:
			if !open {
				return nil
			}
			if err := errors.Join(r.judge.waited(last, next.At-last.At), r.conclude(next)); err != nil {
				return err
			}
			if last = next; kill == nil && life.Err() != nil {
				kill = time.After(rand.N(50 * time.Millisecond))
			}
		}
	}
}

// conclude judges and counts a job, if the report ends one.
func (r reader) conclude(job report) error {
	switch job.Outcome {
	case "":
		return nil
	case right:
		r.judge.count(r.kind)
	default:
		r.judge.count(job.Outcome)
	}
	return r.judge.finished(job)
}
