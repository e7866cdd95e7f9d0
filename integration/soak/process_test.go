package soak

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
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
	// These make this binary a reader or a writer, of the kind that they name.
	writerVariable = "NDFS_SOAK_WRITER"
	readerVariable = "NDFS_SOAK_READER"
	python         = "python"

	// restLimit bounds the silence of a process that is in no call, as when it starts.
	restLimit = time.Minute
	// killLimit bounds the death of a killed process. It is less than the store's
	// timeout, which would free one that cannot be killed.
	killLimit = storeTimeout * 4 / 5
)

var kinds = []string{"read", "mmap", "view", python, "list", "export", "plain"}

// role is a reader or a writer.
type role interface {
	// start starts a process, and returns its reports.
	start(stderr io.Writer) (*exec.Cmd, io.Reader, error)
	// hear is given each report, even after the kill. conclude judges one that ends a job.
	hear(report)
	conclude(report) error
	// progressed returns when the present call, which began at a time, last made progress.
	progressed(began instant) instant
}

// reader is a place for one reading process after another.
type reader struct {
	*site
	kind string
}

func (r reader) keepRunning(ctx context.Context) {
	r.keep(ctx, r.kind, time.Minute, func(life context.Context) error {
		defer r.judge.count(killedReaders)
		return r.run(life, r)
	})
}

func (r reader) start(stderr io.Writer) (*exec.Cmd, io.Reader, error) {
	mount := r.daemon().Dir
	cmd := exec.Command(os.Args[0], mount)
	if r.kind == python {
		cmd = exec.Command(testkit.Tool(r.t, "conda/bin/python"), append([]string{"-B", "testdata/client.py", mount}, containers[:]...)...)
	}
	cmd.Env = append(os.Environ(), readerVariable+"="+r.kind, "PYTHONPATH="+filepath.Join(testkit.Root(), "python"), "OPENBLAS_NUM_THREADS=1")
	stdout, err := launch(cmd, stderr)
	return cmd, stdout, err
}

func (reader) hear(report) {}

func (reader) progressed(began instant) instant { return began }

func (r reader) conclude(job report) error {
	if job.Outcome == right {
		r.judge.count(r.kind)
	} else {
		r.judge.count(job.Outcome)
	}
	return r.judge.finished(job)
}

func launch(cmd *exec.Cmd, stderr io.Writer) (io.Reader, error) {
	cmd.Stderr, cmd.SysProcAttr = stderr, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	stdout, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	return stdout, err
}

// keep runs one life after another, until the soak ends or one fails.
func (s *site) keep(ctx context.Context, kind string, longest time.Duration, live func(life context.Context) error) {
	for ctx.Err() == nil {
		life, end := context.WithTimeout(ctx, rand.N(longest))
		err := live(life)
		if end(); err != nil {
			s.fail(fmt.Errorf("%s: %w", kind, err))
			return
		}
	}
}

// run has one process judged, and kills it when its life ends.
func (s *site) run(life context.Context, r role) error {
	var stderr strings.Builder
	cmd, stdout, err := r.start(&stderr)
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
			r.hear(next)
			reports <- next
		}
		_ = cmd.Wait() // how it ended is looked at below
	}()
	verdict := s.follow(life, r, reports)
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
// under way: the kill comes in the first moments of one of the next few.
func (s *site) follow(life context.Context, r role, reports <-chan report) error {
	var kill <-chan time.Time
	for last, spared := (report{At: now()}), rand.N(8); ; {
		limit := restLimit
		if last.Call != "" {
			limit = r.progressed(last.At) + s.judge.maxWait - now()
		}
		select {
		case <-kill:
			return nil
		case <-time.After(limit):
			if last.Call == "" {
				return fmt.Errorf("the process has been silent for %v", limit)
			}
			if err := s.judge.waited(last, now()-r.progressed(last.At)); err != nil {
				return err
			}
		case next, open := <-reports:
			if !open {
				return nil
			}
			err := s.judge.waited(last, next.At-r.progressed(last.At))
			if err == nil && next.Outcome != "" {
				err = r.conclude(next)
			}
			if err != nil {
				return err
			}
			if last = next; kill == nil && life.Err() != nil {
				if spared--; spared < 0 || next.Outcome != "" {
					kill = time.After(rand.N(50 * time.Millisecond))
				}
			}
		}
	}
}
