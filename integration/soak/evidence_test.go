package soak

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"ndfs/internal/testkit"
)

// daemons has all that a site has started, and those that it has not yet seen end.
type daemons struct {
	mu          sync.Mutex
	all, living []*testkit.Mounted
	dumped      bool
}

func (s *site) started(daemon *testkit.Mounted) *testkit.Mounted {
	s.daemons.mu.Lock()
	defer s.daemons.mu.Unlock()
	s.daemons.all, s.daemons.living = append(s.daemons.all, daemon), append(s.daemons.living, daemon)
	s.judge.record("daemon %d serves %s", daemon.Pid, daemon.Dir)
	return daemon
}

// awaitEnd waits for a replaced daemon, which ends by itself once its files are closed.
func (s *site) awaitEnd(daemon *testkit.Mounted) {
	daemon.Wait()
	s.daemons.mu.Lock()
	defer s.daemons.mu.Unlock()
	s.daemons.living = slices.DeleteFunc(s.daemons.living, func(m *testkit.Mounted) bool { return m == daemon })
	s.judge.record("daemon %d has ended", daemon.Pid)
}

func (s *site) fail(err error) {
	s.failed.Store(true)
	s.judge.record("FAILED: %v", err)
	s.t.Errorf("%s: %s: %v", time.Now().UTC().Format(clock), s.name, err)
	s.daemons.mu.Lock()
	defer s.daemons.mu.Unlock()
	if errors.Is(err, errHang) && !s.daemons.dumped {
		// A daemon logs its goroutines as it ends, which also frees all who wait for it.
		s.daemons.dumped = true
		for _, daemon := range s.daemons.living {
			_ = syscall.Kill(daemon.Pid, syscall.SIGQUIT)
		}
	}
}

// keepEvidence is for the end of the test. If the site has failed, it writes all that was
// done to it, and each daemon's whole log, to a file that outlives the test.
func (s *site) keepEvidence() {
	if !s.failed.Load() {
		return
	}
	if s.daemons.dumped {
		time.Sleep(time.Second) // for the dumps to end
	}
	var text strings.Builder
	text.WriteString(s.judge.history())
	for _, daemon := range s.daemons.all {
		fmt.Fprintf(&text, "\n--- daemon %d, of %s\n%s", daemon.Pid, daemon.Dir, daemon.Log())
	}
	file, err := os.CreateTemp("", "ndfs-soak-*.log")
	testkit.Must(s.t, err)
	_, err = file.WriteString(text.String())
	testkit.Must(s.t, errors.Join(err, file.Close()))
	s.t.Logf("%s: what was done, and the daemons' logs, are in %s", s.name, file.Name())
}
