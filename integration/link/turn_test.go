package link_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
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
	testkit.WriteBack(t.b, t.scratch)

	ctx, stop := context.WithCancelCause(t.b.Context())
	defer stop(nil)
	defer testkit.Every(250*time.Millisecond, func() {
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
	testkit.WarmMemory(t.b, 3*t.size)
	t.server.Reset()
	if t.daemon != 0 {
		peak := testkit.WatchMemory(t.daemon)
		defer func() { t.memory = peak() }()
	}
	t.took = load()
	t.counts = t.server.Counts()
	var err error
	t.after, err = readHost()
	testkit.Must(t.b, err)
}

// command returns a command that ends with the turn, and knows no store but the server.
func (t *turn) command(name string, args ...string) *exec.Cmd {
	return t.server.Command(t.ctx, t.scratch, name, args...)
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
