package writable_test

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"ndfs/internal/testkit"
)

// The files that testdata/saver.py can save: one in place, and one by renaming a temporary file.
var styles = []string{"model.pt", "model.safetensors"}

const temporaryName = ".tmpsave"

// trial is a series of saves over good checkpoints, each of which meets a fault.
type trial struct {
	*site
	random  *rand.Rand
	flags   []string
	m       *testkit.Mounted
	samples string
	orders  io.Writer
	answers *bufio.Scanner
	// version is the one that the store has of each style.
	version map[string]int
	name    string
}

func newTrial(t *testing.T, s *site, spoolDir string) *trial {
	tr := &trial{site: s, random: newRandom(t), samples: t.TempDir(), version: make(map[string]int)}
	saver := testkit.Command(t, testkit.Tool(t, "conda/bin/python"), "testdata/saver.py", tr.samples)
	saver.Stderr = os.Stderr
	orders, err := saver.StdinPipe()
	testkit.Must(t, err)
	answers, err := saver.StdoutPipe()
	testkit.Must(t, err)
	testkit.Must(t, saver.Start())
	t.Cleanup(func() {
		_ = orders.Close()
		_ = saver.Wait()
	})
	tr.orders, tr.answers = orders, bufio.NewScanner(answers)
	testkit.Contains(t, tr.answer(), "ready")
	for _, tr.name = range styles {
		s.put(tr.name, tr.sample(0))
	}
	tr.flags = []string{"--spool-dir", spoolDir, "--timeout", "4s"}
	tr.m = s.mount(tr.flags...)
	return tr
}

func (tr *trial) sample(version int) []byte {
	return testkit.ReadFile(tr.t, filepath.Join(tr.samples, fmt.Sprint(version, "-", tr.name)))
}

func (tr *trial) answer() string {
	if !tr.answers.Scan() {
		tr.t.Fatal("the saver has ended")
	}
	return tr.answers.Text()
}

// begin starts to save the version that the store lacks, and returns the PID of its
// writer, which has stopped at a random point before a fraction of the file.
func (tr *trial) begin(before float64) int {
	fraction := tr.random.Float64() * before
	tr.t.Logf("%s stops at %.3f", tr.name, fraction)
	fmt.Fprintln(tr.orders, tr.name, 1-tr.version[tr.name], tr.m.Path(tr.name), fraction)
	answer := tr.answer()
	pid, err := strconv.Atoi(answer)
	if err != nil {
		tr.t.Fatalf("the save did not begin: %s\n%s", answer, tr.m.Log())
	}
	return pid
}

func (tr *trial) order(word string) { fmt.Fprintln(tr.orders, word) }

func (tr *trial) expectAnswer(phrases ...string) {
	tr.t.Helper()
	answer := tr.answer()
	if slices.ContainsFunc(phrases, func(phrase string) bool { return !strings.Contains(answer, phrase) }) {
		tr.t.Fatalf("the saver says %q; want %q\n%s", answer, phrases, tr.m.Log())
	}
}

// expectVersion checks the store, and that the mount agrees with it at once.
func (tr *trial) expectVersion(isNew bool) {
	tr.t.Helper()
	if isNew {
		tr.version[tr.name] = 1 - tr.version[tr.name]
	}
	want := tr.sample(tr.version[tr.name])
	tr.expect(tr.name, want)
	testkit.Eventually(tr.t, "the mount to show the store's version", func() bool {
		got, _ := os.ReadFile(tr.m.Path(tr.name))
		return bytes.Equal(got, want)
	})
}

func (tr *trial) killWriter() {
	testkit.Must(tr.t, syscall.Kill(tr.begin(1), syscall.SIGKILL))
	tr.expectAnswer("killed")
	awaitIdle(tr.t, tr.m)
	tr.expectVersion(false)
}

func (tr *trial) raise() {
	tr.begin(1)
	tr.order("raise")
	tr.expectAnswer("failed")
	awaitIdle(tr.t, tr.m)
	tr.expectVersion(false)
}

// killDaemon strikes during the writes, during the close or after it.
func (tr *trial) killDaemon() {
	tr.begin(1)
	tr.order("go")
	time.Sleep(time.Duration(tr.random.IntN(1<<tr.random.IntN(10))) * time.Millisecond)
	tr.m.Kill()
	saved := tr.answer() == "saved"
	tr.m.Unmount()
	tr.m = tr.mount(tr.flags...)
	// A request that was under way may still take effect.
	time.Sleep(300 * time.Millisecond)
	tr.expectVersion(saved || !bytes.Equal(tr.get(tr.name), tr.sample(tr.version[tr.name])))
}

// failAndPush has the store fail a save, from some point on.
func (tr *trial) failAndPush(setFault func(bool), errno string) {
	tr.begin(1)
	setFault(true)
	tr.order("go")
	answer := tr.answer()
	setFault(false)
	testkit.Contains(tr.t, answer, "failed", errno)
	awaitIdle(tr.t, tr.m)
	tr.expectVersion(false)
	testkit.Contains(tr.t, testkit.Run(tr.t, "status", tr.m.Dir), "kept", tr.name)

	// The file outlives its daemon.
	tr.m.Kill()
	tr.m.Unmount()
	tr.m = tr.mount(tr.flags...)
	if pushed := tr.ndfs("push", tr.m.Dir); pushed.Status != 0 || strings.Count(pushed.Stdout, "published") != 1 {
		tr.t.Fatalf("ndfs push: %+v", pushed)
	}
	tr.expectVersion(true)
}

func (tr *trial) setOutage(down bool) {
	for _, link := range tr.links {
		if down {
			link.Down()
		} else {
			link.Up()
		}
	}
}

func (tr *trial) shortOutage() {
	tr.begin(1)
	tr.setOutage(true)
	tr.order("go")
	time.Sleep(300 * time.Millisecond)
	tr.setOutage(false)
	tr.expectAnswer("saved")
	tr.expectVersion(true)
}

func (tr *trial) fillSpool() {
	tr.begin(0.9)
	ballast := filepath.Join(tr.flags[1], "ballast")
	if err := os.WriteFile(ballast, make([]byte, spoolBytes), 0o600); errnoOf(err) != syscall.ENOSPC {
		tr.t.Fatalf("filling the spool gave %v", err)
	}
	tr.order("go")
	tr.expectAnswer("failed", "No space left")
	awaitIdle(tr.t, tr.m)
	testkit.Must(tr.t, os.Remove(ballast))
	tr.expectVersion(false)
}

// saveWell also checks that nothing of the earlier faults is left.
func (tr *trial) saveWell() {
	// As on a plain disk, a killed writer may leave its temporary file.
	if err := os.Remove(tr.m.Path(temporaryName)); err != nil && !os.IsNotExist(err) {
		tr.t.Fatal(err)
	}
	tr.begin(1)
	tr.order("go")
	tr.expectAnswer("saved")
	tr.expectVersion(true)
	testkit.Eventually(tr.t, "the temporary files to go", func() bool { return slices.Equal(tr.names(""), styles) })
	testkit.Eventually(tr.t, "the parts to go", func() bool { return tr.parts(tr.name)+tr.parts(temporaryName) == 0 })
	if kept := spoolOf(tr.m).Kept; len(kept) > 0 {
		tr.t.Fatalf("the spool keeps %+v", kept)
	}
}

const spoolBytes = 40 * mib

func TestAFailedSaveLeavesTheOldFileOrTheWholeNewOne(t *testing.T) {
	testkit.NeedRoot(t)
	onEachStore(t, func(t *testing.T, s *site) {
		spoolDir := t.TempDir()
		testkit.Must(t, unix.Mount("tmpfs", spoolDir, "tmpfs", 0, fmt.Sprint("size=", spoolBytes)))
		t.Cleanup(func() { _ = unix.Unmount(spoolDir, unix.MNT_DETACH) })
		tr := newTrial(t, s, spoolDir)
		faults := []func(){tr.killWriter, tr.raise, tr.killDaemon, tr.fillSpool, func() { tr.failAndPush(s.refuse, "PermissionError") }}
		if s.links != nil {
			faults = append(faults, tr.shortOutage, func() { tr.failAndPush(tr.setOutage, "Input/output error") })
		}
		for _, tr.name = range styles {
			for number, fault := range faults {
				t.Log("fault", number)
				fault()
				tr.saveWell()
			}
		}
	})
}
