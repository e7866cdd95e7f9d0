package accel_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"ndfs/accel"
	"ndfs/internal/testkit"
	"ndfs/internal/testkit/fakecuda"
)

const granule = 2 << 20

// These are the double's devices.
var first, second = accel.UUID{0: 0xfa}, accel.UUID{0: 0xfa, 15: 1}

func TestMain(m *testing.M) {
	if slices.Contains(os.Args, "helper") {
		if err := accel.RunHelper(); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	m.Run()
}

type rig struct {
	*accel.Stager
	t       *testing.T
	machine *fakecuda.Machine
	// killed is set when a helper gets no chance to tidy up.
	killed bool
}

func newRig(t *testing.T, options accel.Options, settings ...string) *rig {
	r := &rig{t: t, machine: fakecuda.New(t, settings...)}
	for _, setting := range append(r.machine.Env, "GORACE=atexit_sleep_ms=0") {
		name, value, _ := strings.Cut(setting, "=")
		t.Setenv(name, value)
	}
	options.HelperArgs = []string{"helper"}
	r.Stager = accel.NewStager(options)
	t.Cleanup(func() {
		r.Close()
		if n := r.machine.InUse(); n != 0 {
			t.Errorf("%d bytes are still allocated", n)
		}
		if !r.killed {
			r.machine.CheckNoLeaks()
		}
	})
	return r
}

// feedOf puts content in pieces of a given size, side by side.
func feedOf(t *testing.T, content []byte, piece int) accel.Feed {
	path := filepath.Join(t.TempDir(), "source")
	testkit.Must(t, os.WriteFile(path, content, 0o666))
	file, err := os.Open(path)
	testkit.Must(t, err)
	t.Cleanup(func() { file.Close() })
	return func(_ context.Context, put func([]accel.Range) error) error {
		var group errgroup.Group
		group.SetLimit(8)
		for at := 0; at < len(content); at += piece {
			n := min(piece, len(content)-at)
			group.Go(func() error {
				return put([]accel.Range{{File: file, Offset: int64(at), Length: int64(n), At: int64(at)}})
			})
		}
		return group.Wait()
	}
}

func noise(n int) []byte {
	content := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	return content
}

func (r *rig) try(name string, granules int64) (*accel.Lease, error) {
	lease, err := r.Stage(r.t.Context(), accel.ID{Name: name, Device: first}, granules*granule, feedOf(r.t, []byte(name), 1))
	if err == nil {
		r.t.Cleanup(lease.Release)
	}
	return lease, err
}

func (r *rig) stage(name string, granules int64) *accel.Lease {
	r.t.Helper()
	lease, err := r.try(name, granules)
	testkit.Must(r.t, err)
	checkContent(r.t, lease, []byte(name))
	return lease
}

func (r *rig) expectCopies(want ...string) {
	r.t.Helper()
	var names []string
	for _, c := range r.Copies() {
		names = append(names, c.Name)
	}
	if !slices.Equal(names, want) {
		r.t.Errorf("the copies are %q, want %q", names, want)
	}
}

// checkContent relies on the double's allocations being plain files.
func checkContent(t *testing.T, lease *accel.Lease, content []byte) {
	t.Helper()
	got, want := make([]byte, lease.Bytes()), make([]byte, lease.Bytes())
	copy(want, content)
	if _, err := lease.File().ReadAt(got, 0); err != nil || !bytes.Equal(got, want) {
		t.Errorf("the device does not hold the content followed by zeros (%v)", err)
	}
}

func expectError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got the error %v, want one with %q", err, part)
		}
	}
}

func named(name string) func(accel.Copy) bool {
	return func(c accel.Copy) bool { return c.Name == name }
}

func TestBytesSurviveManyTurnsOfTheRing(t *testing.T) {
	r := newRig(t, accel.Options{})
	content := noise(accel.MaxPutBytes + 12345)
	for _, piece := range []int{100_001, accel.MaxPutBytes} {
		feed := feedOf(t, content, piece)
		lease, err := r.Stage(t.Context(), accel.ID{Content: fmt.Sprint(piece), Device: second}, int64(len(content)), feed)
		testkit.Must(t, err)
		checkContent(t, lease, content)
		testkit.Must(t, lease.Verify(t.Context(), feed))
		lease.Release()
	}
}

func TestRangesOfOnePut(t *testing.T) {
	r := newRig(t, accel.Options{})
	var file *os.File
	_ = feedOf(t, []byte("abcdef"), 6)(t.Context(), func(ranges []accel.Range) error {
		file = ranges[0].File
		return nil
	})
	stage := func(ranges ...accel.Range) (*accel.Lease, error) {
		return r.Stage(t.Context(), accel.ID{Device: first}, 16<<20, func(_ context.Context, put func([]accel.Range) error) error {
			return put(ranges)
		})
	}
	at := func(at, offset, n int64) accel.Range {
		return accel.Range{File: file, Offset: offset, Length: n, At: at}
	}
	for _, bad := range [][]accel.Range{
		{at(-1, 0, 2)}, {at(16<<20-1, 0, 2)}, {at(4, 0, 2), at(5, 0, 2)}, {at(0, 0, 1), at(accel.MaxPutBytes, 0, 1)},
	} {
		_, err := stage(bad...)
		expectError(t, err, "outside")
	}
	_, err := stage(at(0, 4, 3))
	expectError(t, err, "truncated")
	lease, err := stage(at(1, 4, 2), at(5, 0, 1))
	testkit.Must(t, err)
	defer lease.Release()
	checkContent(t, lease, []byte("\x00ef\x00\x00a"))
}

func TestVerifyRetiresADamagedCopy(t *testing.T) {
	r := newRig(t, accel.Options{})
	lease := r.stage("weights", 1)
	lease.Hold()
	_, err := lease.File().WriteAt([]byte("W"), 3)
	testkit.Must(t, err)
	expectError(t, lease.Verify(t.Context(), feedOf(t, []byte("weights"), 7)), "differs", "byte 3")
	r.stage("weights", 1)
	r.expectCopies("weights", "weights")
	lease.Release()
	r.expectCopies("weights")
}

// contend stages one copy from four goroutines. The first uploads, once the rest wait.
func (r *rig) contend(interfere func(cancel func()) error) (failures int) {
	ctx, cancel := context.WithCancel(r.t.Context())
	defer cancel()
	id, feed := accel.ID{Name: "w", Device: first}, feedOf(r.t, []byte("w"), 1)
	results := make(chan error)
	stage := func(ctx context.Context, feed accel.Feed) {
		lease, err := r.Stage(ctx, id, 1, feed)
		if err == nil {
			checkContent(r.t, lease, []byte("w"))
			lease.Release()
		}
		results <- err
	}
	go stage(ctx, func(ctx context.Context, put func([]accel.Range) error) error {
		for range 3 {
			go stage(r.t.Context(), feed)
		}
		for r.Copies()[0].Leases < 4 {
			time.Sleep(time.Millisecond)
		}
		return errors.Join(interfere(cancel), feed(ctx, put))
	})
	for range 4 {
		if <-results != nil {
			failures++
		}
	}
	return failures
}

func TestSimultaneousRequests(t *testing.T) {
	for name, tc := range map[string]struct {
		interfere             func(cancel func()) error
		failures, allocations int
	}{
		"share one upload":         {func(func()) error { return nil }, 0, 1},
		"share its failure":        {func(func()) error { return errors.New("the store is down") }, 4, 1},
		"outlive the first caller": {func(cancel func()) error { cancel(); return nil }, 1, 2},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, accel.Options{})
			if failures := r.contend(tc.interfere); failures != tc.failures || int(r.machine.Allocations()) != tc.allocations {
				t.Errorf("%d failures and %d allocations, want %+v", failures, r.machine.Allocations(), tc)
			}
		})
	}
}

func TestBudgetEvictsTheLongestIdle(t *testing.T) {
	r := newRig(t, accel.Options{Budget: 5 * granule})
	held := r.stage("held", 1)
	held.Hold()
	held.Release()
	r.stage("leased", 1)
	for _, name := range []string{"a", "b", "c", "a"} {
		r.stage(name, 1).Release()
	}
	_, err := r.try("huge", 4)
	expectError(t, err, "needs 8.0 MiB", "budget is 10 MiB", "4.0 MiB of that")
	r.expectCopies("held", "leased", "a", "b", "c")
	r.stage("d", 2)
	r.expectCopies("held", "leased", "a", "d")

	other, err := r.Stage(t.Context(), accel.ID{Name: "other", Device: second}, 5*granule, feedOf(t, nil, 1))
	testkit.Must(t, err)
	other.Release()
	r.expectCopies("held", "leased", "a", "d", "other")
}

func TestLeasedMemoryOutlivesUnstage(t *testing.T) {
	r := newRig(t, accel.Options{}, fmt.Sprint("FAKECUDA_MEMORY=", 4*granule))
	lease := r.stage("w", 2)
	lease.Hold()
	if matched := r.Unstage(named("w")); len(matched) != 1 || !matched[0].Held {
		t.Errorf("unstaged %+v", matched)
	}
	_, err := r.try("next", 1)
	expectError(t, err, "budget is 4.0 MiB")
	checkContent(t, lease, []byte("w"))
	lease.Release()
	r.expectCopies()
	r.stage("next", 2)
}

func TestFullDeviceEvictsWithinTheBudget(t *testing.T) {
	r := newRig(t, accel.Options{Budget: 100 * granule}, fmt.Sprint("FAKECUDA_MEMORY=", 4*granule))
	r.stage("idle", 2).Release()
	r.stage("leased", 1)
	_, err := r.try("huge", 4)
	expectError(t, err, "needs 8.0 MiB", "has 2.0 MiB free")
	r.expectCopies("idle", "leased")
	r.stage("fits", 3)
	r.expectCopies("leased", "fits")
}
