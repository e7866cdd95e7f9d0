// Package fakecuda runs processes against the test double of the CUDA driver,
// which `make fakecuda` builds from the C in driver/.
package fakecuda

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"ndfs/internal/testkit"
)

// Results that tests inject: the driver's own, and two ways of not returning.
const (
	Crash          = -1
	Hang           = -2
	OutOfMemory    = 2
	IllegalAddress = 700
	Unknown        = 999
)

// Machine is a set of devices, shared by the processes that have its Env.
type Machine struct {
	// Env is to be added to a process's environment.
	Env   []string
	t     testing.TB
	state string
}

// New returns a machine of two devices, unless settings, which are variables
// that driver/fake.h lists, say otherwise.
func New(t testing.TB, settings ...string) *Machine {
	t.Helper()
	state := t.TempDir()
	env := []string{"LD_LIBRARY_PATH=" + filepath.Dir(Library(t)), "FAKECUDA_STATE=" + state}
	return &Machine{Env: append(env, settings...), t: t, state: state}
}

// Library returns the path of the double.
func Library(t testing.TB) string {
	t.Helper()
	path := filepath.Join(testkit.Root(), "build", "fakecuda", "libcuda.so.1")
	if _, err := os.Stat(path); err != nil {
		t.Fatalf("%v: run `make fakecuda`", err)
	}
	return path
}

// Fail makes one call of a symbol give result, in whichever process, after
// letting some pass. The test fails if that never happens.
func (m *Machine) Fail(symbol string, result, passes int) {
	path := filepath.Join(m.state, "fail."+symbol)
	testkit.Must(m.t, os.WriteFile(path+".new", fmt.Appendf(nil, "%d %d\n", result, passes), 0o666))
	testkit.Must(m.t, os.Rename(path+".new", path))
	m.t.Cleanup(func() {
		if m.Pending(symbol) {
			m.t.Errorf("the fault in %s never happened", symbol)
		}
	})
}

// Stall makes the next call of a symbol wait until resume is called. Other calls go on.
func (m *Machine) Stall(symbol string) (resume func()) {
	const stall = -3
	m.Fail(symbol, stall, 0)
	return func() { testkit.Must(m.t, os.WriteFile(filepath.Join(m.state, "resume."+symbol), nil, 0o666)) }
}

// Pending reports whether a fault given to Fail is still to happen.
func (m *Machine) Pending(symbol string) bool {
	_, err := os.Stat(filepath.Join(m.state, "fail."+symbol))
	return err == nil
}

// Live counts what a process has taken from the driver and not given back.
type Live struct {
	Handles, Mappings, Reservations, Buffers, Contexts, Streams, Events int64
}

// Counters describes one process that has used the driver.
type Counters struct {
	Live        Live
	Allocations int64 // ever made
	// UnpinnedCopies counts the copies to a device from ordinary host memory.
	UnpinnedCopies int64
}

// Processes returns the counters of each such process, by its id.
func (m *Machine) Processes() map[int]Counters {
	paths, err := filepath.Glob(filepath.Join(m.state, "counters.*"))
	testkit.Must(m.t, err)
	processes := make(map[int]Counters)
	for _, path := range paths {
		pid, err := strconv.Atoi(strings.TrimPrefix(filepath.Ext(path), "."))
		testkit.Must(m.t, err)
		content, err := os.ReadFile(path)
		testkit.Must(m.t, err)
		var counters Counters
		if len(content) > 0 {
			testkit.Must(m.t, binary.Read(bytes.NewReader(content), binary.NativeEndian, &counters))
		}
		processes[pid] = counters
	}
	return processes
}

// Allocations returns how many device allocations have ever been made.
func (m *Machine) Allocations() (total int64) {
	for _, counters := range m.Processes() {
		total += counters.Allocations
	}
	return total
}

// CheckNoLeaks fails the test unless every process has given everything back.
func (m *Machine) CheckNoLeaks() {
	m.t.Helper()
	for pid, counters := range m.Processes() {
		if counters.Live != (Live{}) {
			m.t.Errorf("process %d leaked %+v", pid, counters.Live)
		}
	}
}

// InUse returns the bytes allocated on all devices, from the ledger that
// driver/capacity.c describes.
func (m *Machine) InUse() (total int64) {
	const devices = 16
	var hash uint64
	for _, b := range []byte(m.state) {
		hash = hash*1000003 + uint64(b)
	}
	mark := 1<<61 + int64(hash%(1<<52))*devices
	ledger, err := os.ReadFile("/proc/locks")
	testkit.Must(m.t, err)
	for line := range strings.Lines(string(ledger)) {
		var word string
		var first, last int64
		_, err := fmt.Sscanf(line, "%s OFDLCK %s %s %s %s %d %d", &word, &word, &word, &word, &word, &first, &last)
		if err == nil && first >= mark && first < mark+devices {
			total += last - first + 1
		}
	}
	return total
}
