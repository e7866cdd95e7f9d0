// Package soak reads from local, S3 and HDFS mounts with many processes, while
// their sources are replaced, their stores fail and their caches evict.
//
// It lasts a minute, or as long as NDFS_SOAK says.
package soak

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"ndfs/internal/testkit"
)

const (
	readers = 32
	// overtime is for a machine too busy to do each kind of job in the time given.
	overtime = 3 * time.Minute
	// hangLimit bounds a step of a job, which may wait out a timeout in each of several calls.
	hangLimit = 45 * time.Second
	// startLimit bounds the wait for a reader's first line, before its first job.
	startLimit = 3 * time.Minute
	// killLimit bounds the death of a killed reader.
	killLimit = 20 * time.Second

	// readerVariable makes this binary a reader.
	readerVariable = "NDFS_SOAK_READER"
	python         = "python"
)

// kinds and sites have no common factor in their numbers, so each meets each.
var kinds = []string{"read", "mmap", "view", python, "list", "export", "plain"}

func TestMain(m *testing.M) {
	if kind := os.Getenv(readerVariable); kind != "" {
		fmt.Fprintln(os.Stderr, runReader(kind, os.Args[1]))
		os.Exit(1)
	}
	testkit.Main(m)
}

func TestSoak(t *testing.T) {
	length, err := time.ParseDuration(cmp.Or(os.Getenv("NDFS_SOAK"), "1m"))
	if err != nil || length < time.Minute {
		t.Fatalf("NDFS_SOAK must be a time of 1m or more: %v, %v", length, err)
	}
	sites := []*site{localSite(t), s3Site(t), hdfsSite(t)}
	ctx, stop := context.WithTimeout(t.Context(), length+overtime)
	defer stop()
	var running sync.WaitGroup
	// A part that ends early has failed, and ends the soak.
	start := func(part func(context.Context)) {
		running.Go(func() {
			defer stop()
			part(ctx)
		})
	}
	for _, s := range sites {
		start(s.keepReplacing)
		start(s.watchLevels)
		if s.data != nil {
			start(s.keepBreaking)
			start(s.watchStore)
		}
	}
	for i := range readers {
		start(reader{sites[i%len(sites)], kinds[i%len(kinds)]}.keepRunning)
	}
	unproven := func(s *site) bool { return !s.exercised() }
	for going := pause(ctx, length); going && slices.ContainsFunc(sites, unproven); {
		going = pause(ctx, time.Second)
	}
	stop()
	running.Wait()
	for _, s := range sites {
		s.logTotals()
	}
	if t.Failed() {
		for _, s := range sites {
			log := s.Log()
			t.Logf("%s: the daemon's log ends:\n%s", s.name, log[max(0, len(log)-3000):])
		}
		return
	}
	for _, s := range sites {
		s.checkRecovered()
		s.checkCacheSize()
		if unproven(s) {
			t.Errorf("%s: some kind of job never succeeded, or some fault never struck", s.name)
		}
	}
}

// reader is a place for one process after another.
type reader struct {
	*site
	kind string
}

// patience is longer for the client, which fetches whole tensors in one call.
func (r reader) patience() time.Duration {
	if r.kind == python {
		return 3 * hangLimit
	}
	return hangLimit
}

func (r reader) keepRunning(ctx context.Context) {
	for ctx.Err() == nil {
		// Some die as they start, and most in the middle of their work.
		life, end := context.WithTimeout(ctx, rand.N(2*r.patience()))
		err := r.run(life)
		end()
		if err != nil {
			r.t.Errorf("%s: %s: %s: %v", time.Now().Format(time.TimeOnly), r.name, r.kind, err)
			return
		}
		r.note("kills", 0)
	}
}

func (r reader) command() *exec.Cmd {
	cmd := exec.Command(os.Args[0], r.Dir)
	if r.kind == python {
		cmd = exec.Command(testkit.Tool(r.t, "conda/bin/python"), append([]string{"-B", "testdata/client.py", r.Dir}, containers...)...)
	}
	cmd.Env = append(os.Environ(), readerVariable+"="+r.kind, "PYTHONPATH="+filepath.Join(testkit.Root(), "python"), "OPENBLAS_NUM_THREADS=1")
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd
}

// run follows one process, and kills it when its life ends.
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
	lines := make(chan string)
	go func() {
		defer close(lines)
		for scanner := bufio.NewScanner(stdout); scanner.Scan(); {
			lines <- scanner.Text()
		}
		_ = cmd.Wait() // how it ended is looked at below
	}()
	verdict := r.follow(life, cmd.Process.Pid, lines)
	_ = cmd.Process.Kill()
	for deadline, open := time.After(killLimit), true; open; {
		select {
		case _, open = <-lines:
		case <-deadline:
			return fmt.Errorf("process %d outlives SIGKILL", cmd.Process.Pid)
		}
	}
	if cmd.ProcessState.Sys().(syscall.WaitStatus).Signal() != syscall.SIGKILL {
		return fmt.Errorf("%s: %s", cmd.ProcessState, &stderr)
	}
	return verdict
}

// follow counts outcomes until the process is to be killed, or has ended.
func (r reader) follow(life context.Context, pid int, lines <-chan string) error {
	for limit := startLimit; ; limit = r.patience() {
		select {
		case <-life.Done():
			return nil
		case <-time.After(limit):
			stack, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stack", pid)) // for root only
			_ = syscall.Kill(r.Pid, syscall.SIGQUIT)                    // so that the daemon's log shows its goroutines
			return fmt.Errorf("the reader has been silent for %v\n%s", limit, stack)
		case line, open := <-lines:
			if !open {
				return nil
			}
			var outcome string
			var checked int64
			if _, err := fmt.Sscan(line, &outcome, &checked); err != nil {
				return fmt.Errorf("the reader said %q", line)
			}
			if outcome == right {
				outcome = r.kind
			}
			if !r.note(outcome, checked) {
				return fmt.Errorf("%s, with nothing to excuse it", line)
			}
		}
	}
}
