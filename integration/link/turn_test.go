package link_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"ndfs/internal/testkit"
	"ndfs/internal/testkit/lights3"
)

// hangTime is far more than the slowest contender needs. A turn that reaches it fails.
const hangTime = 15 * time.Minute

// turn is one cold run of one contender.
type turn struct {
	b      *testing.B
	ctx    context.Context
	server *lights3.Server
	// name is the checkpoint's, and original is the file that the server sends.
	name, original string
	size           int64
	flags          []string
	work           workload
	// scratch is deleted when the turn ends.
	scratch string
	// daemon is the process whose memory counts, if there is one.
	daemon int

	result
}

// result is what a turn measured.
type result struct {
	took   time.Duration
	counts lights3.Counts
	// memory is the daemon's peak of anonymous and shared memory, in bytes.
	memory int64
	after  host
}

func (r result) String() string {
	text := fmt.Sprintf("%.3f s; %.1f MB in %d requests, %d at once", r.took.Seconds(), float64(r.counts.Bytes)/1e6, r.counts.Requests, r.counts.PeakGets)
	if r.memory > 0 {
		text += fmt.Sprintf("; daemon %d MiB", r.memory/mib)
	}
	return text + "; " + r.after.String()
}

// take runs a contender in a copy of the turn, and frees its files.
func (t turn) take(c contender) result {
	testkit.Must(t.b, checkRoom(roomToStart))
	t.scratch = t.b.TempDir()
	defer os.RemoveAll(t.scratch)
	writeBack(t.b, t.scratch)

	ctx, stop := context.WithCancelCause(t.b.Context())
	defer stop(nil)
	defer every(250*time.Millisecond, func() {
		if err := checkRoom(roomToGoOn); err != nil {
			stop(err)
		}
	})()
	defer time.AfterFunc(hangTime, func() { stop(fmt.Errorf("%s hangs", c.name)) }).Stop()
	t.ctx = ctx
	c.run(&t)
	return t.result
}

// measure runs the part of a turn that counts, which returns its own time.
func (t *turn) measure(load func() time.Duration) {
	// The hungriest contenders hold the checkpoint three times.
	warmMemory(t.b, 3*t.size)
	t.server.Reset()
	if t.daemon != 0 {
		defer every(10*time.Millisecond, func() {
			// Unmount reports a daemon that has died.
			if sizes, err := testkit.ProcBytes(fmt.Sprintf("/proc/%d/status", t.daemon), "RssAnon", "RssShmem"); err == nil {
				t.memory = max(t.memory, sizes[0]+sizes[1])
			}
		})()
	}
	t.took = load()
	t.counts = t.server.Counts()
	var err error
	t.after, err = readHost()
	testkit.Must(t.b, err)
}

// every calls a function at intervals, and once more when it is stopped.
func every(interval time.Duration, do func()) (stop func()) {
	stopping, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		defer do()
		for ticks := time.Tick(interval); ; do() {
			select {
			case <-ticks:
			case <-stopping:
				return
			}
		}
	}()
	return func() { close(stopping); <-stopped }
}

// command returns a command that ends with the turn, and knows no store but the server.
func (t *turn) command(name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.ctx, name, args...)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + t.scratch, "AWS_REGION=us-east-1"}
	for _, pair := range t.server.Env() {
		if !strings.HasSuffix(pair, "=") { // some peers take an empty value for a setting
			cmd.Env = append(cmd.Env, pair)
		}
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM} // so that a peer unmounts
	cmd.WaitDelay = 5 * time.Second
	cmd.Stderr = new(strings.Builder)
	return cmd
}

// must fails with what a command said, and with why the turn was stopped if it was.
func (t *turn) must(cmd *exec.Cmd, err error) {
	t.b.Helper()
	if err == nil {
		return
	}
	if cause := context.Cause(t.ctx); cause != nil {
		err = cause
	}
	t.b.Fatalf("%s: %v\n%s", cmd, err, cmd.Stderr)
}

// dir makes a folder that goes with the turn.
func (t *turn) dir(name string) string {
	dir := filepath.Join(t.scratch, name)
	testkit.Must(t.b, os.Mkdir(dir, 0o755))
	return dir
}

func (t *turn) key() string { return folder + "/" + t.name }
